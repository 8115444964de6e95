// The table of pairs, each of which leads to its two results side by side.

import { taskPath } from "./address.js";
import { addGrid } from "./grid.js";
import { reward } from "./widgets.js";

/** @import { PairRow } from "../../report/page/types.d.ts" */
/** @import { Column } from "./grid.js" */

/** @param {PairRow} row */
function pairOf([task, address, workload, setting, attempt, before, after, cause]) {
  const [first, second] = [before, after].map(([trial, outcome, credit, message]) => ({
    trial,
    outcome,
    credit,
    message,
  }));
  return { task, address, workload, setting, attempt, first, second, cause };
}

/** @typedef {ReturnType<typeof pairOf>} Pair */

/**
 * Adds the table to `parent`, and returns the function that gives it its rows.
 * @param {HTMLElement} parent
 * @param {string[]} runs The addresses of the two sides' runs.
 * @param {string[]} titles What the two sides are called.
 * @param {Column<Pair>} why
 */
export function addPairs(parent, runs, titles, why) {
  const path = (/** @type {Pair} */ it) =>
    `${taskPath(runs[0], it.first.trial, it.address)}/beside/${runs[1]}/${it.second.trial}`;
  /** @type {Column<Pair>[]} */
  const columns = [
    { title: "Task", value: (it) => it.task, path, isLong: true },
    { title: "Workload", value: (it) => it.workload, hasFilter: true },
    { title: "Setting", value: (it) => it.setting, hasFilter: true },
    { title: "Attempt", value: (it) => it.attempt, digits: 0 },
    { title: titles[0], value: (it) => it.first.credit, show: (it) => reward(it.first.credit), digits: 2 },
    { title: titles[1], value: (it) => it.second.credit, show: (it) => reward(it.second.credit), digits: 2 },
    why,
    // The message is that of the side that did worse.
    {
      title: "Why",
      value: (it) => ((it.first.credit ?? 0) < (it.second.credit ?? 0) ? it.first : it.second).message,
      isLong: true,
    },
  ];
  const show = addGrid(parent, "pairs", columns, 10);
  return (/** @type {PairRow[]} */ rows) => show(rows.map(pairOf));
}
