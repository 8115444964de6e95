"""The commands that compute figures from runs: report and compare."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from aos_operator import sdk
from aos_operator.cli.options import (
    CampaignOption,
    ContextOption,
    ExcludeOption,
    NamespaceOption,
    RunsArgument,
)
from aos_operator.cli.output import (
    Exit,
    fail,
    handle_errors,
    print_progress,
    print_warning,
    write_file,
)
from aos_operator.stream.text import one_line

if TYPE_CHECKING:
    from aos_operator.report.formats import Table

COMPARE_EXIT_CODES = (
    "Exits 0; 1 for a drop beyond --fail-on-drop; 2 for invalid input; 3 for no cluster or no such run;"
    " 5 if the runs cannot be compared, or either is incomplete."
)
_VERDICT_EXIT_CODES = {"ok": Exit.OK, "regression": Exit.FAILED, "invalid": Exit.INCOMPARABLE}


class Format(StrEnum):
    TEXT = "text"
    MARKDOWN = "markdown"
    JSON = "json"
    CSV = "csv"
    HTML = "html"


class CsvRows(StrEnum):
    TASKS = "tasks"
    RESULTS = "results"
    TAGS = "tags"
    TURNS = "turns"
    SAMPLES = "samples"
    SWEEP = "sweep"


_FORMAT_BY_SUFFIX = {
    ".md": Format.MARKDOWN,
    ".json": Format.JSON,
    ".csv": Format.CSV,
    ".html": Format.HTML,
    ".htm": Format.HTML,
}
FormatOption = Annotated[
    Format | None,
    typer.Option("--output", "-o", case_sensitive=False, help="Default: by --file's extension, else text."),
]
FileOption = Annotated[
    Path | None, typer.Option("--file", "-f", metavar="FILE", help="Write here instead of to stdout.")
]


def report(
    runs: RunsArgument = None,
    output: FormatOption = None,
    file: FileOption = None,
    rows: Annotated[
        CsvRows | None,
        typer.Option(
            case_sensitive=False,
            help="The table for a CSV. Default: tasks for one run, and the leaderboard for several.",
        ),
    ] = None,
    campaign: CampaignOption = None,
    exclude: ExcludeOption = None,
    namespace: NamespaceOption = None,
    context: ContextOption = None,
) -> None:
    """Compute a run's results from its journals. Several runs, or a campaign, make a leaderboard."""
    format = _choose_format(output, file)
    if rows and format is not Format.CSV:
        fail(Exit.INVALID, "--rows is for a CSV; add --output csv, or leave it out")
    runs, exclude = runs or [], exclude or []
    is_one_run = len(runs) == 1 and not campaign
    with handle_errors():
        client = sdk.Client(namespace, context)
        if format is Format.CSV and (rows or is_one_run):
            dataset = sdk.load(runs, campaign=campaign, exclude=exclude, client=client)
            content = dataset.to_csv((rows or CsvRows.TASKS).value)
        elif is_one_run:
            content = _render_report(runs[0], format, exclude, client)
        else:
            content = _render_leaderboard(
                sdk.leaderboard(runs, campaign=campaign, exclude=exclude, client=client), format
            )
    _deliver(content, format, file)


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
            help="With --fail-on-drop: how much of a score may be unpaired or a grader error. Default: 10.",
        ),
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Compare even if suite, machine or limits differ.")
    ] = False,
    campaign: CampaignOption = None,
    exclude: ExcludeOption = None,
    output: FormatOption = None,
    file: FileOption = None,
    namespace: NamespaceOption = None,
    context: ContextOption = None,
) -> None:
    """Compare run B with run A, task by task. For more runs, show the spread due to model and harness.

    Replays are compared by their curves, and --fail-on-drop gates only their accuracy check.

    With --file page.html, the result is one page that can be sent on.
    """
    format = _choose_format(output, file)
    runs, exclude = runs or [], exclude or []
    is_pair = len(runs) == 2 and not campaign
    if not is_pair and (fail_on_drop is not None or (len(runs) < 2 and not campaign)):
        fail(Exit.INVALID, "name two runs: first the one to compare with, then the new one")
    if max_doubtful is not None and fail_on_drop is None:
        fail(Exit.INVALID, "--max-doubtful is for the gate; add --fail-on-drop, or leave it out")
    with handle_errors():
        client = sdk.Client(namespace, context)
        if not is_pair:
            board = sdk.leaderboard(runs, campaign=campaign, exclude=exclude, force=force, client=client)
            _deliver(_render_leaderboard(board, format), format, file)
            raise typer.Exit(_judge_spread(board))
        comparison = sdk.compare(
            runs[0],
            runs[1],
            fail_on_drop=fail_on_drop,
            max_doubtful=max_doubtful,
            force=force,
            exclude=exclude,
            client=client,
        )
    _deliver(_render_comparison(comparison, format), format, file)
    for reason in comparison.reasons:
        print_progress(f"{comparison.verdict}: {one_line(reason)}")
    raise typer.Exit(_VERDICT_EXIT_CODES[comparison.verdict])


