// The charts of replays: system throughput against interactivity, and latency and cache reuse by concurrency.

import { axis, COLOURS, draw, inert, labelled, legendOf } from "./charts.js";
import { element } from "./dom.js";

/** @import { Curve, LoadPoint } from "./types.d.ts" */
/** @typedef {{ name: string, colour: string, points: LoadPoint[], alone: LoadPoint[] }} Series */

// Red and grey are kept for the marks.
const CURVE_COLOURS = [COLOURS.blue, COLOURS.orange, COLOURS.green, COLOURS.pink, COLOURS.sky];
// A point's label is left out if an earlier one is nearer than this share of both axes.
const LABEL_ROOM = 0.06;

/** @param {LoadPoint} point */
export const isSaturated = (point) => point.caveats.includes("ClientSaturated");

/** @param {LoadPoint} point */
const hasFailed = (point) => point.caveats.includes("FailedTurns");

/**
 * One series for each run and tier. A run's tiers share its isolated trials.
 * @param {Curve[]} curves
 * @returns {Series[]}
 */
function seriesOf(curves) {
  return curves.flatMap(({ title, points }) => {
    const tiers = [...new Set(points.filter((it) => it.policy).map((it) => it.tier))];
    return (tiers.length ? tiers : [undefined]).map((tier, place) => ({
      name: [title, tiers.length > 1 && tier].filter(Boolean).join(" / "),
      points: points.filter((it) => it.policy && it.tier === tier),
      alone: points.filter((it) => !it.policy && !place),
    }));
  }).map((it, place) => ({ ...it, colour: CURVE_COLOURS[place % CURVE_COLOURS.length] }));
}

/**
 * @param {HTMLElement} target
 * @param {Series[]} series
 */
function drawThroughput(target, series) {
  const known = (/** @type {LoadPoint[]} */ points) => points.filter((it) => it.systemTps !== undefined);
  const all = known(series.flatMap((it) => [...it.points, ...it.alone]));
  const at = (/** @type {LoadPoint} */ it) => [it.e2eAvgInteractivity ?? 0, it.systemTps ?? 0];
  const reach = [0, 1].map((side) => 1.12 * Math.max(0, ...all.map((it) => at(it)[side])) || 1);
  /** @type {LoadPoint[]} */
  const named = [];
  for (const point of all.filter((it) => it.policy)) {
    const isNear = (/** @type {LoadPoint} */ other) =>
      reach.every((most, side) => Math.abs(at(point)[side] - at(other)[side]) < LABEL_ROOM * most);
    if (!named.some(isNear)) named.push(point);
  }
  /** @type {(name: string, points: LoadPoint[], style: object) => object[]} */
  const trace = (name, points, style) => {
    const own = known(points);
    const made = {
      type: "scatter",
      mode: "markers+text",
      name,
      x: own.map((it) => at(it)[0]),
      y: own.map((it) => at(it)[1]),
      text: own.map((it) => named.includes(it) ? String(it.concurrency) : ""),
      textposition: "top right",
      hovertext: own.map((it) => `${inert(it.policy ?? "alone")}: ${it.concurrency} at once`),
      hoverinfo: "text+x+y",
      ...style,
    };
    return own.length ? [made] : [];
  };
  const sound = (/** @type {LoadPoint[]} */ points) => points.filter((it) => !isSaturated(it));
  const traces = [
    ...series.flatMap(({ name, colour, points }) =>
      trace(inert(name || "Curve"), sound(points), {
        mode: "lines+markers+text",
        showlegend: false,
        line: { color: colour, shape: "hv" },
        marker: { color: colour, size: 9 },
      })
    ),
    ...series.flatMap(({ colour, alone }, place) =>
      trace("Alone: the unloaded baseline", sound(alone), {
        showlegend: !series.slice(0, place).some((it) => known(sound(it.alone)).length),
        marker: { color: colour, symbol: "square-open", size: 16 },
      })
    ),
    ...trace("Turns failed", all.filter(hasFailed), {
      mode: "markers",
      marker: { color: COLOURS.red, symbol: "diamond-open", size: 19, line: { width: 2 } },
    }),
    ...trace("Client saturated: not the server's figures", all.filter(isSaturated), {
      marker: { color: COLOURS.grey, symbol: "x", size: 10 },
    }),
  ];
  draw(target, traces, {
    height: 420,
    showlegend: true,
    xaxis: axis("e2e_avg_interactivity, in tokens a second for each user", { range: [0, reach[0]] }),
    yaxis: axis("system_tps, in tokens a second", { range: [0, reach[1]] }),
  });
}

/**
 * @param {HTMLElement} target
 * @param {Series[]} series
 * @param {string} title
 * @param {Record<string, (point: LoadPoint) => number | undefined>} figures By name. A second one is dotted.
 */
function drawByConcurrency(target, series, title, figures) {
  const levelOf = (/** @type {LoadPoint} */ it) => it.policy ? it.concurrency : 0;
  const shown = series.map((it) => [...it.alone, ...it.points].filter((point) => !isSaturated(point)));
  const levels = [...new Set(shown.flat().map(levelOf))].sort((a, b) => a - b);
  const traces = shown.flatMap((points, place) =>
    Object.entries(figures).map(([name, figure], second) => ({
      type: "scatter",
      mode: "lines+markers",
      name: inert(`${series[place].name} ${name}`),
      x: points.map((it) => levels.indexOf(levelOf(it))),
      y: points.map((it) => figure(it) ?? null),
      line: { color: series[place].colour, dash: second ? "dot" : "solid" },
      marker: {
        symbol: points.map((it) => hasFailed(it) ? "diamond-open" : "circle"),
        color: points.map((it) => hasFailed(it) ? COLOURS.red : series[place].colour),
        size: points.map((it) => hasFailed(it) ? 11 : 7),
      },
      hoverinfo: "y+name",
    }))
  );
  draw(target, traces, {
    showlegend: false,
    xaxis: axis("Conversations at once", labelled(levels.map((it) => String(it || "alone")))),
    yaxis: axis(title, { rangemode: "tozero" }),
  });
}

/**
 * @param {HTMLElement} parent
 * @param {Curve[]} curves
 */
export function addCurves(parent, curves) {
  const series = seriesOf(curves);
  const [throughput, firstToken, perToken, reuse] = ["throughput", "first-token", "per-token", "cache"].map((
    id,
  ) => element("div", { id }));
  const legend = series.length > 1 && legendOf(series.map((it) => [it.name, it.colour, "solid"]));
  const caption = (/** @type {string} */ text) => element("figcaption", {}, text);
  parent.append(
    element(
      "figure",
      {},
      caption("System throughput against interactivity. A point's label is its concurrency."),
      legend,
      throughput,
    ),
    element(
      "figure",
      {},
      caption("Latency and cache reuse by concurrency. A solid line is the p50, and a dotted one the p90."),
      element("div", { className: "three" }, firstToken, perToken, reuse),
    ),
  );
  drawThroughput(throughput, series);
  drawByConcurrency(firstToken, series, "Time to first token, s", {
    p50: (it) => it.timeToFirstToken?.p50,
    p90: (it) => it.timeToFirstToken?.p90,
  });
  drawByConcurrency(perToken, series, "Time per output token, ms", {
    p50: (it) => it.timePerOutputToken && 1000 * it.timePerOutputToken.p50,
    p90: (it) => it.timePerOutputToken && 1000 * it.timePerOutputToken.p90,
  });
  drawByConcurrency(reuse, series, "Cache reuse, %", { "": (it) => it.cacheReusePercent });
}
