"""What the soak does to the cluster, and how often."""

import time

from aos_operator.api.names import RUN_LABEL
from aos_operator.embedded.node import control
from aos_operator.store.layout import RUNS
from tests.e2e.bench import OPERATOR
from tests.e2e.gated import evict
from tests.e2e.node_tools import as_root
from tests.e2e.processes import kill_container
from tests.soak.campaign import MANIFESTS


class NothingToHitError(Exception):
    pass


def _one_of(rng, objects):
    if not objects:
        raise NothingToHitError
    return rng.choice(objects)


def _running_pod(kubectl, rng, label=RUN_LABEL):
    return _one_of(rng, kubectl.items("pods", "-l", label, "--field-selector=status.phase=Running"))


def _kill(bench, pod, container):
    try:
        kill_container(bench.home, pod, container)
    except (ValueError, KeyError, FileNotFoundError) as error:
        raise NothingToHitError from error


def pod_deleted(bench, _, rng):
    bench.kubectl("delete", "pod", _running_pod(bench.kubectl, rng)["metadata"]["name"], "--wait=false")


def pod_evicted(bench, _, rng):
    evict(bench, _running_pod(bench.kubectl, rng))


def proctor_killed(bench, _, rng):
    _kill(bench, _running_pod(bench.kubectl, rng), "proctor")


def sandbox_killed(bench, _, rng):
    pod = _running_pod(bench.kubectl, rng)
    names = [it["name"] for it in pod["spec"]["containers"] if it["name"] != "proctor"]
    _kill(bench, pod, _one_of(rng, names))


def operator_killed(bench, _, rng, *, away=0):
    """Its pod is replaced, or the kubelet would soon wait minutes before each restart."""
    pod = _running_pod(bench.system, rng, "app.kubernetes.io/name=aos-operator")
    _kill(bench, pod, "operator")
    try:
        bench.system("scale", OPERATOR, "--replicas=0")
        time.sleep(away)
    finally:
        bench.system("scale", OPERATOR, "--replicas=1")


def operator_away(bench, audit, rng):
    operator_killed(bench, audit, rng, away=30)


def api_server_killed(bench, *_):
    as_root("sh", "-c", f"kill -KILL {control.find(bench.home).component_pid('kube-apiserver')}")
    time.sleep(10)


def store_failing(bench, *_):
    folder = bench.home.store / RUNS / bench.kubectl.namespace
    as_root("chmod", "0", folder)
    try:
        time.sleep(5)
    finally:
        as_root("chmod", "755", folder)


def run_made_again(bench, audit, rng):
    metadata = _one_of(
        rng, [it for it in bench.kubectl.items("benchmarkruns") if "completionTime" not in it["status"]]
    )["metadata"]
    audit.note_results()
    bench.kubectl("delete", "benchmarkrun", metadata["name"], "--wait=false")
    bench.kubectl.apply(MANIFESTS[metadata["labels"]["kind"]](metadata["name"]))


FAULTS = {
    pod_deleted: 8,
    pod_evicted: 8,
    proctor_killed: 8,
    sandbox_killed: 6,
    operator_killed: 6,
    store_failing: 2,
    run_made_again: 2,
    operator_away: 1,
    api_server_killed: 1,
}
