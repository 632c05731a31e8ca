// Prints a JSON list of the text that each page shows, after opening every view and tooltip.
const assert = require("node:assert/strict");
const { visit } = require("./chromium");

const texts = [];

async function drive(page) {
  let text = "";
  for (const box of await page.locator("[data-frame]").all()) {
    await box.dispatchEvent("pointermove", { bubbles: true });
    text += await page.locator(".tooltip").textContent();
  }
  for (const tab of await page.getByRole("tab").all()) {
    await tab.click();
    for (const row of await page.locator("#rows tr:visible").all()) await row.click();
    text += await page.locator("body").innerText();
  }
  text += (await page.locator("#caveats").allTextContents()).join("");
  assert.equal(await page.evaluate(() => window.pwned), undefined);
  assert.equal(await page.locator("img").count(), 0);
  const overflow = () => document.documentElement.scrollWidth - innerWidth;
  assert.ok((await page.evaluate(overflow)) <= 0);
  texts.push(text);
}

visit(process.argv.slice(2), drive).then(() => console.log(JSON.stringify(texts)));
