"""Shows a run's progress and results in the terminal. All text is printed as it is, never as rich markup."""

import shlex
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

import typer
from rich import box
from rich.console import Console, Group
from rich.live import Live
from rich.progress import BarColumn, DownloadColumn, Progress, TransferSpeedColumn
from rich.table import Table
from rich.text import Text

from aos_operator import sdk
from aos_operator.api.scripted import SCRIPTED_NOTE
from aos_operator.api.status import LoadPoint, Phase, PreflightStatus, Result, RunStatus
from aos_operator.cli.options import Output
from aos_operator.cli.output import Exit, print_json, print_progress, print_tables
from aos_operator.report.formats import format_number
from aos_operator.report.sweep import REPLAY_NOTE, Curve, caveat_notes, sweep_tables
from aos_operator.report.tables import accuracy_table, format_delta_interval, why_no_interval
from aos_operator.stream.text import one_line

# Without a terminal, progress is printed as lines: one per finished trial, and one at least this often.
PLAIN_PROGRESS_SECONDS = 10.0
_MAX_MESSAGE_CHARS = 4000


@contextmanager
def upload_bar() -> Iterator[Callable[[int, int], None]]:
    """Yield an `on_upload` callback, which draws a progress bar on a terminal during the upload."""
    console = Console(stderr=True)
    columns = ("Uploading", BarColumn(), DownloadColumn(), TransferSpeedColumn())
    bar = Progress(*columns, console=console, transient=True, disable=not console.is_interactive)
    task = bar.add_task("", total=None)

    def on_upload(sent: int, total: int) -> None:
        bar.start()
        bar.update(task, completed=sent, total=total)
        if sent == total:
            bar.live.stop()

    try:
        yield on_upload
    finally:
        bar.live.stop()


def follow_new_run(run: sdk.Run, timeout: float | None) -> sdk.RunSnapshot:
    print_progress(f"Started run {run.name} in namespace {run.namespace}.")
    return follow_run(run, timeout)


def follow_run(run: sdk.Run, timeout: float | None) -> sdk.RunSnapshot:
    """Show progress until the run stops or the timeout passes. Ctrl-C exits and leaves the run running."""
    try:
        return show_progress(run.watch(timeout))
    except KeyboardInterrupt:
        print_progress(f"\nRun {run.name} goes on.\n{_next_commands(run)}")
        raise typer.Exit(Exit.INTERRUPTED) from None


def show_progress(snapshots: Iterable[sdk.RunSnapshot]) -> sdk.RunSnapshot:
    """Print each snapshot's changes to stderr, and return the last snapshot."""
    console = Console(stderr=True, highlight=False, markup=False, emoji=False, soft_wrap=True)
    started_at = printed_at = time.monotonic()
    printed_trials = set()
    outage = ""
    with Live(console=console, auto_refresh=False, transient=True, redirect_stdout=False) as live:
        for snapshot in snapshots:
            elapsed = time.monotonic() - started_at
            lines = []
            if bool(snapshot.outage) != bool(outage):
                lines.append(f"Trying again: {snapshot.outage}" if snapshot.outage else "Connected again")
            outage = snapshot.outage
            for trial in snapshot.trials:
                if trial.status.phase.is_final and trial.spec not in printed_trials:
                    printed_trials.add(trial.spec)
                    lines.append(trial.describe())
            running = [trial for trial in snapshot.trials if not trial.status.phase.is_final]
            if console.is_interactive:
                heading = Text(f"[{elapsed:.0f}s] {progress_line(snapshot.status)}", style="bold")
                live.update(
                    Group(heading, *(Text(f"  {trial.describe()}") for trial in running)), refresh=True
                )
            elif not outage and time.monotonic() - printed_at > PLAIN_PROGRESS_SECONDS:
                printed_at = time.monotonic()
                streams = (trial.describe() for trial in running if not trial.spec.task)
                lines.append("; ".join([progress_line(snapshot.status), *streams]))
            for line in lines:
                console.print(f"[{elapsed:3.0f}s] {line}")
    return snapshot


def progress_line(status: RunStatus) -> str:
    if (done := status.progress) is None:
        if (it := status.preflight) and not status.phase.is_final:
            return one_line(f"{_preflight_counts(it)}; {status.message}")
        return status.message or "Waiting for the operator"
    line = f"{done.trials_finished}/{done.trials} trials, {done.tasks_finished}/{done.tasks} tasks graded"
    line += ", scripted model" * bool(status.scripted)
    return one_line(f"{line}; {status.message}") if status.message and not status.phase.is_final else line


