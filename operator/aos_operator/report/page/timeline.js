// A trial's timeline: a bar for each task, over any session's context, the machine's use and the queue.

import { axis, COLOURS, draw, inert, labelled, shortened } from "./charts.js";

/** @import { ContextPoint, TaskBar, TrialChart } from "./types.d.ts" */
/** @import { Trace } from "./libraries.d.ts" */
/** @typedef {ReturnType<typeof taskOf>} Task */

const MAX_NAMED_TASKS = 40;

/** @param {TaskBar} bar */
export const taskOf = ([id, released, started, ended, outcome, grade, reward, message, usage]) => ({
  id,
  released,
  started,
  ended,
  outcome,
  grade,
  reward,
  message,
  usage,
});

/** @param {Task} task */
export const resultOf = (task) =>
  `${task.outcome}, reward ${task.reward ?? "none"}` +
  (task.usage ? `, ${task.usage[0]} CPU seconds, peak ${task.usage[1]} MiB` : "");

/**
 * Each time at which the number of waiting tasks changed, and that number.
 * @param {Task[]} tasks
 * @param {number} end
 */
function queueDepth(tasks, end) {
  const changes = tasks.flatMap((it) => {
    const left = it.started ?? it.ended;
    return it.released === null ? [] : [[it.released, 1], ...(left === null ? [] : [[left, -1]])];
  });
  const levels = new Map([[0, 0]]);
  let depth = 0;
  for (const [at, change] of changes.sort((a, b) => a[0] - b[0])) levels.set(at, depth += change);
  return changes.some(([at]) => at > end) ? levels : levels.set(end, depth);
}

/**
 * @param {Task[]} tasks
 * @param {number} end
 * @param {number} unit
 * @param {boolean} isReplay
 */
function taskBars(tasks, end, unit, isReplay) {
  const placed = tasks.map((it, place) => ({ ...it, place }));
  const described = (/** @type {typeof placed} */ own) => ({
    hoverinfo: "text",
    y: own.map((it) => it.place),
    customdata: own.map((it) => it.id),
    hovertext: own.map((it) => `${inert(it.id)}<br>${resultOf(it)}<br>${inert(shortened(it.message, 110))}`),
  });
  /** @type {(name: string, marker: object, from: "released" | "started", to: "started" | "ended", chosen: (it: Task) => unknown) => Trace} */
  const bars = (name, marker, from, to, chosen) => {
    const own = placed.filter((it) => it[from] !== null && chosen(it));
    const base = own.map((it) => (it[from] ?? 0) / unit);
    const x = own.map((it, place) => Math.max((it[to] ?? it.ended ?? end) / unit - base[place], 0));
    return { type: "bar", orientation: "h", name, marker, width: 0.72, base, x, ...described(own) };
  };
  const hatched = {
    color: COLOURS.red,
    pattern: { shape: "/", fgcolor: "#fff", bgcolor: COLOURS.red, size: 7, solidity: 0.2 },
  };
  const arrived = placed.filter((it) => it.released !== null);
  const arrivals = {
    type: "scatter",
    mode: "markers",
    name: "Arrived",
    cliponaxis: false,
    marker: { symbol: "triangle-right", size: tasks.length > MAX_NAMED_TASKS ? 4 : 9, color: COLOURS.grey },
    x: arrived.map((it) => (it.released ?? 0) / unit),
    ...described(arrived),
  };
  const [good, bad] = isReplay
    ? ["Replayed in full", "Cut short"]
    : ["Running, then passed", "Running, and did not pass"];
  const isGood = (/** @type {Task} */ it) => isReplay ? it.outcome === "Completed" : it.reward === 1;
  return [
    bars("Waiting", { color: "#f3d38f" }, "released", "started", () => true),
    bars(good, { color: COLOURS.blue }, "started", "ended", (it) => it.grade && isGood(it)),
    bars(bad, hatched, "started", "ended", (it) => it.grade && !isGood(it)),
    bars("Running, not yet graded", { color: COLOURS.grey }, "started", "ended", (it) => !it.grade),
    arrivals,
  ].filter((it) => it.y.length);
}

/**
 * The input of each turn of an agent that takes messages. The line breaks where a new session begins.
 * @param {ContextPoint[]} turns
 * @param {number} unit
 */
