// Opens files in headless Chromium, and fails on a console error or a request for anything else.
const assert = require("node:assert/strict");
const { execFileSync } = require("node:child_process");
const { pathToFileURL } = require("node:url");
const { chromium } = require("playwright-core");

const WIDTH = Number(process.env.WINDOW_WIDTH ?? 1280);

/** Calls `drive(page)` for each file. `mayLoad` says which other addresses a page may ask for. */
async function visit(paths, drive, mayLoad = () => false) {
  const executablePath =
    process.env.CHROMIUM ?? execFileSync("sh", ["-c", "command -v chromium"]).toString().trim();
  const browser = await chromium.launch({ executablePath });
  try {
    for (const path of paths) {
      const address = pathToFileURL(path).href;
      const page = await browser.newPage({
        viewport: { width: WIDTH, height: 720 },
        offline: true,
      });
      const trouble = [];
      page.on("console", (message) => message.type() === "error" && trouble.push(message.text()));
      page.on("pageerror", (error) => trouble.push(error.stack));
      page.on("request", (request) => {
        if (request.url().split("#")[0] !== address && !mayLoad(request.url()))
          trouble.push(request.url());
      });
      await page.goto(address);
      assert.deepEqual(trouble, []);
      await drive(page);
      assert.deepEqual(trouble, []);
    }
  } finally {
    await browser.close();
  }
}

/** The boxes of a flame graph that are labelled with a name. */
function flameBoxes(page, name) {
  return page
    .locator("[data-frame]", { has: page.getByText(name, { exact: true }) })
    .locator("rect:first-child");
}

async function press(page, ...keys) {
  for (const key of keys) await page.keyboard.press(key);
}

/** Types a query as a user does, and returns what the page says of it. */
async function search(page, query) {
  await page.locator("#search").blur();
  await press(page, "/", "Backspace");
  await page.keyboard.type(query);
  return page.textContent("#found");
}

/** Opens the page afresh, as someone does who was sent a link with this fragment. */
async function openLink(page, fragment) {
  const address = page.url().split("#")[0];
  await page.goto("about:blank");
  await page.goto(address + fragment);
}

/** WCAG's contrast between the commonest colour of a part of the window, as it is painted, and
 * the colour there that is least like it: for a label, that of its box and its ink. */
async function contrastIn(page, clip) {
  const png = [...(await page.screenshot({ clip }))];
  return page.evaluate(async (bytes) => {
    const image = await createImageBitmap(new Blob([new Uint8Array(bytes)]));
    const context = new OffscreenCanvas(image.width, image.height).getContext("2d");
    context.drawImage(image, 0, 0);
    const { data } = context.getImageData(0, 0, image.width, image.height);
    const linear = (byte) => (byte <= 10 ? byte / 3294 : ((byte / 255 + 0.055) / 1.055) ** 2.4);
    const counts = new Map();
    for (let at = 0; at < data.length; at += 4) {
      const [red, green, blue] = [...data.slice(at, at + 3)].map(linear);
      const light = 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05;
      counts.set(light, (counts.get(light) ?? 0) + 1);
    }
    const [paper] = [...counts].sort((a, b) => b[1] - a[1])[0];
    return Math.max(...[...counts.keys()].map((ink) => Math.max(ink / paper, paper / ink)));
  }, png);
}

/** Asserts that the label of a box, which starts at a point, has the contrast that text needs. */
async function assertReadable(page, { x, y }, what) {
  const contrast = await contrastIn(page, { x: x + 3, y: y + 2, width: 60, height: 13 });
  assert.ok(contrast >= 4.5, `${what} has a contrast of ${contrast}`);
}

/** Runs the check that the command line names, on the file that follows it. */
function runCheck(checks) {
  const [name, path, ...rest] = process.argv.slice(2);
  return visit([path], (page) => checks[name](page, ...rest));
}

module.exports = { visit, runCheck, flameBoxes, press, search, openLink, assertReadable };