def show_results(run: sdk.Run, snapshot: sdk.RunSnapshot, output: Output = Output.TEXT) -> Exit:
    """Print the run's results and how it ended, and return the exit code."""
    status = snapshot.status
    if output is Output.JSON:
        print_json({"name": run.name, "namespace": run.namespace, "uid": run.uid, "status": status})
    elif status.sweep:
        _print_replay(status.sweep, status.results)
    elif status.results:
        Console(highlight=False, markup=False).print(_results_table(status.results))
    if status.scripted and output is not Output.JSON:
        typer.echo(SCRIPTED_NOTE)
    if status.preflight:
        print_progress("\n".join(preflight_lines(status.preflight)))
    message = one_line(status.message or "", _MAX_MESSAGE_CHARS)
    if not status.phase.is_final:
        reason = f"is suspended: {message}" if snapshot.has_stopped else "has not ended in time, and goes on"
        print_progress(f"Run {run.name} {reason}.\n{_next_commands(run)}")
        return Exit.UNFINISHED
    if status.phase is not Phase.SUCCEEDED or (status.progress and status.progress.trials_lost):
        print_progress(f"{status.phase}: {message}")
    return Exit.OK if status.phase is Phase.SUCCEEDED else Exit.FAILED


def _print_replay(sweep: list[LoadPoint], results: Sequence[Result]) -> None:
    """`aosctl report` adds the window's counts and the notes on the method."""
    throughput, latency, _ = sweep_tables([Curve("", sweep)])
    accuracy = accuracy_table(results)
    print_tables([], [throughput._replace(notes=()), latency._replace(notes=()), accuracy])
    typer.echo("\n".join(["", *caveat_notes(sweep), REPLAY_NOTE]))


def preflight_lines(preflight: PreflightStatus) -> Iterator[str]:
    """Count the tasks, and list those that are left out."""
    yield f"{_preflight_counts(preflight)}."
    for it in preflight.left_out_tasks:
        yield one_line(f"  Left out {it.task}: {it.reason}; {it.fix}", _MAX_MESSAGE_CHARS)
    if preflight.unproven or preflight.left_out > len(preflight.left_out_tasks):
        yield "  `aosctl report` lists every task that is unproven or left out."


def _preflight_counts(it: PreflightStatus) -> str:
    others = f"{it.unproven:,} unproven, {it.left_out:,} left out"
    return f"Preflight: {it.proven:,} of {it.tasks:,} tasks proven, {others}"


def _results_table(results: Sequence[Result]) -> Table:
    """Each tier has a row for its isolated score, followed by a row for each policy."""
    deltas = [it for it in results if it.delta is not None]
    reasons = {why_no_interval(it) for it in deltas}
    # One reason for every row goes below the table, which then fits a narrow terminal.
    has_column = len(reasons) > 1 or any(it.intervals and it.intervals.delta for it in deltas)
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=has_column, caption_justify="left")
    if deltas and not has_column:
        table.caption = f" No delta has an interval: {reasons.pop()}."
    table.add_column("Tier", overflow="fold")
    table.add_column("Setting", overflow="fold")
    interval = ["95% interval"] * has_column
    for heading in ("Score", "Delta", *interval, "Pass rate", "Never\nstarted", "CPU while\ntasks waited"):
        table.add_column(heading, justify="right", overflow="fold", no_wrap=heading in interval)

    def add_row(
        tier: str, setting: str, score: float | None, delta: list[str], *percentages: float | None
    ) -> None:
        cells = (
            tier,
            setting,
            format_number(score),
            *delta[: 1 + has_column],
            *(format_number(it, unit="%") for it in percentages),
        )
        table.add_row(*map(Text, cells))

    tiers_shown = set()
    for row in results:
        if row.tier not in tiers_shown and row.isolated_score is not None:
            tiers_shown.add(row.tier)
            add_row(row.tier, "isolated", row.isolated_score, ["", ""], row.isolated_pass_rate)
        if row.policy:
            percentages = (row.stream_pass_rate, row.never_started_percent, row.cpu_while_waiting_percent)
            delta = [format_number(row.delta, "+z.1f"), format_delta_interval(row)]
            add_row(row.tier, row.policy, row.stream_score, delta, *percentages)
    return table


def _next_commands(run: sdk.Run) -> str:
    target = f"{shlex.quote(run.name)} {run.cluster.cli_options}"
    return f"To follow it: aosctl watch {target}\nTo stop it: kubectl delete benchmarkrun {target}"
