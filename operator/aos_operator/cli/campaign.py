"""Shows a campaign in the terminal, for `aosctl watch --campaign`."""

import shlex
import time
from collections import Counter
from collections.abc import Iterable, Iterator

import typer
from rich.console import Console
from rich.live import Live
from rich.text import Text

from aos_operator import sdk
from aos_operator.api.status import Phase
from aos_operator.cli.options import Output
from aos_operator.cli.output import Exit, print_json, print_progress, print_tables
from aos_operator.cli.progress import PLAIN_PROGRESS_SECONDS, progress_line
from aos_operator.report.campaign import CampaignRun, CampaignState, how_to_resume
from aos_operator.report.formats import NO_VALUE, Table, format_number, make_table, to_terminal
from aos_operator.report.tables import format_delta_interval
from aos_operator.stream.text import one_line

_MAX_REASONS_SHOWN = 10
_LINES_AROUND_LIVE_TABLE = 8


def follow_campaign(client: sdk.Client, name: str, timeout: float | None, output: Output) -> Exit:
    """Show progress until the campaign stops, print its results, and return the exit code."""
    options = client.cluster.cli_options
    again = f"To follow it: aosctl watch --campaign {shlex.quote(name)} {options}"
    try:
        snapshot = _show_progress(client.watch_campaign(name, timeout))
    except KeyboardInterrupt:
        print_progress(f"\nCampaign {name} goes on.\n{again}")
        raise typer.Exit(Exit.INTERRUPTED) from None
    state = snapshot.state
    if output is Output.JSON:
        print_json(state)
    else:
        print_tables([], [_runs_table(state, state.runs)])
    for line in _reasons(state):
        print_progress(line)
    if not any(it.is_unfinished for it in state.runs):
        return Exit.FAILED if state.has_failed else Exit.OK
    if fix := how_to_resume(state, options):
        print_progress(fix)
    reason = "is suspended" if snapshot.has_stopped else "has not ended in time, and goes on"
    print_progress(f"Campaign {name} {reason}.\n{again}")
    return Exit.UNFINISHED


def _show_progress(snapshots: Iterable[sdk.CampaignSnapshot]) -> sdk.CampaignSnapshot:
    """Print to stderr each run that joins or changes its phase, and return the last snapshot."""
    console = Console(stderr=True, highlight=False, markup=False, emoji=False, soft_wrap=True)
    started_at = printed_at = time.monotonic()
    states: dict[str, str] = {}
    outage = ""
    with Live(console=console, auto_refresh=False, transient=True, redirect_stdout=False) as live:
        for snapshot in snapshots:
            state, lines = snapshot.state, []
            if bool(snapshot.outage) != bool(outage):
                lines.append(f"Trying again: {snapshot.outage}" if snapshot.outage else "Connected again")
            outage = snapshot.outage
            for run in state.runs:
                if states.get(run.uid) != run.state:
                    states[run.uid] = run.state
                    lines.append(_run_line(run))
            if console.is_interactive:
                live.update(_live_table(state, console.height - _LINES_AROUND_LIVE_TABLE), refresh=True)
            elif not outage and time.monotonic() - printed_at > PLAIN_PROGRESS_SECONDS:
                printed_at = time.monotonic()
                lines.append(_heading(state))
                lines += (_run_line(it) for it in state.runs if it.state == Phase.RUNNING)
            for line in lines:
                console.print(f"[{time.monotonic() - started_at:3.0f}s] {line}")
    return snapshot


def _live_table(state: CampaignState, max_rows: int) -> Text:
    """The runs at work come first, since the others may not fit the screen."""
    table = _runs_table(
        state, sorted(state.runs, key=lambda it: (it.state != Phase.RUNNING, not it.is_unfinished))
    )
    shown = table.rows[: max(1, max_rows)]
    notes = [f"and {len(table.rows) - len(shown):,} more rows"] * (len(shown) < len(table.rows))
    return Text.from_ansi(to_terminal([], [table._replace(rows=shown, notes=notes)]))


def _heading(state: CampaignState) -> str:
    runs = ", ".join(
        f"{count} {name.lower()}" for name, count in Counter(it.state for it in state.runs).items()
    )
    cap = "with no cap" if state.cap_usd is None else f"of {state.cap_usd:,.2f}"
    return (
        f"Campaign {state.name}: {runs}; {state.trials_finished:,}/{state.trials:,} trials;"
        f" {state.spent_usd:,.2f} USD spent {cap}"
    )


def _run_line(run: CampaignRun) -> str:
    progress = "" if run.state == "Deleted" else f": {progress_line(run.status)}"
    deltas = ", ".join(
        f"{it.delta:+.1f} (interval {format_delta_interval(it)})"
        for it in run.status.results
        if it.delta is not None
    )
    return one_line(f"{run.name} is {run.state}{progress}" + f"; delta {deltas}" * bool(deltas))


def _runs_table(state: CampaignState, runs: Iterable[CampaignRun]) -> Table:
    """A row for each of a run's tiers and policies."""

    def rows(run: CampaignRun) -> Iterator[tuple[object, ...]]:
        done = run.status.progress
        about: tuple[str, ...] = (
            run.name + " (scripted)" * bool(run.status.scripted) + " (replay)" * bool(run.status.sweep),
            run.state + ", retried" * run.is_replaced,
        )
        figures: tuple[str, ...] = (
            f"{done.trials_finished}/{done.trials}" if done else NO_VALUE,
            format_number(run.spent_usd, ",.2f"),
        )
        if not run.status.results:
            yield (*about, "", *figures, *[NO_VALUE] * 5)
        for it in run.status.results:
            setting = "/".join(filter(None, [it.tier, it.policy or "isolated"]))
            scores = (format_number(it.isolated_score), format_number(it.stream_score))
            delta = (format_number(it.delta, "+.1f"), format_delta_interval(it))
            yield (*about, setting, *figures, *scores, *delta, it.scored)
            about = figures = ("", "")

    note = f"Scores cover finished trials. To rank them: aosctl report --campaign {shlex.quote(state.name)}"
    of_replays = (
        "A replay's scores are its accuracy check, and not an MLPerf result. The report has its curve."
    )
    notes = [note, *[of_replays] * any(it.status.sweep for it in state.runs)]
    headings = "Run|State|Tier/policy|Trials|USD|Isolated|Stream|Delta|95% interval|Scored"
    return make_table(_heading(state), headings, (row for it in runs for row in rows(it)), 3, notes)


def _reasons(state: CampaignState) -> Iterator[str]:
    """Say why runs are suspended or did not succeed, once for each reason."""
    names: dict[tuple[Phase, str], list[str]] = {}
    for run in state.runs:
        if run.state in (Phase.SUSPENDED, Phase.FAILED, Phase.CANCELLED) and not run.is_replaced:
            names.setdefault((run.status.phase, run.status.message or ""), []).append(run.name)
    for (phase, message), (first, *others) in list(names.items())[:_MAX_REASONS_SHOWN]:
        yield one_line(f"{phase}: {first}{f' and {len(others)} more' * bool(others)}: {message}", 1000)
