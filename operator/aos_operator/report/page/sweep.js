// The chart of a simulated sweep.

import { axis, COLOURS, draw, errorBars, inert, labelled, linesOf } from "./charts.js";
import { byId, element, pageData } from "./dom.js";

/** @import { SweepPoint } from "./types.d.ts" */

/** @type {SweepPoint[]} */
const DATA = pageData();
const SYMBOLS = ["circle", "square", "diamond", "triangle-up", "x", "star"];

/** @type {(rows: SweepPoint[], field: "section" | "policy" | "machine") => string[]} */
const distinct = (rows, field) => [...new Set(rows.map((it) => it[field]))];

/**
 * A line joins one machine's numbers of slots. Its other policies stand beside it as points.
 * @param {SweepPoint[]} rows
 * @param {string[]} policies
 * @param {number} number
 */
function tracesOf(rows, policies, number) {
  const colours = Object.values(COLOURS);
  const [colour, name] = [colours[number % colours.length], inert(rows[0].machine)];
  const parts = [rows.filter((it) => it.slots), rows.filter((it) => !it.slots)].filter((it) => it.length);
  return parts.map((part, place) => {
    const scores = part.map((it) => it.score);
    return {
      name,
      legendgroup: name,
      showlegend: place === 0,
      mode: part[0].slots ? "lines+markers" : "markers",
      x: part.map((it) => policies.indexOf(it.policy)),
      y: scores,
      error_y: { ...errorBars(scores, part.map((it) => it.interval)), color: colour },
      marker: { color: colour, size: 9, symbol: SYMBOLS[number % SYMBOLS.length] },
      hoverinfo: "y+name",
    };
  });
}

for (const section of distinct(DATA, "section")) {
  const rows = DATA.filter((it) => it.section === section).sort((a, b) =>
    (a.slots ?? 1e9) - (b.slots ?? 1e9)
  );
  const policies = distinct(rows, "policy");
  const [figure, chart] = [element("figure"), element("div")];
  figure.append(element("figcaption", {}, `${section}. Simulated.`), chart);
  byId("charts").append(figure);
  const traces = distinct(rows, "machine").flatMap((machine, number) =>
    tracesOf(rows.filter((it) => it.machine === machine), policies, number)
  );
  const lineLength = Math.max(4, Math.floor(chart.clientWidth / 9 / policies.length));
  const lines = Math.max(...policies.map((it) => linesOf(it, lineLength).length));
  draw(chart, traces, {
    height: 360 + 17 * lines + 3 * traces.length,
    showlegend: true,
    xaxis: axis("Policy", {
      ...labelled(policies, lineLength),
      tickangle: 0,
      range: [-0.5, policies.length - 0.5],
    }),
    yaxis: axis("Simulated score, in points", { range: [0, 104] }),
  });
}
