// The status page, used as an administrator would. DROPWRIGHT names the binary.

import assert from "node:assert/strict";
import fs from "node:fs";
import { after, test } from "node:test";

import { Site, TOKEN, launch, visit } from "./site.js";

/** @typedef {import("playwright-core").Page} Page */

const ORDERS = `
  [[rule]]
  name = "orders"
  input = "in/**/*.tar.gz"
  settle = "0s"
  target = "out/"
  on-success = { move = "done/" }
  on-failure = { move = "failed/" }`;
const UNPACK = `${ORDERS}\npipeline = [{ op = "unpack" }]`;
const WITH_TOKEN = `\n[http]\ntoken = "${TOKEN}"`;

const browser = await launch();
after(() => browser.close());

/**
 * @param {string} name
 * @param {string} config
 * @param {(page: Page, site: Site) => Promise<void>} use
 * @param {import("playwright-core").BrowserContextOptions} [options]
 */
function scenario(name, config, use, options) {
  test(name, async (context) => {
    const site = new Site();
    context.after(() => site.remove());
    site.write("in/.keep", "");
    await site.start(config);
    const { page, check } = await visit(browser, site, options);
    await use(page, site);
    check();
    await page.close();
  });
}

/** @param {Page} page */
async function signIn(page, token = TOKEN) {
  await page.locator("#token").fill(token);
  await page.keyboard.press("Enter");
}

/**
 * Waits for an element that holds all these texts.
 * @param {Page} page
 * @param {string} selector
 * @param {...string} texts
 */
async function see(page, selector, ...texts) {
  const found = texts.reduce((all, hasText) => all.filter({ hasText }), page.locator(selector)).first();
  await found.waitFor();
  return found;
}

const SCANNED = `${ORDERS}
  ready-marker = "\${input_name}.done"
  pipeline = [{ op = "unpack" }, { op = "exec", command = ["sh", "-c", "! grep -f forbidden >&2"], output = "input" }]`;

scenario("drop, wait, succeed, fail, read why, retry", SCANNED + WITH_TOKEN, async (page, site) => {
  await signIn(page, "wrong");
  await see(page, "#refused", "does not accept");
  await signIn(page);
  await see(page, "#runs", "no run yet");

  site.write("forbidden", "smuggled");
  site.write("in/good.tar.gz", site.tar({ "a.csv": "1" }));
  await see(page, "#now li", "waiting", "good.tar.gz", "good.tar.gz.done does not exist");
  site.write("in/good.tar.gz.done", "");
  await see(page, "#runs tr", "succeeded", "good.tar.gz");
  await see(page, "#now", "nothing is waiting");

  site.write("in/bad.tar.gz", site.tar({ "b.csv": "smuggled goods" }));
  site.write("in/bad.tar.gz.done", "");
  await (await see(page, "#runs tr", "failed", "bad.tar.gz")).getByRole("link").click();
  await see(page, "#run-facts", "exited with status 1: smuggled goods", "moved to", "failed/bad.tar.gz");

  site.write("forbidden", "nothing");
  await page.getByRole("button", { name: "Retry" }).click();
  await see(page, "#run-note", "tried again");
  await page.keyboard.press("Escape");
  await see(page, "#runs tr", "succeeded", "bad.tar.gz");
  await see(page, "#chart", "2 went well", "1 failed");
  assert.equal(site.read("out/b.csv"), "smuggled goods");

  await page.getByLabel("Status", { exact: true }).selectOption("failed");
  await page.locator("#runs tbody tr").nth(1).waitFor({ state: "detached" });
  await see(page, "#runs tr", "failed", "retried");
});

scenario("upload, search by keyboard, turn pages, download", UNPACK + WITH_TOKEN, async (page, site) => {
  await signIn(page);
  await page.getByRole("button", { name: "Upload to orders" }).click();
  const many = Object.fromEntries(Array.from({ length: 150 }, (_, number) => [`part-${number + 1}.csv`, "1"]));
  const files = { "many.tar.gz": site.tar(many), "one.tar.gz": site.tar({ "x.csv": "1" }), "note.txt": Buffer.from("") };
  await page.getByLabel("Files").setInputFiles(Object.entries(files).map(([name, buffer]) => ({ name, buffer, mimeType: "text/plain" })));
  await page.getByLabel("Subfolder").fill("acme #1");
  await page.keyboard.press("Enter");
  await see(page, "#uploads", "many.tar.gz: uploaded", "would not take acme #1/note.txt");
  await page.keyboard.press("Escape");
  await see(page, "#runs tr", "succeeded", "many.tar.gz", "acme #1");
  const other = await see(page, "#runs tr", "succeeded", "one.tar.gz");

  await page.getByLabel("Find an input or output").fill("PART-149");
  await other.waitFor({ state: "detached" });
  for (const key of ["Tab", "Tab", "Tab", "Enter"]) await page.keyboard.press(key);
  await see(page, "#run-rows", "out/part-149.csv");
  assert.equal(await page.locator("#run-rows tbody tr").count(), 1);

  await page.getByLabel("Find in this table").clear();
  await see(page, "#run-rows", "1–100 of 150");
  await page.getByRole("link", { name: "Next" }).click();
  await see(page, "#run-rows", "101–150 of 150", "part-150.csv");
  await page.reload();
  await see(page, "#run-rows", "101–150 of 150");

  const [download] = await Promise.all([page.waitForEvent("download"), page.getByRole("button", { name: "CSV" }).click()]);
  assert.equal(fs.readFileSync(await download.path(), "utf8").trim().split("\n").length, 151);
});

const PHONE = /** @type {const} */ ({ viewport: { width: 360, height: 740 }, colorScheme: "dark" });

scenario("names stay text, and fit a phone", `${UNPACK}\n[http]`, async (page, site) => {
  await see(page, "#sign-in", "cat .dropwright/token");
  await signIn(page, site.read(".dropwright/token"));
  const name = `<img src=x onerror=alert(1)>"&amp;${"w".repeat(150)}`;
  site.write(`in/${name}\u202e.tar.gz`, site.tar({ [name]: "1" }));
  site.write(`in/${name}.tar.gz`, "this is no archive");
  const overflow = (/** @type {string} */ selector) => page.locator(selector).evaluate((box) => box.scrollWidth - box.clientWidth);
  await see(page, "#runs tr", "failed", name);
  const row = await see(page, "#runs tr", "succeeded", `${name}\\u{202e}`);
  await see(page, "#rules", name);
  assert.equal(await overflow("html"), 0);
  await row.getByRole("link").click();
  await see(page, "#run-rows", name);
  assert.equal(await overflow("#run"), 0);
  assert.equal(await page.locator("img").count(), 0);
}, PHONE);

scenario("it says when the agent is away, and recovers", `${UNPACK}\n[http]`, async (page, site) => {
  await signIn(page, site.read(".dropwright/token"));
  await see(page, "#rules", "orders");
  await site.stop();
  const alert = await see(page, "#trouble", "not up to date");
  await site.start(`${UNPACK.replace('"in/', '"share/')}\n[http]`);
  await see(page, "#rules", "unavailable", "share");
  await alert.waitFor({ state: "hidden" });
});
