// Draws the HTML report's charts on a page whose data can change.

import { addCurves } from "../../report/page/curves.js";
import { element, fill } from "../../report/page/dom.js";
import { loadPlotly } from "./data.js";
import { showTables } from "./grid.js";
import { hasChanged } from "./widgets.js";

/** @import { Sweeps } from "../../report/page/types.d.ts" */

/**
 * Draws charts again if their data has changed.
 * @param {HTMLElement} target
 * @param {unknown} data
 * @param {() => void} add
 */
export async function showCharts(target, data, add) {
  await loadPlotly();
  if (!target.isConnected || !hasChanged(target, data)) return;
  const choice = target.querySelector("select")?.value;
  for (const plot of target.querySelectorAll(".js-plotly-plot")) Plotly.purge(plot);
  fill(target);
  add();
  const select = target.querySelector("select");
  if (select && choice) Object.assign(select, { value: choice }).dispatchEvent(new Event("change"));
}

/**
 * Adds the place for replays' curves and their tables, and returns the function that fills it.
 * @param {HTMLElement} parent
 */
export function addSweeps(parent) {
  const [charts, tables] = [element("div"), element("div")];
  parent.append(charts, tables);
  return (/** @type {Sweeps} */ sweeps) => {
    showTables(tables, sweeps.tables);
    if (sweeps.tables.length) showCharts(charts, sweeps.curves, () => addCurves(charts, sweeps.curves));
  };
}
