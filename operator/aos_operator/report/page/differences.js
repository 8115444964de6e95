// A chart of paired differences: for each, a point and its interval, beside a line at 0.
// It is a table, so that labels of any length wrap without colliding, and a screen reader gets every figure.

import { element } from "./dom.js";

/** @import { Contrast, DifferenceChart } from "./types.d.ts" */

/** @param {number} points */
const withSign = (points, digits = 1) => {
  const size = Math.abs(points).toFixed(digits);
  return Number(size) ? `${points > 0 ? "+" : "−"}${size}` : size;
};

/**
 * Up to eight round numbers that span 0 and every point and interval, with room on both sides of 0.
 * @param {Contrast[]} rows
 */
function roundTicks(rows) {
  const values = rows.flatMap((it) => [it.estimate.difference, ...it.estimate.interval ?? []]);
  const [low, high] = [Math.min(-1, ...values), Math.max(1, ...values)];
  const step = [1, 2, 5, 10, 20, 50].find((it) => (high - low) / it <= 6) ?? 100;
  const first = Math.floor(low / step);
  return Array.from({ length: Math.ceil(high / step) - first + 1 }, (_, place) => (first + place) * step);
}

/** @param {Contrast} row */
function reading({ estimate, isClear }) {
  if (isClear) return estimate.difference > 0 ? "higher" : "lower";
  return estimate.interval ? "no clear difference" : "no interval";
}

/**
 * Appends the chart to `target`, as a figure with its title and its notes.
 * @param {HTMLElement} target
 * @param {DifferenceChart} chart
 */
export function drawDifferences(target, chart) {
  const ticks = roundTicks(chart.rows);
  const percent = (/** @type {number} */ at) => 100 * (at - ticks[0]) / (ticks[ticks.length - 1] - ticks[0]);
  /** @type {(className: string, from: number, to?: number, text?: string) => HTMLElement} */
  const mark = (className, from, to, text) => {
    const made = element("span", { className }, text);
    made.style.left = `${percent(from)}%`;
    if (to !== undefined) made.style.width = `${percent(to) - percent(from)}%`;
    return made;
  };
  /** @type {(marks: (HTMLElement | null)[]) => HTMLElement} */
  const track = (marks) => element("div", { ariaHidden: "true" }, marks);
  const figure = { className: "figure" };
  const body = chart.rows.map((row) => {
    const { a, b, difference, interval, note, pairs } = row.estimate;
    const marks = [
      ...ticks.map((it) => mark(it ? "rule" : "rule zero", it)),
      interval && mark("interval", interval[0], interval[1]),
      mark("point", difference),
    ];
    return element(
      "tr",
      { className: row.isClear ? reading(row) : interval ? "unclear" : "unknown" },
      element("th", { scope: "row" }, row.label),
      element("td", { className: "track" }, track(marks)),
      element("td", figure, withSign(difference)),
      element(
        "td",
        { ...figure, title: note ?? "" },
        interval?.map((it) => withSign(it)).join(" to ") ?? "none",
      ),
      element("td", { className: "reading" }, reading(row)),
      !chart.ofDeltas &&
        element("td", { ...figure, title: `${pairs} pairs` }, `${b.toFixed(1)} vs ${a.toFixed(1)}`),
    );
  });
  const head = element(
    "tr",
    {},
    element("th", {}, chart.meaning),
    element(
      "th",
      { className: "track" },
      track(ticks.map((it) => mark("tick", it, undefined, withSign(it, 0)))),
    ),
    element("th", figure, "Points"),
    element("th", figure, "95% interval"),
    element("th", {}, "Reading"),
    !chart.ofDeltas && element("th", figure, "Scores"),
  );
  target.append(element(
    "figure",
    { className: "differences" },
    element("figcaption", {}, chart.title),
    element("table", {}, element("thead", {}, head), element("tbody", {}, body)),
    chart.notes.map((it) => element("p", { className: "note" }, it)),
  ));
}
