"""Explains why one of the chart's Deployments is not ready, and how to fix it.

These functions do no I/O. rollout.py reads the objects and passes them in.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from aos_operator.errors import indented

Object = dict[str, Any]

NO_STORAGE_CLASS_FIX = (
    "Name a class from `kubectl get storageclass` with --set store.storageClassName=NAME,"
    " or set store.existingClaim or store.s3.bucket."
)
_PULL_REASONS = ("ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName")
_START_REASONS = ("CreateContainerConfigError", "CreateContainerError")
_REVISION = "deployment.kubernetes.io/revision"
_TEMPLATE_HASH = "pod-template-hash"
_LOG_LINES = 25


class BlockerKind(Enum):
    ABSENT = auto()
    REJECTED = auto()
    NO_STORAGE = auto()
    PULL = auto()
    CANNOT_START = auto()
    CRASH = auto()
    UNREADY = auto()
    PENDING = auto()


# How long to wait for each kind of blocker to clear. A failed pull or a rejected pod may succeed when
# retried. Kinds that are not listed have no timeout: they may only be slow, as when a node is being added.
_TIMEOUT_SECONDS = {
    BlockerKind.CRASH: 0,
    BlockerKind.CANNOT_START: 5,
    BlockerKind.ABSENT: 15,
    BlockerKind.REJECTED: 15,
    BlockerKind.PULL: 20,
    BlockerKind.NO_STORAGE: 30,
}


@dataclass(frozen=True)
class Blocker:
    """The reason why a Deployment is not ready."""

    kind: BlockerKind
    cause: str
    fix: str
    pod: str = ""

    @property
    def timeout(self) -> float:
        """How many seconds it is worth waiting for this blocker to clear."""
        return _TIMEOUT_SECONDS.get(self.kind, math.inf)


@dataclass(frozen=True)
class DeploymentState:
    """A Deployment and the related objects that can explain its problems."""

    namespace: str
    name: str
    deployment: Object  # empty if there is none
    pods: Sequence[Object] = ()  # only those of the current pod template
    claim: Object | None = None  # None if the Deployment uses no claim; empty if the claim is missing
    events: Sequence[Object] = ()  # only warnings
    context: str = ""  # " --context NAME" or "", for the kubectl commands in fixes

    @property
    def scope(self) -> str:
        return f"-n {self.namespace}{self.context}"


def is_rolled_out(deployment: Object) -> bool:
    status, wanted = deployment.get("status", {}), deployment.get("spec", {}).get("replicas", 1)
    return is_observed(deployment) and all(
        status.get(count) == wanted for count in ("replicas", "updatedReplicas", "readyReplicas")
    )


def is_ready(pod: Object) -> bool:
    return bool(container_status(pod).get("ready")) and "deletionTimestamp" not in pod["metadata"]


def is_failing(pod: Object) -> bool:
    """Whether the pod cannot start or keeps crashing. One crash is tolerated: its restart is immediate."""
    container = container_status(pod)
    container_state = container.get("state", {})
    if container_state.get("waiting", {}).get("reason") in (*_PULL_REASONS, *_START_REASONS):
        return True
    return container.get("restartCount", 0) > 0 and "running" not in container_state


def container_status(pod: Object) -> Object:
    return dict(next(iter(pod.get("status", {}).get("containerStatuses", [])), {}))


def claim_name(deployment: Object) -> str | None:
    volumes = deployment["spec"]["template"]["spec"].get("volumes", [])
    claims = (it["persistentVolumeClaim"]["claimName"] for it in volumes if "persistentVolumeClaim" in it)
    return next(claims, None)


def current_pods(deployment: Object, replica_sets: Sequence[Object], pods: Sequence[Object]) -> list[Object]:
    """Return the pods of the current template. Older pods' failures may be what an upgrade is fixing."""

    def revision(obj: Object) -> Any:
        return obj["metadata"].get("annotations", {}).get(_REVISION)

    newest = [it for it in replica_sets if is_observed(deployment) and revision(it) == revision(deployment)]
    hashes = {it["metadata"]["labels"][_TEMPLATE_HASH] for it in newest}
    live = (pod for pod in pods if "deletionTimestamp" not in pod["metadata"])
    return [pod for pod in live if pod["metadata"]["labels"].get(_TEMPLATE_HASH) in hashes]


def find_blocker(state: DeploymentState) -> Blocker | None:
    if not state.deployment:
        return Blocker(BlockerKind.ABSENT, f"There is no Deployment {state.name} in {state.namespace}.", "")
    if is_rolled_out(state.deployment):
        return None
    if state.deployment["spec"].get("replicas") == 0:
        fix = f"kubectl scale {state.scope} deployment/{state.name} --replicas=1"
        return Blocker(BlockerKind.ABSENT, "It is scaled to 0.", fix)
    if unavailable_message := _condition(state.deployment, "ReplicaFailure", "True"):
        fix = f"Lift that limit on namespace {state.namespace}, or change the chart's values to meet it."
        return Blocker(BlockerKind.REJECTED, f"The API server rejects its pod: {unavailable_message}", fix)
    if found := _claim_blocker(state):
        return found
    unready = sorted((pod for pod in state.pods if not is_ready(pod)), key=is_failing, reverse=True)
    if unready:
        return _pod_blocker(unready[0], state)
    hint = f"See: kubectl describe {state.scope} deployment/{state.name}"
    return Blocker(BlockerKind.PENDING, "Its pods are still being replaced.", hint)


