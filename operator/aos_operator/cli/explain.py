"""aosctl explain."""

from typing import Annotated

import typer

from aos_operator.cli.options import ContextOption, NamespaceOption, Output, OutputOption, RunArgument


def explain(
    run: RunArgument,
    task: Annotated[str | None, typer.Option(metavar="ID", help="Why this task scored as it did.")] = None,
    output: OutputOption = Output.TEXT,
    namespace: NamespaceOption = None,
    context: ContextOption = None,
) -> None:
    """Say what a run is waiting for, or what went wrong in it."""
    from aos_operator.sdk.archives import opened_runs
    from aos_operator.sdk.inspection import explain_run, task_text

    with opened_runs([run], namespace, context) as (archive,):
        typer.echo(task_text(archive, task, output) if task else explain_run(archive, output), nl=False)
