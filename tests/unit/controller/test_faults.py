import pytest
from msgspec.structs import replace

from aos_operator.controller.kube.client import ApiError
from aos_operator.controller.trial import faults
from aos_operator.store.errors import CorruptDataError, StoreError
from aos_operator.stream import events as e
from aos_operator.stream.terms import Grade, Outcome
from tests.unit.journals import record_of, released, started

OOM = {"terminated": {"reason": "OOMKilled", "exitCode": 137}}
LOSS = e.SandboxLost(at=1, message="it ended", exited=True)


def pod(proctor=None, sandbox=None, **status):
    states = {"proctor": proctor or {"running": {}}, "sandbox": sandbox or {"running": {}}}
    containers = [{"name": name, "state": state} for name, state in states.items()]
    return {"metadata": {}, "status": {"containerStatuses": containers} | status}


@pytest.mark.parametrize(
    ("state", "reason"),
    [
        (None, "PodDeleted"),
        (pod(sandbox=OOM) | {"metadata": {"deletionTimestamp": "now"}}, "PodDeleted"),
        (pod(reason="Evicted", message="The node was low on resource: ephemeral-storage."), "Evicted"),
        (
            pod(conditions=[{"type": "DisruptionTarget", "status": "True", "reason": "Preempted"}]),
            "Preempted",
        ),
        (pod(sandbox={"waiting": {"reason": "ErrImagePull", "message": "x: not found"}}), "ErrImagePull"),
        (pod(sandbox={"waiting": {"reason": "InvalidImageName"}}), "InvalidImageName"),
        (pod(proctor=OOM, sandbox=OOM), "ProctorDied"),
    ],
)
def test_what_befalls_a_pod_from_outside_is_not_the_agents_fault(state, reason):
    with pytest.raises(faults.InfrastructureError) as fault:
        faults.check_pod(state, linked=True, agent_has_run=True)
    assert fault.value.reason == reason


def test_a_node_without_the_desktop_image_is_told_how_to_get_it():
    message = 'Container image "aos-operator/desktop:local" is not present with pull policy of Never'
    state = pod(sandbox={"waiting": {"reason": "ErrImageNeverPull", "message": message}})
    with pytest.raises(faults.InfrastructureError, match="aosctl install --desktop") as fault:
        faults.check_pod(state, linked=False, agent_has_run=False)
    assert faults.is_image_unusable(fault.value)


@pytest.mark.parametrize("reason", ["ErrImagePull", "ImagePullBackOff"])
def test_a_pull_that_may_yet_work_is_waited_for(reason):
    pulling = pod(sandbox={"waiting": {"reason": reason, "message": "429 Too Many Requests"}})
    assert faults.check_pod(pulling, linked=False, agent_has_run=False) is pulling
    assert faults.failing_pull(pulling) == (reason, "the sandbox cannot start: 429 Too Many Requests")


@pytest.mark.parametrize(
    ("error", "failures", "seconds", "should_give_up"),
    [
        (CorruptDataError("line 9"), 1, 0, True),
        (KeyError("a bug"), 2, 0, False),
        (KeyError("a bug"), 3, 0, True),
        (ApiError(422, "invalid"), 3, 0, True),
        (ApiError(503, "down"), 50, 3000, False),
        (StoreError("full"), 50, 3000, False),
        (StoreError("full"), 70, 4000, True),
    ],
)
def test_no_error_is_retried_for_ever(error, failures, seconds, should_give_up):
    assert faults.should_give_up(error, failures, seconds, timeout=3600) is should_give_up


def test_a_kubelet_whose_cache_is_behind_is_waited_for():
    waiting = {"reason": "CreateContainerConfigError", "message": "failed to sync secret cache: timed out"}
    slow = pod(proctor={"waiting": waiting})
    assert faults.check_pod(slow, linked=False, agent_has_run=False) is slow


def exited(code, message=""):
    return {"terminated": {"reason": "Error", "exitCode": code, "message": message}}


@pytest.mark.parametrize(
    ("state", "loss", "agent_has_run", "expected"),
    [
        (OOM, LOSS, True, Outcome.OUT_OF_MEMORY),
        (None, replace(LOSS, exited=False), True, Outcome.SANDBOX_BROKEN),
        (OOM, LOSS, False, "SandboxUnusable"),
        (OOM, replace(LOSS, node_short_of_memory=True), True, "NodeOutOfMemory"),
        (exited(137), LOSS, True, "SandboxKilled"),
        (exited(255), LOSS, False, "SandboxKilled"),
        (OOM, replace(LOSS, container="pristine-1"), True, "SandboxKilled"),
    ],
)
def test_an_agent_is_blamed_only_for_memory_and_for_silence(state, loss, agent_has_run, expected):
    blame = faults.blame_for_loss(pod(sandbox=state), loss, agent_has_run=agent_has_run)
    assert (blame.reason if isinstance(blame, faults.InfrastructureError) else blame.outcome) == expected


@pytest.mark.parametrize(
    ("state", "reason"),
    [
        (exited(2), "SandboxDidNotStart"),
        (exited(137), "SandboxKilled"),
        (exited(128, "stat /aos/bin/aos-init: no such file or directory"), "SupervisorMissing"),
    ],
)
def test_a_sandbox_that_never_connected_is_judged_once_its_proctor_runs(state, reason):
    early = pod(proctor={"waiting": {"reason": "ImagePullBackOff"}}, sandbox=state)
    assert faults.check_pod(early, linked=False, agent_has_run=False) is early
    with pytest.raises(faults.InfrastructureError) as fault:
        faults.check_pod(pod(sandbox=state), linked=False, agent_has_run=False)
    assert fault.value.reason == reason


def test_a_lost_sandbox_takes_every_ungraded_task_with_it():
    record = record_of(
        *(event for task in ("graded", "ended", "running") for event in released(task) + started(task)),
        *released("waiting"),
        *(e.Ended(at=1, task=task, outcome=Outcome.COMPLETED, message="") for task in ("graded", "ended")),
        e.Graded(at=2, task="graded", grade=Grade.GRADED, reward=1),
    )
    destruction = faults.SandboxDestroyedError(Outcome.OUT_OF_MEMORY, "killed")
    for event in list(faults.forfeits(record.tasks.values(), destruction, 3, grading=False)):
        record.apply(event)
    assert {task.id: (task.outcome, task.reward) for task in record.tasks.values()} == {
        "graded": ("Completed", 1),
        "ended": ("OutOfMemory", 0),
        "running": ("OutOfMemory", 0),
        "waiting": ("NeverStarted", 0),
    }


def test_under_gvisor_an_agent_can_kill_its_supervisor_or_its_whole_pod():
    killed = pod(sandbox={"terminated": {"reason": "Error", "exitCode": 137}})
    blame = faults.blame_for_loss(killed, LOSS, agent_has_run=True, is_gvisor=True)
    assert blame.outcome is Outcome.SANDBOX_BROKEN
    early = faults.blame_for_loss(killed, LOSS, agent_has_run=False, is_gvisor=True)
    assert early.reason == faults.SANDBOX_KILLED
    with pytest.raises(faults.PodOutOfMemoryError):
        faults.check_pod(pod(proctor=OOM, sandbox=OOM), linked=True, agent_has_run=True, is_gvisor=True)
    with pytest.raises(faults.InfrastructureError):
        faults.check_pod(pod(proctor=OOM, sandbox=OOM), linked=True, agent_has_run=False, is_gvisor=True)