function contextTraces(turns, unit) {
  const points = turns.map(([sent, tokens, task, session, isCompacted]) => ({
    sent,
    tokens,
    task,
    session,
    isCompacted,
  }));
  /** @type {(name: string, own: (typeof points[0] | null)[], style: object) => Trace} */
  const trace = (name, own, style) => ({
    type: "scatter",
    mode: "markers",
    name,
    yaxis: "y4",
    hoverinfo: "text",
    x: own.map((it) => it && it.sent / unit),
    y: own.map((it) => it && it.tokens),
    customdata: own.map((it) => it?.task),
    hovertext: own.map((it) => it && `${inert(it.task)}<br>${it.tokens.toLocaleString("en")} tokens`),
    ...style,
  });
  const broken = points.flatMap((it, place) =>
    place && points[place - 1].session !== it.session ? [null, it] : [it]
  );
  const firsts = points.filter((it, place) => points[place - 1]?.task !== it.task);
  return [
    trace("Context", broken, { mode: "lines", line: { color: COLOURS.sky } }),
    trace("A new task", firsts, { marker: { color: COLOURS.blue, size: 7 } }),
    trace("Compacted", points.filter((it) => it.isCompacted), {
      marker: { symbol: "diamond-open", color: COLOURS.red, size: 13, line: { width: 2 } },
    }),
  ].filter((it) => it.y.length);
}

/**
 * @param {number[]} window
 * @param {number} unit
 */
const windowShape = ([opens, closes], unit) => ({
  type: "rect",
  name: "The measured window",
  showlegend: true,
  layer: "below",
  yref: "paper",
  x0: opens / unit,
  x1: closes / unit,
  y0: 0,
  y1: 1,
  fillcolor: "rgba(86,180,233,0.18)",
  line: { width: 0 },
});

/**
 * Each bar carries its task's id as `customdata`.
 * @param {HTMLElement} target
 * @param {TrialChart} trial
 */
export function drawTimeline(target, trial) {
  const tasks = trial.tasks.map(taskOf).sort((a, b) => (a.released ?? Infinity) - (b.released ?? Infinity));
  const [unit, unitName] = trial.seconds > 600 ? [60, "minutes"] : [1, "seconds"];
  const { step, cpu, memory } = trial.use;
  const x = cpu.map((_, place) => Math.min((place + 0.5) * step, trial.seconds) / unit);
  const depth = queueDepth(tasks, trial.seconds);
  const heights = {
    bars: Math.max(60, 17 * Math.min(tasks.length, MAX_NAMED_TASKS)),
    use: 105,
    depth: 65,
    context: trial.context.length ? 150 : 0,
    gap: 18,
  };
  const lower = heights.use + heights.depth + 2 * heights.gap;
  const whole = heights.bars + (heights.context && heights.context + heights.gap) + lower;
  /** @type {(from: number, height: number) => number[]} */
  const band = (from, height) => [from / whole, (from + height) / whole];
  /** @type {(name: string, yaxis: string, y: number[], style: object) => object} */
  const line = (name, yaxis, y, style) => ({
    type: "scatter",
    mode: "lines",
    name,
    yaxis,
    x,
    y,
    line: style,
  });
  const traces = [
    ...taskBars(tasks, trial.seconds, unit, Boolean(trial.window)),
    line("CPU", "y2", cpu, { color: COLOURS.green }),
    line("Memory", "y2", memory, { color: COLOURS.pink, dash: "dot" }),
    {
      ...line("Tasks waiting", "y3", [...depth.values()], { color: COLOURS.orange, shape: "hv" }),
      x: [...depth.keys()].map((it) => it / unit),
      fill: "tozeroy",
    },
    ...contextTraces(trial.context, unit),
  ];
  const names = tasks.length <= MAX_NAMED_TASKS ? labelled(tasks.map((it) => shortened(it.id))) : {};
  return draw(target, traces, {
    height: whole + 85,
    barmode: "overlay",
    uirevision: trial.title,
    shapes: trial.window ? [windowShape(trial.window, unit)] : [],
    xaxis: axis(`Time on the trial's clock, in ${unitName}`, {
      anchor: "y3",
      range: [0, Math.max(trial.seconds, 0.1) / unit],
    }),
    yaxis: axis("Task", {
      ...names,
      tickfont: { size: 12 },
      range: [tasks.length - 0.5, -0.5],
      domain: band(whole - heights.bars, heights.bars),
    }),
    yaxis2: axis(`Use, % of<br>${trial.window ? "client's pod" : "the machine"}`, {
      range: [0, Math.max(105, ...cpu, ...memory)],
      domain: band(heights.depth + heights.gap, heights.use),
    }),
    yaxis3: axis("Tasks<br>waiting", {
      range: [0, Math.max(2, ...depth.values()) * 1.1],
      tickformat: "d",
      nticks: 3,
      domain: band(0, heights.depth),
    }),
    ...(heights.context && {
      yaxis4: axis("Context,<br>in tokens", { rangemode: "tozero", domain: band(lower, heights.context) }),
    }),
  });
}
