"""Decides from a pod's status whether a failure is the infrastructure's or the agent's.

The first makes the try invalid, and the second scores 0. An agent must never gain by breaking something.
"""

import re
from collections.abc import Iterable, Iterator
from http import HTTPStatus

from msgspec.structs import replace

from aos_operator.controller.conditions import Reason
from aos_operator.controller.kube.client import ApiError
from aos_operator.controller.kube.objects import Object, is_being_deleted
from aos_operator.controller.pods.admission import POD_ALTERED, POD_REJECTED
from aos_operator.controller.pods.containers import INSTALLER, PROCTOR
from aos_operator.planning.sandboxes import BUNDLE, POLICY_CONTAINER
from aos_operator.protocol.pod_layout import SUPERVISOR, UNKNOWN_IMAGE_ADVICE
from aos_operator.store.errors import CorruptDataError, StoreError
from aos_operator.stream.events import Ended, Event, SandboxLost
from aos_operator.stream.queue import destroyed_result, exclusion_events, loss_outcome, never_started
from aos_operator.stream.task_record import TaskRecord
from aos_operator.stream.terms import Cause, CloseReason, Grade, Outcome
from aos_operator.stream.text import last_line, one_line
from aos_operator.suites.task import DESKTOP_IMAGE

_STILL_STARTING = ("ContainerCreating", "PodInitializing")
PULL_ERRORS = ("ErrImagePull", "ImagePullBackOff", "RegistryUnavailable")
_NOT_ON_NODE = "ErrImageNeverPull"  # an image that aosctl builds, which is never pulled
# Registry responses that another pull would not change.
_PULL_DENIED = re.compile("not found|manifest unknown|access denied|unauthorized|forbidden", re.IGNORECASE)
_KUBELET_IS_BEHIND = "failed to sync"  # its cache of Secrets or ConfigMaps is behind; it retries
# The kubelet's messages when the sandbox exceeds its own storage limit, as opposed to the node running short.
# It checks the pod's total first, which is the sandbox's limit plus the proctor's generous one.
_OVER_OWN_STORAGE = re.compile(
    "exceeds the total limit of containers"
    f"|Container (?!{PROCTOR} )(?P<container>\\S+) exceeded its local ephemeral"
)


# Until set-up has worked once in a run, these mean that its spec is wrong, and no retry would help.
FATAL_BEFORE_FIRST_SUCCESS = (
    Cause.AGENT_UNUSABLE,
    Cause.INPUT_MISSING,
    Cause.MODEL_REFUSED,
    Cause.NETWORK_NOT_ENFORCED,
    Cause.POD_LIMITS_IGNORED,
    POD_REJECTED,
    POD_ALTERED,
    Cause.POLICY_FAILED,  # also afterwards
)


# Faults of one task's own image or set-up, which its pod would meet in any try of its stream.
PERMANENT_TASK_FAULTS = (
    *(Cause.SANDBOX_UNUSABLE, Cause.AGENT_UNUSABLE, Cause.INPUT_MISSING, POD_REJECTED, POD_ALTERED),
    *(*PULL_ERRORS, _NOT_ON_NODE, "InvalidImageName", "CreateContainerError", "SandboxDidNotStart"),
)
NO_CAPACITY = "NoCapacity"
NODE_LOST = "NodeLost"
SANDBOX_KILLED = "SandboxKilled"
_KILLED = 128 + 9
OPERATOR_ERROR = "OperatorError"
# How many times a driver tries after an unexpected error, which is most likely a bug.
MAX_UNKNOWN_FAILURES = 3
_INVALID_REQUEST = (
    HTTPStatus.BAD_REQUEST,
    HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
    HTTPStatus.UNPROCESSABLE_ENTITY,
)


def should_give_up(error: BaseException, failures: int, failing_seconds: float, timeout: float) -> bool:
    """Whether a driver should end its trial after an error.

    An outage is waited out for `timeout`, which is as long as pods keep their results.
    """
    if is_outage(error):
        return failing_seconds > timeout
    return isinstance(error, CorruptDataError) or failures >= MAX_UNKNOWN_FAILURES


def is_outage(error: BaseException) -> bool:
    """Whether an error is a failure of the API server, the store or the network that may pass."""
    if isinstance(error, ApiError):
        return error.status not in _INVALID_REQUEST
    return isinstance(error, StoreError | OSError) and not isinstance(error, CorruptDataError)


