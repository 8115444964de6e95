"""aosctl demo."""

import typer

from aos_operator.cli.cluster import bring_up, errors_shown


def demo() -> None:
    """Start the embedded cluster, run the example and show its results."""
    from aos_operator.cli.demo_run import run_demo
    from aos_operator.cluster.sources import project_file

    with errors_shown():
        succeeded = run_demo(bring_up(), project_file("examples/run.yaml"))
    raise typer.Exit(0 if succeeded else 1)
