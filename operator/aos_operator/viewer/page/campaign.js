// The pages about several runs: their list, a campaign, and two runs side by side.

import { drawDifferences } from "../../report/page/differences.js";
import { element, fill } from "../../report/page/dom.js";
import { addSweeps } from "./charts.js";
import { follow } from "./data.js";
import { addGrid, showTables } from "./grid.js";
import { addPairs } from "./pairs.js";
import {
  hasChanged,
  link,
  meter,
  note,
  number,
  setTitle,
  tiles,
  trailTo,
  update,
  warning,
} from "./widgets.js";

/** @import { CampaignDocument, ComparisonDocument, FindingDocument, IndexDocument, RunInfo } from "../../report/page/types.d.ts" */
/** @import { Column } from "./grid.js" */
/** @import { Page } from "./app.js" */

/** @type {Column<RunInfo>[]} */
const RUN_COLUMNS = [
  {
    title: "Run",
    value: (it) => it.title === it.name ? it.name : `${it.title} (${it.name})`,
    path: (it) => `runs/${it.address}`,
    isLong: true,
  },
  {
    title: "Campaign",
    value: (it) => it.campaign,
    show: (it) => it.campaign && link(`campaigns/${it.campaignAddress}`, it.campaign),
    hasFilter: true,
  },
  { title: "Agent", value: (it) => it.agent, hasFilter: true },
  { title: "Model", value: (it) => it.model, hasFilter: true, isLong: true },
  {
    title: "Phase",
    value: (it) => it.phase,
    show: (it) => [it.phase, it.message && note(it.message)],
    hasFilter: true,
  },
  {
    title: "Trials",
    value: ({ progress }) => progress && progress.trialsFinished / progress.trials,
    show: ({ progress }) =>
      progress ? `${number(progress.trialsFinished)} of ${number(progress.trials)}` : "",
    digits: 0,
  },
  { title: "USD", value: (it) => it.costUsd, digits: 2 },
  { title: "Created, UTC", value: (it) => it.created.slice(0, 16).replace("T", " ") },
];

/**
 * Adds the table of runs and a form to compare two. Returns the function that fills them.
 * @param {HTMLElement} parent
 * @param {Column<RunInfo>[]} columns
 */
function addRuns(parent, columns) {
  const show = addGrid(parent, "runs", columns);
  const form = parent.appendChild(element("p", { className: "controls" }));
  return (/** @type {{ runs: RunInfo[], canCompare: boolean }} */ { runs, canCompare }) => {
    show(runs);
    update(form, runs.map((it) => [it.address, it.title]), () => {
      if (runs.length < 2 || !canCompare) return [];
      const [a, b] = [1, 0].map((chosen) =>
        element(
          "select",
          {},
          runs.map((it, place) => new Option(it.title, it.address, false, place === chosen)),
        )
      );
      const button = element("button", {
        onclick: () => location.hash = `#/comparisons/${a.value}/${b.value}`,
      }, "Compare");
      return [element("label", {}, "Set ", b), element("label", {}, "against ", a), button];
    });
  };
}

/**
 * @param {HTMLElement} target
 * @param {FindingDocument} found
 */
function showFinding(target, { finding, warnings, charts, summaries }) {
  if (!hasChanged(target, [finding, warnings, charts, summaries])) return;
  /** @type {(facts: string[][], className?: string) => HTMLElement | false} */
  const list = (facts, className = "") =>
    facts.length > 0 &&
    element(
      "dl",
      { className: "facts" },
      facts.flatMap(([name, text]) => [element("dt", {}, name), element("dd", { className }, text)]),
    );
  fill(
    target,
    finding &&
      [
        element("p", { className: "finding" }, finding.sentence),
        list(finding.facts.map((it) => [it.label, it.text])),
      ],
    warnings.map(warning),
    list(summaries.filter((it) => it.authorNotes).map((it) => [it.title, it.authorNotes]), "author"),
  );
}

