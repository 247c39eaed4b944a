// @ts-check
// The list of runs, with its filters and its search.

import { Poller, get } from "./api.js";
import { make, part, show, table } from "./dom.js";
import { bind, link, onMove, place, turn } from "./place.js";
import { inputItem } from "./status.js";
import { badge, clock, counted, duration, prose, runName, size } from "./words.js";

/** @typedef {import("./api.js").Run} ListedRun */

const RUNS_PER_PAGE = 50;
const RUN_COLUMNS = ["Status.short", "Input.main", "Rule.label", "Started.short", "Files.number.minor", "Size.number.minor", "Took.number.minor"];

/** Whether the list shows the whole answer to the present question. */
let isAnswered = false;

export const runsPoller = new Poller(async (signal) => {
  const filter = { rule: place("rule"), status: place("status"), search: place("search"), input: place("input"), since: midnight("since", 0), until: midnight("until", 1) };
  await showWaiting(signal);
  /** @type {ListedRun[]} */
  const runs = [];
  /** @type {string | number | null} */
  let before = place("before");
  // A search of a long history comes back in parts.
  do {
    /** @type {{runs: ListedRun[], next: number | null}} */
    const page = await get("api/runs", { ...filter, before, limit: RUNS_PER_PAGE - runs.length }, signal);
    runs.push(...page.runs);
    before = page.next;
    if (!isAnswered) showRuns(runs, make("p.nothing", {}, "Searching older runs…"));
  } while (before !== null && runs.length < RUNS_PER_PAGE);
  isAnswered = true;
  const isFiltered = Object.values(filter).some(Boolean) || place("before");
  const none = make("p.nothing", {}, isFiltered ? "No run matches." : "There has been no run yet.");
  showRuns(runs, !runs.length && none);
  const [hasNewer, hasOlder] = [Boolean(place("before")), before !== null];
  show("runs-pages", ...(hasNewer || hasOlder ? [turn("Newest", hasNewer && { before: null }), turn("Older", hasOlder && { before })] : []));
});

/**
 * The start of the chosen day, or of a later one. Days are the browser's, as are the times in the list.
 * @param {string} key
 * @param {number} daysLater
 */
function midnight(key, daysLater) {
  const time = new Date(`${place(key)}T00:00`);
  time.setDate(time.getDate() + daysLater);
  return place(key) && time.toJSON();
}

/**
 * A file that is looked for may not have run yet, so the search also covers those that wait.
 * @param {AbortSignal} signal
 */
async function showWaiting(signal) {
  if (!place("search")) return show("found");
  /** @type {{count: number, inputs: (import("./status.js").Waiting & {rule: string, state: string})[]}} */
  const { count, inputs } = await get("api/waiting", { search: place("search"), rule: place("rule") }, signal);
  const items = inputs.map((wait) => inputItem(wait.rule, wait.state, wait, make("p.faint", {}, ...prose(wait.reason))));
  show("found", ...items, count > items.length && make("li.faint", {}, `and ${counted(count - items.length, "more file")}`));
}

/**
 * @param {ListedRun[]} runs
 * @param {...import("./dom.js").Child} below
 */
function showRuns(runs, ...below) {
  show("runs", runs.length > 0 && table(RUN_COLUMNS, runs.map(runRow)), ...below);
}

/** @param {ListedRun} run */
function runRow(run) {
  const folded = (/** @type {string} */ text) => text.normalize().toLowerCase();
  // If the search found an output, the run's table opens at that output.
  const entry = run.inputs.some((input) => folded(input).includes(folded(place("search")))) ? null : place("search");
  const name = make("a", { href: link({ run: run.run_id, entry, from: null }), title: run.inputs[0] ?? "" }, runName(run));
  const folder = run.input_count === 1 && make("span.faint", {}, ` in ${run.inputs[0].split("/").at(-2) || "/"}`);
  const hasEnded = run.status !== "running";
  const cells = [
    [badge(run.status)],
    [name, folder, run.retried && make("span.faint", {}, " · retried"), run.error && make("p.error", {}, ...prose(run.error))],
    [run.rule, run.agent && make("span.faint", {}, ` on ${run.agent}`)],
    [clock(run.started)],
    [hasEnded && run.files.toLocaleString()],
    [hasEnded && size(run.bytes)],
    [hasEnded && duration(run.duration_ms / 1000)],
  ];
  return { key: run.run_id, cells };
}

for (const key of ["search", "input", "since", "until"]) bind(key, HTMLInputElement, { before: null });
bind("rule", HTMLSelectElement, { before: null });
bind("status", HTMLSelectElement, { before: null });
onMove(["search", "input", "since", "until", "rule", "status", "before"], () => {
  isAnswered = false;
  runsPoller.start();
});
onMove(["before"], () => place("before") && part("runs-title").scrollIntoView());
