"""aosctl demo."""

import typer

from aos_operator.cli.cluster import bring_up, errors_shown
from aos_operator.cli.options import exits_on_error


def demo() -> None:
    """Start the embedded cluster, run the example and show its results."""
    from aos_operator.cli.demo_run import run_demo
    from aos_operator.cluster.sources import project_file

    with errors_shown(), exits_on_error():
        code = run_demo(bring_up(), project_file("examples/run.yaml"))
    raise typer.Exit(code)
