"""aosctl logs."""

from typing import Annotated

import typer

from aos_operator.cli.options import ContextOption, NamespaceOption, Output, OutputOption, RunArgument


def logs(
    run: RunArgument,
    task: Annotated[str | None, typer.Option(metavar="ID", help="Default: every task.")] = None,
    grader: Annotated[bool, typer.Option("--grader", help="The grader's output, not the agent's.")] = False,
    policy: Annotated[str | None, typer.Option(metavar="NAME", help="Or isolated. Default: all.")] = None,
    workload: Annotated[str | None, typer.Option(metavar="NAME", help="Default: all.")] = None,
    attempt: Annotated[int | None, typer.Option(min=1, help="Default: all.")] = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on until those trials end.")] = False,
    raw: Annotated[bool, typer.Option("--raw", help="Leave control characters as they are.")] = False,
    output: OutputOption = Output.TEXT,
    namespace: NamespaceOption = None,
    context: ContextOption = None,
) -> None:
    """Print what agents or graders printed, including those that are running. JSON is one object a line."""
    from aos_operator.cli.log_printer import LogPrinter
    from aos_operator.client.logs import Choice, pieces
    from aos_operator.sdk.archives import opened_runs, require_task

    with opened_runs([run], namespace, context) as (archive,):
        if task is not None:
            require_task(archive, task)
        printer = LogPrinter(is_json=output is Output.JSON, is_raw=raw)
        for piece in pieces(archive, Choice(task, grader, policy, workload, attempt), follow=follow):
            printer.show(piece)
        printer.finish()
