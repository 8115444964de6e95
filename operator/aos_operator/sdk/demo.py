"""Runs the example on a cluster, and prints what it measured."""

import secrets
import shlex
import shutil
import sys
from pathlib import Path

import typer

from aos_operator.api import resources
from aos_operator.api.model import API_VERSION
from aos_operator.cli.install import install_on, site_of, uninstall_command
from aos_operator.cli.options import Exit
from aos_operator.cli.progress import show_results
from aos_operator.client.cluster import Cluster
from aos_operator.host.home import Home
from aos_operator.install import operators
from aos_operator.install.installer import InstallRequest
from aos_operator.install.target import TargetCluster
from aos_operator.kube.api_server import ApiServer
from aos_operator.kube.errors import ClientError
from aos_operator.kube.kubeconfig import read_access
from aos_operator.sdk.client import checked_file, start_and_follow
from aos_operator.sdk.manifests import RunFile

TIME_LIMIT = 15 * 60

NOT_A_MODEL = (
    "The agent is each task's reference solution, not a model. A seeded pause stands in for thinking time,\n"
    "so every point lost is lost to the queue and the time limit."
)


def run_demo(home: Home, example: Path) -> Exit:
    cluster, file = embedded_cluster(home), checked_file(example)
    # Every figure must come from this run, so an earlier one of the same name goes first.
    cluster.delete(resources.RUN, file.run["metadata"]["name"], wait=True)
    code = _run(cluster, example, file)
    show_next_steps(home, file.run["metadata"]["name"])
    return code


def embedded_cluster(home: Home) -> Cluster:
    access = read_access(str(home.kubeconfig))
    return Cluster(ApiServer(access.configuration), access.namespace)


def show_next_steps(home: Home, run: str) -> None:
    aosctl = _own_command()
    typer.echo(
        f"\nFor the full report: {aosctl} report {run} --file report.html"
        f'\nTo look around: eval "$({aosctl} cluster env)"; kubectl get benchmarkrun,taskarrivals\n'
        f"To stop the cluster: {aosctl} cluster down. Journals stay in {home.store}."
    )


def _own_command() -> str:
    """`make demo` runs it from an environment that is not on the user's PATH."""
    return "aosctl" if shutil.which("aosctl") else shlex.quote(sys.argv[0])


def run_demo_on(
    context: str, example: Path, namespace: str | None, registry: str | None, builder: str | None
) -> Exit:
    site = site_of(context)
    namespace = namespace or site.access.namespace
    installed = (
        None
        if _has_operator(site, namespace)
        else install_on(site, InstallRequest(registry=registry, builder=builder))
    )
    # On a shared cluster, a run named demo may be someone else's.
    name = f"demo-{secrets.token_hex(3)}"
    code = _run(Cluster(site.reader.api, namespace, context), example, checked_file(example, name=name))
    which = f"{name} -n {namespace}{site.option()}"
    typer.echo(
        f"\nFor the full report: aosctl report {which} --file report.html\n"
        f"To remove the run: kubectl delete benchmarkrun {which}"
    )
    if installed:
        typer.echo(f"To uninstall: {uninstall_command(site, installed)}")
    return code


def _has_operator(site: TargetCluster, namespace: str) -> bool:
    found = operators.find_operators(site.reader)
    if found is None:  # A team's users often may not see its operator, but anyone sees the resources.
        return bool(site.reader.get(f"/apis/{API_VERSION}"))
    if not found:
        return False
    if not any(it.watches_any([namespace]) for it in found):
        watched = ", ".join(name for it in found for name in it.watched)
        raise ClientError(f"the operator does not watch namespace {namespace}; choose one with -n: {watched}")
    typer.echo(f"Using the operator in {found[0].namespace} as it is.", err=True)
    return True


def _run(cluster: Cluster, example: Path, file: RunFile) -> Exit:
    typer.echo(f"\nRunning {example.parent.name}/{example.name}.\n{NOT_A_MODEL}\n")
    code = show_results(start_and_follow(cluster, file, None, TIME_LIMIT))
    if code is Exit.OK:
        typer.echo(f"Measured just now on real pods. {NOT_A_MODEL}")
    return code
