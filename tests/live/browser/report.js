// Drives the HTML report of scripted.server(troubled=True), given that and `report`'s JSON.
const assert = require("node:assert/strict");
const { visit, flameBoxes, press } = require("./chromium");

const { functions } = JSON.parse(process.argv[3]);

async function checkFlameGraph(page) {
  const box = (name) => flameBoxes(page, name).first();
  const width = async (name) => (await box(name).boundingBox()).width;
  assert.ok((await width("render")) < (await width("all")) / 4);
  await box("render").click();
  assert.equal(Math.round(await width("render")), Math.round(await width("all")));
  assert.deepEqual(await page.locator("#callees .name").allTextContents(), [
    "checksum",
    "escape_char",
  ]);
  await press(page, "Escape", "ArrowDown", "Enter");
  assert.equal(await page.textContent("#details h3"), "main");
  await page.click("#flame-reset");
}

async function checkTable(page) {
  const names = () => page.locator("#rows .name span:first-of-type").allTextContents();
  const by = (key) => [...functions].sort((a, b) => b[key] - a[key]).map(({ name }) => name);
  await press(page, "3");
  assert.deepEqual(await names(), by("total_ns"));
  await page.click("#by-self button");
  assert.deepEqual(await names(), by("self_ns"));
  await press(page, "Enter");
  assert.deepEqual(await names(), by("self_ns").reverse());
  const calls = await page.locator("#rows td:nth-child(4)").allTextContents();
  (await names()).forEach((name, index) => {
    const row = functions.find((known) => known.name === name);
    assert.equal(calls[index].split(" ")[0], `${row.estimated ? "~" : ""}${row.calls}`);
  });

  await press(page, "/");
  await page.keyboard.type("parse_");
  assert.deepEqual(await names(), ["parse_array", "parse_value"]);
  await press(page, "Enter", "ArrowDown");
  assert.deepEqual(await page.locator("#callers .name").allTextContents(), [
    "handle_request",
    "parse_array",
  ]);
  const bars = await page.locator(".histogram title").allTextContents();
  assert.equal(
    bars.reduce((sum, bar) => sum + Number(bar.match(/(\d+) calls?$/)[1]), 0),
    200,
  );
  await page.fill("#search", "");
}

async function checkTimeline(page) {
  const picture = () => page.locator("#lanes-canvas").evaluate((canvas) => canvas.toDataURL());
  const inView = async () => parseFloat(await page.textContent("#range"));
  await page.click("#tab-timeline");
  const [whole, wholePicture] = [await inView(), await picture()];
  await page.click("#zoom-in");
  assert.ok(Math.abs((await inView()) - whole / 2) < 0.01);
  assert.notEqual(await picture(), wholePicture);
  await press(page, "2", "s", "s");
  assert.equal(await picture(), wholePicture);

  await page.click("#callers button");
  await page.click("#slowest");
  assert.match(await page.innerText("#call-text"), /^handle_request\n.*\narg1 = 17,/);
  await press(page, "ArrowDown");
  assert.equal(await page.textContent("#details h3"), "sys_read_[k]");
}

async function checkThemes(page) {
  const isDark = () =>
    page.evaluate(() => getComputedStyle(document.body).backgroundColor.match(/\d+/)[0] < 128);
  assert.equal(await isDark(), false);
  await page.emulateMedia({ colorScheme: "dark" });
  assert.equal(await isDark(), true);
  await page.click("#theme");
  assert.equal(await isDark(), false);
}

visit([process.argv[2]], async (page) => {
  await checkFlameGraph(page);
  await checkTable(page);
  await checkTimeline(page);
  await checkThemes(page);
  await page.click("#alert");
  assert.match(await page.innerText("#caveats"), /^42 events lost.*\n.*estimates.*escape_char/);
});
