// Checks of the HTML report of scripted.crowded().
const assert = require("node:assert/strict");
const { runCheck, press, search, openLink, assertReadable } = require("./chromium");

const FUNCTIONS = 1259;

const names = (page) => page.locator("#rows .name span:first-of-type").allTextContents();
const chosen = (page) => page.textContent("#details h3");
const openTab = (page) => page.locator('[aria-selected="true"]').getAttribute("aria-controls");

/** Whether all of an element is inside the window, and nothing covers its two ends. */
function isInSight(locator) {
  return locator.evaluate((element) => {
    const { left, right, top, bottom } = element.getBoundingClientRect();
    const isOnTop = (x) => element.contains(document.elementFromPoint(x, (top + bottom) / 2));
    return isOnTop(left + 2) && isOnTop(right - 2);
  });
}

/** The names of the calls in the middle of the timeline, as the pointer finds them, by their y. */
async function callsInSight(page) {
  const { x, y, width, height } = await page.locator("#lanes").boundingBox();
  const calls = new Map();
  for (let down = 30; down < height; down += 9) {
    await page.mouse.move(x + width / 2, y + down);
    const name = await page.evaluate(
      () => document.querySelector(".tooltip:not([hidden]) div")?.textContent,
    );
    if (name && !calls.has(name)) calls.set(name, down / height);
  }
  return calls;
}

async function showSlowestCall(page) {
  await search(page, "handle");
  await press(page, "Enter");
  await page.click("#slowest");
}

