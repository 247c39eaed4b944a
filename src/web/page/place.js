// @ts-check
// What is being looked at. It stands in the address, so that links and the back button work.

import { make, typed } from "./dom.js";

/** @typedef {Record<string, string | number | null>} Change */

const moves = new EventTarget();

/** @param {string} key */
export function place(key) {
  return new URLSearchParams(location.hash.slice(1)).get(key) ?? "";
}

/** @param {Change} change */
export function link(change) {
  const keys = new URLSearchParams(location.hash.slice(1));
  for (const [key, value] of Object.entries(change)) {
    if (value) keys.set(key, String(value));
    else keys.delete(key);
  }
  // An empty fragment would scroll to the top.
  return `#${keys.toString() || "all"}`;
}

/**
 * Each move is one step for the back button, except that an open run is a single step however far
 * one turns its pages.
 * @param {string} href
 * @param {boolean} amends Whether it takes the place of the last step.
 */
export function move(href, amends = false) {
  if (href === location.hash) return;
  if (amends || place("run")) history.replaceState(history.state, "", href);
  else history.pushState({ hasStepBefore: true }, "", href);
  moves.dispatchEvent(new Event("move"));
}

/** Goes back to where the run was opened, or to the list if the run is the first thing that was shown. */
export function leaveRun() {
  if (history.state?.hasStepBefore) history.back();
  else move(link({ run: null, entry: null, from: null }), true);
}

/**
 * Calls `changed` whenever one of these keys has another value.
 * @param {string[]} keys
 * @param {() => void} changed
 */
export function onMove(keys, changed) {
  const values = () => JSON.stringify(keys.map(place));
  let last = values();
  moves.addEventListener("move", () => {
    if (last !== values()) changed();
    last = values();
  });
}

/**
 * Ties the field with this id to the key of the same name. All that is typed in one go is one step.
 * @param {string} key
 * @param {new () => HTMLInputElement | HTMLSelectElement} type
 * @param {Change} also What else changes with it.
 */
export function bind(key, type, also) {
  const field = typed(key, type);
  const isTyped = field instanceof HTMLInputElement;
  let [timer, lastTyped] = [0, ""];
  const submit = () => {
    const href = link({ ...also, [key]: field.value.trim() });
    move(href, isTyped && location.hash === lastTyped && lastTyped !== "");
    lastTyped = location.hash;
  };
  field.addEventListener("input", () => {
    clearTimeout(timer);
    timer = window.setTimeout(submit, isTyped ? 250 : 0);
  });
  const follow = () => {
    if (field.value.trim() !== place(key)) field.value = place(key);
  };
  onMove([key], follow);
  follow();
}

/**
 * A link that turns a page. With nowhere to go it stays, disabled, so that it keeps the focus.
 * @param {string} word
 * @param {Change | false} change
 */
export function turn(word, change) {
  /** @type {Record<string, string>} */
  const state = change ? { href: link(change) } : { role: "link", "aria-disabled": "true" };
  return make("a", { ...state, tabindex: 0, "data-key": word }, word);
}

addEventListener("popstate", () => moves.dispatchEvent(new Event("move")));
addEventListener("click", (event) => {
  const href = event.target instanceof Element && event.target.closest('a[href^="#"]')?.getAttribute("href");
  if (!href || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  move(href);
});
