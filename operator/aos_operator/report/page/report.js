// The charts and the grid of one run. Only one trial and one page of tasks is ever drawn.
"use strict";

const MAX_BARS = 24;
const MAX_CHOICES = 300;
const MAX_NAMED_TASKS = 40;
const PAGE = 40;

const taskOf = ([id, released, started, ended, outcome, grade, reward, message, cpuSeconds, peakMebibytes]) =>
  ({ id, released, started, ended, outcome, grade, reward, message, cpuSeconds, peakMebibytes });
// A task has usage of its own only if it had containers of its own.
const resultOf = (task) =>
  `${task.outcome}, reward ${task.reward ?? "none"}` + (task.cpuSeconds === undefined ? "" : `, ${task.cpuSeconds} CPU seconds, peak ${task.peakMebibytes} MiB`);
const manyTiers = new Set(DATA.results.map((it) => it.tier)).size > 1;
const nameOf = (row) => [manyTiers && row.tier, row.policy || "alone"].filter(Boolean).join(" / ");

function drawScores() {
  const rows = DATA.results.filter((it) => it.scored).slice(0, MAX_BARS);
  const bars = (name, field, color) => {
    const y = rows.map((it) => it[field] ?? null);
    const error_y = errorBars(y, rows.map((it) => it.intervals?.[field]));
    const text = y.map((it) => it?.toFixed(1) ?? "");
    return { type: "bar", name, y, error_y, text, textposition: "inside", insidetextanchor: "start", marker: { color }, hoverinfo: "y+name" };
  };
  const traces = [bars("Alone", "isolatedScore", COLOURS.sky), bars("In the stream", "streamScore", COLOURS.orange)];
  const cut = rows.length < DATA.results.filter((it) => it.scored).length ? ` (the first ${MAX_BARS})` : "";
  draw("score-chart", traces.filter((it) => it.y.some((score) => score !== null)), {
    showlegend: true,
    xaxis: axis((manyTiers ? "Tier / policy" : "Policy") + cut, { ...labelled(rows.map(nameOf)), tickangle: rows.length > 3 ? -35 : 0 }),
    height: rows.length > 3 ? 340 : 300,
    yaxis: axis("Score, in points", { range: [0, 104] }),
  });
}

function drawWaterfall() {
  const place = Number(byId("waterfall-row").value);
  const [row, parts] = [DATA.results[place], DATA.parts[place]];
  const signed = (part) => (part ? `${part > 0 ? "+" : "−"}${Math.abs(part).toFixed(1)}` : "0");
  const trace = {
    type: "waterfall",
    measure: ["absolute", ...parts.map(() => "relative"), "total"],
    y: [row.isolatedScore, ...parts, 0],
    text: [row.isolatedScore.toFixed(1), ...parts.map(signed), row.streamScore.toFixed(1)],
    textposition: "outside",
    cliponaxis: false,
    hoverinfo: "text",
    decreasing: { marker: { color: COLOURS.red } },
    increasing: { marker: { color: COLOURS.blue } },
    totals: { marker: { color: COLOURS.grey } },
    connector: { line: { color: "#aab1b8", width: 1 } },
  };
  const ticks = labelled(["Alone", ...DATA.partNames, "In the stream"]);
  ticks.ticktext = ticks.ticktext.map((it) => it.replace(/^(.{5,}?) /, "$1<br>"));
  draw("waterfall", [trace], {
    xaxis: axis("What became of the task", { ...ticks, tickangle: 0 }),
    yaxis: axis("Score, in points", { range: [0, 104] }),
  });
}

// Each time at which the number of waiting tasks changed, and that number.
function queueDepth(tasks, end) {
  const waits = tasks.filter((it) => it.released !== null);
  const changes = waits.flatMap((it) => [[it.released, 1], [it.started ?? it.ended ?? end, -1]]);
  const levels = new Map([[0, 0]]);
  let depth = 0;
  for (const [at, change] of changes.sort((a, b) => a[0] - b[0])) levels.set(at, (depth += change));
  return levels;
}

