"""What `aosctl plan` prints."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import typer

from aos_operator.cli.options import Exit, Output, fail, show_json
from aos_operator.planning.bounds import Bounds, PlannedTrial, compute_bounds
from aos_operator.report.formats import Table, make_table, to_builtins, to_terminal
from aos_operator.sdk.validation import valid_or_exit
from aos_operator.suites.suite import Suite


def plans_in(file: Path, suite: Suite | None) -> list[tuple[str, Bounds]]:
    findings = valid_or_exit(file, suite)
    if findings.unplanned:
        fail(Exit.INVALID, f"{file}: the suite of {findings.unplanned[0]} is not here; give --suite DIR")
    if not findings.plans:
        fail(Exit.INVALID, f"{file}: holds no BenchmarkRun")
    return [(name, compute_bounds(plan)) for name, plan in findings.plans]


def show(plans: list[tuple[str, Bounds]], output: Output) -> None:
    if output is Output.JSON:
        show_json({"runs": [{"name": name} | to_builtins(it) for name, it in plans]})
        return
    for name, bounds in plans:
        typer.echo(to_terminal([], [_trials(name, bounds)]))
    if len(plans) > 1:
        typer.echo(_in_all(plans))


def _in_all(plans: list[tuple[str, Bounds]]) -> str:
    trials, hours = sum(len(it.trials) for _, it in plans), sum(it.most_core_hours for _, it in plans)
    usd = sum(it.most_usd or 0 for _, it in plans)
    unbounded = [name for name, it in plans if it.most_usd is None]
    cost = (
        f"No bound on cost is known for {', '.join(unbounded)}"
        if unbounded
        else f"Cost: at most {usd:,.2f} USD"
    )
    return f"All {len(plans)} runs: {trials:,} trials, and at most {hours:,.2f} core-hours of work. {cost}."


def _trials(name: str, bounds: Bounds) -> Table:
    alike: defaultdict[tuple[str, str, float], list[PlannedTrial]] = defaultdict(list)
    for trial in bounds.trials:
        alike[trial.workload or "each task", trial.policy or "isolated", trial.cores].append(trial)
    rows = (
        (workload, policy, len(own), it.tasks, it.tasks_at_once, f"{cores:g}", _span(it.time_limit_seconds))
        for (workload, policy, cores), own in sorted(alike.items(), key=lambda it: (not it[1][0].task, it[0]))
        for it in own[:1]
    )
    title = f"Run {name}: {len(bounds.trials):,} trial(s), {bounds.trials_at_once} at once"
    headings = "Workload|Setting|Trials|Tasks in each|Most tasks at once|Cores|Time limit"
    return make_table(title, headings, rows, notes=_totals(bounds))


def _totals(bounds: Bounds) -> Iterator[str]:
    yield ""
    work = f"{_span(bounds.most_seconds)} and {bounds.most_core_hours:,.2f} core-hours"
    yield f"At most {work} of the agent's work."
    yield (
        f"If every grader ran to its timeout too: {_span(bounds.most_seconds_with_grading)} and"
        f" {bounds.most_core_hours_with_grading:,.2f} core-hours."
    )
    if bounds.most_usd is None:
        yield f"Cost: {bounds.cost_bound}."
    else:
        yield f"Cost: at most {bounds.most_usd:,.2f} USD by {bounds.cost_bound} and the turns in flight."
    yield "Set-up, waiting for nodes and retries come on top."


def _span(seconds: float) -> str:
    hours, minutes, rest = int(seconds // 3600), int(seconds % 3600 // 60), round(seconds % 60, 3)
    return "".join(
        f"{amount:g}{unit}" for amount, unit in ((hours, "h"), (minutes, "m"), (rest, "s")) if amount
    )
