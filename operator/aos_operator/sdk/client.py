"""From a run's file to a run that is going."""

from pathlib import Path

import typer

from aos_operator.api import resources
from aos_operator.cli.progress import create_and_follow, push_shown
from aos_operator.client.cluster import Cluster
from aos_operator.client.operator_pod import require_operator
from aos_operator.client.watch import RunSnapshot
from aos_operator.kube.errors import RefusedError
from aos_operator.sdk.manifests import RunFile, arranged
from aos_operator.sdk.validation import valid_or_exit
from aos_operator.suites.suite import Suite, SuiteContents


def checked_file(
    path: Path, suite: Suite | None = None, name: str | None = None, namespace: str | None = None
) -> RunFile:
    findings = valid_or_exit(path, suite)
    return arranged(findings.manifests, str(path), name, namespace)


def start_and_follow(
    cluster: Cluster, file: RunFile, suite: tuple[Suite, SuiteContents] | None, timeout: float | None
) -> RunSnapshot:
    """The run is made last, so that it never lacks its suite, its Secrets or an early arrival."""
    if (name := file.run["metadata"].get("name")) and cluster.get(resources.RUN, name):
        which = f"{name} {cluster.scope}"
        raise RefusedError(
            f"run {name} exists; start another with --name, follow it with `aosctl watch {which}`,"
            f" or remove it with `kubectl delete benchmarkrun {which}`"
        )
    require_operator(cluster)
    if suite:
        typer.echo(f"Pushed suite {push_shown(cluster, *suite)}.", err=True)
    for manifest in file.others:
        cluster.apply(manifest)
    if file.arrivals:
        cluster.create(file.run, dry_run=True)  # or a refused run would leave its arrivals behind
    for manifest in file.arrivals:
        cluster.apply(manifest)
    return create_and_follow(cluster, file.run, timeout)
