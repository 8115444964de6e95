"""Starts a run and shows it until it stops. Progress goes to stderr, and results to stdout."""

import shlex
import time
from collections.abc import Iterator, Sequence

import typer
from rich import box
from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress import BarColumn, DownloadColumn, Progress, TransferSpeedColumn
from rich.table import Table
from rich.text import Text

from aos_operator.api.status import Phase, Result, RunStatus
from aos_operator.api.trial import TrialSpec, TrialStatus
from aos_operator.cli.options import Exit, Output, show_json
from aos_operator.client.cluster import Cluster
from aos_operator.client.store import open_store
from aos_operator.client.watch import RunSnapshot, Trial, follow
from aos_operator.kube.api_server import Object
from aos_operator.stream.text import one_line
from aos_operator.suites.suite import Suite, SuiteContents


def push_shown(cluster: Cluster, suite: Suite, contents: SuiteContents) -> str:
    """Returns the suite's digest."""
    console = Console(stderr=True)
    columns = ("Uploading", BarColumn(), DownloadColumn(), TransferSpeedColumn())
    bar = Progress(*columns, console=console, transient=True, disable=not console.is_interactive)
    with open_store(cluster) as store, bar:
        upload = bar.add_task("", total=None)
        return store.push(
            suite, contents, lambda sent, total: bar.update(upload, completed=sent, total=total)
        )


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


# Without a terminal, progress is printed as lines: one per finished trial, and one at least this often.
_PLAIN_PROGRESS_SECONDS = 10.0
_LONGEST_MESSAGE = 4000


def create_and_follow(cluster: Cluster, manifest: Object, timeout: float | None = None) -> RunSnapshot:
    """Creates the BenchmarkRun, which may have a generateName. Returns as `follow_shown` does."""
    created = cluster.create(manifest)["metadata"]
    typer.echo(f"Started run {created['name']} in namespace {created['namespace']}.", err=True)
    return follow_shown(cluster.within(created["namespace"]), created["name"], timeout)


def follow_shown(cluster: Cluster, name: str, timeout: float | None = None) -> RunSnapshot:
    """The last state, which is not final if the time ran out. Ctrl-C exits, and leaves the run going."""
    try:
        return show_progress(follow(cluster, name, timeout))
    except KeyboardInterrupt:
        typer.echo(f"\nRun {name} goes on.\n{_ways_on(name, cluster.scope)}", err=True)
        raise typer.Exit(Exit.INTERRUPTED) from None


def show_results(state: RunSnapshot, output: Output = Output.TEXT) -> Exit:
    """Returns the code to exit with."""
    status, metadata = state.status, state.run["metadata"]
    if output is Output.JSON:
        identity = {field: metadata[field] for field in ("name", "namespace", "uid")}
        show_json(identity | {"status": status})
    elif status.results:
        Console(highlight=False, markup=False).print(results_table(status.results))
    message = one_line(status.message or "", _LONGEST_MESSAGE)
    if not status.phase.is_final:
        why = f"is suspended: {message}" if state.has_stopped else "has not ended in time, and goes on"
        typer.echo(f"Run {state.name} {why}.\n{_ways_on(state.name, state.scope)}", err=True)
        return Exit.UNFINISHED
    if status.phase is not Phase.SUCCEEDED or (status.progress and status.progress.trials_lost):
        typer.echo(f"{status.phase}: {message}", err=True)
    return Exit.OK if status.phase is Phase.SUCCEEDED else Exit.FAILED


def show_progress(states: Iterator[RunSnapshot]) -> RunSnapshot:
    console = Console(stderr=True, highlight=False, markup=False, emoji=False, soft_wrap=True)
    began = printed_at = time.monotonic()
    reported: set[TrialSpec] = set()
    outage = ""
    with Live(console=console, auto_refresh=False, transient=True, redirect_stdout=False) as live:
        for state in states:
            elapsed = time.monotonic() - began
            lines = []
            if bool(state.outage) != bool(outage):
                lines.append(f"Trying again: {state.outage}" if state.outage else "Connected again")
            outage = state.outage
            for spec, status in state.trials:
                if status.phase.is_final and spec not in reported:
                    reported.add(spec)
                    lines.append(trial_line(spec, status))
            running = [trial for trial in state.trials if not trial[1].phase.is_final]
            if console.is_interactive:
                live.update(live_view(state.status, running, elapsed), refresh=True)
            elif not outage and time.monotonic() - printed_at > _PLAIN_PROGRESS_SECONDS:
                printed_at = time.monotonic()
                streams = (trial_line(*trial) for trial in running if not trial[0].task)
                lines.append("; ".join([progress_line(state.status), *streams]))
            for line in lines:
                console.print(f"[{elapsed:3.0f}s] {line}")
    return state


def _ways_on(name: str, scope: str) -> str:
    which = f"{shlex.quote(name)} {scope}"
    return f"To follow it: aosctl watch {which}\nTo stop it: kubectl delete benchmarkrun {which}"
