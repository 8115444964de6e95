"""Chooses which checks `aosctl doctor` makes, and limits how long they may take."""

import sys
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from threading import Thread

from aos_operator.doctor import host
from aos_operator.doctor.cluster import ClusterInspector
from aos_operator.doctor.finding import Finding, Level
from aos_operator.embedded import lifecycle
from aos_operator.host.home import Home
from aos_operator.install.target import TargetCluster
from aos_operator.kube.errors import ClusterError
from aos_operator.kube.kubeconfig import find_access, read_access

MAX_DIAGNOSIS_SECONDS = 45
_REQUEST_TIMEOUT_SECONDS = 10


def diagnose(home: Home, context: str | None, namespace: str | None) -> Iterator[Finding]:
    """Checks the cluster of `context` or, without one, the host and the embedded cluster."""
    if context is None:
        yield from host.inspect_host(home)
        if sys.platform != "linux":
            return
        if not lifecycle.is_up(home):
            yield Finding("cluster", Level.UNKNOWN, "The embedded cluster is down.", "aosctl cluster up")
            return
    try:
        access = (
            read_access(str(home.kubeconfig)) if context is None else find_access(context, home.kubeconfig)
        )
        cluster = TargetCluster.connect(access, home, read_timeout=_REQUEST_TIMEOUT_SECONDS)
    except ClusterError as error:
        # `up` makes the embedded cluster's kubeconfig readable by the user who runs it.
        fix = "aosctl cluster up" if context is None else "kubectl config get-contexts"
        yield Finding("kubeconfig", Level.BLOCKS, str(error), fix)
        return
    yield from ClusterInspector(cluster, namespace or access.namespace).findings()


def collect_findings(limit: float, source: Iterable[Finding]) -> list[Finding]:
    """Collects findings for at most `limit` seconds.

    The checks run in a daemon thread that can be abandoned, because a login plugin or a slow response can
    block without any timeout.
    """
    found: list[Finding] = []
    done: Future[None] = Future()

    def collect() -> None:
        try:
            for finding in source:
                found.append(finding)
        except Exception as error:
            done.set_exception(error)
        else:
            done.set_result(None)

    Thread(target=collect, daemon=True).start()
    try:
        done.result(limit)
    except TimeoutError:
        fix = "Check the network, the API server's load, and any login plugin in the kubeconfig."
        return [
            *found,
            Finding("time", Level.BLOCKS, f"The other checks did not finish in {limit:.0f} s.", fix),
        ]
    return found
