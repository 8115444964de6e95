"""Renders the HTML pages. Each is one self-contained file, which needs no network."""

import base64
import hashlib
import importlib.util
from pathlib import Path
from typing import Any

import jinja2
import msgspec

from aos_operator.report.document import Report
from aos_operator.report.formats import Table, to_builtins
from aos_operator.report.leaderboard import Leaderboard, leaderboard_tables, ranking_interval, ranking_score
from aos_operator.report.loading import LoadedRun, trial_title
from aos_operator.report.tables import DELTA_PART_LABELS, report_tables, rounded_delta_parts
from aos_operator.stream.task_record import TaskRecord
from aos_operator.stream.text import escape_controls, one_line

_HERE = Path(__file__).parent


def report_page(run: LoadedRun, report: Report) -> str:
    data = {
        "results": to_builtins(report.results),
        "parts": [
            list(rounded_delta_parts(it).values()) if it.delta_parts else None for it in report.results
        ],
        "partNames": list(DELTA_PART_LABELS.values()),
        "turns": [
            {"tier": it.tier, "policy": it.policy, "byTurn": to_builtins(it.serving.by_turn)}
            for it in report.performance
        ],
        "excluded": run.design.excluded,
        "trials": [
            {
                "title": trial_title(it.record),
                "tier": it.record.header.tier,
                "policy": it.record.header.policy.name if it.record.header.policy else "",
                "seconds": round(it.record.working_seconds, 2),
                "use": it.timeline,
                "tasks": list(map(_task, it.record.tasks.values())),
            }
            for it in run.trials
        ],
    }
    return _render("report.html", data, "report.js", report=report, tables=report_tables(report))


def leaderboard_page(board: Leaderboard) -> str:
    bars = [
        {
            "label": " / ".join(filter(None, [it.run, it.result.policy])),
            "section": f"{it.result.tier}, division {it.division}"
            if board.standings[-1].division > 1
            else it.result.tier,
            "score": ranking_score(it.result),
            "interval": ranking_interval(it.result),
        }
        for it in board.standings
    ]
    return _render("leaderboard.html", bars, "leaderboard.js", board=board, tables=leaderboard_tables(board))


def sweep_page(name: str, notes: list[str], advice: list[str], points: object, table: Table) -> str:
    return _render("sweep.html", points, "sweep.js", name=name, notes=notes, advice=advice, table=table)


def _task(task: TaskRecord) -> list[Any]:
    """Encode a task as a list, since a page can hold 100,000. report.js unpacks it in the same order."""
    times = (None if at is None else round(at, 2) for at in (task.released, task.started, task.ended))
    return [
        task.id,
        *times,
        task.outcome or task.phase,
        task.grade,
        task.credit,
        one_line(task.message, 200),
        *(
            [round(task.usage.cpu_seconds, 1), round(task.usage.peak_memory_bytes / 2**20)]
            if task.usage
            else []
        ),
    ]


def _render(template: str, data: object, own_script: str, **values: object) -> str:
    # Locate plotly.js without importing the plotly package, which is slow to import.
    spec = importlib.util.find_spec("plotly")
    assert spec is not None
    assert spec.origin is not None
    paths = (
        Path(spec.origin).with_name("package_data") / "plotly.min.js",
        _HERE / "charts.js",
        _HERE / own_script,
    )
    scripts = [path.read_text(encoding="utf-8") for path in paths]
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_HERE),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda it: escape_controls(it) if type(it) is str else it,
    )
    return environment.get_template(template).render(
        data=msgspec.json.encode(data).decode().replace("<", "\\u003c"),
        scripts=scripts,
        # The Content-Security-Policy allows only these scripts, so injected text cannot run.
        hashes=[base64.b64encode(hashlib.sha256(it.encode()).digest()).decode() for it in scripts],
        **values,
    )
