// The status page, used as an administrator would. DROPWRIGHT names the binary.

import assert from "node:assert/strict";
import fs from "node:fs";
import { after, test } from "node:test";

import { Site, TOKEN, launch, see, signIn, visit } from "./site.js";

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
  await see(page, "#run-facts", "Retried as", "succeeded", "taken back for the retry");
  await page.locator("#run-facts").getByRole("link").click();
  await see(page, "#run-facts", "moved to", "done/bad.tar.gz");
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
  await page.getByLabel("Files", { exact: true }).setInputFiles(Object.entries(files).map(([name, buffer]) => ({ name, buffer, mimeType: "text/plain" })));
  await page.getByLabel("Subfolder").fill("acme #1");
  await page.keyboard.press("Enter");
  await see(page, "#uploads", "many.tar.gz: uploaded to", "in/acme #1/many.tar.gz", "would not take acme #1/note.txt");
  await page.keyboard.press("Escape");
  await page.getByRole("button", { name: "Upload to orders" }).click();
  assert.equal(await page.getByLabel("Subfolder").inputValue(), "");
  await page.keyboard.press("Escape");
  await see(page, "#runs tr", "succeeded", "many.tar.gz", "acme #1");
  const other = await see(page, "#runs tr", "succeeded", "one.tar.gz");

  await page.getByLabel("Find an input or output").fill("PART-149");
  await other.waitFor({ state: "detached" });
  await page.getByLabel("Input glob").focus();
  for (const key of ["Tab", "Enter"]) await page.keyboard.press(key);
  await see(page, "#run-rows", "out/part-149.csv");
  assert.equal(await page.locator("#run-rows tbody tr").count(), 1);

  await page.getByLabel("Find in this table").clear();
  await see(page, "#run-rows", "1–100 of 150");
  await page.getByRole("link", { name: "Next" }).press("Enter");
  await see(page, "#run-rows", "101–150 of 150", "part-150.csv");
  await see(page, ":focus", "Next");
  await page.reload();
  await see(page, "#run-rows", "101–150 of 150");

  const [download] = await Promise.all([page.waitForEvent("download"), page.getByRole("button", { name: "CSV" }).click()]);
  const csv = fs.readFileSync(await download.path(), "utf8");
  assert.equal(csv.trim().split("\n").length, 151);
  assert.ok(csv.startsWith("\ufefftarget_data_uri,"));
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

scenario("a suspended agent gets a warning that stays in sight", UNPACK + WITH_TOKEN, async (page, site) => {
  await signIn(page);
  await see(page, "#runs", "no run yet");
  await page.locator("#runs").scrollIntoViewIfNeeded();
  site.signal("SIGSTOP");
  const alert = await see(page, "#trouble", "does not answer");
  assert.equal((await alert.boundingBox())?.y, 0);
  site.write("in/a.tar.gz", site.tar({ "a.csv": "1" }));
  site.signal("SIGCONT");
  await see(page, "#runs tr", "succeeded", "a.tar.gz");
  await alert.waitFor({ state: "hidden" });
}, PHONE);

const LATE = `${ORDERS}\nexpect-every = "1ms"\nexpect = { by = "07:30", files = ["acme/*"], timezone = "UTC" }`;

scenario("a rule says what it expects, and since when", LATE + WITH_TOKEN, async (page) => {
  await signIn(page);
  await see(page, ".rule", "overdue", "Overdue since", "no successful run for more than 1ms", "Next deadline", "07:30");
});

const MARKED = `${UNPACK}\nready-marker = "\${input_name}.done"`;

scenario("any waiting file is found, is readable on a phone, and keeps its age over a reload", MARKED + WITH_TOKEN, async (page, site) => {
  await signIn(page);
  for (let number = 0; number < 25; number++) site.write(`in/${number}.tar.gz`, "");
  await see(page, "#now", "5 more inputs");
  site.write(`in/Cafe\u0301 ${"w".repeat(50)}.tar.gz`, "");
  await page.getByLabel("Find an input or output").fill("CAFÉ");
  const found = await see(page, "#found li", "waiting", ".tar.gz.done does not exist");
  assert.ok(Number((await found.locator(".name").boundingBox())?.width) > 250);

  const age = async () => Number(/(\d+) s/.exec(await found.locator(".heading .faint").innerText())?.[1]);
  while ((await age()) < 5) await page.waitForTimeout(200);
  site.write("dropwright.toml", `${site.read("dropwright.toml")}\n# edited`);
  const outdated = await see(page, "#outdated", "configuration has changed");
  site.signal("SIGHUP");
  await outdated.waitFor({ state: "hidden" });
  await page.reload();
  assert.ok((await age()) >= 5);

  await page.getByRole("link", { name: "orders" }).click();
  await page.waitForFunction(() => Number(document.getElementById("runs-title")?.getBoundingClientRect().top) < 700);
}, PHONE);

