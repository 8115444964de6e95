"""The aosctl entry point, which registers the commands.

Command modules import heavy code only inside their functions, so that `aosctl --help` starts quickly.
"""

import gc
from typing import Annotated

import typer

from aos_operator import __version__
from aos_operator.cli import (
    cluster,
    demo,
    explain,
    grade,
    install,
    planning,
    report,
    results,
    runs,
    simulate,
    suite,
    transcript,
    view,
)

_READER_EXIT_CODES = (
    "Exits 0 whatever the run's result; 2 for invalid input; 3 for no cluster or no such run."
)

app = typer.Typer(
    help="Measure what a coding agent loses when its tasks arrive as a stream on one machine.",
    no_args_is_help=True,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(demo.demo)
app.command(epilog=install.INSTALL_EXIT_CODES)(install.install)
app.command(epilog=install.DOCTOR_EXIT_CODES)(install.doctor)
app.command()(planning.validate)
app.command()(planning.plan)
app.command()(simulate.simulate)
app.command(epilog=runs.EXIT_CODES)(runs.run)
app.command(epilog=runs.EXIT_CODES)(runs.watch)
app.command(epilog=_READER_EXIT_CODES)(view.view)
app.command(epilog=transcript.EXIT_CODES)(transcript.transcript)
for reader in (explain.explain, explain.logs, report.report, results.fetch, results.export, results.prune):
    app.command(epilog=_READER_EXIT_CODES)(reader)
app.command(epilog=report.COMPARE_EXIT_CODES)(report.compare)
app.command(epilog=runs.EXIT_CODES)(runs.retry)
app.command(epilog=runs.EXIT_CODES)(runs.regrade)
app.command()(grade.grade)
app.add_typer(cluster.agent_app, name="agent")
app.add_typer(cluster.app, name="cluster")
app.add_typer(suite.app, name="suite")


def _show_version(is_requested: bool) -> None:
    if is_requested:
        typer.echo(f"aosctl {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    # Journals decode to millions of objects with no cycles, so frequent collections would only cost time.
    gc.set_threshold(1_000_000)
    app()
