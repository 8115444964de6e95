// The charts and the grid of one run. Only one trial and one page of tasks is ever drawn.

import { addCurves } from "./curves.js";
import { drawDifferences } from "./differences.js";
import { byId, element, fill, pageData } from "./dom.js";
import { addScoreCharts, addTurnCharts } from "./scores.js";
import { drawTimeline, resultOf, taskOf } from "./timeline.js";

/** @import { ReportData } from "./types.d.ts" */
/** @typedef {ReturnType<typeof taskOf> & { title: string }} TaskInTrial */

const MAX_CHOICES = 300;
const PAGE = 40;

/** @type {ReportData} */
const DATA = pageData();

function showTrial() {
  const { value } = byId("trial");
  byId("timeline").hidden = !value;
  if (value) drawTimeline(byId("timeline"), DATA.trials[Number(value)]);
}

function listTrials() {
  const wanted = byId("trial-filter").value.toLowerCase();
  const found = [...DATA.trials.entries()].filter(([, it]) => it.title.toLowerCase().includes(wanted));
  fill(byId("trial"), found.slice(0, MAX_CHOICES).map(([place, it]) => new Option(it.title, String(place))));
  const more = found.length > MAX_CHOICES ? `; the first ${MAX_CHOICES} are listed` : "";
  byId("trial-note").textContent = `${found.length.toLocaleString("en")} trial(s)${more}`;
  showTrial();
}

/**
 * As in the scores, a task that was excluded has no reward and does not count.
 * @param {TaskInTrial[]} results
 */
function meanPoints(results = []) {
  const credits = results.map((it) => it.reward).filter((it) => it !== null);
  return credits.length ? (100 * credits.reduce((a, b) => a + b)) / credits.length : null;
}

function gridRows() {
  /** @type {Map<string, Map<string, TaskInTrial[]>>} */
  const byTask = new Map();
  for (const trial of DATA.trials) {
    for (const task of trial.tasks.map(taskOf)) {
      const cells = byTask.get(task.id) ?? new Map();
      byTask.set(task.id, cells.set(trial.policy, cells.get(trial.policy) ?? []));
      cells.get(trial.policy).push({ ...task, title: trial.title });
    }
  }
  const loss = (/** @type {Map<string, TaskInTrial[]>} */ cells) => {
    const alone = meanPoints(cells.get("")) ?? 100;
    return [...cells.values()].reduce((sum, it) => sum + (meanPoints(it) ?? alone) - alone, 0);
  };
  return [...byTask].map(([id, cells]) => ({ id, cells, loss: loss(cells) })).sort((a, b) =>
    a.loss - b.loss || a.id.localeCompare(b.id)
  );
}

/** @param {TaskInTrial[] | undefined} results */
function gridCell(results) {
  const [points, cell] = [meanPoints(results), element("td", { className: "figure" })];
  if (!results) return cell;
  const button = element("button", {}, points === null ? "no result" : points.toFixed(0));
  button.onclick = () => {
    fill(
      byId("cell"),
      results.map((it) => element("li", {}, `${it.id}, in ${it.title}: ${resultOf(it)}. ${it.message}`)),
    );
    byId("cell").scrollIntoView({ block: "nearest" });
  };
  // Lightness alone carries the value.
  if (points !== null) {
    cell.style.cssText = `background: rgb(0 94 150 / ${points * 0.9}%); color: ${
      points > 70 ? "#fff" : "inherit"
    }`;
  }
  cell.append(button);
  return cell;
}

function setUpGrid() {
  const [rows, excluded] = [gridRows(), new Set(DATA.excluded)];
  const policies = [...new Set(DATA.trials.map((it) => it.policy))].sort();
  let first = 0;
  const show = (/** @type {number} */ move) => {
    const wanted = byId("task-filter").value.toLowerCase();
    const found = rows.filter((it) => it.id.toLowerCase().includes(wanted));
    first = move ? first + move * PAGE : 0;
    const head = element(
      "tr",
      {},
      element("th", {}, "Task"),
      policies.map((it) => element("th", { className: "figure" }, it || "alone")),
    );
    const body = found.slice(first, first + PAGE).map(({ id, cells }) =>
      element(
        "tr",
        {},
        element("td", {}, excluded.has(id) ? `${id} (excluded)` : id),
        policies.map((it) => gridCell(cells.get(it))),
      )
    );
    fill(byId("grid"), head, body);
    byId("earlier").disabled = first === 0;
    byId("later").disabled = first + PAGE >= found.length;
    byId("grid-note").textContent = `${first + Math.min(body.length, 1)} to ${first + body.length} of ${
      found.length.toLocaleString("en")
    }`;
  };
  byId("task-filter").oninput = () => show(0);
  byId("earlier").onclick = () => show(-1);
  byId("later").onclick = () => show(1);
  show(0);
}

if (byId("curves")) addCurves(byId("curves"), DATA.curves);
if (byId("scores")) addScoreCharts(byId("scores"), DATA.scores);
for (const chart of DATA.differences) drawDifferences(byId("differences"), chart);
if (byId("timeline")) {
  byId("trial").onchange = showTrial;
  byId("trial-filter").oninput = listTrials;
  listTrials();
}
if (byId("grid")) setUpGrid();
if (byId("turns")) addTurnCharts(byId("turns"), DATA.performance, DATA.curves[0]?.points);