class InfrastructureError(Exception):
    """A failure that the agent did not cause. The try is invalid, and the trial may be run again."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(one_line(message))
        self.reason = str(reason)


class SandboxDestroyedError(Exception):
    """The agent destroyed its sandbox. Ungraded tasks score 0, and nothing is retried."""

    def __init__(self, outcome: Outcome, message: str, container: str = "") -> None:
        """`container` is the one to blame for an eviction, if the kubelet names it."""
        super().__init__(one_line(message))
        self.outcome = outcome
        self.container = container


class PodOutOfMemoryError(SandboxDestroyedError):
    """The proctor was killed with the sandbox, so that nothing is left of the tasks that had ended."""

    def __init__(self) -> None:
        super().__init__(Outcome.OUT_OF_MEMORY, "the kernel killed the whole pod at its memory limit")


def check_pod(
    pod: Object | None, *, linked: bool, agent_has_run: bool, model_secret: str = "", is_gvisor: bool = False
) -> Object:
    """Returns the pod, or raises if it has failed for good.

    `linked` means that the proctor has sent events. From then on it reports the sandbox's end itself.
    """
    disruption = _condition(pod, "DisruptionTarget", "True") if pod else None
    if pod and disruption and disruption.code == "DeletionByTaintManager":
        message = f"node {pod['spec']['nodeName']} stopped answering, or was tainted NoExecute"
        raise InfrastructureError(NODE_LOST, message)
    if pod is None or is_being_deleted(pod):
        raise InfrastructureError("PodDeleted", "the sandbox's pod was deleted")
    status = pod.get("status", {})
    over = _OVER_OWN_STORAGE.search(status.get("message", "")) if status.get("reason") == "Evicted" else None
    if over and agent_has_run:
        message = "the sandbox wrote more than machine.storage"
        raise SandboxDestroyedError(Outcome.OUT_OF_DISK, message, over["container"] or "")
    if status.get("reason"):
        raise InfrastructureError(
            status["reason"], f"the pod failed: {status.get('message', status['reason'])}"
        )
    if disruption:
        raise InfrastructureError(disruption.code, f"the pod was disrupted: {disruption.message}")
    states = _states(pod, "initContainerStatuses", "containerStatuses")
    if (bundle_copy := states.get(BUNDLE, {}).get("terminated")) and bundle_copy["exitCode"] != 0:
        raise InfrastructureError(
            Cause.AGENT_UNUSABLE, f"copying /opt/agent from agent.image {_describe_exit(bundle_copy)}"
        )
    for name, state in states.items():
        waiting = state.get("waiting")
        if waiting and (_KUBELET_IS_BEHIND in waiting.get("message", "") or _is_retrying_pull(waiting)):
            continue
        if name == PROCTOR and waiting and waiting.get("reason") == "CreateContainerConfigError":
            raise _missing_secret(waiting.get("message", ""), model_secret)
        if name == BUNDLE and waiting and waiting.get("reason") == _NOT_ON_NODE:
            fix = "run `aosctl agent build`, or push the bundle to a registry and name it in agent.image"
            message = f"the node lacks the agent's bundle; {fix}. {waiting.get('message', '')}"
            raise InfrastructureError(Cause.AGENT_UNUSABLE, message)
        if waiting and waiting.get("reason") == _NOT_ON_NODE:
            raise _missing_image(name, waiting.get("message", ""))
        if waiting and waiting.get("reason", _STILL_STARTING[0]) not in _STILL_STARTING:
            raise InfrastructureError(
                waiting["reason"], f"the {name} cannot start: {waiting.get('message', '')}"
            )
    if ended := states.get(PROCTOR, {}).get("terminated"):
        # Under gVisor a pod is one process, with one limit on its memory.
        if is_gvisor and agent_has_run and ended.get("reason") == "OOMKilled":
            raise PodOutOfMemoryError
        raise InfrastructureError("ProctorDied", f"the proctor {_describe_exit(ended)}")
    # A sandbox cannot start before its supervisor is installed, so it is not judged until then.
    installer = states.get(PROCTOR, states.get(INSTALLER, {}))
    for name, state in states.items() if not linked and installer.keys() & {"running", "terminated"} else ():
        if name != BUNDLE and (ended := state.get("terminated")):
            raise _start_failure(pod, name, ended)
    return pod


def _start_failure(pod: Object, container: str, ended: Object) -> InfrastructureError:
    message = f"the {container} {_describe_exit(ended)}"
    if SUPERVISOR in ended.get("message", "") and "no such file" in ended["message"].lower():
        return InfrastructureError("SupervisorMissing", "the sandbox started before the proctor could")
    if ended["exitCode"] == _KILLED and ended.get("reason") != "OOMKilled":
        return InfrastructureError(SANDBOX_KILLED, message)
    advice = f"; as for its image, {UNKNOWN_IMAGE_ADVICE}" if relies_on_entrypoint(pod) else ""
    return InfrastructureError("SandboxDidNotStart", message + advice)


def policy_error(pod: Object, *, has_own_image: bool) -> str | None:
    """Returns what a Custom policy did to end its pod. Being killed from outside is not its doing."""
    ended = _container_state(pod, POLICY_CONTAINER).get("terminated")
    if not ended or pod["status"].get("reason") or _condition(pod, "DisruptionTarget", "True"):
        return None
    if ended.get("reason") == "OOMKilled":
        return "its container ran out of memory"
    # The runner exits with 0 when it is asked to stop, and 255 is what a runtime reports after a reboot.
    if has_own_image and 0 < ended["exitCode"] <= 128:
        return f"its image must have python3, version 3.9 or later, but it {_describe_exit(ended)}"
    return None


def is_image_unusable(fault: InfrastructureError) -> bool:
    """Whether another try would fail as this one did to pull or to start an image."""
    is_denied = fault.reason in PULL_ERRORS and not may_pull_later(fault.reason, str(fault))
    return is_denied or fault.reason in (_NOT_ON_NODE, "InvalidImageName", "CreateContainerError")


def relies_on_entrypoint(pod: Object) -> bool:
    """Whether the pod leaves it to the image's entrypoint to start the supervisor."""
    return any("command" not in it for it in pod.get("spec", {}).get("containers", []))


