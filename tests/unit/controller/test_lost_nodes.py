"""What the operator does about a node that dies. tests/e2e/test_nodes.py kills a real one."""

import math

import pytest

from aos_operator.controller.pods.manifest import PodNetwork, pod_manifest
from aos_operator.controller.trial.faults import InfrastructureError, check_pod
from aos_operator.controller.trial.validity import check_stall
from aos_operator.planning.manifests import validate_manifest
from aos_operator.planning.sandboxes import agent_sandbox
from aos_operator.stream import events as e
from aos_operator.stream.terms import CloseReason
from tests.runs import run
from tests.unit.controller.settings import LINK, SETTINGS
from tests.unit.journals import record_of, released, started

UNREACHABLE = "node.kubernetes.io/unreachable"
WAITING = released("a")
WORKING = [*WAITING, *started("a", at=10)]


@pytest.mark.parametrize(
    ("of_run", "seconds"),
    [
        ([], 60),
        ([{"operator": "Exists"}], 60),
        ([{"key": UNREACHABLE, "operator": "Exists", "effect": "NoSchedule"}], 60),
        ([{"key": UNREACHABLE, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 600}], 600),
    ],
)
def test_a_pod_stays_on_a_dead_node_for_a_minute_unless_its_run_names_that_taint(of_run, seconds):
    plan = validate_manifest(run(pod={"tolerations": of_run}))
    sandbox = agent_sandbox(plan, ["a"], 60)
    pod = pod_manifest({"labels": {}}, plan.spec, sandbox, SETTINGS, LINK, PodNetwork("", {}, ""), None)
    matching = (it for it in pod["spec"]["tolerations"] if it.get("key", UNREACHABLE) == UNREACHABLE)
    assert next(matching).get("tolerationSeconds") == seconds


def test_a_pod_evicted_from_a_dead_node_names_the_node():
    condition = {"type": "DisruptionTarget", "status": "True", "reason": "DeletionByTaintManager"}
    pod = {"metadata": {"deletionTimestamp": "now"}, "spec": {"nodeName": "n7"}}
    with pytest.raises(InfrastructureError, match="node n7 stopped answering") as fault:
        check_pod(pod | {"status": {"conditions": [condition]}}, linked=True, agent_has_run=True)
    assert fault.value.reason == "NodeLost"


def stall(events, reason, silent_seconds, time_limit=1000.0):
    record = record_of(*events, time_limit=time_limit)
    check_stall(record, record.tasks["a"], InfrastructureError(reason, "it is gone"), silent_seconds, now=200)


@pytest.mark.parametrize(("silent_seconds", "held_up"), [(120, 115), (math.inf, 190)])
def test_a_silent_pod_that_held_up_its_stream_ends_the_try(silent_seconds, held_up):
    with pytest.raises(InfrastructureError, match=f"'a' was held up for {held_up}s: it is gone"):
        stall(WORKING, "NodeLost", silent_seconds)


def test_other_losses_of_a_pod_concern_only_its_task():
    stall(WORKING, "PodDeleted", 5)
    stall(WAITING, "NodeLost", 120)
    stall(WORKING, "ErrImagePull", math.inf)
    stall(WORKING, "NodeLost", 120, time_limit=12_000.0)
    stall([*WORKING, e.Closed(at=80, reason=CloseReason.ALL_ENDED)], "NodeLost", 120)
