"""A user's own policy on real pods."""

import json

import pytest

from aos_operator.protocol.policy_runner import PORT
from aos_operator.stream.events import Aborted, Admitted, Started
from aos_operator.suites.task import DEFAULT_IMAGE
from tests.e2e.bench import WAIT_AT_GATE
from tests.e2e.probes import reached
from tests.e2e.processes import kill_container
from tests.kubectl import eventually
from tests.runs import marker_task, run, workload

# It holds every task for longer than the operator may, and then starts the newest first.
NEWEST = """
asked = 0
def pick(view):
    global asked
    asked += 1
    print("asked", asked, [it.use is not None for it in view.running], view.machine.use.memory > 0)
    return None if view.running or view.now < view.params["hold"] else view.waiting[-1].id
"""


def stream(name, sharing, source=NEWEST, work="sleep 1.5", hold=0, policy=(), **spec):
    defaults = {
        "tasks": [marker_task("a"), marker_task("b", work=work)],
        "machine": {"sharing": sharing, "cpu": "200m", "memory": "128Mi"},
        "workloads": [workload(limit="5m")],
        "policies": [
            {"kind": "Custom", "name": "mine", "source": source, "params": {"hold": hold}, **dict(policy)}
        ],
        "isolated": {"enabled": False},
    }
    return run(name, **defaults | spec)


def policy_pod(bench, name):
    pods = bench.kubectl.items("pods", "-l", f"aos-operator.dev/run={name}")
    (pod,) = (it for it in pods if "-policy-" in it["metadata"]["name"])
    return pod


def pod_of_b(bench, name="run", retry=0):
    def started():
        return bench.trial(name)["status"]["retry"] == retry and bench.events(Started, name)

    return eventually(started, "b to start")[0].pod


def open_gate(bench, name, retry=0):
    bench.kubectl("exec", pod_of_b(bench, name, retry), "--", "touch", "/tmp/gate")


@pytest.mark.parametrize("sharing", [pytest.param("Container", marks=pytest.mark.smoke), "Pod", "Quota"])
def test_one_source_runs_on_every_machine(bench, sharing):
    bench.kubectl(
        "label", "namespace", bench.kubectl.namespace, "pod-security.kubernetes.io/enforce=baseline"
    )
    hold = 7 if sharing == "Quota" else 1
    assert bench.run(stream("run", sharing, hold=hold))["results"][0]["streamScore"] == 100
    first, second = bench.events(Admitted)
    assert (first.task, second.task) == ("b", "a")
    assert first.at >= hold
    assert bench.trial()["status"]["retry"] == 0
    output = bench.aosctl("logs", "run", "--policy-output").stdout
    assert f"[{sharing != 'Container'}] True" in output
    card = json.loads(bench.aosctl("report", "run", "--output", "json").stdout)["card"]
    assert card["policies"].startswith("mine: Custom sha256:")
    eventually(lambda: not bench.kubectl.items("pods"), "the pods to be deleted")


@pytest.mark.parametrize(
    ("sharing", "line", "expected"),
    [
        ("Container", "1 / 0", "ZeroDivisionError: division by zero, at line 4 in pick"),
        ("Quota", "time.sleep(60)", "it did not answer within 5s, at line 4 in pick"),
    ],
)
def test_a_fault_of_the_code_fails_the_run_at_once_and_scores_nothing(bench, sharing, line, expected):
    source = (
        f"import time\ndef pick(view):\n    if view.running:\n        {line}\n    return view.waiting[-1].id"
    )
    bench.kubectl.apply(stream("run", sharing, source, isolated={"enabled": True}))
    status = bench.ended()
    assert (status["phase"], bench.condition("Failed")["reason"]) == ("Failed", "PolicyFailed")
    assert expected in status["message"]
    assert not any(it.get("streamScore") is not None for it in status.get("results", []))
    assert bench.trial(policy="mine")["status"]["retry"] == 0
    assert f"line 4, in pick\n        {line}" in bench.aosctl("explain", "run").stdout


def test_memory_that_only_the_container_limits_is_the_policys_fault_too(bench):
    source = "import mmap\nshared = mmap.mmap(-1, 2**30)\nwhile shared.write(bytes(2**20)): pass"
    bench.kubectl.apply(stream("run", "Container", source))
    assert "memory" in bench.ended()["message"]
    assert bench.condition("Failed")["reason"] == "PolicyFailed"


def test_an_image_of_ones_own(bench):
    source = "import importlib.util\nassert not importlib.util.find_spec('aos_operator')\n" + NEWEST
    bench.run(stream("run", "Container", source, policy={"image": DEFAULT_IMAGE}))


@pytest.mark.long
@pytest.mark.parametrize("sharing", ["Container", "Quota"])
def test_it_is_cut_off_and_a_lost_pod_is_tried_again(bench, sharing):
    bench.kubectl.apply(stream("run", sharing, work=WAIT_AT_GATE))
    bench.await_phase("b", "Running")
    pod, sandbox = policy_pod(bench, "run"), bench.kubectl.get("pod", pod_of_b(bench))
    (container,) = pod["spec"]["containers"]
    assert not pod["spec"]["automountServiceAccountToken"]
    assert all("value" in it for it in container["env"])
    assert not reached(bench, sandbox["metadata"]["name"], {"policy": (pod["status"]["podIP"], PORT)})
    assert not reached(bench, pod["metadata"]["name"], {"proctor": (sandbox["status"]["podIP"], 8470)})

    bench.kubectl.delete_pod(pod["metadata"]["name"])
    eventually(lambda: bench.trial()["status"]["retry"] == 1, "another try")
    assert [it.reason for it in bench.events(Aborted, retry=0)] == ["PolicyLost"]
    open_gate(bench, "run", retry=1)
    assert bench.succeeded()["results"][0]["streamScore"] == 100


@pytest.mark.alone
def test_the_policy_keeps_its_variables_when_the_operator_restarts(bench, home):
    names = {"shared": "Container", "quota": "Quota"}
    patient = [workload(limit="3h")]
    bench.kubectl.apply(
        *(stream(name, it, work=WAIT_AT_GATE, workloads=patient) for name, it in names.items())
    )
    for name in names:
        bench.await_phase("b", "Running", run=name)
    (operator,) = bench.system.items("pods", "-l", "app.kubernetes.io/name=aos-operator")
    kill_container(home, operator, "operator")
    for name in names:
        open_gate(bench, name)
    for name in names:
        assert bench.succeeded(name)["results"][0]["streamScore"] == 100
        assert bench.trial(name)["status"]["retry"] == 0
        counts = [
            int(it.split()[1]) for it in bench.aosctl("logs", name, "--policy-output").stdout.splitlines()
        ]
        assert counts == list(range(1, len(counts) + 1))
        assert len(counts) > 2
