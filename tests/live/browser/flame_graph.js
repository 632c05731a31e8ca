// Drives the flame graph of scripted.profiled().
const assert = require("node:assert/strict");
const { visit, flameBoxes, openLink } = require("./chromium");

visit([process.argv[2]], async (page) => {
  const box = (name) => flameBoxes(page, name).first();
  const width = async (name) => (await box(name).boundingBox()).width;
  const share = async (name) => Math.round((100 * (await width(name))) / (await width("all")));
  const colour = (name) => box(name).evaluate((rect) => getComputedStyle(rect).fill);
  const strongest = async (name) => {
    const channels = (await colour(name)).match(/\d+/g).map(Number);
    return "rgb"[channels.indexOf(Math.max(...channels))];
  };
  const tooltip = page.locator(".tooltip");

  assert.equal(await strongest("main"), "r");
  assert.equal(await strongest("vfs_write_[k]"), "g");
  assert.equal(await strongest("[off-cpu]"), "b");

  await box("flush").hover();
  assert.match(await tooltip.innerText(), /^flush\n.*src\/server.c:\d+\n25 samples, 25.0% of all/);

  assert.equal(await share("flush"), 25);
  await box("flush").click();
  assert.equal(await share("flush"), 100);
  assert.equal(await share("[off-cpu]"), 40);
  assert.equal(await flameBoxes(page, "walk").count(), 0);
  await page.click("#reset");
  assert.equal(await share("flush"), 25);

  await page.keyboard.press("/");
  await page.keyboard.type("^wal");
  assert.equal(await page.textContent("#found"), "70.0% matched");
  assert.equal(await page.locator("rect.match").count(), 2);
  await page.fill("#search", "[off-cpu");
  assert.equal(await page.textContent("#found"), "10.0% matched");

  await page.focus("#frames");
  for (const key of ["Escape", "ArrowUp", "ArrowUp", "Enter"]) await page.keyboard.press(key);
  assert.match(await tooltip.innerText(), /^walk\n/);
  assert.equal(await share("visit"), 71);

  await page.setViewportSize({ width: 900, height: 120 });
  await openLink(page, "");
  for (const part of [box("all"), page.locator("#search")]) {
    const { y } = await part.boundingBox();
    assert.ok(y >= 0 && y < 120, "the root and the search stay in a low window");
  }
});
