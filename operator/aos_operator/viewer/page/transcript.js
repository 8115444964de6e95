// An agent's transcript, which grows while the agent works.

import { element, fill } from "../../report/page/dom.js";
import { addressWith, currentAddress } from "./address.js";
import { dataUrl, follow } from "./data.js";
import { note, number, update, warning } from "./widgets.js";

/** @import { Part, TranscriptDocument, TranscriptTurn } from "../../report/page/types.d.ts" */

const MAX_TURNS_IN_VIEW = 20;
/** @type {Record<string, string>} */
const LABELS = {
  system: "System prompt",
  user: "User",
  result: "Result",
  reasoning: "Reasoning",
  assistant: "Model",
  call: "Call",
  "recorded answer": "Recorded answer",
  "recorded call": "Recorded call",
};

/**
 * @param {Part} part
 * @param {string} folder
 */
function partElement({ role, text, tool, images = [] }, folder) {
  const label = LABELS[role] + (tool ? ` of ${tool}` : "");
  const body = [
    element(
      "pre",
      { className: role.endsWith("call") || role === "result" ? "" : "prose" },
      text || "(nothing)",
    ),
    ...images.map((it) =>
      element("img", {
        loading: "lazy",
        alt: "An image that the model was shown",
        src: dataUrl(`${folder}/images/${it}`),
      })
    ),
  ];
  const className = `part ${role}`;
  if (role === "system") return element("details", { className }, element("summary", {}, label), body);
  return element("div", { className }, element("div", {}, label), body);
}

/** @param {TranscriptTurn} turn */
function figures(turn) {
  const cached = turn.cachedTokens ? ` (${number(turn.cachedTokens)} cached)` : "";
  const firstToken = turn.timeToFirstToken === null
    ? ""
    : `, first token ${number(turn.timeToFirstToken, 2)} s`;
  return [
    `at ${number(turn.sent, 1)} s`,
    `took ${number(turn.latency, 2)} s${firstToken}`,
    turn.inputTokens !== null &&
    `${number(turn.inputTokens)} tokens in${cached}, ${number(turn.outputTokens ?? 0)} out`,
    turn.costUsd !== null && `${number(turn.costUsd, 4)} USD`,
  ].map((it) => it && element("span", {}, it));
}

/**
 * A link to a turn of this page. It keeps whatever the page's other controls have been set to since.
 * @param {string} key
 * @param {number} turn
 * @param {string} text
 */
export function turnLink(key, turn, text) {
  const href = () => addressWith({ [key]: String(turn) });
  const made = element("a", { href: href() }, text);
  made.onclick = () => {
    made.href = href();
    if (made.hash === location.hash) dispatchEvent(new CustomEvent("turnchange", { detail: key }));
  };
  return made;
}

/**
 * Adds a transcript to `parent`. Returns a function that limits it to the turns sent between two times.
 * @param {HTMLElement} parent
 * @param {AbortSignal} signal
 * @param {string} folder
 * @param {string} key The name under which the address holds the chosen turn.
 * @param {(turns: TranscriptTurn[]) => void} [onChange]
 */
export function addTranscript(parent, signal, folder, key, onChange) {
  /** @type {TranscriptTurn[]} */
  let turns = [];
  let [retry, span, isFirst] = [-1, [0, Infinity], true];
  const [search, count] = [element("input", { type: "search" }), element("span", { className: "note" })];
  const [problem, list] = [element("div"), element("div", { className: "transcript" })];
  parent.append(
    element("p", { className: "controls" }, element("label", {}, "Search ", search), count),
    problem,
    list,
  );
  const rows = () => /** @type {HTMLElement[]} */ ([...list.children]);

  /** @param {TranscriptTurn} turn */
  const turnElement = (turn) =>
    element(
      "section",
      { className: "turn" },
      element("header", {}, turnLink(key, turn.number, `Turn ${turn.number}`), figures(turn)),
      turn.parts.map((it) => partElement(it, folder)),
      turn.error && warning(`The request failed: ${turn.error}`),
      !turn.isStored && note("Its text is not stored here."),
    );

  function filter() {
    const wanted = search.value.toLowerCase();
    const inSpan = turns.filter((it) => span[0] <= it.sent && it.sent <= span[1]);
    const matches = (/** @type {Part} */ it) => `${it.tool ?? ""} ${it.text}`.toLowerCase().includes(wanted);
    const shown = new Set(wanted ? inSpan.filter((it) => it.parts.some(matches)) : inSpan);
    rows().forEach((row, place) => row.hidden = !shown.has(turns[place]));
    fill(count, `${wanted ? `${number(shown.size)} of ` : ""}${number(inSpan.length)} turn(s)`);
    onChange?.(inSpan);
  }

  function showChosen() {
    const place = Number(currentAddress().query.get(key)) - 1;
    const chosen = rows()[place];
    list.querySelector(".chosen")?.classList.remove("chosen");
    if (!chosen) return;
    search.value = "";
    filter();
    chosen.classList.add("chosen");
    chosen.querySelector("a")?.focus({ preventScroll: true });
    // A turn has only a guessed height until it is drawn, so those above would push the chosen one away.
    for (const row of rows().slice(Math.max(0, place - MAX_TURNS_IN_VIEW), place + 1)) {
      row.style.contentVisibility = "visible";
    }
    chosen.scrollIntoView();
  }

  search.oninput = filter;
  addEventListener(
    "turnchange",
    (event) => /** @type {CustomEvent} */ (event).detail === key && showChosen(),
    { signal },
  );
  const show = (/** @type {TranscriptDocument} */ it) => {
    // After a retry the turns start again, so an answer that skipped some is of no use.
    const isUsable = it.retry === retry || !it.skipped;
    if (it.retry !== retry || it.skipped < turns.length) {
      turns = [];
      fill(list);
    }
    retry = it.retry;
    update(problem, it.problem, () => [it.problem && warning(it.problem)]);
    if (!isUsable) return void (it.isPartial = true);
    const isAtEnd = !isFirst && scrollY > 0 && innerHeight + scrollY >= document.body.scrollHeight - 2;
    turns = [...turns, ...it.turns];
    list.append(...it.turns.map(turnElement));
    filter();
    if (isFirst) showChosen();
    if (isAtEnd && it.turns.length) scrollTo(0, document.body.scrollHeight);
    isFirst = false;
  };
  const shown = follow(signal, `${folder}/transcript.json`, show, () => ({ skipped: String(turns.length) }));
  return {
    shown,
    limitTo(/** @type {number} */ from, /** @type {number} */ to) {
      span = [from, to];
      filter();
    },
  };
}
