"""One visit: which checks are made, and for how long at most."""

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
from aos_operator.kube.errors import ClientError
from aos_operator.kube.kubeconfig import find_access, read_access

MAX_DIAGNOSIS_SECONDS = 45
_ANSWER_SECONDS = 10


def diagnose(home: Home, context: str | None, namespace: str | None) -> Iterator[Finding]:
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
        site = TargetCluster.connect(access, home, answer_limit=_ANSWER_SECONDS)
    except ClientError as error:
        # `up` gives the embedded cluster's kubeconfig to whoever calls it.
        fix = "aosctl cluster up" if context is None else "kubectl config get-contexts"
        yield Finding("kubeconfig", Level.BLOCKS, str(error), fix)
        return
    yield from ClusterInspector(site, namespace or access.namespace).findings()


def collect_findings(limit: float, source: Iterable[Finding]) -> list[Finding]:
    """In a thread that can be left behind: a login plugin, or an answer that trickles, has no limit."""
    found: list[Finding] = []
    ended: Future[None] = Future()

    def collect() -> None:
        try:
            for finding in source:
                found.append(finding)
        except Exception as error:
            ended.set_exception(error)
        else:
            ended.set_result(None)

    Thread(target=collect, daemon=True).start()
    try:
        ended.result(limit)
    except TimeoutError:
        fix = "Check the network, the API server's load, and any login plugin in the kubeconfig."
        return [*found, Finding("time", Level.BLOCKS, f"The other checks did not end in {limit:.0f} s.", fix)]
    return found
