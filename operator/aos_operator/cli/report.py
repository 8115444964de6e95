"""aosctl report."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from aos_operator.cli.options import (
    CampaignOption,
    ContextOption,
    ExcludeOption,
    Exit,
    NamespaceOption,
    RunsArgument,
    fail,
)


class Form(StrEnum):
    TEXT = "text"
    MARKDOWN = "markdown"
    JSON = "json"
    CSV = "csv"
    HTML = "html"


class CsvRows(StrEnum):
    TASKS = "tasks"
    RESULTS = "results"
    TAGS = "tags"


_BY_SUFFIX = {
    ".md": Form.MARKDOWN,
    ".json": Form.JSON,
    ".csv": Form.CSV,
    ".html": Form.HTML,
    ".htm": Form.HTML,
}


def report(
    runs: RunsArgument = None,
    output: Annotated[
        Form | None,
        typer.Option("--output", "-o", case_sensitive=False, help="Default: by --file's ending, else text."),
    ] = None,
    file: Annotated[
        Path | None, typer.Option("--file", "-f", metavar="FILE", help="In place of stdout.")
    ] = None,
    rows: Annotated[
        CsvRows | None, typer.Option(case_sensitive=False, help="Of a CSV. Default: tasks.")
    ] = None,
    campaign: CampaignOption = None,
    exclude: ExcludeOption = None,
    namespace: NamespaceOption = None,
    context: ContextOption = None,
) -> None:
    """Compute a run's results from its journals. Several runs, or a campaign, make a leaderboard."""
    from aos_operator.cli.report_forms import deliver, leaderboard_as, report_as
    from aos_operator.report.leaderboard import build_leaderboard
    from aos_operator.report.loading import load_run
    from aos_operator.sdk.archives import opened_runs

    form = output or _BY_SUFFIX.get(file.suffix.lower() if file else "", Form.TEXT)
    if rows and (form is not Form.CSV or campaign or len(runs or []) > 1):
        fail(Exit.INVALID, "--rows is for one run's CSV; add --output csv, or leave it out")
    with opened_runs(runs or [], namespace, context, campaign) as archives:
        if campaign or len(archives) > 1:
            board = build_leaderboard(
                campaign or f"{len(archives)} runs", (load_run(it, exclude or ()) for it in archives)
            )
            deliver(leaderboard_as(form, board), form, file)
        else:
            run = load_run(archives[0], exclude or (), with_timelines=form is Form.HTML)
            deliver(report_as(form, run, rows or CsvRows.TASKS), form, file)
