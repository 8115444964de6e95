// The columns of a table of task results, which a run's page and a trial's page share.

import { taskPath } from "./address.js";
import { reward } from "./widgets.js";

/** @import { ResultRow, TrialRow } from "../../report/page/types.d.ts" */
/** @import { Column } from "./grid.js" */

/** @param {TrialRow} row */
export const trialOf = (
  [address, title, tier, workload, setting, attempt, state, tasks, points, seconds, tries],
) => ({ address, title, tier, workload, setting, attempt, state, tasks, points, seconds, tries });

/**
 * @param {ResultRow[]} rows
 * @param {TrialRow[]} trialRows
 */
export function resultsOf(rows, trialRows) {
  const trials = trialRows.map(trialOf);
  return rows.map(([task, address, trial, outcome, credit, wait, duration, turns, cost, message]) => ({
    task,
    address,
    trial: trials[trial],
    outcome,
    credit,
    wait,
    duration,
    turns,
    cost,
    message,
  }));
}

/** @typedef {ReturnType<typeof resultsOf>[number]} Result */

/**
 * @param {string} run
 * @param {Column<Result>[]} trialColumns
 * @returns {Column<Result>[]}
 */
export function resultColumns(run, trialColumns) {
  return [
    {
      title: "Task",
      value: (it) => it.task,
      path: (it) => taskPath(run, it.trial.address, it.address),
      isLong: true,
    },
    ...trialColumns,
    { title: "Outcome", value: (it) => it.outcome, hasFilter: true },
    {
      title: "Reward",
      value: (it) => it.credit,
      show: (it) => reward(it.credit),
      digits: 2,
      hasFilter: true,
    },
    { title: "Waited, s", value: (it) => it.wait, digits: 1 },
    { title: "Ran, s", value: (it) => it.duration, digits: 1 },
    { title: "Turns", value: (it) => it.turns, digits: 0 },
    { title: "USD", value: (it) => it.cost, digits: 3 },
    { title: "Why", value: (it) => it.message, isLong: true },
  ];
}
