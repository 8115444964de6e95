"""What the operator and a sandbox cannot do, and whether the cluster is seen to enforce NetworkPolicies."""

import json
from contextlib import contextmanager

import pytest

from aos_operator.embedded.node import control
from aos_operator.images.names import SANDBOX_IMAGE
from aos_operator.protocol import canary
from aos_operator.protocol.pod_layout import SUPERVISOR_PORT
from aos_operator.store.transfer import API_PORT
from aos_operator.stream.events import Aborted, SandboxReady, Started
from tests.e2e.bench import OPERATOR_NAMESPACE, WAIT_AT_GATE
from tests.e2e.node_tools import allow_everything, as_root
from tests.kubectl import RefusedError, eventually
from tests.runs import marker_task, run, task
from tests.stand_ins import server_pod, timed_model_pod
from tests.stand_ins.scripted_agent import with_script

AS_OPERATOR = f"--as=system:serviceaccount:{OPERATOR_NAMESPACE}:aos-operator"
OURS = {"app.kubernetes.io/managed-by": "aos-operator"}


def alone(name="run", **spec):
    return run(name, **{"machine": {"cpu": "100m", "memory": "64Mi"}, "policies": []} | spec)


def card(bench, name="run"):
    return json.loads(bench.aosctl("report", name, "--output", "json").stdout)["card"]


def pod(labels=OURS, container=None, **spec):
    containers = [{"name": "c", "image": SANDBOX_IMAGE, "command": ["sleep", "300"]} | (container or {})]
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": "pod", "labels": labels},
        "spec": {"containers": containers, "serviceAccountName": "aos-sandbox"} | spec,
    }


@pytest.mark.smoke
def test_the_operator_cannot_read_a_secret_or_enter_a_pod(bench):
    bench.kubectl("create", "secret", "generic", "key", "--from-literal=key=value")
    bench.kubectl("create", "serviceaccount", "aos-sandbox")
    bench.kubectl.apply(pod(labels={}))
    bench.kubectl("wait", "--for=condition=Ready", "pod/pod", "--timeout=120s")
    assert bench.kubectl("exec", "pod", "--", "echo", "in") == "in\n"
    assert bench.kubectl(AS_OPERATOR, "get", "pods", "-o", "name") == "pod/pod\n"

    for command in (
        ("get", "secret", "key"),
        ("get", "secrets", "-n", OPERATOR_NAMESPACE),
        ("exec", "pod", "--", "true"),
        ("attach", "pod"),
        ("logs", "pod"),
        ("create", "token", "aos-sandbox"),
        ("delete", "pod", "pod"),
    ):
        with pytest.raises(RefusedError, match=r"(?i)forbidden|only objects with its own label"):
            bench.kubectl(AS_OPERATOR, *command)


def test_the_operator_can_make_no_pod_but_a_sandbox(bench):
    def create(manifest):
        return bench.kubectl(AS_OPERATOR, "create", "-f", "-", "--dry-run=server", stdin=json.dumps(manifest))

    for account in ("aos-sandbox", "other"):
        bench.kubectl("create", "serviceaccount", account)
    assert "created" in create(pod())
    for manifest in (
        pod(labels={}),
        pod(serviceAccountName="other"),
        pod(hostPID=True),
        pod(volumes=[{"name": "root", "hostPath": {"path": "/"}}]),
        pod(container={"securityContext": {"capabilities": {"add": ["SYS_ADMIN"]}}}),
        {
            "apiVersion": "networking.k8s.io/v1",
            "kind": "NetworkPolicy",
            "metadata": {"name": "all", "labels": OURS},
            "spec": {"podSelector": {}},
        },
    ):
        with pytest.raises(RefusedError, match="ValidatingAdmissionPolicy 'aos-operator'"):
            create(manifest)


def test_the_operator_can_change_a_run_only_by_suspending_it(bench):
    def patch(**spec):
        change = ["-p", json.dumps({"spec": spec}), "--type=merge", "--dry-run=server"]
        return bench.kubectl(AS_OPERATOR, "patch", "benchmarkrun", "run", *change)

    bench.kubectl.apply(alone(suspend=True))
    assert "patched" in patch(suspend=True)
    for change in ({"suspend": False}, {"parallelism": 9}, {"ttlAfterFinished": "1m"}):
        with pytest.raises(RefusedError, match="only by suspending it"):
            patch(**change)


def test_a_sandbox_cannot_reach_the_stores_api_even_with_no_policy_enforced(bench):
    allow_everything(bench.kubectl)
    (operator,) = bench.system.items("pods", "-l", "app.kubernetes.io/name=aos-operator")
    script = f"""
import errno, socket
for host, port in [({operator["status"]["podIP"]!r}, 9090), ({operator["status"]["podIP"]!r}, {API_PORT}),
                   ("127.0.0.1", {API_PORT})]:
    print(errno.errorcode.get(socket.socket().connect_ex((host, port)), "connected"))
"""
    bench.run(alone(tasks=[task("a", solution=f"python3 - <<'END'{script}END")]))
    assert bench.output("a").split() == [b"connected", b"ECONNREFUSED", b"ECONNREFUSED"]


