// A scratch folder with a watching agent, and a browser that looks at it.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";

import { chromium } from "playwright-core";

export const TOKEN = "s3cret-t0ken";

export class Site {
  folder = fs.mkdtempSync(path.join(os.tmpdir(), "page-"));
  address = "127.0.0.1:0";
  /** @type {import("node:child_process").ChildProcess | undefined} */
  #agent;

  /** @param {string} config It ends inside its `[http]` table. */
  async start(config) {
    this.write("dropwright.toml", `${config}\nlisten = "${this.address}"`);
    const agent = spawn(process.env.DROPWRIGHT ?? "dropwright", { cwd: this.folder, stdio: ["ignore", "ignore", "pipe"] });
    this.#agent = agent;
    let log = "";
    this.address = await new Promise((resolve, reject) => {
      agent.on("error", reject).on("close", () => reject(new Error(log)));
      agent.stderr.on("data", (chunk) => {
        const found = /listening on http:\/\/(.*)\n/.exec((log += chunk));
        if (found) resolve(found[1]);
      });
    });
  }

  async stop() {
    if (this.#agent?.kill()) await once(this.#agent, "exit");
  }

  /** @param {NodeJS.Signals} signal */
  signal(signal) {
    this.#agent?.kill(signal);
  }

  async remove() {
    this.signal("SIGCONT");
    await this.stop();
    fs.rmSync(this.folder, { recursive: true });
  }

  /**
   * The file appears in one step.
   * @param {string} name
   * @param {string | Buffer} content
   */
  write(name, content) {
    const [arriving, file] = [path.join(this.folder, ".arriving"), path.join(this.folder, name)];
    fs.mkdirSync(path.dirname(file), { recursive: true });
    fs.writeFileSync(arriving, content);
    fs.renameSync(arriving, file);
  }

  /** @param {string} name */
  read(name) {
    return fs.readFileSync(path.join(this.folder, name), "utf8");
  }

  /** @param {Record<string, string>} files */
  tar(files) {
    for (const [name, content] of Object.entries(files)) this.write(`packed/${name}`, content);
    return execFileSync("tar", ["-cz", "--", ...Object.keys(files)], { cwd: path.join(this.folder, "packed") });
  }
}

/** @param {import("playwright-core").Page} page */
export async function signIn(page, token = TOKEN) {
  await page.locator("#token").fill(token);
  await page.keyboard.press("Enter");
}

/**
 * Waits for an element that holds all these texts.
 * @param {import("playwright-core").Page} page
 * @param {string} selector
 * @param {...string} texts
 */
export async function see(page, selector, ...texts) {
  const found = texts.reduce((all, hasText) => all.filter({ hasText }), page.locator(selector)).first();
  await found.waitFor();
  return found;
}

export function launch() {
  const executablePath = process.env.CHROMIUM ?? execFileSync("sh", ["-c", "command -v chromium"]).toString().trim();
  return chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
}

/**
 * Opens the page. `check` fails if it has thrown, broken its own policy or asked any other server.
 * @param {import("playwright-core").Browser} browser
 * @param {Site} site
 * @param {import("playwright-core").BrowserContextOptions} options
 */
export async function visit(browser, site, options = {}) {
  const page = await browser.newPage({ locale: "en-GB", timezoneId: "UTC", ...options });
  // The limit only ends a test that has failed.
  page.setDefaultTimeout(120_000);
  /** @type {string[]} */
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (message) => /Content.Security.Policy/.test(message.text()) && faults.push(message.text()));
  page.on("request", (request) => request.url().includes(`//${site.address}/`) || faults.push(request.url()));
  const check = () => assert.deepEqual(faults, []);
  await page.goto(`http://${site.address}/`);
  check();
  return { page, check };
}
