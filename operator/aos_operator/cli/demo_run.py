"""Runs the example on the embedded cluster, and prints what it measured."""

from pathlib import Path

import typer

from aos_operator.api import resources
from aos_operator.cli.following import show_results
from aos_operator.cli.options import Exit
from aos_operator.cli.run_start import checked_file, start_and_follow
from aos_operator.client.api_server import ApiServer
from aos_operator.client.cluster import Cluster
from aos_operator.client.kubeconfig import read_access
from aos_operator.cluster.home import Home

TIME_LIMIT = 15 * 60

NOT_A_MODEL = (
    "The agent is each task's reference solution, not a model. A seeded pause stands in for thinking time,\n"
    "so every point lost is lost to the queue and the time limit."
)


def run_demo(home: Home, example: Path) -> Exit:
    typer.echo(f"\nRunning {example.parent.name}/{example.name}.\n{NOT_A_MODEL}\n")
    access, file = read_access(str(home.kubeconfig)), checked_file(example)
    cluster = Cluster(ApiServer(access.configuration), access.namespace)
    # Every figure must come from this run, so an earlier one of the same name goes first.
    cluster.delete(resources.RUN, file.run["metadata"]["name"], wait=True)
    code = show_results(start_and_follow(cluster, file, None, TIME_LIMIT))
    if code is Exit.OK:
        typer.echo(f"Measured just now on real pods. {NOT_A_MODEL}")
    typer.echo(
        f"\nFor the full report: .venv/bin/aosctl report {file.run['metadata']['name']} --file report.html"
        f'\nTo look around: eval "$(.venv/bin/aosctl cluster env)"; kubectl get benchmarkrun,taskarrivals\n'
        f"To stop the cluster: .venv/bin/aosctl cluster down. Journals stay in {home.store}."
    )
    return code
