// The chart of a leaderboard.

import { axis, COLOURS, draw, errorBars, labelled, shortened } from "./charts.js";
import { byId, element, pageData } from "./dom.js";

/** @type {import("./types.d.ts").LeaderboardBar[]} */
const DATA = pageData();

for (const section of new Set(DATA.map((it) => it.section))) {
  const bars = DATA.filter((it) => it.section === section);
  const scores = bars.map((it) => it.score);
  const [figure, chart] = [element("figure"), element("div")];
  figure.append(element("figcaption", {}, `Tier ${section}, with 95% intervals`), chart);
  byId("charts").append(figure);
  const trace = { type: "bar", orientation: "h", x: scores, marker: { color: COLOURS.sky }, hoverinfo: "x" };
  draw(chart, [{ ...trace, error_x: errorBars(scores, bars.map((it) => it.interval)) }], {
    height: 90 + 26 * bars.length,
    xaxis: axis("Score, in points", { range: [0, 102] }),
    yaxis: axis("Run / policy", {
      ...labelled(bars.map((it) => shortened(it.label, 60))),
      autorange: "reversed",
    }),
  });
}
