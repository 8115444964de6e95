"""The Prometheus that runs beside the embedded cluster."""

import json
import urllib.request

import pytest
import yaml

from aos_operator.chart.helm import NAMESPACE, RELEASE
from aos_operator.embedded.node import control, prometheus
from aos_operator.host.commands import wait_until
from aos_operator.host.sources import project_file
from aos_operator.sdk.embedded import cluster_up
from tests.e2e.node_tools import as_root, connects, kubectl, service_to, sleeping_pod


@pytest.fixture
def node(home):
    node = control.find(home)
    if not node.component_pid("prometheus"):
        pytest.fail("Prometheus is not running: use `make e2e`, or `aosctl cluster up --monitoring` first")
    return node


def ask(node, path):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"{node.prometheus_url}/api/v1/{path}", timeout=20) as response:
        return json.load(response)["data"]


def scraped_pods(node):
    found = ask(node, "targets")["activeTargets"]
    return {target["labels"]["pod"] for target in found if target["health"] == "up"}


def operator_pods(home):
    selector = f"--selector=app.kubernetes.io/name={RELEASE}"
    pods = json.loads(kubectl(home, "get", "pods", f"--namespace={NAMESPACE}", selector, "--output=json"))
    return {pod["metadata"]["name"] for pod in pods["items"] if "deletionTimestamp" not in pod["metadata"]}


@pytest.mark.smoke
def test_the_operator_is_scraped_every_second(home, node):
    pods = operator_pods(home)
    assert pods
    assert wait_until(lambda: scraped_pods(node) == pods, timeout=60)
    found = ask(node, "targets")["activeTargets"]
    assert {(target["labels"]["job"], target["scrapeInterval"]) for target in found} == {
        ("aos-operator", "1s")
    }


def test_every_rule_is_loaded(node):
    written = yaml.safe_load(project_file("helm/files/rules.yaml").read_text())["groups"]
    expected = [rule.get("record") or rule["alert"] for group in written for rule in group["rules"]]
    loaded = [rule["name"] for group in ask(node, "rules")["groups"] for rule in group["rules"]]
    assert expected
    assert sorted(loaded) == sorted(expected)


def test_a_pod_cannot_connect_even_with_a_route_to_the_node(home, node):
    address = node.endpoints.address
    with sleeping_pod(home) as pod:
        assert not connects(home, pod, address, node.endpoints.prometheus_port)
        # A Service is a route to wherever its endpoints are. The API server shows that this one works.
        ports = {"api": node.endpoints.api_port, "prometheus": node.endpoints.prometheus_port}
        with service_to(home, pod, address, ports) as service:
            assert wait_until(lambda: connects(home, pod, service, ports["api"]), timeout=60)
            assert not connects(home, pod, service, ports["prometheus"])


def test_discovery_may_list_endpoints_and_little_else(home, node):
    def rights(user, namespace):
        listing = kubectl(home, "auth", "can-i", "--list", f"--as={user}", f"--namespace={namespace}")
        return {tuple(line.split()) for line in listing.splitlines()}

    extra = rights(prometheus.USER, NAMESPACE) - rights("anyone", NAMESPACE)
    assert extra == {("endpointslices.discovery.k8s.io", "[]", "[]", "[list]")}
    assert rights(prometheus.USER, "default") == rights("anyone", "default")


@pytest.mark.alone
def test_it_outlasts_a_crash_and_a_plain_up_and_follows_a_new_pod(home, node):
    killed = node.component_pid("prometheus")
    as_root("sh", "-c", f"kill -KILL {killed}")
    assert wait_until(lambda: node.component_pid("prometheus") not in (None, killed), timeout=30)
    restarted = node.component_pid("prometheus")

    old = operator_pods(home)
    kubectl(home, "delete", "pod", f"--namespace={NAMESPACE}", *old)
    kubectl(home, "rollout", "status", f"deployment/{RELEASE}", f"--namespace={NAMESPACE}", "--timeout=90s")
    cluster_up()

    assert node.component_pid("prometheus") == restarted
    new = operator_pods(home)
    assert new.isdisjoint(old)
    assert wait_until(lambda: scraped_pods(node) == new, timeout=60)
