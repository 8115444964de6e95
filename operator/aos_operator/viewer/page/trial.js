// The page of one trial: its timeline, its tasks, and the agent that manages it, if it has one.

import { element } from "../../report/page/dom.js";
import { drawTimeline } from "../../report/page/timeline.js";
import { taskPath } from "./address.js";
import { follow, loadPlotly } from "./data.js";
import { addGrid } from "./grid.js";
import { resultColumns, resultsOf, trialOf } from "./results.js";
import { addTranscript } from "./transcript.js";
import { hasChanged, number, setTitle, showOutputs, tiles, trailTo, update, warning } from "./widgets.js";

/** @import { TrialDocument } from "../../report/page/types.d.ts" */
/** @import { Page } from "./app.js" */

/** @type {Page} */
export function trialPage(main, signal, [run, address]) {
  const path = `runs/${run}/trials/${address}`;
  const [about, timeline, tasks, outputs, manager] = Array.from(
    { length: 5 },
    () => main.appendChild(element("section")),
  );
  Object.assign(timeline, {
    id: "timeline",
    ariaLabel: "The timeline. The table of tasks has the same links.",
  });
  tasks.append(element("h2", {}, "Tasks"));
  const showTasks = addGrid(tasks, "tasks", resultColumns(run, []));
  loadPlotly();
  return follow(signal, `${path}/trial.json`, async (/** @type {TrialDocument} */ it) => {
    const [trial, results] = [trialOf(it.trial), resultsOf(it.results, [it.trial])];
    setTitle(trial.title, [...trailTo(it.run), [`runs/${run}`, it.run.title], [
      `runs/${run}/trials`,
      "Trials",
    ]]);
    update(about, [trial, it.message], () => [
      tiles([
        ["State", trial.state],
        ["Tier", trial.tier],
        ["Clock", `${number(trial.seconds, 1)} s`],
        [it.run.isReplay ? "Accuracy check, in points" : "Mean points", number(trial.points, 1)],
        ["Try", trial.tries > 1 && trial.tries],
      ]),
      [it.message, ...it.run.standInNotes].filter(Boolean).map(warning),
    ]);
    showTasks(results);
    showOutputs(outputs, it.outputs, () => !it.hasManager);
    if (it.hasManager && !manager.firstChild) {
      manager.append(element("h2", {}, "The agent that manages the stream"));
      addTranscript(manager, signal, `${path}/manager`, "turn");
    }
    await loadPlotly();
    if (signal.aborted || !hasChanged(timeline, it.chart)) return;
    const plot = await drawTimeline(timeline, it.chart);
    plot.removeAllListeners("plotly_click");
    plot.on("plotly_click", ({ points }) => {
      const chosen = results.find((result) => result.task === points[0].customdata);
      if (chosen) location.hash = `#/${taskPath(run, address, chosen.address)}`;
    });
  });
}