function taskBars(tasks, end, unit) {
  const bars = (name, marker, from, to, chosen) => {
    const own = tasks.map((it, place) => ({ ...it, place })).filter((it) => it[from] !== null && chosen(it));
    return {
      type: "bar", orientation: "h", name, marker, width: 0.72, hoverinfo: "text",
      y: own.map((it) => it.place),
      base: own.map((it) => it[from] / unit),
      x: own.map((it) => Math.max((it[to] ?? it.ended ?? end) - it[from], 0) / unit),
      hovertext: own.map((it) => `${inert(it.id)}<br>${resultOf(it)}<br>${inert(shortened(it.message, 110))}`),
    };
  };
  const hatched = { color: COLOURS.red, pattern: { shape: "/", fgcolor: "#fff", bgcolor: COLOURS.red, size: 7, solidity: 0.2 } };
  return [
    bars("Waiting", { color: "#f3d38f" }, "released", "started", () => true),
    bars("Running, then passed", { color: COLOURS.blue }, "started", "ended", (it) => it.reward === 1),
    bars("Running, and did not pass", hatched, "started", "ended", (it) => it.grade && it.reward !== 1),
    bars("Running, not yet graded", { color: COLOURS.grey }, "started", "ended", (it) => !it.grade),
  ].filter((it) => it.y.length);
}

function drawTimeline() {
  const trial = DATA.trials[byId("trial").value];
  byId("timeline").hidden = !trial;
  if (!trial) return;
  const tasks = trial.tasks.map(taskOf).sort((a, b) => (a.released ?? Infinity) - (b.released ?? Infinity));
  const [unit, unitName] = trial.seconds > 600 ? [60, "minutes"] : [1, "seconds"];
  const { step, cpu, memory } = trial.use;
  const x = cpu.map((_, place) => Math.min((place + 0.5) * step, trial.seconds) / unit);
  const depth = queueDepth(tasks, trial.seconds);
  const isNamed = tasks.length <= MAX_NAMED_TASKS;
  const heights = { bars: Math.max(60, 17 * Math.min(tasks.length, MAX_NAMED_TASKS)), use: 105, depth: 65, gap: 18 };
  const whole = heights.bars + heights.use + heights.depth + 2 * heights.gap;
  const band = (from, height) => [from / whole, (from + height) / whole];
  const line = (name, yaxis, values, style) => ({ type: "scatter", mode: "lines", name, yaxis, x, y: values, line: style });
  const traces = [
    ...taskBars(tasks, trial.seconds, unit),
    line("CPU", "y2", cpu, { color: COLOURS.green }),
    line("Memory", "y2", memory, { color: "#1b1f24", dash: "dot" }),
    { ...line("Tasks waiting", "y3", [...depth.values()], { color: COLOURS.orange, shape: "hv" }), x: [...depth.keys()].map((it) => it / unit), fill: "tozeroy" },
  ];
  const names = isNamed ? labelled(tasks.map((it) => shortened(it.id))) : {};
  draw("timeline", traces, {
    height: whole + 85,
    barmode: "overlay",
    xaxis: axis(`Time on the trial's clock, in ${unitName}`, { anchor: "y3", range: [0, Math.max(trial.seconds, 0.1) / unit] }),
    yaxis: axis("Task", { ...names, tickfont: { size: 12 }, range: [tasks.length - 0.5, -0.5], domain: band(whole - heights.bars, heights.bars) }),
    yaxis2: axis("Use, % of<br>the machine", { range: [0, Math.max(105, ...cpu, ...memory)], domain: band(heights.depth + heights.gap, heights.use) }),
    yaxis3: axis("Tasks<br>waiting", { range: [0, Math.max(2, ...depth.values()) * 1.1], tickformat: "d", nticks: 3, domain: band(0, heights.depth) }),
  });
}

function listTrials() {
  const wanted = byId("trial-filter").value.toLowerCase();
  const found = [...DATA.trials.entries()].filter(([, it]) => it.title.toLowerCase().includes(wanted));
  byId("trial").replaceChildren(...found.slice(0, MAX_CHOICES).map(([place, it]) => new Option(it.title, place)));
  const more = found.length > MAX_CHOICES ? `; the first ${MAX_CHOICES} are listed` : "";
  byId("trial-note").textContent = `${found.length.toLocaleString("en")} trial(s)${more}`;
  drawTimeline();
}

// As in the scores, a task that was excluded has no reward and does not count.
function meanPoints(results = []) {
  const credits = results.map((it) => it.reward).filter((it) => it !== null);
  return credits.length ? (100 * credits.reduce((a, b) => a + b)) / credits.length : null;
}

