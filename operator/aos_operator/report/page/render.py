"""Renders the HTML pages. Each is one self-contained file, which needs no network."""

import base64
import hashlib
import importlib.util
import re
from pathlib import Path

import jinja2
import msgspec

from aos_operator.report.comparison import Comparison, comparison_tables
from aos_operator.report.contrasts import difference_table
from aos_operator.report.document import Report
from aos_operator.report.formats import Table, to_builtins
from aos_operator.report.leaderboard import Leaderboard, leaderboard_tables
from aos_operator.report.loading import LoadedRun
from aos_operator.report.page.data import ComparisonData, SweepPoint, report_data
from aos_operator.report.sweep import sweep_tables
from aos_operator.report.tables import report_tables
from aos_operator.stream.text import escape_controls

PLOTLY = ("plotly", "package_data/plotly.min.js")
_HERE = Path(__file__).parent
_IMPORT = re.compile(r'^import \{[^}]*\} from "\./([^"]+)";\n', re.MULTILINE)


def report_page(run: LoadedRun, report: Report) -> str:
    data = report_data(run, report)
    return _render("report.html", data, "report.js", report=report, tables=report_tables(report))


def comparison_page(found: Comparison | Leaderboard) -> str:
    """Only replays' curves need a library, so other pages are small enough to send by mail."""
    tables = comparison_tables(found) if isinstance(found, Comparison) else leaderboard_tables(found)
    return _render(
        "comparison.html",
        ComparisonData(found.charts, found.curves),
        "comparison.js",
        has_plots=bool(found.curves),
        found=found,
        warnings=found.warnings if isinstance(found, Comparison) else found.notes,
        chart_tables=list(map(difference_table, found.charts)),
        sweep_tables=sweep_tables(found.curves),
        tables=tables,
    )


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


def _render(template: str, data: object, script: str, *, has_plots: bool = True, **values: object) -> str:
    plotly = package_file(*PLOTLY).read_text(encoding="utf-8") if has_plots else ""
    module = _joined_modules(script, set())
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
