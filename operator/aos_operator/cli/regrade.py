"""aosctl regrade."""

from pathlib import Path
from typing import Annotated

import typer

from aos_operator.cli.options import (
    ContextOption,
    NamespaceOption,
    Output,
    OutputOption,
    RunNameOption,
    SuiteOption,
    TimeoutOption,
    connect,
    exits_on_error,
)


def regrade(
    earlier: Annotated[str, typer.Argument(metavar="RUN", help="It may have been deleted since.")],
    file: Annotated[
        Path | None,
        typer.Option("--file", "-f", metavar="FILE", help="The run's file, with new tests or grading."),
    ] = None,
    suite: SuiteOption = None,
    name: RunNameOption = None,
    timeout: TimeoutOption = None,
    output: OutputOption = Output.TEXT,
    namespace: NamespaceOption = None,
    context: ContextOption = None,
) -> None:
    """Grade the artifacts that a run kept again, in a new run with no agent."""
    from aos_operator.cli.progress import show_results
    from aos_operator.client.store import open_store
    from aos_operator.client.stored_runs import find_run
    from aos_operator.sdk.client import checked_file, start_and_follow
    from aos_operator.sdk.manifests import as_regrade, stored_file
    from aos_operator.suites.folder import read_folder

    with exits_on_error():
        at_hand = read_folder(suite) if suite else None
        new_suite = at_hand[0] if at_hand else None
        edited = checked_file(file, new_suite, None, namespace) if file else None
        cluster = connect(namespace or (edited and edited.run["metadata"].get("namespace")), context)
        with open_store(cluster) as store:
            found = find_run(cluster, store, earlier)
        keys, stored = found.keys, found.stored
        new = as_regrade(edited or stored_file(stored, new_suite), keys, stored, name)
        raise typer.Exit(show_results(start_and_follow(cluster, new, at_hand, timeout), output))
