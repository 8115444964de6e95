"""What an agent can reach inside the cluster, tested with real packets."""

from contextlib import contextmanager

import pytest

from aos_operator.api import names
from aos_operator.embedded.addresses import API_SERVICE_ADDRESS
from aos_operator.embedded.enforcer import service as enforcer
from aos_operator.embedded.node import control
from aos_operator.protocol.messages import PORT
from tests.e2e.node_tools import allow_everything, as_root
from tests.e2e.probes import LISTENING_PORT, agent_pod, bystander, reached, resolves
from tests.kubectl import eventually
from tests.stand_ins import server_pod, timed_model_pod

CLUSTER_NAME = "kubernetes.default.svc.cluster.local"


@pytest.fixture
def model(bench):
    """A server in another pod, behind a Service."""
    model = timed_model_pod.start(bench.kubectl) | {"url": f"http://{server_pod.NAME}/v1"}
    server_pod.expose(bench.kubectl, 80)
    return model


def places(bench):
    (operator,) = bench.system.items("pods", "-l", "app.kubernetes.io/name=aos-operator")
    return {
        "pod": (address_of(bench, server_pod.NAME), server_pod.PORT),
        "service": (bench.kubectl.get("service", server_pod.NAME)["spec"]["clusterIP"], 80),
        "api server": (API_SERVICE_ADDRESS, 443),
        "operator": (operator["status"]["podIP"], 9090),
    }


def address_of(bench, pod):
    return eventually(lambda: bench.kubectl.get("pod", pod)["status"].get("podIP"), f"{pod}'s address")


@pytest.mark.smoke
@pytest.mark.usefixtures("model")
def test_by_default_an_agent_reaches_only_dns_in_the_cluster_and_nothing_reaches_it(bench):
    agent, outward = agent_pod(bench), places(bench)
    inward = {port: (address_of(bench, agent), port) for port in (LISTENING_PORT, PORT)}

    def look():
        return reached(bench, agent, outward) | reached(bench, server_pod.NAME, inward)

    assert look() == set()
    assert resolves(bench, agent, CLUSTER_NAME)

    allow_everything(bench.kubectl)
    eventually(lambda: look() == {*outward, *inward}, "every listener to answer")


@pytest.mark.parametrize(
    ("allow", "is_model", "expected", "has_dns"),
    [
        (lambda _: [], False, set(), False),
        (lambda _: [], True, {"pod", "service"}, False),
        (lambda _: [{"host": server_pod.NAME, "ports": [80]}], False, {"pod", "service"}, False),
        (lambda it: [{"namespace": it.system.namespace, "ports": [9090]}], False, {"operator"}, True),
        (lambda it: [{"cidr": f"{control.find(it.home).endpoints.address}/32"}], False, {"api server"}, True),
    ],
    ids=["nothing", "model", "service", "namespace", "range"],
)
def test_outside_public_an_agent_reaches_only_what_its_run_names(
    bench, model, allow, is_model, expected, has_dns
):
    network = {"mode": "AllowList", "allow": allow(bench)} if allow(bench) else {"mode": "ModelOnly"}
    agent = agent_pod(bench, network=network, **({"model": model} if is_model else {}))
    assert reached(bench, agent, places(bench)) == expected
    assert resolves(bench, agent, CLUSTER_NAME) == has_dns


@pytest.mark.usefixtures("model")
def test_a_pod_that_outlives_its_run_has_no_network(bench):
    labels = bench.kubectl.get("pod", agent_pod(bench, network={"allow": [{"host": server_pod.NAME}]}))
    labels = {it: labels["metadata"]["labels"][it] for it in (names.MANAGED_BY_LABEL, names.NETWORK_LABEL)}
    survivor, targets = bystander(bench, "survivor", labels), places(bench)
    assert reached(bench, survivor, targets) == {"pod", "service"}
    assert resolves(bench, survivor, CLUSTER_NAME)

    bench.kubectl("delete", "benchmarkrun", "run")
    eventually(lambda: not reached(bench, survivor, targets), "the run's policy to go")
    assert not resolves(bench, survivor, CLUSTER_NAME)


def test_a_policy_that_is_not_understood_is_reported_and_closes_its_pods(bench):
    pod, api_server = bystander(bench, "pod"), {"api server": (API_SERVICE_ADDRESS, 443)}
    assert reached(bench, pod, api_server)
    # The API server accepts a leading zero, which some programs read as octal.
    spec = {"podSelector": {}, "ingress": [{"from": [{"ipBlock": {"cidr": "010.0.0.0/8"}}]}]}
    kind = {"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy"}
    bench.kubectl.apply(kind | {"metadata": {"name": "odd"}, "spec": spec})

    warning = "--field-selector=reason=PolicyNotUnderstood"
    (event,) = eventually(lambda: bench.kubectl.items("events", warning), "the enforcer's warning")
    assert (event["involvedObject"]["name"], "010.0.0.0/8" in event["message"]) == ("odd", True)
    eventually(lambda: not reached(bench, pod, api_server), "the pod to be closed")


@contextmanager
def enforcer_stopped(home):
    """Afterwards it is killed, so that the node starts another."""
    pid = control.find(home).component_pid(enforcer.NAME)
    as_root("sh", "-c", f"kill -STOP {pid}")
    try:
        yield
    finally:
        as_root("sh", "-c", f"kill -KILL {pid}")


@pytest.mark.alone
@pytest.mark.usefixtures("model")
def test_without_the_enforcer_rules_stay_and_a_new_pod_has_no_network(bench, home):
    agent, targets = agent_pod(bench, network={"allow": [{"host": server_pod.NAME}]}), places(bench)
    with enforcer_stopped(home):
        newcomer = bystander(bench, "newcomer")
        assert reached(bench, newcomer, targets) == set()
        assert reached(bench, agent, targets) == {"pod", "service"}
    eventually(lambda: reached(bench, newcomer, targets) == set(targets), "the new pod to be connected")
    assert reached(bench, agent, targets) == {"pod", "service"}