def _render_report(run: str, format: Format, exclude: list[str], client: "sdk.Client") -> str:
    from aos_operator.report.formats import to_json
    from aos_operator.report.tables import report_tables

    if format is Format.HTML:
        return sdk.html_report(run, exclude=exclude, client=client)
    document = sdk.report(run, exclude=exclude, client=client)
    if format is Format.JSON:
        return to_json(document)
    tables = list(report_tables(document).values())
    lines = [*filter(None, document.author_notes.splitlines()), document.state, *document.notes]
    return _render_text(format, document.heading, lines, tables)


def _render_leaderboard(board: "sdk.Leaderboard", format: Format) -> str:
    from aos_operator.report.leaderboard import Standing, leaderboard_tables
    from aos_operator.report.records import objects_to_csv

    if format is not Format.CSV:
        return _render_finding(board, leaderboard_tables(board), format)
    for note in (*(f"run {name} is {reason}" for name, reason in board.unranked.items()), *board.notes):
        print_warning(note)
    return objects_to_csv(Standing, board.standings)


def _render_comparison(comparison: "sdk.Comparison", format: Format) -> str:
    from aos_operator.report.comparison import CsvRow, comparison_tables, csv_rows
    from aos_operator.report.records import objects_to_csv

    if format is not Format.CSV:
        return _render_finding(comparison, comparison_tables(comparison), format)
    for note in comparison.notes:
        print_warning(note)
    return objects_to_csv(CsvRow, csv_rows(comparison))


def _render_finding(found: "sdk.Comparison | sdk.Leaderboard", tables: list["Table"], format: Format) -> str:
    from aos_operator.report.contrasts import difference_table
    from aos_operator.report.finding import finding_lines
    from aos_operator.report.formats import to_json
    from aos_operator.report.sweep import sweep_tables

    if format is Format.JSON:
        return to_json(found)
    if format is Format.HTML:
        from aos_operator.report.page.render import comparison_page

        return comparison_page(found)
    lines = [*finding_lines(found.finding, found.summaries), *found.notes]
    tables = [*sweep_tables(found.curves), *map(difference_table, found.charts), *tables]
    return _render_text(format, found.heading, lines, tables)


def _render_text(format: Format, title: str, lines: list[str], tables: list["Table"]) -> str:
    from aos_operator.report.formats import to_markdown, to_terminal

    return (
        to_markdown(title, lines, tables)
        if format is Format.MARKDOWN
        else to_terminal([title, *lines], tables)
    )


def _choose_format(output: Format | None, file: Path | None) -> Format:
    format = output or _FORMAT_BY_SUFFIX.get(file.suffix.lower() if file else "", Format.TEXT)
    if format is Format.HTML and file is None and sys.stdout.isatty():
        fail(Exit.INVALID, "a page is not for a terminal; give --file report.html")
    return format


def _deliver(content: str, format: Format, file: Path | None) -> None:
    if file is None:
        typer.echo(content.encode(), nl=False)
    else:
        # Without a byte order mark, Excel reads a CSV file in a legacy encoding.
        write_file(file, content.encode("utf-8-sig" if format is Format.CSV else "utf-8"), "--file")


def _judge_spread(board: "sdk.Leaderboard") -> Exit:
    """Say why more than two runs cannot be compared, if so, and return the exit code."""
    reasons = [f"run {name} is {reason}" for name, reason in board.unranked.items()]
    if board.has_unlike_runs:
        reasons.append("the runs differ in suite, machine or limits; give --force to compare them anyway")
    elif not (board.spread or board.curves):
        print_progress("No two runs differ in only the model or only the harness, so there is no spread.")
    for reason in reasons:
        print_progress(f"invalid: {one_line(reason)}")
    return Exit.INCOMPARABLE if reasons else Exit.OK
