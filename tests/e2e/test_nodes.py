"""An embedded cluster of two nodes, and what the loss of one costs a run: a retry, and no score."""

import json
import os
import re
import subprocess
from functools import partial
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pytest

from aos_operator.api.image_names import qualified
from aos_operator.api.units import parse_bytes, parse_millicores
from aos_operator.embedded.node import control
from aos_operator.embedded.node.layout import NodeLayout
from aos_operator.embedded.node.record import Record
from aos_operator.images.layout import Layout
from aos_operator.images.names import SANDBOX_IMAGE
from aos_operator.sdk.embedded import cluster_up, load_images
from aos_operator.stream.events import Aborted, Graded, SandboxReady
from tests.e2e.bench import selector
from tests.e2e.gated import assert_sound, stream
from tests.e2e.node_tools import CONNECT, allow_everything
from tests.e2e.nodes import FIRST, SECOND, cordoned, ctr_images, dead, drain, several_nodes
from tests.e2e.probes import LISTENING_PORT, agent_pod, reached
from tests.e2e.small_internet import GREETING
from tests.e2e.test_internet import FETCH, egress_enabled
from tests.kubectl import eventually
from tests.runs import SMALL, alone, marker_task

pytestmark = [pytest.mark.alone, pytest.mark.long]

PORT = 8000
MACHINES = ("Container", "Pod", "Quota")


@pytest.fixture(scope="module", autouse=True)
def two_nodes(home):
    with several_nodes(home):
        yield


def start_server(bench, node):
    """Starts a web server that is named after its node, with a Service of that name. Returns its address."""
    placement = json.dumps({"spec": {"nodeName": node, "terminationGracePeriodSeconds": 0}})
    bench.kubectl("wait", "--for=create", "serviceaccount/default", "--timeout=60s")
    options = (f"--image={SANDBOX_IMAGE}", f"--port={PORT}", "--expose", f"--overrides={placement}")
    bench.kubectl("run", node, *options, "--command", "--", "python3", "-um", "http.server", PORT)
    bench.kubectl("wait", "--for=condition=Ready", f"pod/{node}", "--timeout=120s")
    eventually(lambda: "Serving HTTP" in bench.kubectl("logs", node), "the server to listen")
    return bench.kubectl.get("pod", node)["status"]["podIP"]


def connects(bench, pod, host, port=PORT):
    return bench.kubectl("exec", pod, "--", "python3", "-c", CONNECT, host, port).strip() == "0"


def test_pods_services_and_kubectl_work_across_nodes_and_policies_hold(bench, home):
    addresses = {node: start_server(bench, node) for node in (FIRST, SECOND)}
    directions = [(FIRST, SECOND), (SECOND, FIRST)]
    for client, server in directions:
        assert connects(bench, client, addresses[server])
        eventually(partial(connects, bench, client, server), "the Service to answer by its name")
    assert bench.kubectl("get", "--raw", f"/api/v1/namespaces/{bench.kubectl.namespace}/pods/{SECOND}/proxy/")
    forward = bench.kubectl.command("port-forward", SECOND, f":{PORT}")
    with subprocess.Popen(forward, stdout=subprocess.PIPE, text=True) as process:
        try:
            address = re.search(r"127\.0\.0\.1:\d+", process.stdout.readline())[0]
            with build_opener(ProxyHandler({})).open(f"http://{address}/", timeout=60) as page:
                assert page.status == 200
        finally:
            process.terminate()

    kind = {"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy"}
    bench.kubectl.apply(kind | {"metadata": {"name": "no-ingress"}, "spec": {"podSelector": {}}})
    eventually(
        lambda: not any(connects(bench, client, addresses[server]) for client, server in directions),
        "both nodes to enforce the policy",
    )

    # Even a pod that may reach everything cannot reach a kubelet.
    allow_everything(bench.kubectl)
    eventually(
        lambda: all(connects(bench, it, addresses[to]) for it, to in directions), "the network to open"
    )
    kubelet = str(NodeLayout(home, 2).inner_address)
    assert [it for it in (FIRST, SECOND) if connects(bench, it, kubelet, 10250)] == []


def test_an_agent_on_the_second_node_reaches_only_what_its_run_names_and_nothing_reaches_it(bench):
    servers = {node: (start_server(bench, node), PORT) for node in (FIRST, SECOND)}
    allow = [{"namespace": bench.kubectl.namespace, "podLabels": {"run": FIRST}}]
    agent = agent_pod(
        bench, network={"allow": allow}, pod={"nodeSelector": {"kubernetes.io/hostname": SECOND}}
    )
    address = eventually(lambda: bench.kubectl.get("pod", agent)["status"].get("podIP"), "its address")

    def look():
        return reached(bench, agent, servers) | reached(bench, FIRST, {"agent": (address, LISTENING_PORT)})

    assert look() == {FIRST}
    allow_everything(bench.kubectl)
    eventually(lambda: look() == {FIRST, SECOND, "agent"}, "every listener to answer")


def test_a_pod_on_the_second_node_has_the_internet_only_while_it_is_on(bench, home):
    with egress_enabled(home):
        start_server(bench, SECOND)
        assert bench.kubectl("exec", SECOND, "--", "python3", "-c", FETCH).strip() == GREETING
    assert bench.kubectl("exec", SECOND, "--", "python3", "-c", FETCH).startswith("failed:")


def test_the_nodes_together_promise_no_more_than_the_host_has(bench):
    statuses = [it["status"] for it in bench.kubectl.items("nodes")]
    assert [parse_millicores(it["allocatable"]["cpu"]) for it in statuses] == [500 * os.cpu_count()] * 2
    memory = sum(parse_bytes(it["allocatable"]["memory"]) for it in statuses)
    assert memory <= parse_bytes(statuses[0]["capacity"]["memory"])


