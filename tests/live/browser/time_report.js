// For bench/exports.py: prints the seconds until a report is painted, and what it left out.
const { visit } = require("./chromium");

visit([process.argv[2]], async (page) => {
  await page.click("#tab-timeline");
  const painted = () =>
    new Promise((done) => requestAnimationFrame(() => setTimeout(() => done(performance.now()))));
  const seconds = (await page.evaluate(painted)) / 1000;
  const thinned = await page.locator("#thinned li").allTextContents();
  console.log(JSON.stringify({ seconds, thinned }));
});