scenario("filters by date and input, and one step back", UNPACK + WITH_TOKEN, async (page, site) => {
  await signIn(page);
  for (const name of ["acme/a", "beta/b"]) site.write(`in/${name}.tar.gz`, site.tar({ [`${name}.csv`]: "1" }));
  await see(page, "#runs tr", "succeeded", "a.tar.gz");
  const other = await see(page, "#runs tr", "succeeded", "b.tar.gz");
  await page.getByLabel("Input glob").fill("acme/*");
  await other.waitFor({ state: "detached" });
  await (await see(page, "#runs tr", "a.tar.gz")).getByRole("link").click();
  await page.locator("#run").getByRole("button", { name: "Close" }).click();
  await page.waitForURL((url) => !url.hash.includes("run="));
  await page.goBack();
  await other.waitFor();
  assert.equal(await page.locator("#run").isVisible(), false);
  assert.equal(await page.getByLabel("Input glob").inputValue(), "");

  const day = (/** @type {number} */ offset) => new Date(Date.now() + offset * 86_400_000).toISOString().slice(0, 10);
  for (const [field, outside, inside] of [["#since", day(1), day(-1)], ["#until", day(-2), day(0)]]) {
    await page.locator(field).fill(outside);
    await see(page, "#runs", "No run matches");
    await page.locator(field).fill(inside);
    await other.waitFor();
  }
});

scenario("delivering again asks first, and an unknown run offers nothing", UNPACK + WITH_TOKEN, async (page, site) => {
  await signIn(page);
  site.write("in/a.tar.gz", site.tar({ "a.csv": "1" }));
  await (await see(page, "#runs tr", "succeeded")).getByRole("link").click();
  site.write("out/a.csv", "edited");
  const again = page.getByRole("button", { name: "Deliver again" });
  page.once("dialog", (question) => question.dismiss());
  await again.click();
  await page.reload();
  await again.waitFor();
  assert.equal(site.read("out/a.csv"), "edited");
  page.once("dialog", (question) => question.accept());
  await again.click();
  await see(page, "#run-facts", "Retried as", "succeeded");
  assert.equal(site.read("out/a.csv"), "1");

  await page.goto(`http://${site.address}/#run=999`);
  await see(page, "#run-facts code", "999");
  assert.equal(await page.getByRole("button", { name: "Download CSV" }).count(), 0);
});

scenario("an upload replaces an incomplete file", UNPACK + WITH_TOKEN, async (page, site) => {
  await signIn(page);
  const buffer = site.tar({ "a.csv": "1" });
  site.write("in/a.tar.gz", buffer.subarray(0, -20));
  await see(page, "#runs tr", "incomplete");
  await page.getByRole("button", { name: "Upload to orders" }).click();
  await page.getByLabel("Files", { exact: true }).setInputFiles({ name: "a.tar.gz", buffer, mimeType: "application/gzip" });
  await page.locator("#upload-send").click();
  await see(page, "#uploads", "uploaded to");
  await see(page, "#runs tr", "succeeded");
  assert.equal(await page.locator("#runs tbody tr").count(), 1);
});

const CHECKED = `
  [[rule]]
  name = "orders"
  input = "in/*.csv"
  settle = "0s"
  target = "out/"
  pipeline = [
    { op = "decode-csv" },
    { op = "validate", columns = { amount = "integer" }, rejects = "rejects/\${entry_stem}.csv" },
    { op = "encode", format = "jsonl" },
  ]`;

scenario("rows read and rejected, and a file that no rule takes", CHECKED + WITH_TOKEN, async (page, site) => {
  await signIn(page);
  site.write("in/<b>orders.xls", "");
  await see(page, "#now li", "unmatched", "<b>orders.xls", "No rule takes it");
  site.write("in/a.csv", "id,amount\n1,5\n2,five\n3,7\n");
  await (await see(page, "#runs tr", "succeeded")).getByRole("link").click();
  await see(page, "#run-facts", "1 row rejected");
  await see(page, "tr", "a.jsonl", "3 rows read", "1 rejected", "2 written");
});