def test_a_loaded_image_reaches_every_node_and_any_other_stays_on_its_own(home, tmp_path):
    layout, loaded, own = Layout(tmp_path / "image"), "aos-test/empty:local", "localhost/own:1"
    (tmp_path / "rootfs.tar").write_bytes(bytes(1024))
    layout.create()
    layout.write_single_layer(tmp_path / "rootfs.tar", {"Labels": {"test": str(tmp_path)}})
    layout.write_archive(tmp_path / "own.tar", own, omit_layers=())
    layout.write_archive(tmp_path / "loaded.tar", qualified(loaded), omit_layers=())
    ctr_images(home, SECOND, "import", tmp_path / "own.tar")
    try:
        load_images([tmp_path / "loaded.tar"])
        first, second = (set(ctr_images(home, it, "list", "--quiet").split()) for it in (FIRST, SECOND))
        assert qualified(loaded) in first & second
        assert own in second - first
    finally:
        ctr_images(home, SECOND, "delete", own)
        ctr_images(home, FIRST, "delete", qualified(loaded))
    cluster_up(operator=False)
    assert qualified(loaded) not in ctr_images(home, SECOND, "list", "--quiet")


def stuck_task(home):
    """It passes on the first node, and never ends on the second."""
    subnet = NodeLayout(home, 2).pod_subnet
    check = f"import ipaddress as i; exit(i.ip_address('$(hostname -i)') in i.ip_network('{subnet}'))"
    return marker_task("stuck", work=f'python3 -c "{check}" || sleep 3000', timeout="20m")


def start_on_second_node(bench, home, quota_tasks):
    """Starts an isolated trial and a stream on each machine. Only the Pod machine's proctor is elsewhere."""

    def stream_of(sharing, count):
        tasks = [marker_task("t0"), stuck_task(home), *(marker_task(f"t{it}") for it in range(2, count))]
        due = {it["id"]: f"{place}ms" for place, it in enumerate(tasks)}
        machine = SMALL | {"sharing": sharing} | ({"prewarmedPods": 1} if sharing == "Quota" else {})
        return stream(sharing.lower(), schedule=due, tasks=tasks, machine=machine)

    with cordoned(home, FIRST):
        with cordoned(home, SECOND):
            bench.kubectl.apply(stream_of("Pod", 2))
            (proctor,) = eventually(lambda: bench.kubectl.items("pods"), "the proctor's pod")
            binding = {"metadata": {"name": proctor["metadata"]["name"]}, "target": {"name": FIRST}}
            path = f"/api/v1/namespaces/{bench.kubectl.namespace}/bindings"
            bench.kubectl("create", "--raw", path, "-f", "-", stdin=json.dumps(binding))
        bench.kubectl.apply(
            stream_of("Container", 2),
            stream_of("Quota", quota_tasks),
            alone("alone", tasks=[stuck_task(home)]),
        )
        for run in ("alone", *map(str.lower, MACHINES)):
            bench.await_phase("stuck", "Running", run=run)
            assert {it.node for it in bench.events(SandboxReady, run)} == {SECOND}


def assert_one_retry_and_no_score_lost(bench, *isolated_runs):
    """Returns why each run's first try ended."""
    streams = [it.lower() for it in MACHINES]
    for run in streams:
        assert_sound(bench, run, retry=1)
    for run in isolated_runs:
        (row,) = bench.succeeded(run)["results"]
        assert (row["isolatedScore"], bench.trial(run)["status"]["retry"]) == (100, 1)
        assert len(bench.events(Graded, run)) == 1
    return {run: bench.events(Aborted, run, retry=0)[0].reason for run in (*streams, *isolated_runs)}


def test_a_drained_node_costs_a_retry_and_no_score(bench, home):
    start_on_second_node(bench, home, quota_tasks=2)
    with cordoned(home, SECOND):
        drain(home, SECOND)
        reasons = assert_one_retry_and_no_score_lost(bench, "alone")
    assert set(reasons.values()) <= {"PodDeleted", "EvictionByEvictionAPI"}


def test_a_dead_node_costs_a_retry_and_no_score(bench, home):
    # So long a stream may leave one task out, but not after that task has held up all the others.
    start_on_second_node(bench, home, quota_tasks=21)
    with dead(home, SECOND):
        # Until Kubernetes notices, it still places pods on the dead node, where they never start.
        with cordoned(home, FIRST):
            bench.kubectl.apply(alone("unstarted", tasks=[stuck_task(home)]))
            (pod,) = eventually(lambda: bench.kubectl.items("pods", "-l", selector("unstarted")), "its pod")
            bench.kubectl(
                "wait", f"--for=jsonpath={{.spec.nodeName}}={SECOND}", "pod", pod["metadata"]["name"]
            )
        reasons = assert_one_retry_and_no_score_lost(bench, "alone", "unstarted")
    assert reasons["unstarted"] == "NodeLost"
    assert set(reasons.values()) <= {"NodeLost", "ProctorUnreachable", "SandboxKilled"}
    assert start_server(bench, SECOND)


def test_a_removed_node_leaves_nothing_and_gives_its_share_back(bench, home):
    start_server(bench, SECOND)
    worker = control.find_all(home)[1]
    cgroups = Record.read(home).cgroups_of(worker.layout).values()
    cluster_up(nodes=1)
    assert not worker.supervisor.is_alive()
    assert [it for it in cgroups if Path(it).exists()] == []
    assert bench.kubectl.items("pods") == []
    (node,) = bench.kubectl.items("nodes")
    assert node["status"]["allocatable"]["cpu"] == node["status"]["capacity"]["cpu"]
