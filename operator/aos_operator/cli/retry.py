"""aosctl retry."""

from pathlib import Path
from typing import Annotated

import typer

from aos_operator.cli.options import (
    ContextOption,
    NamespaceOption,
    Output,
    OutputOption,
    RunNameOption,
    TimeoutOption,
    connect,
    exits_on_error,
)


def retry(
    earlier: Annotated[str, typer.Argument(metavar="RUN", help="It may have been deleted since.")],
    file: Annotated[
        Path | None,
        typer.Option("--file", "-f", metavar="FILE", help="The run's file, with what failed mended."),
    ] = None,
    name: RunNameOption = None,
    timeout: TimeoutOption = None,
    output: OutputOption = Output.TEXT,
    namespace: NamespaceOption = None,
    context: ContextOption = None,
) -> None:
    """Finish a run: a new one keeps its results, even its failures, and does only what has none."""
    from aos_operator.cli.progress import show_results
    from aos_operator.client.store import open_store
    from aos_operator.client.stored_runs import find_run
    from aos_operator.report.loading import load_run
    from aos_operator.sdk.client import checked_file, start_and_follow
    from aos_operator.sdk.manifests import as_retry, stored_file

    with exits_on_error():
        edited = checked_file(file, None, None, namespace) if file else None
        cluster = connect(namespace or (edited and edited.run["metadata"].get("namespace")), context)
        with open_store(cluster) as store:
            found = find_run(cluster, store, earlier)
            run = load_run(found)
        new = as_retry(edited or stored_file(found.stored, None), run, name, is_live=found.is_live)
        if new is None:
            typer.echo(f"Run {earlier} has every result, so there is nothing to retry.", err=True)
            return
        raise typer.Exit(show_results(start_and_follow(cluster, new, None, timeout), output))
