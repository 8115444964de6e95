"""aosctl suite: read, prove, build and upload a folder of tasks."""

from pathlib import Path
from typing import Annotated

import typer

from aos_operator.cli import suite_build, suite_push
from aos_operator.cli.options import Exit, Output, OutputOption

app = typer.Typer(
    help="Check, build and upload your own tasks.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@app.callback()
def _group() -> None:
    """Keeps the commands below as subcommands, however few they are."""


@app.command()
def check(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A task, a workload or a folder of them.")],
    output: OutputOption = Output.TEXT,
    gpus: Annotated[int, typer.Option(min=0, help="The most GPUs that one node can give a task.")] = 0,
) -> None:
    """List each task as supported or refused. Exits 1 if any is refused, and 2 if DIR cannot be read."""
    from aos_operator.cli.suite_check import read_or_exit, show
    from aos_operator.suites.support import support_of

    suite, _ = read_or_exit(folder)
    support = support_of(suite, gpus)
    show(support, as_json=output is Output.JSON)
    raise typer.Exit(Exit.OK if support.is_complete else Exit.FAILED)


app.command()(suite_build.build)
app.command()(suite_push.push)
