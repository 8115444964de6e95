"""aosctl compare."""

import math
from typing import Annotated

import typer

from aos_operator.cli.options import (
    CampaignOption,
    ContextOption,
    ExcludeOption,
    Exit,
    NamespaceOption,
    Output,
    OutputOption,
    RunsArgument,
    fail,
)

EXIT_CODES = (
    "Exits 0; 1 for a drop beyond --fail-on-drop; 2 for invalid input; 3 for no cluster or no such run;"
    " 5 if the runs cannot be compared, or either is not a whole measurement."
)
_MOST_DOUBTFUL = 10


def compare(
    runs: RunsArgument = None,
    fail_on_drop: Annotated[
        float | None,
        typer.Option(metavar="POINTS", min=0, max=100, help="Exit 1 if any of B's scores is lower by more."),
    ] = None,
    max_doubtful: Annotated[
        float | None,
        typer.Option(
            metavar="PERCENT",
            min=0,
            max=100,
            help=f"With --fail-on-drop: of a score, unpaired or a grader error. Default: {_MOST_DOUBTFUL}.",
        ),
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Even if suite, machine or limits differ.")] = False,
    campaign: CampaignOption = None,
    exclude: ExcludeOption = None,
    output: OutputOption = Output.TEXT,
    namespace: NamespaceOption = None,
    context: ContextOption = None,
) -> None:
    """Compare run B with run A, task by task. For more runs, show the spread due to model and harness."""
    from aos_operator.cli.compare_forms import show_grid, show_pair
    from aos_operator.report.comparison import Gate, compare_runs
    from aos_operator.report.leaderboard import build_leaderboard
    from aos_operator.report.loading import load_run
    from aos_operator.sdk.archives import opened_runs

    is_pair = len(runs or []) == 2 and not campaign
    if not is_pair and (fail_on_drop is not None or (len(runs or []) < 2 and not campaign)):
        fail(Exit.INVALID, "name two runs: first the one to compare with, then the new one")
    if max_doubtful is None:
        max_doubtful = _MOST_DOUBTFUL
    elif fail_on_drop is None:
        fail(Exit.INVALID, "--max-doubtful is for the gate; add --fail-on-drop, or leave it out")
    # NaN passes a range check, and no drop is greater than it.
    if math.isnan((fail_on_drop or 0) + max_doubtful):
        fail(Exit.INVALID, "--fail-on-drop and --max-doubtful take a number from 0 to 100")
    with opened_runs(runs or [], namespace, context, campaign) as archives:
        loaded = (load_run(it, exclude or ()) for it in archives)
        if is_pair:
            gate = Gate(force, fail_on_drop, max_doubtful)
            raise typer.Exit(show_pair(compare_runs(next(loaded), next(loaded), gate), output))
        board = build_leaderboard(campaign or f"{len(archives)} runs", loaded, as_one_division=force)
        raise typer.Exit(show_grid(board, output))
