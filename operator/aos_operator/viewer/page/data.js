// Fetches documents, from `aosctl view` or from a file server that holds a bundle, and follows the live ones.

import { byId } from "../../report/page/dom.js";

const POLL_MILLISECONDS = 1000;
const RETRY_MILLISECONDS = 3000;
const MAX_FAILURES = 100;

// The token leaves the URL, so that no bookmark or screenshot holds it.
const given = new URLSearchParams(location.search).get("token");
if (given) {
  localStorage.setItem("token", given);
  history.replaceState(null, "", location.pathname + location.hash);
}

/** @type {Map<symbol, { activity?: string, problem?: string }>} What each running `follow` has to tell. */
const states = new Map();

function showStates() {
  const all = [...states.values()];
  const activity = ["Loading…", "Live"].find((wanted) => all.some((it) => it.activity === wanted)) ?? "";
  const problem = all.find((it) => it.problem)?.problem ?? "";
  for (const [id, text] of Object.entries({ activity, problem })) {
    if (byId(id).textContent !== text) byId(id).textContent = text;
  }
  byId("problem").hidden = !problem;
}

/**
 * @param {string} path
 * @param {Record<string, string>} parameters
 */
export function dataUrl(path, parameters = {}) {
  const token = localStorage.getItem("token");
  return `data/${path}?${new URLSearchParams({ ...parameters, ...token && { token } })}`;
}

/**
 * @param {string} url
 * @param {AbortSignal} signal
 * @returns {Promise<{ body?: unknown, problem?: string, isMissing?: boolean }>}
 */
async function request(url, signal) {
  const response = await fetch(url, { signal }).catch(() => null);
  if (!response) return { problem: "The server does not answer. Is `aosctl view` still running?" };
  const body = await response.json().catch(() => null);
  if (response.ok && body) return { body };
  const isMissing = response.status === 404;
  const reason = body?.error ??
    (isMissing ? "it is not in this copy" : `the server answered ${response.status}`);
  return { problem: `This cannot be shown: ${reason}.`, isMissing };
}

/** @param {number} milliseconds */
const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

/**
 * Shows a document, and again for as long as it can change. Resolves after the first answer.
 * @template {{ isLive: boolean, isPartial: boolean }} T
 * @param {AbortSignal} signal Aborted when the user leaves the page.
 * @param {string} path
 * @param {(document: T) => unknown} show
 * @param {() => Record<string, string>} parameters
 */
export function follow(signal, path, show, parameters = () => ({})) {
  const key = Symbol(path);
  const tell = (/** @type {object} */ state) => {
    if (signal.aborted) states.delete(key);
    else states.set(key, state);
    showStates();
  };
  signal.addEventListener("abort", () => tell({}));
  tell({ activity: "Loading…" });
  let [isFirst, failures] = [true, 0];

  async function step() {
    const began = performance.now();
    const { body, problem, isMissing } = await request(
      dataUrl(path, { ...parameters(), ...isFirst && { outline: "1" } }),
      signal,
    );
    if (signal.aborted) return;
    if (problem) {
      const isFinal = isMissing || ++failures >= MAX_FAILURES;
      tell({ problem: isFinal ? problem : `${problem} Trying again…` });
      if (!isFinal) later(RETRY_MILLISECONDS);
      return;
    }
    const found = /** @type {T} */ (body);
    [isFirst, failures] = [false, 0];
    await show(found);
    tell({ activity: found.isPartial ? "Loading…" : found.isLive ? "Live" : "" });
    // The slower the answer, the less often it is asked for.
    if (found.isLive || found.isPartial) {
      later(found.isPartial ? 200 : Math.max(POLL_MILLISECONDS, 2 * (performance.now() - began)));
    }
  }

  /** @param {number} milliseconds */
  async function later(milliseconds) {
    await sleep(milliseconds);
    while (document.hidden && !signal.aborted) await sleep(POLL_MILLISECONDS);
    if (!signal.aborted) await step();
  }

  return step();
}

/** @type {Promise<unknown> | undefined} */
let plotly;

/** Plotly is large, so only a page with a chart loads it. */
export function loadPlotly() {
  return plotly ??= new Promise((onload, onerror) => {
    document.head.append(
      Object.assign(document.createElement("script"), { src: "libraries/plotly.js", onload, onerror }),
    );
  });
}
