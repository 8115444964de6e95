"""What `aosctl compare` prints, and the code with which it exits."""

import typer

from aos_operator.cli.options import Exit, Output, show_json
from aos_operator.cli.report import Form
from aos_operator.cli.report_forms import leaderboard_as
from aos_operator.report.comparison import Comparison, Verdict, comparison_tables
from aos_operator.report.formats import to_terminal
from aos_operator.report.leaderboard import Leaderboard
from aos_operator.stream.text import one_line

_CODES = {Verdict.OK: Exit.OK, Verdict.REGRESSION: Exit.FAILED, Verdict.INVALID: Exit.UNSOUND}


def show_pair(comparison: Comparison, output: Output) -> Exit:
    if output is Output.JSON:
        show_json(comparison)
    else:
        lines = [f"A is {comparison.runs[0]}, and B is {comparison.runs[1]}.", *comparison.notes]
        typer.echo(to_terminal(lines, comparison_tables(comparison)), nl=False)
    for reason in comparison.reasons:
        typer.echo(f"{comparison.verdict}: {one_line(reason)}", err=True)
    return _CODES[comparison.verdict]


def show_grid(board: Leaderboard, output: Output) -> Exit:
    typer.echo(leaderboard_as(Form(output), board), nl=False)
    reasons = [f"run {name} is {why}" for name, why in board.unranked.items()]
    if any(it.division > 1 for it in board.standings):
        reasons.append("the runs differ in suite, machine or limits; give --force to compare them anyway")
    elif not board.spread:
        typer.echo(
            "No two runs differ in only the model or only the harness, so there is no spread.", err=True
        )
    for reason in reasons:
        typer.echo(f"{Verdict.INVALID}: {one_line(reason)}", err=True)
    return Exit.UNSOUND if reasons else Exit.OK
