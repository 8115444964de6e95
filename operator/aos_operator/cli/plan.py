"""aosctl plan."""

from pathlib import Path
from typing import Annotated

import typer

from aos_operator.cli.options import Output, OutputOption, SuiteOption, exits_on_error


def plan(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="One or more BenchmarkRuns.")],
    suite: SuiteOption = None,
    output: OutputOption = Output.TEXT,
) -> None:
    """List a run's trials, and the most time, core-hours and money that it can take. Needs no cluster.

    Exits 2 if the file is invalid.
    """
    from aos_operator.cli.plan_forms import plans_in, show
    from aos_operator.suites.folder import read_folder

    with exits_on_error():
        show(plans_in(file, read_folder(suite)[0] if suite else None), output)
