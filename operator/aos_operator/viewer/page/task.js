// The page of one task in one trial, or in two side by side.

import { element, fill } from "../../report/page/dom.js";
import { taskPath } from "./address.js";
import { dataUrl, follow } from "./data.js";
import { addTranscript, turnLink } from "./transcript.js";
import {
  hasChanged,
  link,
  note,
  number,
  reward,
  setTitle,
  showOutputs,
  size,
  tiles,
  trailTo,
  update,
  warning,
} from "./widgets.js";

/** @import { ArtifactList, ArtifactsDocument, OtherResult, TaskDocument, TaskExplanation, TranscriptTurn } from "../../report/page/types.d.ts" */
/** @import { Column } from "./grid.js" */
/** @import { Page } from "./app.js" */

const MAX_OPEN_FILES = 3;
const MAX_DECISIONS = 100;

/** @param {TaskDocument} task */
function outcome({ explanation: it, credit, facts, isExcluded, meaning, run }) {
  const decisions = it.decisions.slice(-MAX_DECISIONS).map((one) =>
    element("li", {}, `${one.what} at ${number(one.seconds, 1)} s: ${one.reason}`)
  );
  /** @type {(code: number | null) => string | false} */
  const exit = (code) => Boolean(code) && String(code);
  return [
    element(
      "p",
      { className: "verdict" },
      it.phase === "Finished"
        ? [run.isReplay ? "Accuracy " : "Reward ", reward(credit), `: ${meaning}`]
        : run.phase === "Deleted"
        ? "Unfinished"
        : it.phase,
    ),
    element("p", { className: "why" }, it.message),
    run.standInNotes.map(warning),
    isExcluded && warning("This task is excluded from the scores."),
    it.earlierTries.map((why, place) => warning(`Try ${place + 1} was invalid. ${why}`)),
    tiles([["Outcome", it.outcome], ...Object.entries(facts), ["Agent's exit code", exit(it.agentExitCode)], [
      "Grader's exit code",
      exit(it.graderExitCode),
    ]]),
    decisions.length > 0 &&
    element("details", {}, element("summary", {}, "What the policy decided"), element("ul", {}, decisions)),
  ];
}

/** @param {TaskExplanation} task */
function checks(task) {
  /** @type {(name: string, kind: string, score: number | null, message: string) => HTMLElement} */
  const row = (name, kind, score, message) =>
    element(
      "tr",
      {},
      element("td", {}, name),
      element("td", {}, kind),
      element("td", { className: "figure" }, reward(score)),
      element("td", {}, message),
    );
  const rows = [
    ...task.steps.map((it) => row(it.name, "step", it.reward, it.message)),
    ...task.checks.map((it) =>
      row(it.name, `${it.kind}, ${it.gate ? "gate" : `weight ${it.weight}`}`, it.score, it.message)
    ),
    ...Object.entries(task.rewards).map(([name, value]) => row(name, "reward", value, "")),
  ];
  const head = ["Check", "Kind", "Score", "Message"].map((it) =>
    element("th", { className: it === "Score" ? "figure" : "" }, it)
  );
  return rows.length > 0 &&
    element(
      "table",
      { className: "checks" },
      element("thead", {}, element("tr", {}, head)),
      element("tbody", {}, rows),
    );
}

/**
 * @param {ArtifactList} step
 * @param {string} path
 */
function artifacts(step, path) {
  const files = step.files.map((file) =>
    element(
      "details",
      { open: step.files.length <= MAX_OPEN_FILES },
      element("summary", {}, `${file.path} (${size(file.size)})`),
      file.image
        ? element("img", { src: file.image, alt: file.path })
        : file.text === null
        ? note("It has no preview.")
        : element("pre", {}, file.text),
    )
  );
  const download = step.download &&
    element(
      "a",
      { href: dataUrl(`${path}/${step.download}`), download: step.download },
      `Download ${step.download}`,
    );
  return [
    element("p", { className: "note" }, `${number(step.count)} file(s). ${step.note} `, download),
    ...files,
  ];
}

/**
 * Links to the turns that most often explain a result: the last, and the first that failed.
 * @param {TranscriptTurn[]} turns
 * @param {string} key
 */
function turnLinks(turns, key) {
  const [last, failed] = [turns.at(-1), turns.find((it) => it.error)];
  return [
    last && turnLink(key, last.number, `Go to the last turn, ${last.number}`),
    failed && turnLink(key, failed.number, `Go to the first failed request, ${failed.number}`),
  ];
}

/**
 * Adds one result of a task. Its six sections line up with those of a panel beside it.
 * @param {HTMLElement} parent
 * @param {AbortSignal} signal
 * @param {{ run: string, trial: string, task: string, turnKey: string, namesRun: boolean }} place
 * @param {(task: TaskDocument) => void} [onChange]
 */