def _claim_blocker(state: DeploymentState) -> Blocker | None:
    if state.claim is None or state.claim.get("status", {}).get("phase") == "Bound":
        return None
    name = claim_name(state.deployment)
    if not state.claim:
        fix = "Create it, or correct store.existingClaim."
        return Blocker(BlockerKind.NO_STORAGE, f"There is no claim {name} in {state.namespace}.", fix)
    if not state.claim["spec"].get("storageClassName"):
        cause = f"The claim {name} has no volume, and the cluster has no default StorageClass to make one."
        return Blocker(BlockerKind.NO_STORAGE, cause, NO_STORAGE_CLASS_FIX)
    if warning := _last_warning(state, state.claim):
        fix = (
            "Fix that. A claim's class cannot change, so to choose another first run:"
            f" kubectl delete pvc {state.scope} {name}"
        )
        kind = BlockerKind.NO_STORAGE if "not found" in warning else BlockerKind.PENDING
        return Blocker(kind, f"The claim {name} gets no volume: {warning}", fix)
    return None  # Most classes bind only once the pod is scheduled, so look at the pod.


def _pod_blocker(pod: Object, state: DeploymentState) -> Blocker:
    name, container = pod["metadata"]["name"], container_status(pod)
    container_state, pod_args = container.get("state", {}), f"{state.scope} {name}"
    waiting = container_state.get("waiting", {})
    if waiting.get("reason") in _PULL_REASONS:
        image = pod["spec"]["containers"][0]["image"]
        cause = f"The node cannot pull {image}: {waiting.get('message', waiting['reason'])}"
        fix = (
            "Check the name, and that the nodes can reach that registry. If it needs a login, make a Secret"
            f" with `kubectl create secret docker-registry {state.scope}`"
            " and add --set 'image.pullSecrets={NAME}'."
        )
        return Blocker(BlockerKind.PULL, cause, fix, name)
    if waiting.get("reason") in _START_REASONS:
        fix = f"Create what is missing in {state.namespace}, or correct the value that names it."
        return Blocker(
            BlockerKind.CANNOT_START, f"Its container cannot start: {waiting.get('message')}", fix, name
        )
    if is_failing(pod):
        return _crash_blocker(
            container_state.get("terminated") or container.get("lastState", {}).get("terminated", {}),
            pod_args,
        )
    if "running" in container_state:
        return Blocker(
            BlockerKind.UNREADY, "It runs, but is not ready.", f"See: kubectl logs {pod_args}", name
        )
    if unschedulable := _condition(pod, "PodScheduled", "False"):
        fix = "Free capacity on a node, or change the values resources, nodeSelector or tolerations."
        return Blocker(BlockerKind.PENDING, f"Its pod cannot be scheduled: {unschedulable}", fix, name)
    warning = _last_warning(state, pod)
    cause = f"Its pod has not started: {warning}" if warning else "Its pod is starting."
    return Blocker(BlockerKind.PENDING, cause, f"See: kubectl describe pod {pod_args}", name)


def _crash_blocker(terminated: Object, pod_args: str) -> Blocker:
    # The chart's terminationMessagePolicy puts the end of the log in this message.
    log, fix = (
        terminated.get("message", ""),
        f"Fix what the log names. For all of it: kubectl logs {pod_args}",
    )
    if terminated.get("reason") == "OOMKilled":
        fix = "It ran out of memory. Raise the value resources.limits.memory."
    elif "exec format error" in log:
        fix = "The image is for another architecture. Set the value nodeSelector, or give an image that fits."
    cause = (
        f"It keeps crashing, with exit code {terminated.get('exitCode')}.\n{indented(log, lines=_LOG_LINES)}"
    )
    return Blocker(BlockerKind.CRASH, cause, fix)


def is_observed(deployment: Object) -> bool:
    """Whether the Deployment's controller has seen its latest spec."""
    observed = deployment.get("status", {}).get("observedGeneration")
    return observed is not None and bool(observed >= deployment["metadata"]["generation"])


def _condition(obj: Object, name: str, status: str) -> str | None:
    conditions = obj.get("status", {}).get("conditions", [])
    found = (it for it in conditions if (it["type"], it["status"]) == (name, status))
    return next((str(it.get("message") or it.get("reason")) for it in found), None)


def _last_warning(state: DeploymentState, about: Object) -> str:
    matching = [it for it in state.events if it["involvedObject"].get("uid") == about["metadata"]["uid"]]
    return (
        str(max(matching, key=lambda it: it.get("lastTimestamp") or "").get("message", ""))
        if matching
        else ""
    )
