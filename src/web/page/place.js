// @ts-check
// What is being looked at. It stands in the address, so that links and the back button work.

import { typed } from "./dom.js";

/** @typedef {Record<string, string | number | null>} Change */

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
 * Calls `changed` whenever one of these keys has another value.
 * @param {string[]} keys
 * @param {() => void} changed
 */
export function onMove(keys, changed) {
  const values = () => JSON.stringify(keys.map(place));
  let last = values();
  addEventListener("hashchange", () => {
    if (last !== values()) changed();
    last = values();
  });
}

/**
 * Ties the field with this id to the key of the same name.
 * @param {string} key
 * @param {new () => HTMLInputElement | HTMLSelectElement} type
 * @param {Change} also What else changes with it.
 */
export function bind(key, type, also) {
  const field = typed(key, type);
  let timer = 0;
  field.addEventListener("input", () => {
    clearTimeout(timer);
    const move = () => location.replace(link({ ...also, [key]: field.value.trim() }));
    timer = window.setTimeout(move, field instanceof HTMLInputElement ? 250 : 0);
  });
  const follow = () => {
    if (field.value.trim() !== place(key)) field.value = place(key);
  };
  onMove([key], follow);
  follow();
}
