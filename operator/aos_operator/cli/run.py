"""aosctl run and aosctl watch."""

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

EXIT_CODES = (
    "Exits 0 if the run succeeded, whatever the agent scored; 1 if it failed or was cancelled; 2 for invalid"
    " input; 3 for trouble with the cluster; 4 if the time is up or the run is suspended; 130 on Ctrl-C."
)


def run(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="One BenchmarkRun, and any TaskArrivals.")],
    suite: SuiteOption = None,
    name: RunNameOption = None,
    timeout: TimeoutOption = None,
    output: OutputOption = Output.TEXT,
    namespace: NamespaceOption = None,
    context: ContextOption = None,
) -> None:
    """Check a run, start it, follow it and print its results."""
    from aos_operator.cli.progress import show_results
    from aos_operator.sdk.client import checked_file, start_and_follow
    from aos_operator.suites.folder import read_folder

    with exits_on_error():
        at_hand = read_folder(suite) if suite else None
        checked = checked_file(file, at_hand[0] if at_hand else None, name, namespace)
        cluster = connect(namespace or checked.run["metadata"].get("namespace"), context)
        raise typer.Exit(show_results(start_and_follow(cluster, checked, at_hand, timeout), output))


def watch(
    name: Annotated[str, typer.Argument(metavar="RUN")],
    timeout: TimeoutOption = None,
    output: OutputOption = Output.TEXT,
    namespace: NamespaceOption = None,
    context: ContextOption = None,
) -> None:
    """Follow a run and print its results."""
    from aos_operator.cli.progress import follow_shown, show_results

    with exits_on_error():
        raise typer.Exit(show_results(follow_shown(connect(namespace, context), name, timeout), output))