/**
 * @param {HTMLElement} target
 * @param {FindingDocument} found
 */
function showDifferences(target, { charts }) {
  if (!hasChanged(target, charts)) return;
  fill(target);
  for (const chart of charts) drawDifferences(target, chart);
}

/** @type {Page} */
export function indexPage(main, signal) {
  setTitle("Runs", []);
  const [notes, show] = [main.appendChild(element("div")), addRuns(main, RUN_COLUMNS)];
  return follow(signal, "index.json", (/** @type {IndexDocument} */ index) => {
    update(notes, index.notes, () => index.notes.map(warning));
    show(index);
  });
}

/** @type {Page} */
export function campaignPage(main, signal, [campaign]) {
  const [finding, totals, runs, sweeps, charts, scores, tables] = Array.from(
    { length: 7 },
    () => main.appendChild(element("section")),
  );
  const showSweeps = addSweeps(sweeps);
  runs.append(element("h2", {}, "Runs"));
  const showRuns = addRuns(runs, RUN_COLUMNS.filter((it) => it.title !== "Campaign"));
  follow(signal, `campaigns/${campaign}/finding.json`, (/** @type {FindingDocument} */ found) => {
    showFinding(finding, found);
    showSweeps(found.sweeps);
    showDifferences(charts, found);
    showTables(tables, found.tables);
  });
  return follow(signal, `campaigns/${campaign}/campaign.json`, (/** @type {CampaignDocument} */ it) => {
    const spent = it.spentUsd === null ? "not known" : `${number(it.spentUsd, 2)} USD`;
    setTitle(`Campaign ${it.name}`, trailTo());
    update(totals, [it.trials, it.trialsFinished, it.spentUsd, it.capUsd], () => [tiles([
      [
        "Trials finished",
        meter(it.trialsFinished, it.trials, `${number(it.trialsFinished)} of ${number(it.trials)}`),
      ],
      [
        "Spent",
        it.capUsd === null
          ? `${spent}, with no cap`
          : meter(it.spentUsd ?? 0, it.capUsd, `${spent} of ${number(it.capUsd, 2)}`),
      ],
    ])]);
    showRuns(it);
    showTables(scores, it.scores ? [it.scores] : []);
  });
}

/** @type {Page} */
export function comparisonPage(main, signal, runs) {
  const [finding, sweeps, charts, pairs, tables] = Array.from(
    { length: 5 },
    () => main.appendChild(element("section")),
  );
  const showSweeps = addSweeps(sweeps);
  const legend = element("p", { className: "note" });
  pairs.append(element("h2", {}, "Tasks side by side"), legend);
  const showPairs = addPairs(pairs, runs, ["A", "B"], {
    title: "Outcomes",
    value: (it) => [...new Set([it.first.outcome, it.second.outcome])].join(" to "),
    hasFilter: true,
  });
  return follow(
    signal,
    `comparisons/${runs.join("/")}/comparison.json`,
    (/** @type {ComparisonDocument} */ it) => {
      const [a, b] = it.runs.map((run, place) => ({ ...run, title: it.found.summaries[place].title }));
      const cut = it.pairCount > it.pairs.length
        ? ` Of ${number(it.pairCount)} pairs, the ${number(it.pairs.length)} that differ most are listed.`
        : "";
      setTitle(`${b.title} against ${a.title}`, trailTo(a.campaign === b.campaign ? a : undefined));
      showFinding(finding, it.found);
      showSweeps(it.found.sweeps);
      showDifferences(charts, it.found);
      update(
        legend,
        [a.title, b.title, cut],
        () => [
          "A is ",
          link(`runs/${a.address}`, a.title),
          ", and B is ",
          link(`runs/${b.address}`, b.title),
          `.${cut}`,
        ],
      );
      showPairs(it.pairs);
      showTables(tables, it.found.tables);
    },
  );
}