def check_pristine_container(pod: Object, name: str) -> bool:
    """Returns whether the container has started, or raises if it never will."""
    state = _container_state(pod, name)
    if (waiting := state.get("waiting")) and waiting.get("reason", _STILL_STARTING[0]) not in _STILL_STARTING:
        raise InfrastructureError(waiting["reason"], f"{name} cannot start: {waiting.get('message', '')}")
    if (ended := state.get("terminated")) and ended["exitCode"] != 0 and ended.get("reason") != "OOMKilled":
        raise InfrastructureError(SANDBOX_KILLED, f"{name} {_describe_exit(ended)}")
    return bool(state) and not waiting


def failing_pull(pod: Object) -> Reason | None:
    """Returns an image pull error that the kubelet will retry, if there is one."""
    for name, state in _states(pod, "initContainerStatuses", "containerStatuses").items():
        if _is_retrying_pull(waiting := state.get("waiting", {})):
            return Reason(
                waiting["reason"], one_line(f"the {name} cannot start: {waiting.get('message', '')}")
            )
    return None


def is_pulling(pod: Object, *, counts_retries: bool) -> bool:
    """Whether the kubelet may still get one of the pod's images."""
    if pod.get("status", {}).get("phase") in ("Succeeded", "Failed"):
        return False
    states = _states(pod, "containerStatuses").values()
    return not states or any(
        it.get("reason", _STILL_STARTING[0]) in _STILL_STARTING or (counts_retries and _is_retrying_pull(it))
        for it in (state["waiting"] for state in states if "waiting" in state)
    )


def may_be_from_mounting(reason: str, *, is_linked: bool) -> bool:
    """Whether an image volume could have caused the fault. Runtimes that lack them fail in many ways."""
    at_start = (
        *(
            "CreateContainerError",
            "CreateContainerConfigError",
            "RunContainerError",
            "ImageVolumeMountFailed",
        ),
        *("SandboxDidNotStart", "SlowStart", Cause.AGENT_UNUSABLE, POD_REJECTED, POD_ALTERED),
    )
    return reason == Cause.BUNDLE_NOT_MOUNTED or (reason in at_start and not is_linked)


def _is_retrying_pull(waiting: Object) -> bool:
    return may_pull_later(waiting.get("reason", ""), waiting.get("message", ""))


def may_pull_later(reason: str, message: str) -> bool:
    """Whether this is a failed pull that the registry has not refused, as in an outage."""
    return reason in PULL_ERRORS and not _PULL_DENIED.search(message)


def _missing_image(container: str, message: str) -> InfrastructureError:
    elsewhere = "run `aosctl install --desktop`" if DESKTOP_IMAGE in message else "put it in a registry"
    fix = f"`aosctl run` builds it for the embedded cluster; for another, {elsewhere}"
    return InfrastructureError(_NOT_ON_NODE, f"the {container} cannot start: {message}; {fix}")


def _missing_secret(message: str, model_secret: str) -> InfrastructureError:
    """Works out which setting names the missing Secret.

    The kubelet says `secret "NAME" not found`, or that a key is not `in Secret NAMESPACE/NAME`.
    """
    if model_secret and (f'secret "{model_secret}"' in message or message.endswith(f"/{model_secret}")):
        return InfrastructureError(Cause.MODEL_REFUSED, f"model.keySecretRef: {message}")
    return InfrastructureError(Cause.INPUT_MISSING, f"grading.envFrom or grading.judge: {message}")


