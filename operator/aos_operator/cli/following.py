"""Starts a run and shows it until it stops. Progress goes to stderr, and results to stdout."""

import shlex
import time
from collections.abc import Iterator

import typer
from rich.console import Console
from rich.live import Live

from aos_operator.api.status import Phase
from aos_operator.api.trial import TrialSpec
from aos_operator.cli.options import Exit, Output, show_json
from aos_operator.cli.results_view import live_view, progress_line, results_table, trial_line
from aos_operator.client.cluster import Cluster
from aos_operator.client.following import RunState, follow
from aos_operator.kube.api_server import Object
from aos_operator.stream.text import one_line

# Without a terminal, progress is printed as lines: one per finished trial, and one at least this often.
_PLAIN_PROGRESS_SECONDS = 10.0
_LONGEST_MESSAGE = 4000


def create_and_follow(cluster: Cluster, manifest: Object, timeout: float | None = None) -> RunState:
    """Creates the BenchmarkRun, which may have a generateName. Returns as `follow_shown` does."""
    created = cluster.create(manifest)["metadata"]
    typer.echo(f"Started run {created['name']} in namespace {created['namespace']}.", err=True)
    return follow_shown(cluster.within(created["namespace"]), created["name"], timeout)


def follow_shown(cluster: Cluster, name: str, timeout: float | None = None) -> RunState:
    """The last state, which is not final if the time ran out. Ctrl-C exits, and leaves the run going."""
    try:
        return show_progress(follow(cluster, name, timeout))
    except KeyboardInterrupt:
        typer.echo(f"\nRun {name} goes on.\n{_ways_on(name, cluster.scope)}", err=True)
        raise typer.Exit(Exit.INTERRUPTED) from None


def show_results(state: RunState, output: Output = Output.TEXT) -> Exit:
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


def show_progress(states: Iterator[RunState]) -> RunState:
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
