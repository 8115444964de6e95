"""A report or a leaderboard in the form that was asked for."""

import sys
from pathlib import Path

import msgspec
import typer

from aos_operator.cli.options import Exit, fail
from aos_operator.cli.report import CsvRows, Form
from aos_operator.report.document import TaskRow, build_report
from aos_operator.report.formats import Table, to_builtins, to_csv, to_json, to_markdown, to_terminal
from aos_operator.report.leaderboard import Leaderboard, leaderboard_tables
from aos_operator.report.loading import LoadedRun
from aos_operator.report.tables import report_tables
from aos_operator.stream.text import one_line


def report_as(form: Form, run: LoadedRun, rows: CsvRows) -> str:
    report = build_report(run)
    match form:
        case Form.JSON:
            return to_json(report)
        case Form.CSV:
            warn([f"the run is {run.flaw}"] * bool(run.flaw) + report.notes)
            columns = (
                [it.encode_name for it in msgspec.structs.fields(TaskRow)] if rows is CsvRows.TASKS else []
            )
            mark = {"simulated": True} if run.design.simulated else {}
            return to_csv([row | mark for row in to_builtins(getattr(report, rows))], columns)
        case Form.HTML:
            from aos_operator.report.page.render import report_page

            return report_page(run, report)
    return _as_text(
        form, f"Run {report.name}", [report.state, *report.notes], list(report_tables(report).values())
    )


def leaderboard_as(form: Form, board: Leaderboard) -> str:
    match form:
        case Form.JSON:
            return to_json(board)
        case Form.CSV:
            warn([*(f"run {name} is {why}" for name, why in board.unranked.items()), *board.notes])
            return to_csv(to_builtins(board.standings))
        case Form.HTML:
            from aos_operator.report.page.render import leaderboard_page

            return leaderboard_page(board)
    return _as_text(form, f"Leaderboard: {board.name}", board.notes, leaderboard_tables(board))


def deliver(content: str, form: Form, file: Path | None) -> None:
    if file is None:
        if form is Form.HTML and sys.stdout.isatty():
            fail(Exit.INVALID, "a page is not for a terminal; give --file report.html")
        typer.echo(content.encode(), nl=False)
        return
    try:
        # Excel takes a CSV with no byte order mark for another encoding.
        file.write_bytes(content.encode("utf-8-sig" if form is Form.CSV else "utf-8"))
    except OSError as error:
        fail(Exit.INVALID, f"{file} cannot be written: {error.strerror}; choose another --file")
    typer.echo(f"Wrote {file}.", err=True)


def warn(notes: list[str]) -> None:
    """For forms that have no place for them."""
    for note in notes:
        typer.echo(f"note: {one_line(note)}", err=True)


def _as_text(form: Form, title: str, lines: list[str], tables: list[Table]) -> str:
    return (
        to_markdown(title, lines, tables) if form is Form.MARKDOWN else to_terminal([title, *lines], tables)
    )
