"""No agent starts on a network that is open, or wider than its task asks, unless the run says so."""

import json

import pytest

from aos_operator.sdk.embedded import cluster_up
from aos_operator.stream.events import SandboxReady, Started
from tests.e2e.bench import selector
from tests.e2e.node_tools import allow_everything
from tests.e2e.test_keyless_model import judged_task
from tests.kubectl import eventually
from tests.runs import SMALL, alone, run, task, workload
from tests.stand_ins import server_pod, timed_model_pod
from tests.task_folders import SANDBOX, harbor_task

AGENT = {"kind": "command", "command": "true"}
ACCEPTED = {"requireEnforcement": False}


def refusal(bench, name="run"):
    status = bench.ended(name)
    assert (status["phase"], bench.condition("Failed", name)["reason"]) == ("Failed", "NetworkNotEnforced")
    assert bench.condition("NetworkEnforced", name)["status"] == "False"
    return status["message"]


def test_an_open_network_is_refused_before_the_model_or_the_judge_is_called(bench):
    allow_everything(bench.kubectl)
    model = timed_model_pod.start(bench.kubectl)
    for name, preflight in {"trial": False, "preflight": True}.items():
        spec = {"agent": AGENT, "model": model, "grading": {"judge": model}, "preflight": preflight}
        bench.kubectl.apply(alone(name, tasks=[judged_task()], **spec))

    for name in ("trial", "preflight"):
        message = refusal(bench, name)
        assert "kube-network-policies" in message
        assert "spec.network.requireEnforcement: false" in message
    assert bench.events(Started, "trial") == []
    assert bench.kubectl("logs", server_pod.NAME) == ""
    findings = json.loads(bench.aosctl("doctor", "--output", "json").stdout)["findings"]
    assert ["requireEnforcement: false" in it["fix"] for it in findings if it["check"] == "network"] == [True]


def test_a_run_may_accept_an_open_network_and_its_results_say_so(bench):
    bench.run(alone("closed", agent=AGENT))
    allow_everything(bench.kubectl)
    bench.run(alone(agent=AGENT, network=ACCEPTED))

    assert "the run accepts an open network" in bench.condition("NetworkEnforced")["message"]
    report = json.loads(bench.aosctl("report", "run", "--output", "json").stdout)
    assert (report["card"]["networkPolicy"], report["card"]["openNetwork"]) == (
        "not enforced",
        "accepted by the run",
    )
    assert any("open network, which the run accepted" in it for it in report["notes"])
    comparison = json.loads(bench.aosctl("compare", "closed", "run", "--output", "json").stdout)
    assert comparison["cardDifferences"]["networkPolicy"] == ["enforced in every pod", "not enforced"]
    assert [it.partition(":")[0] for it in comparison["notes"] if "open network" in it] == ["run"]


@pytest.mark.alone
def test_the_chart_can_forbid_that(bench):
    allow_everything(bench.kubectl)
    try:
        bench.reconfigure({"network": {"requireEnforcement": True}}, "--reuse-values")
        bench.kubectl.apply(alone(agent=AGENT, network=ACCEPTED))
        assert "the chart's network.requireEnforcement" in refusal(bench)
    finally:
        cluster_up()


def test_a_pod_that_starts_open_waits_for_its_policy_once_the_run_has_seen_one_enforced(bench):
    """The run accepts an open network, so nothing else makes its second pod wait."""
    tasks = [task("a"), task("b")]
    allow_everything(bench.kubectl, **{"aos-operator.dev/task": "b"})
    one_by_one = {"machine": SMALL | {"prewarmedPods": 0}, "workloads": [workload({"a": "0s", "b": "1s"})]}
    spec = {"agent": AGENT, "network": ACCEPTED, "isolated": {"enabled": False}} | one_by_one
    bench.kubectl.apply(run(tasks=tasks, **spec))

    def is_running():
        return any(
            it["status"]["phase"] == "Running" for it in bench.kubectl.items("pods", "-l", selector(task="b"))
        )

    eventually(is_running, "the second pod to run")
    bench.kubectl("delete", "networkpolicy", "allow-everything")
    bench.succeeded()
    assert [it.network for it in bench.events(SandboxReady)] == ["Enforced", "Enforced"]


def test_a_stream_that_would_give_an_offline_task_the_internet_is_refused(bench, tmp_path):
    harbor_task(tmp_path / "offline", SANDBOX + "allow_internet = false")
    harbor_task(tmp_path / "online")
    suite = {"digest": bench.aosctl("suite", "push", tmp_path).stdout.strip()}
    bench.kubectl.apply(run(suite=suite, agent=AGENT, machine={"sharing": "Container"}))

    eventually(
        lambda: bench.kubectl.get("benchmarkrun", "run").get("status", {}).get("startTime"), "a status"
    )
    assert bench.status()["phase"] == "Failed"
    assert "task 'offline' would reach every public address" in bench.status()["message"]
    assert bench.kubectl.items("pods") == []
