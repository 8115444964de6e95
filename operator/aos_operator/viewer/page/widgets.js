// The small parts that the viewer's pages share.

import { byId, element, fill } from "../../report/page/dom.js";

/** @import { Child } from "../../report/page/dom.js" */
/** @import { RunInfo } from "../../report/page/types.d.ts" */

/** @type {WeakMap<object, string>} */
const shownData = new WeakMap();

/**
 * Whether `data` differs from what was last given for `owner`.
 * @param {object} owner
 * @param {unknown} data
 */
export function hasChanged(owner, data) {
  const [last, text] = [shownData.get(owner), JSON.stringify(data)];
  shownData.set(owner, text);
  return last !== text;
}

/**
 * Fills `target` only if its data has changed, so that a live page keeps the user's focus and selection.
 * @param {Element} target
 * @param {unknown} data
 * @param {() => (Child | Child[])[]} render
 */
export function update(target, data, render) {
  if (hasChanged(target, data)) fill(target, ...render());
}

/** @type {(path: string, ...children: Child[]) => HTMLAnchorElement} */
export const link = (path, ...children) => element("a", { href: `#/${path}` }, children);

/** @param {string} text */
export const note = (text) => element("p", { className: "note" }, text);

/** @param {string} text */
export const warning = (text) => element("p", { className: "warning" }, text);

/** @type {(value: number | null, digits?: number) => string} */
export function number(value, digits = 0) {
  formats[digits] ??= new Intl.NumberFormat("en", {
    minimumFractionDigits: digits,
    maximumFractionDigits: digits,
  });
  return value === null ? "" : formats[digits].format(value);
}

/** @type {Intl.NumberFormat[]} */
const formats = [];

/** @param {number} bytes */
export function size(bytes) {
  const power = Math.min(3, Math.floor(Math.log2(bytes || 1) / 10));
  return `${number(bytes / 1024 ** power, power ? 1 : 0)} ${["B", "KiB", "MiB", "GiB"][power]}`;
}

/**
 * A reward from 0 to 1. One that is nearly 0 or 1 is never rounded to that.
 * @param {number | null} value
 */
export function reward(value) {
  if (value === null) return element("span", { className: "note" }, "none");
  const shown = value < 1 ? Math.min(0.999, Number(value.toPrecision(3))) : value;
  return element("span", { className: value === 1 ? "good" : value ? "partly" : "bad" }, shown);
}

/** @param {[string, Child | Child[]][]} facts Those without a value are left out. */
export function tiles(facts) {
  const known = facts.filter(([, value]) => value);
  return element(
    "dl",
    { className: "tiles" },
    known.map(([name, value]) => element("div", {}, element("dt", {}, name), element("dd", {}, value))),
  );
}

/** @type {(done: number, all: number, text: string) => Child[]} */
export const meter = (
  done,
  all,
  text,
) => [element("progress", { value: done, max: all || 1, ariaLabel: text }), ` ${text}`];

/**
 * Shows commands' outputs. Each keeps its scroll position as it grows, or stays at its end.
 * @param {HTMLElement} target
 * @param {Record<string, string>} outputs By title.
 * @param {(title: string) => boolean} isOpen
 */
export function showOutputs(target, outputs, isOpen) {
  update(
    target,
    Object.keys(outputs),
    () =>
      Object.keys(outputs).map((it) =>
        element(
          "details",
          { open: isOpen(it) },
          element("summary", {}, `Output of ${it}`),
          element("pre"),
        )
      ),
  );
  for (const [place, text] of Object.values(outputs).entries()) {
    const block = target.querySelectorAll("pre")[place];
    const isAtEnd = block.scrollTop + block.clientHeight >= block.scrollHeight - 2;
    if (!hasChanged(block, text)) continue;
    fill(block, text || "(nothing)");
    if (isAtEnd) block.scrollTop = block.scrollHeight;
  }
}

/**
 * Names the page in its heading, its tab and the trail of links that lead to it.
 * @param {string} title
 * @param {[path: string, text: string][]} above
 */
export function setTitle(title, above) {
  const heading = /** @type {HTMLElement} */ (document.querySelector("h1"));
  document.title = `${title} · aos-operator`;
  update(heading, title, () => [title]);
  update(
    byId("crumbs"),
    [title, above],
    () => [above.map((it) => link(...it)), element("span", { ariaCurrent: "page" }, title)],
  );
}

/**
 * The trail of links down to a run's campaign.
 * @param {RunInfo} [run]
 * @returns {[string, string][]}
 */
export const trailTo = (run) =>
  run?.campaign ? [["", "Runs"], [`campaigns/${run.campaignAddress}`, run.campaign]] : [["", "Runs"]];
