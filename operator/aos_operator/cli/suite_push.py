"""aosctl suite push."""

import typer

from aos_operator.cli.options import (
    ContextOption,
    Exit,
    NamespaceOption,
    Output,
    OutputOption,
    SuiteArgument,
    connect,
    exits_on_error,
    fail,
    show_json,
)


def push(
    folder: SuiteArgument,
    output: OutputOption = Output.TEXT,
    namespace: NamespaceOption = None,
    context: ContextOption = None,
) -> None:
    """Upload what the cluster's store lacks of a suite, and print the value for suite.digest."""
    from aos_operator.cli.progress import push_shown
    from aos_operator.suites.folder import read_folder

    with exits_on_error():
        cluster = connect(namespace, context)
        suite, contents = read_folder(folder)
        why = "`aosctl suite check` says why"
        if not suite.tasks:
            fail(Exit.INVALID, f"none of the tasks in {folder} can run; {why}")
        if suite.unsupported_tasks:
            refused = (
                f"{len(suite.unsupported_tasks):,} of the tasks cannot run, and a run must leave them out"
            )
            typer.echo(f"warning: {refused}; {why}", err=True)
        digest = push_shown(cluster, suite, contents)
    if output is Output.JSON:
        show_json({"digest": digest})
    else:
        typer.echo(digest)