def test_a_models_service_is_opened_by_its_pods_and_needs_no_dns(bench):
    model = timed_model_pod.start(bench.kubectl) | {"url": f"http://{server_pod.NAME}/v1"}
    server_pod.expose(bench.kubectl, 80)
    status = bench.run(alone(agent=with_script("ask()"), model=model, network={"mode": "ModelOnly"}))
    assert status["model"]["turns"] == 1

    policies = {it["metadata"]["name"]: it["spec"] for it in bench.kubectl.items("networkpolicies")}
    assert policies.pop("aos-sandbox").keys() == {"podSelector", "policyTypes"}
    ((_, to_model),) = (it["egress"] for it in policies.values())
    assert to_model["ports"] == [{"protocol": "TCP", "port": server_pod.PORT}]
    assert [it["podSelector"]["matchLabels"] for it in to_model["to"]] == [server_pod.LABELS]


def test_an_allowed_host_that_does_not_exist_fails_the_run(bench):
    bench.kubectl.apply(alone(network={"allow": [{"host": "misspelt"}]}))
    assert "spec.network.allow[0].host: misspelt is not a Service" in bench.ended()["message"]


def test_a_cluster_that_enforces_nothing_is_found_out(bench):
    allow_everything(bench.kubectl)
    bench.kubectl.apply(alone("required", network={"requireEnforcement": True}))
    bench.run(alone())
    assert bench.condition("NetworkEnforced")["status"] == "False"
    assert card(bench)["networkPolicy"] == "not enforced"

    assert bench.ended("required")["phase"] == "Failed"
    assert bench.condition("Failed", "required")["reason"] == "NetworkNotEnforced"
    assert bench.events(Started, "required") == []


@contextmanager
def dropping(home, *ports):
    """A rule in the node's firewall, as a network plugin that drops what the enforcer would reject."""
    inside = ["nsenter", f"--target={control.find(home).supervisor.pid}", "--net", "--mount"]
    rule = f"FORWARD -p tcp -m multiport --dports {','.join(map(str, ports))} -j DROP".split()
    as_root(*inside, "/run/bin/iptables", "-w", "-t", "mangle", "-A", *rule)
    try:
        yield
    finally:
        as_root(*inside, "/run/bin/iptables", "-w", "-t", "mangle", "-D", *rule)


def test_the_nodes_enforcer_is_seen(bench):
    bench.run(alone(network={"requireEnforcement": True}))
    assert bench.condition("NetworkEnforced")["status"] == "True"
    assert card(bench)["networkPolicy"] == "enforced in every pod"


@pytest.mark.alone
def test_a_plugin_that_drops_is_seen_and_a_canary_out_of_reach_is_not_taken_for_one(bench, home):
    allow_everything(bench.kubectl)
    with dropping(home, canary.PORTS.forbidden):
        bench.run(alone(network={"requireEnforcement": True}))
    assert bench.condition("NetworkEnforced")["status"] == "True"
    assert card(bench)["networkPolicy"] == "enforced in every pod"

    with dropping(home, *canary.PORTS):
        bench.run(alone("cut-off"))
    assert bench.condition("NetworkEnforced", "cut-off")["status"] == "Unknown"
    assert card(bench, "cut-off")["networkPolicy"] == "not known to be enforced"


ON_A_POD_MACHINE = {"sharing": "Pod", "cpu": "200m", "memory": "64Mi"}


def test_a_pod_machine_may_reach_its_proctor_and_not_the_model(bench):
    model = timed_model_pod.start(bench.kubectl) | {"url": f"http://{server_pod.NAME}/v1"}
    server_pod.expose(bench.kubectl, 80)
    network = {"mode": "ModelOnly"}
    bench.run(alone(agent=with_script("ask()"), model=model, network=network, machine=ON_A_POD_MACHINE))
    assert bench.condition("NetworkEnforced")["status"] == "True"

    policies = [it["spec"] for it in bench.kubectl.items("networkpolicies") if "egress" in it["spec"]]
    machine, proctor = sorted(policies, key=lambda it: "ingress" in it)
    (_, to_proctor), (_, from_machine) = machine["egress"], proctor["ingress"]
    assert to_proctor["to"] == [{"podSelector": proctor["podSelector"]}]
    assert from_machine == {"from": [{"podSelector": machine["podSelector"]}], "ports": to_proctor["ports"]}
    assert proctor["egress"][1]["to"][0]["podSelector"]["matchLabels"] == server_pod.LABELS


@pytest.mark.alone
def test_a_pod_machine_tests_its_firewall_and_is_tried_again_if_it_is_cut_off(bench, home):
    gated = marker_task("a", WAIT_AT_GATE)
    bench.kubectl.apply(alone(tasks=[gated], machine=ON_A_POD_MACHINE, network={"requireEnforcement": True}))
    bench.await_phase("a", "Running")
    with dropping(home, SUPERVISOR_PORT):
        eventually(lambda: bench.trial()["status"]["retry"] == 1, "a second try", limit=180)
    assert [it.network for it in bench.events(SandboxReady, retry=0)] == ["Enforced"]
    assert "lost its connection" in bench.events(Aborted, retry=0)[0].message
