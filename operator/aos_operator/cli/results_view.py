"""A run's progress and results in the terminal. Every cell is plain text, never markup."""

from collections.abc import Sequence

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from aos_operator.api.status import Result, RunStatus
from aos_operator.api.trial import TrialSpec, TrialStatus
from aos_operator.client.following import Trial
from aos_operator.stream.text import one_line


def progress_line(status: RunStatus) -> str:
    if (done := status.progress) is None:
        return status.message or "Waiting for the operator"
    line = f"{done.trials_finished}/{done.trials} trials, {done.tasks_finished}/{done.tasks} tasks graded"
    return one_line(f"{line}; {status.message}") if status.message and not status.phase.is_final else line


def trial_line(spec: TrialSpec, status: TrialStatus) -> str:
    subject = f"alone: {spec.task}" if spec.task else f"stream: {spec.workload} under {spec.policy}"
    tasks = status.tasks
    if status.score is not None:
        state = f"scored {status.score:g}"
    elif status.message or status.clock_origin is None:
        state = status.message or "starting its pod"
    else:
        state = f"{tasks.queued} waiting, {tasks.running} running, {tasks.finished}/{tasks.total} graded"
    return one_line(f"{subject}: {state}")


def live_view(status: RunStatus, running: Sequence[Trial], elapsed: float) -> RenderableType:
    heading = Text(f"[{elapsed:.0f}s] {progress_line(status)}", style="bold")
    return Group(heading, *(Text(f"  {trial_line(*trial)}") for trial in running))


def results_table(results: Sequence[Result]) -> Table:
    """The first row of each tier is its isolated reference."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    table.add_column("Tier")
    table.add_column("Setting")
    for heading in ("Score", "Delta", "Pass rate", "Never\nstarted", "CPU while\ntasks waited"):
        table.add_column(heading, justify="right")
    tiers_shown = set()
    for row in results:
        if row.tier not in tiers_shown and row.isolated_score is not None:
            tiers_shown.add(row.tier)
            cells = [
                row.tier,
                "isolated",
                _figure(row.isolated_score),
                "",
                _figure(row.isolated_pass_rate, "%"),
            ]
            table.add_row(*map(Text, cells))
        if row.policy:
            delta = "-" if row.delta is None else f"{row.delta:+.1f}"
            shares = (row.stream_pass_rate, row.never_started_percent, row.cpu_while_waiting_percent)
            cells = [
                row.tier,
                row.policy,
                _figure(row.stream_score),
                delta,
                *(_figure(it, "%") for it in shares),
            ]
            table.add_row(*map(Text, cells))
    return table


def _figure(value: float | None, unit: str = "") -> str:
    return "-" if value is None else f"{value:.1f}{unit}"
