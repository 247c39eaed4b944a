// @ts-check
// Runs and failures over time, as stacked bars.

import { Poller, get } from "./api.js";
import { make, show } from "./dom.js";
import { bind, onMove, place } from "./place.js";
import { counted } from "./words.js";

/** @typedef {{start: string, good: number, failed: number, open: number}} Period */

/** From the bottom of a bar to its top. */
const SERIES = /** @type {const} */ ([
  { key: "failed", look: "bad", word: "failed" },
  { key: "open", look: "warn", word: "not ended" },
  { key: "good", look: "good", word: "went well" },
]);

export const chartPoller = new Poller(async (signal) => {
  const [by, rule] = [place("by") || "hour", place("rule")];
  /** @type {{periods: Period[]}} */
  const { periods } = await get("api/activity", { by, rule }, signal);
  /** @type {Intl.DateTimeFormatOptions} */
  const style = by === "day" ? { month: "short", day: "numeric" } : { weekday: "short", hour: "numeric", minute: "2-digit" };
  const label = (/** @type {Period} */ period) => new Date(period.start).toLocaleString([], style);
  const peak = Math.max(...periods.map((period) => period.good + period.failed + period.open));
  const sums = SERIES.map(({ key, look, word }) => {
    const sum = periods.reduce((total, period) => total + period[key], 0);
    return make(`span.key.${look}`, {}, `${sum.toLocaleString()} ${word}`);
  });
  const frame = { viewBox: `0 0 ${periods.length} 100`, preserveAspectRatio: "none" };
  const ticks = [0, periods.length >> 1, periods.length - 1].map((index) => make("span", {}, label(periods[index])));
  show("chart-title", rule ? `Activity of ${rule}` : "Activity");
  show(
    "chart",
    make("p.faint", {}, ...sums.reverse(), make("span", {}, `peak: ${counted(peak, "run")} per ${by}`)),
    make(
      "svg",
      { ...frame, role: "img", "aria-label": `Runs per ${by}` },
      ...periods.map((period, index) => bar(period, index, peak, label(period))),
    ),
    make("p.faint.ticks", { "data-key": "ticks" }, ...ticks),
  );
});

/**
 * @param {Period} period
 * @param {number} index
 * @param {number} peak
 * @param {string} label
 */
function bar(period, index, peak, label) {
  const counts = SERIES.map(({ key, word }) => `${period[key].toLocaleString()} ${word}`);
  let top = 100;
  const blocks = SERIES.filter(({ key }) => period[key]).map(({ key, look }) => {
    // One failure among thousands of runs must still show.
    const height = Math.max((100 * period[key]) / peak, 3);
    top -= height;
    return make(`rect.${look}`, { x: index + 0.12, width: 0.76, y: top, height });
  });
  const column = make("rect", { x: index, width: 1, height: 100 });
  return make("g", {}, make("title", {}, `${label}: ${counts.reverse().join(", ")}`), column, ...blocks);
}

bind("by", HTMLSelectElement, {});
onMove(["by", "rule"], () => chartPoller.start());
