// @ts-check
// Speaking to the agent. Paths are relative, so that a proxy may put the page below any prefix.

import { part, show } from "./dom.js";
import { prose } from "./words.js";

/**
 * @typedef {object} Run
 * @property {string} run_id
 * @property {string} rule
 * @property {string[]} inputs
 * @property {number} input_count
 * @property {string} status
 * @property {string | null} error
 * @property {string} started
 * @property {number} duration_ms
 * @property {number} files
 * @property {number} bytes
 * @property {number} rejected_rows
 * @property {boolean} retried
 * @property {string} [agent]
 */

/** @typedef {Record<string, string | number | null>} Query */

const PAUSE_MS = 2000;
const LONGEST_PAUSE_MS = 10000;
/** A request that has had no answer for this long is given up, and made again. */
const TIMEOUT_MS = 20000;
const SILENT = "the agent does not answer";
const TOKEN_KEY = `dropwright-token ${location.pathname}`;

/** Raises `refused` when the agent wants another token. */
export const session = new EventTarget();

/** @param {string | null} token It is kept for this tab alone. */
export function setToken(token) {
  if (token === null) sessionStorage.removeItem(TOKEN_KEY);
  else sessionStorage.setItem(TOKEN_KEY, token);
}

/** @returns {Record<string, string>} */
export function credentials() {
  const token = sessionStorage.getItem(TOKEN_KEY);
  return token === null ? {} : { Authorization: `Bearer ${token}` };
}

/**
 * Fails with the agent's own message.
 * @param {string} path
 * @param {RequestInit} options
 */
export async function call(path, options) {
  const response = await fetch(path, { ...options, headers: credentials() }).catch(() => {
    throw new Error(SILENT);
  });
  if (response.ok) return response;
  if (response.status === 401) session.dispatchEvent(new Event("refused"));
  const refusal = await response.json().catch(() => ({}));
  throw new Error(refusal.error ?? `the server answers with status ${response.status}`);
}

/**
 * @param {string} path
 * @param {Query} parameters
 * @param {AbortSignal} signal
 */
export async function get(path, parameters, signal) {
  const given = Object.entries(parameters).filter(([, value]) => value !== null && value !== "");
  const query = new URLSearchParams(given.map(([name, value]) => [name, String(value)]));
  return (await call(`${path}?${query}`, { signal: AbortSignal.any([signal, AbortSignal.timeout(TIMEOUT_MS)]) })).json();
}

/** @param {unknown} error */
export function messageOf(error) {
  return error instanceof Error ? error.message : String(error);
}

/**
 * Keeps one part of the page up to date by loading it again and again. The longer loading takes,
 * the longer the pause, so that an open page costs the agent little. While any poller has trouble,
 * a warning lies above everything else.
 */
export class Poller {
  /** @type {Map<Poller, string>} */
  static #troubles = new Map();
  #round = new AbortController();
  #timer = 0;
  #lastDuration = 0;
  #load;
  #patience;

  /**
   * @param {(signal: AbortSignal) => Promise<void>} load
   * @param {number} [patience] After this many milliseconds of loading, the agent counts as silent.
   */
  constructor(load, patience) {
    this.#load = load;
    this.#patience = patience;
  }

  async start() {
    this.#halt();
    const { signal } = this.#round;
    const began = performance.now();
    if (this.#patience) this.#timer = window.setTimeout(() => this.#report(SILENT), this.#patience);
    const trouble = await this.#load(signal).then(() => null, messageOf);
    if (signal.aborted) return;
    clearTimeout(this.#timer);
    this.#report(trouble);
    // One slow answer may only mean that the agent was suspended, so it takes two to slow down.
    const duration = trouble ? 0 : performance.now() - began;
    this.#schedule(Math.max(PAUSE_MS, 20 * Math.min(duration, this.#lastDuration)));
    this.#lastDuration = duration;
  }

  stop() {
    this.#halt();
    this.#report(null);
  }

  /** @param {number} pause */
  #schedule(pause) {
    this.#timer = window.setTimeout(() => (document.hidden ? this.#schedule(500) : this.start()), Math.min(pause, LONGEST_PAUSE_MS));
  }

  #halt() {
    clearTimeout(this.#timer);
    this.#round.abort();
    this.#round = new AbortController();
  }

  /** @param {string | null} trouble */
  #report(trouble) {
    if (trouble) Poller.#troubles.set(this, trouble);
    else Poller.#troubles.delete(this);
    const [first] = Poller.#troubles.values();
    show("trouble", ...(first ? prose(`This page is not up to date: ${first}.`) : []));
    part("trouble").togglePopover(Boolean(first));
    part("board").classList.toggle("stale", Boolean(first));
  }
}
