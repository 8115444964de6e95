"""Egress, routed to a simulated network. No packet of these tests can reach a real one."""

import json
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from aos_operator.embedded import egress
from aos_operator.embedded.addresses import EGRESS_GATEWAY, RESOLVER_ADDRESS
from aos_operator.embedded.node import control, forwarder
from aos_operator.embedded.node.record import Process
from aos_operator.host.commands import wait_until
from aos_operator.sdk.embedded import cluster_up
from tests.e2e import small_internet
from tests.e2e.node_tools import ROOT, as_root, connects, kubectl, python_in, sleeping_pod
from tests.e2e.probes import agent_pod, bystander, reached, resolves
from tests.e2e.small_internet import (
    ANOTHER_PUBLIC,
    GREETING,
    HOST,
    KEYED_PORT,
    KEYLESS_PORT,
    LINK_LOCAL,
    NAME,
    NEIGHBOUR,
    PORT,
    PRIVATE,
    PUBLIC,
)
from tests.runs import alone
from tests.stand_ins import server_pod, timed_model
from tests.stand_ins.scripted_agent import with_script
from tests.stand_ins.timed_model_pod import KEY

pytestmark = pytest.mark.alone

FETCH = f"""
import urllib.request
try:
    print(urllib.request.urlopen("http://{NAME}:{PORT}/", timeout=5).read().decode())
except OSError as error:
    print("failed:", error)
"""


@pytest.fixture
def node(home):
    node = control.find(home)
    if egress.is_enabled(node):
        pytest.fail("the cluster has real internet access: run `aosctl cluster up --no-internet` first")
    return node


@contextmanager
def egress_enabled(home, *, operator=False):
    command = [*ROOT, sys.executable, "-B", "-m", small_internet.__name__, home.root]
    root = Path(__file__).parents[2]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, cwd=root
    ) as network:
        try:
            assert network.stdout.readline() == "open\n"
            cluster_up(operator=operator)  # gives CoreDNS and the relay a route out
            yield
        finally:
            close(operator=operator)


def close(*, operator=False):
    cluster_up(operator=operator, internet=False)


def test_a_pod_fetches_by_name_only_while_egress_is_on(home, node, capfd):
    with sleeping_pod(home) as older, egress_enabled(home), sleeping_pod(home) as pod:
        assert python_in(home, pod, FETCH) == GREETING
        assert not connects(home, older, PUBLIC, PORT)
        # As containerd sees it.
        inside = ["nsenter", f"--target={node.supervisor.pid}", "--net", "--mount"]
        assert as_root(*inside, "getent", "ahostsv4", NAME).split()[0] == PUBLIC

        cluster_up(operator=False)
        assert "Internet access is on" in capfd.readouterr().err
        assert python_in(home, pod, FETCH) == GREETING

        close()
        assert "Turned off internet access" in capfd.readouterr().err
        assert not connects(home, pod, PUBLIC, PORT)
        assert "00000000" not in [
            line.split()[1]
            for line in Path(f"/proc/{node.supervisor.pid}/net/route").read_text().splitlines()
        ]
        with sleeping_pod(home) as newer:
            assert python_in(home, newer, FETCH).startswith("failed:")
        assert kubectl(home, "get", "pod", older, "--output=jsonpath={.status.phase}") == "Running"


def test_egress_reaches_no_blocked_address_and_survives_a_crash(home, node):
    with egress_enabled(home), sleeping_pod(home) as pod:
        assert connects(home, pod, PUBLIC, PORT)
        assert connects(home, pod, node.endpoints.address, node.endpoints.api_port)
        guarded = [
            *((str(address), PORT) for address in (EGRESS_GATEWAY, RESOLVER_ADDRESS, HOST, LINK_LOCAL)),
            *((node.endpoints.address, port) for port in (10250, node.endpoints.prometheus_port)),
        ]
        assert [place for place in guarded if connects(home, pod, *place)] == []

        keeper = find_forwarder(home)
        killed = keeper.children()[forwarder.PROGRAM]
        as_root("sh", "-c", f"kill -KILL {killed}")
        assert wait_until(lambda: keeper.children().get(forwarder.PROGRAM) not in (None, killed), timeout=30)
        assert wait_until(lambda: connects(home, pod, PUBLIC, PORT), timeout=30)
    assert wait_until(lambda: not keeper.is_alive(), timeout=30)


@pytest.mark.long
def test_pods_reach_public_addresses_and_only_the_private_ones_that_a_run_names(bench, home, node):
    places = {it: (it, PORT) for it in (PUBLIC, ANOTHER_PUBLIC, PRIVATE, NEIGHBOUR, HOST, LINK_LOCAL)}
    places |= {"keyless": (PRIVATE, KEYLESS_PORT), "keyed": (NEIGHBOUR, KEYED_PORT)}
    places["node"] = node.endpoints.address, node.endpoints.api_port
    public = {PUBLIC, ANOTHER_PUBLIC}
    private = [{"cidr": f"{it}/32", "ports": [PORT]} for it in (PRIVATE, NEIGHBOUR, HOST, LINK_LOCAL)]
    keyless = {"name": timed_model.MODEL, "url": f"http://{PRIVATE}:{KEYLESS_PORT}/v1"}
    keyed = keyless | {"url": f"http://{NEIGHBOUR}:{KEYED_PORT}/v1", "keySecretRef": server_pod.KEY_REF}
    bench.kubectl("create", "secret", "generic", server_pod.NAME, f"--from-literal=key={KEY}")
    # Each run's settings, what its agent reaches, and whether it resolves NAME.
    runs = {
        "default": ({}, public, True),
        "keyless": ({"model": keyless}, public, True),
        "keyed": ({"model": keyed}, {*public, "keyed"}, True),
        "private": ({"network": {"allow": private}}, {*public, PRIVATE, NEIGHBOUR}, True),
        "wide": ({"network": {"mode": "AllowList", "allow": [{"cidr": "0.0.0.0/0"}]}}, public, True),
        "listed": ({"network": {"mode": "AllowList", "allow": [{"host": NAME}]}}, {PUBLIC}, True),
        "closed": ({"network": {"mode": "ModelOnly"}}, set(), False),
    }
    with egress_enabled(home, operator=True):
        assert reached(bench, bystander(bench, "unselected"), places) == {*public, "node"}
        for name, (spec, expected, has_name) in runs.items():
            pod = agent_pod(bench, name, **spec)
            assert (name, reached(bench, pod, places), resolves(bench, pod, NAME)) == (
                name,
                expected,
                has_name,
            )
            bench.kubectl("delete", "benchmarkrun", name, "--wait=false")

        assert bench.run(alone(agent=with_script("print(ask()[0])"), model=keyless))
        assert bench.output("a") == b"200\n"
        # The node's own pulls pass.
        inside = ["nsenter", f"--target={node.supervisor.pid}", "--net"]
        as_root(*inside, "timeout", "10", "bash", "-c", f": <>/dev/tcp/{PRIVATE}/{PORT}")


def find_forwarder(home):
    return Process(**json.loads(as_root("cat", home.node / "forwarder.json")))