def blame_for_loss(
    pod: Object, loss: SandboxLost, *, agent_has_run: bool, is_gvisor: bool = False
) -> InfrastructureError | SandboxDestroyedError:
    """Decides who caused the loss of a sandbox. Its pod passed `check_pod`, so no outside cause shows."""
    ended = _container_state(pod, loss.container).get("terminated", {})
    is_for_memory = ended.get("reason") == "OOMKilled"
    if is_for_memory and loss.node_short_of_memory:
        return InfrastructureError(
            Cause.NODE_OUT_OF_MEMORY, "the node ran out of memory, and killed the sandbox"
        )
    if loss.exited and not is_for_memory:
        # gVisor lets root kill a container's first process, which nothing on the node can do by itself.
        if is_gvisor and agent_has_run:
            return SandboxDestroyedError(Outcome.SANDBOX_BROKEN, "the sandbox's supervisor was killed")
        how = _describe_exit(ended) if ended else "lost its connection"
        return InfrastructureError(SANDBOX_KILLED, f"the sandbox {how}, which no agent can cause")
    if not agent_has_run:
        return InfrastructureError(Cause.SANDBOX_UNUSABLE, f"before any agent had run, {loss.message}")
    return SandboxDestroyedError(*loss_outcome(replace(loss, exited=is_for_memory)))


def forfeits(
    tasks: Iterable[TaskRecord], destruction: SandboxDestroyedError, at: float, *, grading: bool
) -> Iterator[Event]:
    """Yields the results of a destroyed sandbox's tasks. Its files are gone, so none can be graded."""
    for task in tasks:
        if task.grade is not None:
            continue
        if task.started is None:
            yield never_started(task.id, at, CloseReason.SANDBOX_LOST)
            continue
        if task.ended is None and not grading:
            yield Ended(at=at, task=task.id, outcome=destruction.outcome, message="")
        yield destroyed_result(task.id, at, destruction.outcome, str(destruction), in_grading=grading)


def eviction_results(
    tasks: Iterable[TaskRecord], culprit: str | None, destruction: SandboxDestroyedError, at: float
) -> Iterator[Event]:
    """Yields the results of a Pod machine that the kubelet ended for its files, or for those of `culprit`.

    The other tasks are excluded, since a real machine would not have lost them. The proctor may have taken
    the end of their containers for their own doing, so only a real grade stands.
    """
    who = f"task {culprit!r}" if culprit else "some task"
    for task in tasks:
        if task.id == culprit and task.started is not None:
            if task.ended is None:
                yield Ended(at=at, task=task.id, outcome=destruction.outcome, message="")
            yield destroyed_result(task.id, at, destruction.outcome, str(destruction))
        elif task.grade is not Grade.GRADED:
            message = f"its pod was evicted, since {who} wrote more than machine.storage"
            yield from exclusion_events(task, at, Cause.SANDBOX_LOST, message, permanent=True)


def pod_kill_results(
    tasks: Iterable[TaskRecord], destruction: PodOutOfMemoryError, at: float
) -> Iterator[Event]:
    """Yields the results of a pod that was killed whole.

    A task that was waiting for its grade is excluded, since on another runtime it would still get one.
    """
    tasks = list(tasks)
    is_grading = any(it.grading_started is not None for it in tasks)
    for task in tasks:
        if task.started is None or task.ended is None or task.grading_started is not None:
            yield from forfeits([task], destruction, at, grading=is_grading)
        elif task.grade is None:
            yield from exclusion_events(task, at, Cause.SANDBOX_LOST, str(destruction), permanent=True)


def unscheduled_reason(pod: Object) -> Reason | None:
    return _condition(pod, "PodScheduled", "False")


def has_started(pod: Object) -> bool:
    """Whether the pod has an address, and none of its containers is still to start."""
    states = _states(pod, "containerStatuses").values()
    return bool(states and pod["status"].get("podIP")) and all(
        it.keys() & {"running", "terminated"} for it in states
    )


def sandbox_has_ended(pod: Object, container: str) -> bool:
    return "terminated" in _container_state(pod, container)


def _condition(pod: Object, name: str, status: str) -> Reason | None:
    for condition in pod.get("status", {}).get("conditions", []):
        if (condition["type"], condition["status"]) == (name, status):
            return Reason(condition.get("reason", name), one_line(condition.get("message", "")))
    return None


def _states(pod: Object, *kinds: str) -> dict[str, Object]:
    return {it["name"]: it.get("state", {}) for kind in kinds for it in pod.get("status", {}).get(kind, [])}


def _container_state(pod: Object, container: str) -> Object:
    return _states(pod, "containerStatuses", "ephemeralContainerStatuses").get(container, {})


def _describe_exit(terminated: Object) -> str:
    output = last_line(terminated.get("message", "").encode(errors="replace"), 240)
    return f"ended with {terminated.get('reason', 'Error')}, code {terminated['exitCode']}" + (
        f": {output}" if output else ""
    )