function gridRows() {
  const byTask = new Map();
  for (const trial of DATA.trials) {
    for (const task of trial.tasks.map(taskOf)) {
      if (!byTask.has(task.id)) byTask.set(task.id, new Map());
      const cells = byTask.get(task.id);
      if (!cells.has(trial.policy)) cells.set(trial.policy, []);
      cells.get(trial.policy).push({ ...task, title: trial.title });
    }
  }
  const loss = (cells) => {
    const alone = meanPoints(cells.get("")) ?? 100;
    return [...cells.values()].reduce((sum, it) => sum + (meanPoints(it) ?? alone) - alone, 0);
  };
  return [...byTask].map(([id, cells]) => ({ id, cells, loss: loss(cells) })).sort((a, b) => a.loss - b.loss || a.id.localeCompare(b.id));
}

function gridCell(results) {
  const [points, cell] = [meanPoints(results), element("td", "", "figure")];
  if (!results) return cell;
  const button = element("button", points === null ? "no result" : points.toFixed(0));
  const why = (it) => `${it.id}, in ${it.title}: ${resultOf(it)}. ${it.message}`;
  button.onclick = () => {
    byId("cell").replaceChildren(...results.map((it) => element("li", why(it))));
    byId("cell").scrollIntoView({ block: "nearest" });
  };
  // Lightness alone carries the value.
  if (points !== null) cell.style.cssText = `background: rgb(0 94 150 / ${points * 0.9}%); color: ${points > 70 ? "#fff" : "#000"}`;
  cell.append(button);
  return cell;
}

function setUpGrid() {
  const [rows, excluded] = [gridRows(), new Set(DATA.excluded)];
  const policies = [...new Set(DATA.trials.map((it) => it.policy))].sort();
  let first = 0;
  const show = (move) => {
    const wanted = byId("task-filter").value.toLowerCase();
    const found = rows.filter((it) => it.id.toLowerCase().includes(wanted));
    first = move ? first + move * PAGE : 0;
    const head = element("tr");
    head.append(element("th", "Task"), ...policies.map((it) => element("th", it || "alone", "figure")));
    const body = found.slice(first, first + PAGE).map(({ id, cells }) => {
      const row = element("tr");
      row.append(element("td", excluded.has(id) ? `${id} (excluded)` : id), ...policies.map((it) => gridCell(cells.get(it))));
      return row;
    });
    byId("grid").replaceChildren(head, ...body);
    byId("earlier").disabled = first === 0;
    byId("later").disabled = first + PAGE >= found.length;
    byId("grid-note").textContent = `${first + Math.min(body.length, 1)} to ${first + body.length} of ${found.length.toLocaleString("en")}`;
  };
  byId("task-filter").oninput = () => show(0);
  byId("earlier").onclick = () => show(-1);
  byId("later").onclick = () => show(1);
  show(0);
}

function drawTurns() {
  const [colours, dashes] = [Object.values(COLOURS), ["solid", "dash", "dot", "dashdot"]];
  const charts = [["context", "contextTokens", "Mean context, in tokens"], ["reuse", "cacheReusePercent", "Cache reuse, %"], ["latency", "latency", "Mean latency, in seconds"]];
  for (const [target, field, title] of charts) {
    const traces = DATA.turns.map((series, place) => ({
      type: "scatter",
      mode: series.byTurn.length > 30 ? "lines" : "lines+markers",
      name: inert(nameOf(series)),
      x: series.byTurn.map((it) => it.number),
      y: series.byTurn.map((it) => it[field]),
      line: { color: colours[place % colours.length], dash: dashes[place % dashes.length] },
    }));
    const isShort = traces.every((it) => it.x.length < 10);
    draw(target, traces, { height: 280 + 12 * Math.min(traces.length, 16), showlegend: true, xaxis: axis("Turn number", isShort ? { dtick: 1 } : {}), yaxis: axis(title, { rangemode: "tozero" }) });
  }
}

if (byId("score-chart")) drawScores();
if (byId("waterfall")) {
  const rows = [...DATA.results.entries()].filter(([place]) => DATA.parts[place]);
  byId("waterfall-row").append(...rows.map(([place, row]) => new Option(nameOf(row), place)));
  byId("waterfall-row").onchange = drawWaterfall;
  drawWaterfall();
}
if (byId("timeline")) {
  byId("trial").onchange = drawTimeline;
  byId("trial-filter").oninput = listTrials;
  listTrials();
  setUpGrid();
}
if (byId("context")) drawTurns();
