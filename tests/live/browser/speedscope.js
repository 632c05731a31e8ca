// Loads a file into speedscope, and prints the profile that speedscope then saves.
const { readFileSync } = require("node:fs");
const { visit } = require("./chromium");

async function drive(page) {
  await page.setInputFiles("input[type=file]", process.argv[2]);
  const saving = page.waitForEvent("download");
  await page.getByText("Export").click();
  process.stdout.write(readFileSync(await (await saving).path()));
}

visit([require.resolve("speedscope/dist/release/index.html")], drive, (address) =>
  /^(file|blob):/.test(address),
);
