// @ts-check
// One run: what became of its input, its result table, and retry.

import { Poller, call, get, messageOf } from "./api.js";
import { make, part, show, table, typed } from "./dom.js";
import { bind, leaveRun, link, onMove, place, turn } from "./place.js";
import { badge, clock, counted, duration, prose, runName, size, tone } from "./words.js";

/** @typedef {{fate: string, to: string | null}} Fate */
/** @typedef {{run_id: string, status: string}} Later */
/** @typedef {import("./api.js").Run & {input_fates: Fate[], row_count: number, left_out: number, later_run: Later | null}} WholeRun */
/** @typedef {{target_data_uri: string, entry_path: string, entry_size: number | null, action: string, detail: string}} Row */

const ROWS_PER_PAGE = 100;
const INPUTS_SHOWN = 10;
const DELIVER_AGAIN = "Deliver again";
const DELIVER_AGAIN_QUESTION =
  "Deliver this input again? Its outputs are written anew, which can replace changes that were made to them since, " +
  "and whoever takes them gets them a second time.";

const runDialog = typed("run", HTMLDialogElement);
const retryButton = typed("retry", HTMLButtonElement);
const runPath = () => `api/runs/${encodeURIComponent(place("run"))}`;

export const runPoller = new Poller(async (signal) => {
  if (!place("run")) return runDialog.close();
  const wanted = { from: place("from"), search: place("entry"), limit: ROWS_PER_PAGE };
  try {
    const [run, page] = await Promise.all([get(runPath(), {}, signal), get(`${runPath()}/rows`, wanted, signal)]);
    showFacts(run);
    showTools(run);
    showRows(run, page);
  } catch (error) {
    if (signal.aborted) return;
    show("run-title", `Run ${place("run")}`);
    show("run-facts", make("p.note.bad", {}, ...prose(messageOf(error))));
    show("run-rows");
    part("run-tools").hidden = true;
  }
  if (!runDialog.open) runDialog.showModal();
});

/** @param {WholeRun} run */
function showFacts(run) {
  const inputs = run.inputs.slice(0, INPUTS_SHOWN).map((path, index) =>
    make("div", {}, make("code", {}, path), make("p.faint", {}, ...fateOf(run, index))),
  );
  const more = run.input_count - inputs.length;
  const leftOut = run.left_out ? `; ${run.left_out.toLocaleString()} left out by selectors` : "";
  const rejected = run.rejected_rows ? `; ${counted(run.rejected_rows, "row")} rejected` : "";
  const facts = {
    Status: [badge(run.status), ...(run.retried ? sequel(run.later_run) : [])],
    Run: [`${run.run_id} of rule ${run.rule}`, run.agent && ` on ${run.agent}`],
    Started: [clock(run.started), run.status !== "running" && `, took ${duration(run.duration_ms / 1000)}`],
    Input: [...inputs, more > 0 && `and ${more.toLocaleString()} more`],
    Published: [`${counted(run.files, "file")}, ${size(run.bytes)}${leftOut}${rejected}`],
  };
  const pairs = Object.entries(facts).flatMap(([name, value]) => [make("dt", {}, name), make("dd", {}, ...value)]);
  show("run-title", runName(run));
  // After a retry the error is history, and no longer asks for anything.
  const look = run.later_run ? "" : tone(run.status);
  show("run-facts", run.error && make(`p.note.${look}`, {}, ...prose(run.error)), make("dl", {}, ...pairs));
}

/**
 * @param {WholeRun} run
 * @param {number} index
 */
function fateOf(run, index) {
  const { fate, to } = run.input_fates[index];
  if (run.retried && run.status !== "retrying") return [to ? "taken back for the retry" : "taken again for the retry"];
  return to ? ["moved to ", make("code", {}, to)] : [fate === "kept" ? "left in place" : fate];
}

/** @param {Later | null} later */
function sequel(later) {
  if (!later) return [" A retry has been asked for."];
  const href = link({ run: later.run_id, entry: null, from: null });
  return [" Retried as ", make("a", { href }, `run ${later.run_id}`), " ", badge(later.status)];
}

