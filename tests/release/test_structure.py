"""The package's shape, beyond the layers that import-linter checks."""

import graphlib
import subprocess
import sys

import grimp
import pytest

# What the command line may import besides the Python API: the resources' models, and code that formats text.
CLI_MAY_IMPORT = (
    *("cli", "viewer", "sdk", "api", "planning.trial_filter", "stream.text"),
    *(f"report.{it}" for it in ("formats", "tables", "contrasts", "finding", "records", "page.render")),
    *("report.sweep", "report.transcript_text"),
    *(
        f"report.{it}"
        for it in ("campaign", "comparison", "explanation", "hooks", "leaderboard", "study.tables")
    ),  # for their tables
)


def imports(**options):
    graph = grimp.build_graph("aos_operator", cache_dir=None, **options)
    return {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}


def test_no_import_cycle_exists_even_in_type_hints():
    dependencies = imports()
    assert len(list(graphlib.TopologicalSorter(dependencies).static_order())) == len(dependencies)


def test_the_command_line_reaches_use_cases_only_through_the_python_api():
    used = {
        target.removeprefix("aos_operator.")
        for module, targets in imports(exclude_type_checking_imports=True).items()
        if module.startswith("aos_operator.cli.")
        for target in targets - {"aos_operator"}
    }
    assert "sdk" in used
    assert {it for it in used if it not in CLI_MAY_IMPORT and it.split(".")[0] not in CLI_MAY_IMPORT} == set()


@pytest.mark.parametrize("library", ["pandas", "kubernetes", "pydantic", "numpy"])
def test_help_imports_no_large_library(library):
    code = f"import sys; sys.modules[{library!r}] = None; from aos_operator.cli.main import main; main()"
    assert "simulate" in subprocess.check_output([sys.executable, "-c", code, "--help"], text=True)
