// The charts of a run's scores and of its model's turns.

import { axis, COLOURS, draw, errorBars, inert, labelled } from "./charts.js";
import { element } from "./dom.js";

/** @import { Performance, ScoreRow } from "./types.d.ts" */
/** @import { Trace } from "./libraries.d.ts" */

const MAX_BARS = 24;

/**
 * Names a row, with its tier only if the rows have several.
 * @param {{ tier: string | null, policy?: string | null }} row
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
  choice.onchange = () => drawWaterfall(waterfall, deltas[Number(choice.value)]);
  parent.append(
    element("figure", {}, element("figcaption", {}, "Alone against the stream, with 95% intervals"), bars),
  );
  if (deltas.length) {
    const caption = element("figcaption", {}, element("label", {}, "Where the points went under ", choice));
    parent.append(element("figure", {}, caption, waterfall));
    drawWaterfall(waterfall, deltas[0]);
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
  /** @type {(name: string, field: "isolatedScore" | "streamScore", color: string) => Trace} */
  const bars = (name, field, color) => {
    const y = rows.map((it) => it[field] ?? null);
    const error_y = errorBars(y, rows.map((it) => it.intervals?.[field]));
    const text = y.map((it) => it?.toFixed(1) ?? "");
    return {
      type: "bar",
      name,
      y,
      error_y,
      text,
      textposition: "inside",
      insidetextanchor: "start",
      marker: { color },
      hoverinfo: "y+name",
    };
  };
  const traces = [
    bars("Alone", "isolatedScore", COLOURS.sky),
    bars("In the stream", "streamScore", COLOURS.orange),
  ];
  const title = new Set(scored.map((it) => it.tier)).size > 1 ? "Tier / policy" : "Policy";
  const cut = rows.length < scored.length ? ` (the first ${MAX_BARS})` : "";
  draw(target, traces.filter((it) => it.y.some((score) => score !== null)), {
    showlegend: true,
    xaxis: axis(title + cut, {
      ...labelled(rows.map((it) => rowName(it, scored))),
      tickangle: rows.length > 3 ? -35 : 0,
    }),
    height: rows.length > 3 ? 340 : 300,
    yaxis: axis("Score, in points", { range: [0, 104] }),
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
    y: [result.isolatedScore, ...points, 0],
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
  ticks.ticktext = ticks.ticktext.map((it) => it.replace(/^(.{5,}?) /, "$1<br>"));
  draw(target, [trace], {
    xaxis: axis("What became of the task", { ...ticks, tickangle: 0 }),
    yaxis: axis("Score, in points", { range: [0, 104] }),
  });
}

/**
 * Adds the charts of context, cache reuse and latency by turn.
 * @param {HTMLElement} parent
 * @param {Performance[]} performance
 */
export function addTurnCharts(parent, performance) {
  const [colours, dashes] = [Object.values(COLOURS), ["solid", "dash", "dot", "dashdot"]];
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
      line: { color: colours[place % colours.length], dash: dashes[place % dashes.length] },
    }));
    const isShort = traces.every((it) => it.x.length < 10);
    draw(targets[index], traces, {
      height: 280 + 12 * Math.min(traces.length, 16),
      showlegend: true,
      xaxis: axis("Turn number", isShort ? { dtick: 1 } : {}),
      yaxis: axis(title, { rangemode: "tozero" }),
    });
  }
}
