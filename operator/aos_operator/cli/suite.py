"""aosctl suite: read, prove, build and upload a folder of tasks."""

from pathlib import Path
from typing import Annotated

import typer

from aos_operator.cli import suite_build, suite_push
from aos_operator.cli.options import (
    ContextOption,
    Exit,
    NamespaceOption,
    Output,
    OutputOption,
    SuiteArgument,
    duration_seconds,
    exits_on_error,
    fail,
)

app = typer.Typer(
    help="Check, build and upload your own tasks.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@app.command()
def check(
    folder: SuiteArgument,
    output: OutputOption = Output.TEXT,
    gpus: Annotated[int, typer.Option(min=0, help="The most GPUs that one node can give a task.")] = 0,
    run: Annotated[
        bool, typer.Option("--run", help="Prove it on the cluster: reference scores 1, and noop less.")
    ] = False,
    template: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="With --run: a BenchmarkRun whose other settings the runs take."),
    ] = None,
    timeout: Annotated[
        float | None,
        typer.Option(metavar="DURATION", parser=duration_seconds, help="With --run: for all. Default: 24h."),
    ] = None,
    namespace: NamespaceOption = None,
    context: ContextOption = None,
) -> None:
    """List each task as supported or refused.

    Exits 1 if any is refused or unproven, 2 if DIR cannot be read, 3 without a cluster, 4 at --timeout.
    """
    from aos_operator.cli.suite_check import read_or_exit, show
    from aos_operator.suites.support import assess_support

    if not run and (template or timeout):
        fail(Exit.INVALID, "--template and --timeout are for the proof on a cluster; add --run")
    suite, contents = read_or_exit(folder)
    if run:
        from aos_operator.sdk.proof import Settings, prove

        with exits_on_error():
            settings = Settings(template, gpus, timeout, output, namespace, context)
            raise typer.Exit(prove(suite, contents, settings))
    support = assess_support(suite, gpus)
    show(support, output)
    raise typer.Exit(Exit.OK if support.is_complete else Exit.FAILED)


app.command()(suite_build.build)
app.command()(suite_push.push)