function addPanel(parent, signal, { run, trial, task, turnKey, namesRun }, onChange) {
  const [path, trialPath] = [taskPath(run, trial, task), `runs/${run}/trials/${trial}`];
  const [heading, verdict, jumps, table, outputs] = [
    element("h2"),
    element("div"),
    element("p", { className: "controls" }),
    element("div"),
    element("div"),
  ];
  const [instruction, files, turns] = [element("section"), element("section"), element("section")];
  const grading = element("section", {}, element("h3", {}, "Checks and outputs"), table, outputs);
  parent.append(
    element(
      "article",
      {},
      heading,
      element("section", {}, verdict, jumps),
      instruction,
      grading,
      files,
      turns,
    ),
  );
  /** @type {ReturnType<typeof addTranscript> | undefined} */
  let transcript;
  let stopTranscript = new AbortController();

  return follow(signal, `${path}/task.json`, async (/** @type {TaskDocument} */ it) => {
    const { explanation } = it;
    onChange?.(it);
    update(
      heading,
      [it.run.title, explanation.title],
      () => [namesRun && `${it.run.title}: `, link(trialPath, explanation.title)],
    );
    update(verdict, [explanation, it.facts, it.credit], () => outcome(it));
    update(instruction, [it.instructions, it.tags], () => [
      Object.entries(it.instructions).flatMap((
        [step, text],
      ) => [
        element(
          "h3",
          {},
          step ? `Instruction of step ${step}` : it.run.isReplay ? "How it opens" : "Instruction",
        ),
        element("pre", { className: "prose" }, text),
      ]),
      it.tags.length > 0 && note(`Tags: ${it.tags.join(", ")}`),
    ]);
    update(table, [explanation.steps, explanation.checks, explanation.rewards], () => [checks(explanation)]);
    showOutputs(outputs, it.outputs, (title) => !/^the agent(,|$)/.test(title) || !it.transcript);
    grading.style.visibility = table.firstChild || outputs.firstChild ? "" : "hidden";
    if (hasChanged(files, [it.artifactSteps, explanation.earlierTries.length])) {
      fill(files);
      const show = (/** @type {ArtifactsDocument} */ { steps }) =>
        fill(files, element("h3", {}, "Artifacts"), steps.flatMap((step) => artifacts(step, path)));
      if (it.artifactSteps) await follow(signal, `${path}/artifacts.json`, show);
    }
    if (hasChanged(turns, it.transcript ?? it.isLive)) {
      stopTranscript.abort();
      stopTranscript = new AbortController();
      const isManaged = it.transcript === "manager";
      const showJumps = (/** @type {TranscriptTurn[]} */ own) =>
        update(jumps, [own.at(-1)?.number, own.some((turn) => turn.error)], () => turnLinks(own, turnKey));
      fill(
        turns,
        element("h3", {}, "Transcript"),
        !it.transcript &&
          note(it.isLive ? "No request to a model has ended yet." : "No model was asked about this task."),
      );
      if (isManaged) {
        turns.append(
          element(
            "p",
            { className: "note" },
            "One agent managed the stream. These are its turns while it held this task, and ",
            link(trialPath, "the trial's page"),
            " has all of them.",
          ),
        );
      }
      const folder = isManaged ? `${trialPath}/manager` : path;
      transcript = it.transcript
        ? addTranscript(turns, AbortSignal.any([signal, stopTranscript.signal]), folder, turnKey, showJumps)
        : undefined;
    }
    if (it.transcript === "manager") {
      transcript?.limitTo(explanation.startedSeconds ?? Infinity, explanation.finishedSeconds ?? Infinity);
    }
    await transcript?.shown;
  });
}

/** @type {Page} */
export async function taskPage(main, signal, [run, trial, task, otherRun, otherTrial]) {
  const [choices, panels, others] = [
    element("p", { className: "controls" }),
    element("div", { className: "panels" }),
    element("details"),
  ];
  const beside = (/** @type {OtherResult} */ it) =>
    `${taskPath(run, trial, task)}/beside/${run}/${it.side[0]}`;
  main.append(choices, others, panels);
  others.append(element("summary", {}, "This task in the run's other trials"));
  /** @type {Column<OtherResult>[]} */
  const columns = [
    { title: "Set beside", value: (it) => it.title, path: beside, isLong: true },
    { title: "Outcome", value: (it) => it.side[1], hasFilter: true },
    { title: "Reward", value: (it) => it.side[2], show: (it) => reward(it.side[2]), digits: 2 },
    { title: "Why", value: (it) => it.side[3], isLong: true },
  ];
  /** @type {Promise<(rows: OtherResult[]) => void> | undefined} */
  let grid;
  /** @type {OtherResult[]} */
  let rows = [];
  const showOthers = async () => {
    if (others.open) grid ??= import("./grid.js").then((it) => it.addGrid(others, "others", columns, 10));
    (await grid)?.(rows);
  };
  others.ontoggle = showOthers;
  const namesRun = Boolean(otherRun) && otherRun !== run;
  await Promise.all([
    addPanel(panels, signal, { run, trial, task, turnKey: "turn", namesRun }, (it) => {
      const paired = otherRun ? [] : it.others.filter((other) => other.isPaired).slice(0, 3);
      setTitle(it.task, [...trailTo(it.run), [`runs/${run}`, it.run.title], [
        `runs/${run}/trials/${trial}`,
        it.explanation.title,
      ]]);
      update(choices, paired, () => paired.map((other) => link(beside(other), `Set beside ${other.title}`)));
      others.hidden = !it.others.length;
      rows = it.others;
      showOthers();
    }),
    otherRun &&
    addPanel(panels, signal, { run: otherRun, trial: otherTrial, task, turnKey: "besideTurn", namesRun }),
  ]);
  // The panels' sections line up, so the one that loaded last has moved the other's chosen turn.
  if (!otherRun || signal.aborted) return;
  for (const detail of ["turn", "besideTurn"]) dispatchEvent(new CustomEvent("turnchange", { detail }));
}
