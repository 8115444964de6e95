"""Renders the HTML pages. Each is one self-contained file, which needs no network."""

import base64
import hashlib
import importlib.util
import re
from pathlib import Path

import jinja2
import msgspec

from aos_operator.report.document import Report
from aos_operator.report.formats import Table, to_builtins
from aos_operator.report.leaderboard import Leaderboard, leaderboard_tables, ranking_interval, ranking_score
from aos_operator.report.loading import LoadedRun
from aos_operator.report.page.data import LeaderboardBar, SweepPoint, report_data
from aos_operator.report.tables import report_tables
from aos_operator.stream.text import escape_controls

PLOTLY = ("plotly", "package_data/plotly.min.js")
_HERE = Path(__file__).parent
_IMPORT = re.compile(r'^import \{[^}]*\} from "\./([^"]+)";\n', re.MULTILINE)


def report_page(run: LoadedRun, report: Report) -> str:
    data = report_data(run, report)
    return _render("report.html", data, "report.js", report=report, tables=report_tables(report))


def leaderboard_page(board: Leaderboard) -> str:
    bars = [
        LeaderboardBar(
            label=" / ".join(filter(None, [it.run, it.result.policy])),
            section=f"{it.result.tier}, division {it.division}"
            if board.standings[-1].division > 1
            else it.result.tier,
            score=ranking_score(it.result),
            interval=ranking_interval(it.result),
        )
        for it in board.standings
    ]
    return _render("leaderboard.html", bars, "leaderboard.js", board=board, tables=leaderboard_tables(board))


def sweep_page(name: str, notes: list[str], advice: list[str], points: list[SweepPoint], table: Table) -> str:
    return _render("sweep.html", points, "sweep.js", name=name, notes=notes, advice=advice, table=table)


def package_file(package: str, path: str) -> Path:
    """Locate a file in an installed package without importing the package, which may be slow."""
    spec = importlib.util.find_spec(package)
    assert spec is not None
    assert spec.origin is not None
    return Path(spec.origin).parent / path


def _joined_modules(name: str, included: set[str]) -> str:
    """Put each imported module in place of its import, once, since an inline script can import nothing."""
    if name in included:
        return ""
    included.add(name)
    return _IMPORT.sub(
        lambda it: _joined_modules(it[1], included), (_HERE / name).read_text(encoding="utf-8")
    )


def _render(template: str, data: object, script: str, **values: object) -> str:
    plotly, module = package_file(*PLOTLY).read_text(encoding="utf-8"), _joined_modules(script, set())
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_HERE),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda it: escape_controls(it) if type(it) is str else it,
    )
    return environment.get_template(template).render(
        data=msgspec.json.encode(to_builtins(data)).decode().replace("<", "\\u003c"),
        plotly=plotly,
        module=module,
        # The Content-Security-Policy allows only these scripts, so injected text cannot run.
        hashes=[base64.b64encode(hashlib.sha256(it.encode()).digest()).decode() for it in (plotly, module)],
        **values,
    )
