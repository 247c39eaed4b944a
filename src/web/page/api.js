// @ts-check
// Speaking to the agent. Paths are relative, so that a proxy may put the page below any prefix.

import { part, show } from "./dom.js";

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
 * @property {boolean} retried
 * @property {string} [agent]
 */

/** @typedef {Record<string, string | number | null>} Query */

const PAUSE_MS = 2000;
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
    throw new Error("the agent does not answer");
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
  return (await call(`${path}?${query}`, { signal })).json();
}

/** @param {unknown} error */
export function messageOf(error) {
  return error instanceof Error ? error.message : String(error);
}

/** Keeps one part of the page up to date, and spends at most a twentieth of the time on that. */
export class Poller {
  /** @type {Map<Poller, string>} */
  static #troubles = new Map();
  #round = new AbortController();
  #timer = 0;
  #load;

  /** @param {(signal: AbortSignal) => Promise<void>} load */
  constructor(load) {
    this.#load = load;
  }

  async start() {
    this.#halt();
    const { signal } = this.#round;
    const began = performance.now();
    const trouble = await this.#load(signal).then(() => null, messageOf);
    if (signal.aborted) return;
    this.#report(trouble);
    this.#schedule(trouble ? PAUSE_MS : Math.max(PAUSE_MS, 20 * (performance.now() - began)));
  }

  stop() {
    this.#halt();
    this.#report(null);
  }

  /** @param {number} pause */
  #schedule(pause) {
    this.#timer = window.setTimeout(() => (document.hidden ? this.#schedule(500) : this.start()), Math.min(pause, 60000));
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
    show("trouble", first ? `This page is not up to date: ${first}.` : null);
    part("board").classList.toggle("stale", Boolean(first));
  }
}
