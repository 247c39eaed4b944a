// @ts-check
// The rules, and what runs and waits right now.

import { Poller, get } from "./api.js";
import { make, part, show, typed } from "./dom.js";
import { link, place } from "./place.js";
import { offerUpload } from "./upload.js";
import { ago, badge, counted, duration, moment, prose, runName, size } from "./words.js";

/** @typedef {{input: string, size: number, bytes_read: number, bytes_written: number, seconds: number}} Running */
/** @typedef {{input: string, reason: string, seconds: number}} Waiting */

/**
 * @typedef {object} Rule
 * @property {string} name
 * @property {string[]} input
 * @property {string} health
 * @property {string[]} problems
 * @property {{since: string, message: string}[]} overdue
 * @property {string | null} next_deadline
 * @property {string | null} held_by
 * @property {string | null} last_success
 * @property {import("./api.js").Run | null} last_run
 * @property {number} waiting_count
 * @property {Waiting[]} waiting
 * @property {Running[]} running
 * @property {number} unmatched_count
 * @property {string[]} unmatched
 */

/**
 * @typedef {object} Agent
 * @property {string} version
 * @property {string} hostname
 * @property {string | null} agent
 * @property {string[]} agents
 * @property {number} max_upload
 * @property {boolean} configuration_changed
 * @property {Rule[]} rules
 */

const PATIENCE_MS = 3000;
const OUTDATED =
  "The configuration has changed since it was loaded, so runs and retries still use the old one. " +
  "Load it with `systemctl reload dropwright`, or by sending the agent SIGHUP. If you have, its log names a mistake in it.";

/** @type {Agent} */
let agent = { version: "", hostname: "", agent: null, agents: [], max_upload: 0, configuration_changed: false, rules: [] };

export const statusPoller = new Poller(async (signal) => {
  agent = await get("api/status", {}, signal);
  const { rules } = agent;
  const ailing = rules.filter((rule) => rule.health !== "ok").length;
  document.title = `${ailing ? `(${ailing}) ` : ""}dropwright on ${agent.hostname}`;
  const others = agent.agents.filter((name) => name !== agent.agent);
  show("host", `${agent.agent ?? agent.hostname} · ${agent.version}`, others.length > 0 && ` · with ${others.join(", ")}`);
  show("rules", ...(rules.length ? rules.map(ruleCard) : [make("p.nothing", {}, "There is no rule.")]));
  const now = [...rules.flatMap(runningItems), ...rules.flatMap(waitingItems), ...rules.flatMap(unmatchedItems)];
  show("now", ...(now.length ? now : [make("li.nothing", {}, "Nothing is running, and nothing is waiting.")]));
  showChoices();
  for (const id of ["outdated", "run-outdated"]) show(id, ...(agent.configuration_changed ? prose(OUTDATED) : []));
  part("sign-out").hidden = false;
}, PATIENCE_MS);

function showChoices() {
  const names = new Set(["", ...agent.rules.map((rule) => rule.name), place("rule")]);
  show("rule", ...[...names].map((name) => make("option", { value: name, "data-key": name }, name || "All rules")));
  typed("rule", HTMLSelectElement).value = place("rule");
}

/** @param {Rule} rule */
function ruleCard(rule) {
  const { name, last_run: last, last_success: success } = rule;
  const title = make("h3", {}, make("a", { href: link({ rule: name, before: null, run: null }) }, name));
  const waiting = rule.waiting_count ? ` · ${rule.waiting_count.toLocaleString()} waiting` : null;
  return make(
    "article.rule.card",
    { "data-key": name },
    make("div.heading", {}, title, badge(rule.health)),
    ...rule.input.map((glob) => make("code.faint", {}, glob)),
    ...rule.problems.map((problem) => make("p.error", {}, ...prose(problem))),
    ...rule.overdue.map(({ since, message }) => make("p.note.warn", {}, "Overdue since ", moment(since), ": ", ...prose(message))),
    rule.held_by && make("p.faint", {}, `Agent ${rule.held_by} runs this rule for now.`),
    last && make("p", {}, badge(last.status), " ", make("a", { href: link({ run: last.run_id }) }, runName(last))),
    rule.next_deadline && make("p.faint", {}, "Next deadline ", moment(rule.next_deadline)),
    make(
      "div.heading",
      { "data-key": "foot" },
      make("p.faint", {}, ...(success ? ["Last success ", ago(success)] : ["No success yet"]), waiting),
      make("button", { type: "button", "data-upload": name, "aria-label": `Upload to ${name}` }, "Upload"),
    ),
  );
}

/**
 * One line of a list of files that run or wait.
 * @param {string} rule
 * @param {string} state
 * @param {{input: string, seconds: number}} item
 * @param {...Element} details
 */
export function inputItem(rule, state, { input, seconds }, ...details) {
  const aside = make("span.faint", {}, `${rule} · ${duration(seconds)}`);
  const head = make("div.heading", {}, badge(state), make("span.name", {}, input), aside);
  return make("li", { "data-key": `${state}/${rule}/${input}` }, head, ...details);
}

/** @param {Rule} rule */
function runningItems(rule) {
  return rule.running.map((run) =>
    inputItem(
      rule.name,
      "running",
      run,
      make("progress", { max: run.size || 1, value: run.bytes_read, "aria-label": "Read so far" }),
      make("p.faint", {}, `${size(run.bytes_read)} of ${size(run.size)} read, ${size(run.bytes_written)} written`),
    ),
  );
}

/** @param {Rule} rule */
function waitingItems(rule) {
  const items = rule.waiting.map((wait) => inputItem(rule.name, "waiting", wait, make("p.faint", {}, ...prose(wait.reason))));
  const more = rule.waiting_count - items.length;
  return more ? [...items, make("li.faint", {}, `and ${counted(more, "more input")} of ${rule.name}, which the search finds`)] : items;
}

/** @param {Rule} rule */
function unmatchedItems(rule) {
  const items = rule.unmatched.map((file) =>
    make(
      "li",
      { "data-key": `unmatched/${rule.name}/${file}` },
      make("div.heading", {}, badge("unmatched"), make("span.name", {}, file), make("span.faint", {}, rule.name)),
      make("p.faint", {}, ...prose("No rule takes it. Rename it, or cover it with a rule's `input` or `exclude`.")),
    ),
  );
  const more = rule.unmatched_count - items.length;
  return more ? [...items, make("li.faint", {}, `and ${counted(more, "more unmatched file")} of ${rule.name}`)] : items;
}

part("rules").addEventListener("click", ({ target }) => {
  const rule = agent.rules.find(({ name }) => target instanceof HTMLElement && name === target.dataset.upload);
  if (rule) offerUpload(rule, agent.max_upload);
  // A rule's name filters the runs, which on a small screen lie far below.
  if (target instanceof HTMLElement && target.matches("h3 a")) part("runs-title").scrollIntoView();
});