runCheck({
  async table(page) {
    await page.click("#tab-functions");
    for (const width of [page.viewportSize().width, 1100]) {
      await page.setViewportSize({ width, height: 720 });
      assert.ok((await page.locator("#by-name").boundingBox()).width >= 220);
    }
    // Every column can be reached, and the names stay in sight meanwhile.
    await page.click("#by-selfSamples button");
    assert.equal((await names(page))[0], "only_sampled");
    assert.ok(await isInSight(page.locator("#rows .name span:first-of-type").nth(1)));
    const isCut = (cells) => cells.some((cell) => cell.scrollWidth > cell.clientWidth);
    assert.equal(await page.locator("th button, td:not(.name)").evaluateAll(isCut), false);

    await page.click("#by-name button");
    const seen = new Set();
    for (let last; last !== "query";) {
      const rows = await names(page);
      assert.ok(rows.length < 50, "only the rows near the window are in the document");
      for (const name of rows) seen.add(name);
      await press(page, "PageDown");
      assert.notEqual(await chosen(page), last);
      last = await chosen(page);
    }
    for (const name of await names(page)) seen.add(name);
    assert.equal(seen.size, FUNCTIONS);
    assert.deepEqual([...seen], [...seen].sort());
    assert.ok(await isInSight(page.locator('#rows [aria-current="true"] .name')));

    await page.click("#by-name button");
    await page.locator("#table-scroll").hover();
    await page.mouse.wheel(0, 1e6);
    await page.locator("#rows").getByText("app::storage::step_0000").click();
    assert.equal(await chosen(page), "app::storage::step_0000");
  },

  async searchOfViews(page) {
    assert.equal(await search(page, "only_sampled"), "1 function in the table");
    await press(page, "Enter");
    assert.deepEqual([await openTab(page), await chosen(page)], ["functions", "only_sampled"]);

    assert.equal(await search(page, "step_000"), "10 functions");
    await press(page, "Enter", "n");
    assert.equal(await chosen(page), "app::storage::step_0008");
    await press(page, "N", "N");
    assert.equal(await chosen(page), "app::storage::step_0000");

    await press(page, "2");
    assert.equal(await search(page, "handle"), "12 blocks");
    const visited = new Set();
    for (const key of ["Enter", ..."n".repeat(11)]) {
      await press(page, key);
      visited.add((await page.innerText("#call-text")).match(/\/users\/\d+/)[0]);
    }
    assert.equal(visited.size, 12);
  },

  async slowestCall(page) {
    await showSlowestCall(page);
    assert.equal(await page.locator(".tooltip").isVisible(), false);
    const calls = await callsInSight(page);
    assert.deepEqual([...calls.keys()].slice(0, 4), ["dispatch", "handle", "query", "fetch_row"]);
    assert.ok(calls.get("handle") < 0.5, "the call is in the upper half");

    const values = 'arg1 = "/users/11", retval = 200';
    const paste = async () => {
      await press(page, "/", "Control+v");
      return page.inputValue("#search");
    };
    await page.click("#copy-values");
    await page.getByText("Copied").waitFor();
    assert.equal(await paste(), values);
    await page.locator("#call-text div").first().click({ clickCount: 3 });
    await press(page, "Control+c");
    assert.equal((await paste()).trim(), "handle");
  },

  async keys(page) {
    const range = () => page.textContent("#range");
    for (const control of ["#tab-timeline", "#theme", "#zoom-in", "#heading"]) {
      await page.click(control);
      const before = await range();
      await press(page, "w");
      assert.notEqual(await range(), before, control);
    }
    await page.click("#tab-functions");
    await press(page, "Home", "ArrowDown");
    assert.equal(await chosen(page), (await names(page))[1]);
    await page.click("#tab-flame");
    await press(page, "ArrowDown", "ArrowRight", "Enter");
    assert.deepEqual([await openTab(page), await chosen(page)], ["flame", "main"]);

    // On a tab that was reached by the keyboard, the arrows go to its neighbours.
    await page.focus("#tab-flame");
    await press(page, "ArrowRight", "ArrowRight");
    assert.equal(await openTab(page), "functions");
    await press(page, "0");
    assert.equal(await openTab(page), "functions");
    assert.equal(await page.locator("#tab-explanation").isVisible(), false);
  },

  async address(page) {
    const state = async () => ({
      tab: await openTab(page),
      search: await page.inputValue("#search"),
      paper: await page.evaluate(() => getComputedStyle(document.body).backgroundColor),
      weight: await page.textContent('#weights [aria-pressed="true"]'),
      sort: await page.locator("[aria-sort]").evaluate((th) => th.id + th.ariaSort),
      chosen: await chosen(page),
      call: await page.textContent("#call-text"),
    });
    const fresh = await state();
    await page.click("#theme");
    await page.click("#weights :text('Calls')");
    await page.click("#tab-functions");
    await page.click("#by-max button");
    await page.click("#by-max button");
    await showSlowestCall(page);
    await press(page, "w", "d");
    const [shown, range] = [await state(), await page.textContent("#range")];
    for (const key of Object.keys(shown)) assert.notEqual(shown[key], fresh[key], key);

    await page.reload();
    assert.deepEqual([await state(), await page.textContent("#range")], [shown, range]);
    await page.goBack();
    assert.deepEqual(await state(), { ...shown, tab: "functions", call: "" });
    await page.goForward();
    await page.goto("about:blank");
    await page.goBack();
    assert.deepEqual([await state(), await page.textContent("#range")], [shown, range]);
    assert.ok((await callsInSight(page)).has("fetch_row"));

    // More changes than a browser lets a page write: the URL still ends up with the last one.
    await page.evaluate(async () => {
      for (let count = 0; count < 300; count++) {
        document.getElementById("theme").click();
        await null;
      }
    });
    await search(page, "last");
    await page.waitForFunction(() => location.hash.includes("search=last"));

    await openLink(page, "#timeline");
    assert.deepEqual(await state(), { ...fresh, tab: "timeline" });
  },

  async banner(page) {
    const banner = page.locator("#alert");
    assert.match(await banner.innerText(), /^4 notes\..*42 events lost/);
    const isCut = (box) => box.scrollWidth > box.clientWidth || box.scrollHeight > box.clientHeight;
    assert.equal(await banner.evaluate(isCut), false);
    assert.ok((await banner.boundingBox()).height < 80);
  },

  async timelineLabels(page) {
    await press(page, "2");
    // The first thread's main is the first row, under the ruler and the lane's title.
    const { x, y } = await page.locator("#lanes-canvas").boundingBox();
    await press(page, ..."wwww", ..."a".repeat(15));
    for (const query of ["", "main", "query"]) {
      await search(page, query);
      for (const theme of ["dark", "light"]) {
        await page.click("#theme");
        await assertReadable(page, { x, y: y + 52 }, `main, in ${theme}, with "${query}" sought,`);
      }
    }
  },
});
