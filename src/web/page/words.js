// @ts-check
// Numbers, times and statuses as people read them.

import { make } from "./dom.js";

/** @type {Record<string, string[]>} */
const TONES = {
  good: ["ok", "succeeded", "created", "replaced", "renamed"],
  warn: ["overdue", "partial", "retrying", "incomplete", "waiting", "unmatched"],
  bad: ["unavailable", "failed"],
  busy: ["running"],
};

/** @param {string} word A health, a status or an action. */
export function tone(word) {
  return Object.keys(TONES).find((name) => TONES[name].includes(word)) ?? "";
}

/** @param {string} word */
export function badge(word) {
  return make(`span.badge.${tone(word)}`, {}, word);
}

/**
 * The agent's messages put keys and commands between backticks. Here they become code.
 * @param {string} text
 */
export function prose(text) {
  return text.split(/`([^`]+)`/).map((piece, index) => (index % 2 ? make("code", {}, piece) : piece));
}

/**
 * @param {number} number
 * @param {string} noun
 */
export function counted(number, noun) {
  return `${number.toLocaleString()} ${noun}${number === 1 ? "" : "s"}`;
}

/** @param {number} bytes */
export function size(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), units.length - 1);
  return `${(bytes / 1024 ** power).toFixed(power ? 1 : 0)} ${units[power]}`;
}

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds > 0 && seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 120) return `${Math.round(seconds)} s`;
  if (seconds < 7200) return `${Math.round(seconds / 60)} min`;
  if (seconds < 172800) return `${Math.round(seconds / 3600)} h`;
  return `${Math.round(seconds / 86400)} days`;
}

/** @param {string} time RFC 3339. */
export function ago(time) {
  const seconds = Math.round((Date.now() - Date.parse(time)) / 1000);
  return make("time", { datetime: time, title: clock(time) }, seconds < 5 ? "just now" : `${duration(seconds)} ago`);
}

/**
 * A time with its weekday, as deadlines are thought of.
 * @param {string} time RFC 3339.
 */
export function moment(time) {
  const text = new Date(time).toLocaleString([], { weekday: "short", day: "numeric", month: "short", hour: "2-digit", minute: "2-digit" });
  return make("time", { datetime: time, title: clock(time) }, text);
}

/** @param {string} time RFC 3339. */
export function clock(time) {
  return new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "medium" });
}

/** @param {string} path */
export function fileName(path) {
  return path.slice(path.lastIndexOf("/") + 1);
}

/** @param {{inputs: string[], input_count: number, run_id: string}} run */
export function runName(run) {
  const more = run.input_count > 1 ? ` and ${(run.input_count - 1).toLocaleString()} more` : "";
  return fileName(run.inputs[0] ?? run.run_id) + more;
}