/** @param {WholeRun} run */
function showTools(run) {
  const isGone = run.input_fates.every(({ fate }) => fate === "deleted");
  part("run-tools").hidden = false;
  show("retry", ["succeeded", "duplicate"].includes(run.status) ? DELIVER_AGAIN : "Retry");
  retryButton.hidden = run.status === "running" || isGone || (run.retried && run.status !== "retrying");
  retryButton.classList.toggle("primary", run.error !== null);
}

/**
 * @param {WholeRun} run
 * @param {{rows: Row[], next: number | null}} page
 */
function showRows(run, { rows, next }) {
  const [from, isSearched] = [Number(place("from")), Boolean(place("entry"))];
  const lines = rows.map((row, index) => {
    const where = row.target_data_uri ? make("p", {}, make("code.faint", {}, `→ ${row.target_data_uri}`)) : null;
    const detail = row.detail ? make(row.action === "failed" ? "p.error" : "p.faint", {}, ...prose(row.detail)) : null;
    const cells = [[badge(row.action)], [row.entry_path, where, detail], [row.entry_size !== null && size(row.entry_size)]];
    return { key: String(index), cells };
  });
  const range = `${(from + 1).toLocaleString()}–${(from + rows.length).toLocaleString()} of ${run.row_count.toLocaleString()}`;
  const turns = [
    turn("First", from > 0 && { from: 0 }),
    !isSearched && turn("Previous", from > 0 && { from: Math.max(from - ROWS_PER_PAGE, 0) }),
    turn("Next", next !== null && { from: next }),
  ];
  const pages = make(
    "nav.pages",
    { "aria-label": "Pages of the table" },
    !isSearched && rows.length > 0 && make("span.faint", {}, range),
    ...(from > 0 || next !== null ? turns : []),
  );
  const none = make("p.nothing", {}, isSearched ? "No row matches." : "The table has no rows.");
  show("run-rows", rows.length ? table(["Action.short", "Entry and target.main", "Size.number"], lines) : none, pages);
}

/** @param {() => Promise<string | null>} action Gives what to say if it went well. */
async function act(action) {
  const [look, text] = await action().then(
    (said) => ["good", said],
    (error) => ["bad", messageOf(error)],
  );
  part("run-note").className = `note ${look}`;
  show("run-note", ...prose(text ?? ""));
}

async function retry() {
  if (retryButton.textContent === DELIVER_AGAIN && !confirm(DELIVER_AGAIN_QUESTION)) return null;
  retryButton.disabled = true;
  try {
    await call(`${runPath()}/retry`, { method: "POST" });
    await runPoller.start();
  } finally {
    retryButton.disabled = false;
    part("run-close").focus();
  }
  return "It is tried again. The outcome appears here, and in the list of runs.";
}

/**
 * A plain link could not carry the token.
 * @param {string} extension
 */
async function download(extension) {
  const name = `${place("run")}.${extension}`;
  const content = await (await call(`${runPath()}/table.${extension}`, {})).blob();
  // Excel reads a CSV file as UTF-8 only if it begins with a byte order mark.
  const href = URL.createObjectURL(new Blob([extension === "csv" ? "\ufeff" : "", content], { type: content.type }));
  make("a", { href, download: name }).dispatchEvent(new MouseEvent("click"));
  setTimeout(() => URL.revokeObjectURL(href), 60000);
  return null;
}

retryButton.addEventListener("click", () => act(retry));
part("run-close").addEventListener("click", () => runDialog.close());
runDialog.addEventListener("click", ({ target }) => {
  const extension = target instanceof HTMLElement && target.dataset.download;
  if (extension) act(() => download(extension));
});
runDialog.addEventListener("close", () => {
  // While the token is asked for, the address must still name the run.
  if (place("run") && !part("board").hidden) leaveRun();
});
bind("entry", HTMLInputElement, { from: null });
onMove(["run"], () => show("run-note"));
onMove(["run", "entry", "from"], () => runPoller.start().then(() => runDialog.scrollTo(0, 0)));
