// The pages of one run.

import { element } from "../../report/page/dom.js";
import { addScoreCharts, addTurnCharts } from "../../report/page/scores.js";
import { addSweeps, showCharts } from "./charts.js";
import { follow } from "./data.js";
import { addGrid, showTables } from "./grid.js";
import { addPairs } from "./pairs.js";
import { resultColumns, resultsOf, trialOf } from "./results.js";
import { link, meter, number, setTitle, tiles, trailTo, update, warning } from "./widgets.js";

/** @import { OverviewDocument, ReportDocument, ResultsDocument, RunDocument } from "../../report/page/types.d.ts" */
/** @import { Column } from "./grid.js" */
/** @import { Page } from "./app.js" */

const TABS = { Overview: "", Trials: "/trials", Tasks: "/tasks", Report: "/report" };

/**
 * Adds what every page of a run starts with, and returns the function that fills it.
 * @param {HTMLElement} main
 * @param {string} address
 * @param {keyof TABS} tab
 */
function addHeader(main, address, tab) {
  const about = element("div");
  const tabs = Object.entries(TABS).map(([name, path]) =>
    Object.assign(link(`runs/${address}${path}`, name), { ariaCurrent: name === tab ? "page" : null })
  );
  main.append(about, element("nav", { className: "tabs", ariaLabel: "This run's pages" }, tabs));
  return (/** @type {RunDocument} */ { run, state, authorNotes, notes }) => {
    const { progress } = run;
    setTitle(run.title, trailTo(run));
    update(about, [run, state, authorNotes, notes], () => [
      element("p", { className: "author" }, authorNotes),
      tiles([
        ["Name", run.title !== run.name && run.name],
        ["State", state],
        ["Agent", run.agent],
        ["Model", run.model],
        [
          "Trials finished",
          progress &&
          meter(
            progress.trialsFinished,
            progress.trials,
            `${number(progress.trialsFinished)} of ${number(progress.trials)}`,
          ),
        ],
        ["Cost", run.costUsd !== null && `${number(run.costUsd, 2)} USD`],
      ]),
      notes.map(warning),
    ]);
  };
}

/**
 * @param {string} run
 * @returns {Column<ReturnType<typeof trialOf>>[]}
 */
function trialColumns(run) {
  return [
    {
      title: "Trial",
      value: (it) => it.title,
      path: (it) => `runs/${run}/trials/${it.address}`,
      isLong: true,
    },
    { title: "Tier", value: (it) => it.tier, hasFilter: true },
    { title: "Setting", value: (it) => it.setting, hasFilter: true },
    { title: "State", value: (it) => it.state, hasFilter: true },
    { title: "Tasks", value: (it) => it.tasks, digits: 0 },
    { title: "Mean points", value: (it) => it.points, digits: 1 },
    { title: "Seconds", value: (it) => it.seconds, digits: 1 },
    { title: "Tries", value: (it) => it.tries, digits: 0 },
  ];
}

/** @param {HTMLElement} target */
function scrolledTo(target) {
  return new Promise((resolve) => {
    const observer = new IntersectionObserver((entries) => {
      if (!entries.some((it) => it.isIntersecting)) return;
      observer.disconnect();
      resolve(null);
    });
    observer.observe(target);
  });
}

/** @type {Page} */
export function overviewPage(main, signal, [run]) {
  const showHeader = addHeader(main, run, "Overview");
  const [unfinished, sweeps, scores, losses, charts, problems] = Array.from(
    { length: 6 },
    () => main.appendChild(element("section")),
  );
  const showSweeps = addSweeps(sweeps);
  const legend = element("p", { className: "note" });
  charts.className = "pair";
  losses.append(element("h2", {}, "The pairs that lost most"), legend);
  unfinished.append(element("h2", {}, "Trials that have not finished"));
  losses.hidden = unfinished.hidden = true;
  const showUnfinished = addGrid(unfinished, "unfinished", trialColumns(run), 10);
  const showLosses = addPairs(losses, [run, run], ["Alone", "Stream"], {
    title: "Cause",
    value: (it) => it.cause,
    hasFilter: true,
  });
  /** @type {Promise<unknown> | undefined} Loading Plotly freezes the page for a moment, so it waits until it is needed. */
  let areChartsInView;
  return follow(signal, `runs/${run}/overview.json`, (/** @type {OverviewDocument} */ it) => {
    const cut = it.lossCount > it.losses.length
      ? `, and the ${number(it.losses.length)} largest losses are listed`
      : "";
    const scored = it.scores.filter((row) => row.result.scored);
    showHeader(it);
    unfinished.hidden = !it.unfinished.length;
    showUnfinished(it.unfinished.map(trialOf));
    showSweeps(it.sweeps);
    showTables(scores, it.scoreTables);
    losses.hidden = !it.lossCount;
    update(
      legend,
      it.lossCount,
      () => [
        `${
          number(it.lossCount)
        } pair(s) scored lower in the stream than alone${cut}. Choose one to see both side by side.`,
      ],
    );
    showLosses(it.losses);
    showTables(problems, it.problemTables);
    const drawn = scored.map((
      { result, parts },
    ) => [result.isolatedScore, result.streamScore, result.intervals, parts]);
    if (!scored.length) return;
    charts.style.minHeight = "300px";
    areChartsInView ??= scrolledTo(charts);
    areChartsInView.then(() => showCharts(charts, drawn, () => addScoreCharts(charts, scored)));
  });
}

/** @type {Page} */
export function trialsPage(main, signal, [run]) {
  const showHeader = addHeader(main, run, "Trials");
  const show = addGrid(main, "trials", trialColumns(run));
  return follow(signal, `runs/${run}/results.json`, (/** @type {ResultsDocument} */ it) => {
    showHeader(it);
    show(it.trials.map(trialOf));
  });
}

/** @type {Page} */
export function tasksPage(main, signal, [run]) {
  const showHeader = addHeader(main, run, "Tasks");
  const show = addGrid(
    main,
    "tasks",
    resultColumns(run, [
      { title: "Workload", value: (it) => it.trial.workload, hasFilter: true },
      {
        title: "Setting",
        value: (it) => it.trial.setting,
        path: (it) => `runs/${run}/trials/${it.trial.address}`,
        hasFilter: true,
      },
      { title: "Attempt", value: (it) => it.trial.attempt, digits: 0, hasFilter: true },
    ]),
  );
  return follow(signal, `runs/${run}/results.json`, (/** @type {ResultsDocument} */ it) => {
    showHeader(it);
    show(resultsOf(it.results, it.trials));
  });
}

/** @type {Page} */
export function reportPage(main, signal, [run]) {
  const showHeader = addHeader(main, run, "Report");
  const [tables, charts, prompts] = Array.from({ length: 3 }, () => main.appendChild(element("section")));
  charts.className = "three";
  return follow(signal, `runs/${run}/report.json`, (/** @type {ReportDocument} */ it) => {
    showHeader(it);
    showTables(tables, it.tables);
    if (it.performance.length) {
      showCharts(charts, it.performance, () => addTurnCharts(charts, it.performance, it.sweep));
    }
    update(
      prompts,
      it.prompts,
      () =>
        Object.entries(it.prompts).map(([setting, prompt]) =>
          element(
            "details",
            {},
            element("summary", {}, `The prompt for ${setting}`),
            element("pre", {}, prompt),
          )
        ),
    );
  });
}
