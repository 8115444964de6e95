// The charts of a run's scores and of its model's turns.

import { axis, COLOURS, draw, errorBars, inert, labelled, legendOf, linesOf } from "./charts.js";
import { isSaturated } from "./curves.js";
import { element } from "./dom.js";

/** @import { LoadPoint, Performance, ScoreRow } from "./types.d.ts" */
/** @import { Trace } from "./libraries.d.ts" */

const MAX_BARS = 24;
const SCORE_TICKS = [0, 20, 40, 60, 80, 100];

/**
 * Names a row, with its tier only if the rows have several.
 * @param {{ tier?: string | null, policy?: string | null }} row
 * @param {{ tier: string | null }[]} rows
 */
function rowName(row, rows) {
  const hasManyTiers = new Set(rows.map((it) => it.tier).filter(Boolean)).size > 1;
  return [hasManyTiers && row.tier, row.policy || "alone"].filter(Boolean).join(" / ");
}

/**
 * Adds the chart of scores, and that of the delta's parts if there is a delta.
 * @param {HTMLElement} parent
 * @param {ScoreRow[]} scores
 */
export function addScoreCharts(parent, scores) {
  const [bars, waterfall] = [element("div", { id: "score-chart" }), element("div", { id: "waterfall" })];
  const [results, deltas] = [scores.map((it) => it.result), scores.filter((it) => it.result.deltaParts)];
  const options = deltas.map((it, place) => new Option(rowName(it.result, results), String(place)));
  const choice = element("select", { id: "waterfall-row" }, options);
  const note = element("p", { className: "note", id: "waterfall-note" });
  const show = () => {
    const row = deltas[Number(choice.value)];
    note.textContent = `Delta: ${row.result.delta?.toFixed(1)} points. 95% interval: ${
      row.deltaInterval.replace("none:", "none,")
    }.`;
    drawWaterfall(waterfall, row);
  };
  choice.onchange = show;
  parent.append(
    element("figure", {}, element("figcaption", {}, "Alone against the stream, with 95% intervals"), bars),
  );
  if (deltas.length) {
    const caption = element("figcaption", {}, element("label", {}, "Where the points went under ", choice));
    parent.append(element("figure", {}, caption, waterfall, note));
    show();
  }
  drawScores(bars, scores);
}

/**
 * @param {HTMLElement} target
 * @param {ScoreRow[]} scores
 */
function drawScores(target, scores) {
  const scored = scores.map((it) => it.result).filter((it) => it.scored);
  const rows = scored.slice(0, MAX_BARS);
  /** @type {(name: string, field: "isolatedScore" | "streamScore", color: string) => Trace & { x: (number | null)[] }} */
  const bars = (name, field, color) => {
    const x = rows.map((it) => it[field] ?? null);
    return {
      type: "bar",
      orientation: "h",
      name,
      x,
      y: rows.map((_, place) => place),
      error_x: errorBars(x, rows.map((it) => it.intervals?.[field])),
      marker: { color },
      hoverinfo: "x+name",
    };
  };
  const traces = [
    ...rows.some((it) => it.isolatedScore !== undefined) ? [bars("Alone", "isolatedScore", COLOURS.sky)] : [],
    ...rows.some((it) => it.policy) ? [bars("In the stream", "streamScore", COLOURS.orange)] : [],
  ];
  // The figures stand in a column of their own, where no bar or interval can reach them.
  const annotations = traces.flatMap((trace, series) =>
    trace.x.map((score, place) => ({
      text: score?.toFixed(1) ?? "",
      x: 103,
      y: place + 0.4 * (series - (traces.length - 1) / 2),
      xanchor: "left",
      showarrow: false,
    }))
  );
  const names = rows.map((it) => rowName(it, scored));
  const rowHeight = Math.max(46, ...names.map((it) => 10 + 17 * linesOf(it).length));
  const title = new Set(scored.map((it) => it.tier)).size > 1 ? "Tier / policy" : "Policy";
  const cut = rows.length < scored.length ? ` (the first ${MAX_BARS})` : "";
  draw(target, traces, {
    showlegend: true,
    height: Math.max(300, 90 + rowHeight * rows.length),
    annotations,
    xaxis: axis("Score, in points", { range: [0, 119], tickvals: SCORE_TICKS }),
    yaxis: axis(title + cut, { ...labelled(names, 32), range: [rows.length - 0.5, -0.5] }),
  });
}

/**
 * @param {HTMLElement} target
 * @param {ScoreRow} row
 */
function drawWaterfall(target, { result, parts }) {
  const points = Object.values(parts);
  const signed = points.map((it) => (it ? `${it > 0 ? "+" : "−"}${Math.abs(it).toFixed(1)}` : "0"));
  const trace = {
    type: "waterfall",
    measure: ["absolute", ...points.map(() => "relative"), "total"],
    orientation: "h",
    x: [result.isolatedScore, ...points, 0],
    text: [result.isolatedScore?.toFixed(1), ...signed, result.streamScore?.toFixed(1)],
    textposition: "outside",
    cliponaxis: false,
    hoverinfo: "text",
    decreasing: { marker: { color: COLOURS.red } },
    increasing: { marker: { color: COLOURS.blue } },
    totals: { marker: { color: COLOURS.grey } },
    connector: { line: { color: COLOURS.grey, width: 1 } },
  };
  const ticks = labelled(["Alone", ...Object.keys(parts), "In the stream"]);
  // The range leaves room for a figure beside a bar that ends at 0 or at 100.
  draw(target, [trace], {
    xaxis: axis("Score, in points", { range: [-14, 114], tickvals: SCORE_TICKS }),
    yaxis: axis("What became of the task", { ...ticks, autorange: "reversed" }),
  });
}

/**
 * Adds the charts of context, cache reuse and latency by turn.
 * @param {HTMLElement} parent
 * @param {Performance[]} performance
 * @param {LoadPoint[]} points A replay's.
 */
export function addTurnCharts(parent, performance, points = []) {
  const [colours, dashes] = [Object.values(COLOURS), [["solid", "solid"], ["dash", "dashed"], [
    "dot",
    "dotted",
  ]]];
  const saturated = new Set(points.filter(isSaturated).map((it) => rowName(it, performance)));
  const keys = performance.map((series, place) => {
    const name = rowName(series, performance);
    const mark = saturated.has(name) ? " (client saturated)" : "";
    return [name + mark, colours[place % colours.length], dashes[place % dashes.length][1]];
  });
  parent.append(legendOf(keys));
  const charts = /** @type {const} */ ([
    ["context", "contextTokens", "Mean context, in tokens"],
    ["reuse", "cacheReusePercent", "Cache reuse, %"],
    ["latency", "latency", "Mean latency, in seconds"],
  ]);
  const targets = charts.map(([id]) => parent.appendChild(element("div", { id })));
  for (const [index, [, field, title]] of charts.entries()) {
    const traces = performance.map((series, place) => ({
      type: "scatter",
      mode: series.serving.byTurn.length > 30 ? "lines" : "lines+markers",
      name: inert(rowName(series, performance)),
      x: series.serving.byTurn.map((it) => it.number),
      y: series.serving.byTurn.map((it) => it[field]),
      line: { color: colours[place % colours.length], dash: dashes[place % dashes.length][0] },
    }));
    const isShort = traces.every((it) => it.x.length < 10);
    draw(targets[index], traces, {
      showlegend: false,
      xaxis: axis("Turn number", isShort ? { dtick: 1 } : {}),
      yaxis: axis(title, { rangemode: "tozero" }),
    });
  }
}
