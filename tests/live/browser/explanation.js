// The HTML report of a recording of tests/programs/slow/tails.c with its lock.
const assert = require("node:assert/strict");
const { visit } = require("./chromium");

visit([process.argv[2]], async (page) => {
  const openTab = () => page.locator('[aria-selected="true"]').getAttribute("id");
  assert.equal(await openTab(), "tab-explanation");
  assert.match(await page.innerText("#headline"), /stretches .* took longer than 25/);
  assert.match(await page.innerText("#findings"), /waiting for a lock.*janitor.*rebuild_index/s);
  assert.match(await page.innerText("#example"), /^The slowest took/);
  assert.ok(await page.evaluate(() => document.body.scrollWidth <= window.innerWidth));

  await page.click("#show-example");
  assert.notEqual(await openTab(), "tab-explanation");
  assert.match(await page.innerText("#call-text"), /\[busy after take_request\]/);
});
