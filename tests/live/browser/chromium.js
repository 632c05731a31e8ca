// Opens files in headless Chromium, and fails on a console error or a request for anything else.
const assert = require("node:assert/strict");
const { execFileSync } = require("node:child_process");
const { pathToFileURL } = require("node:url");
const { chromium } = require("playwright-core");

/** Calls `drive(page)` for each file. `mayLoad` says which other addresses a page may ask for. */
async function visit(paths, drive, mayLoad = () => false) {
  const executablePath =
    process.env.CHROMIUM ?? execFileSync("sh", ["-c", "command -v chromium"]).toString().trim();
  const browser = await chromium.launch({ executablePath });
  try {
    for (const path of paths) {
      const address = pathToFileURL(path).href;
      const page = await browser.newPage({ viewport: { width: 1280, height: 720 }, offline: true });
      const trouble = [];
      page.on("console", (message) => message.type() === "error" && trouble.push(message.text()));
      page.on("pageerror", (error) => trouble.push(error.stack));
      page.on("request", (request) => {
        if (request.url() !== address && !mayLoad(request.url())) trouble.push(request.url());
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

module.exports = { visit, flameBoxes };
