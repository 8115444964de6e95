"""Why a Deployment of the chart is not ready, judged from what the API server shows of it."""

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
_PULL_WAITS = ("ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName")
_START_WAITS = ("CreateContainerConfigError", "CreateContainerError")
_REVISION = "deployment.kubernetes.io/revision"
_TEMPLATE_HASH = "pod-template-hash"
_LOG_LINES = 25


class Kind(Enum):
    ABSENT = auto()
    REFUSED = auto()
    NO_STORAGE = auto()
    PULL = auto()
    CANNOT_START = auto()
    CRASH = auto()
    UNREADY = auto()
    PENDING = auto()


# Seconds. A pull or a refusal may pass at the next try. The rest may be only slow, as when a node is added.
_PATIENCE = {Kind.CRASH: 0, Kind.CANNOT_START: 5, Kind.ABSENT: 15, Kind.REFUSED: 15, Kind.PULL: 20}
_PATIENCE |= {Kind.NO_STORAGE: 30}


@dataclass(frozen=True)
class Obstacle:
    kind: Kind
    cause: str
    fix: str
    pod: str = ""

    @property
    def patience(self) -> float:
        """For how long it is worth waiting for this to pass."""
        return _PATIENCE.get(self.kind, math.inf)


@dataclass(frozen=True)
class View:
    namespace: str
    name: str
    deployment: Object  # empty if there is none
    pods: Sequence[Object] = ()  # of its present template
    claim: Object | None = None  # None if it uses none, empty if it is missing
    events: Sequence[Object] = ()  # only warnings
    context: str = ""  # kubectl's option for this cluster, with a space before it

    @property
    def scope(self) -> str:
        return f"-n {self.namespace}{self.context}"


def is_rolled_out(deployment: Object) -> bool:
    status, wanted = deployment.get("status", {}), deployment.get("spec", {}).get("replicas", 1)
    return is_seen(deployment) and all(
        status.get(count) == wanted for count in ("replicas", "updatedReplicas", "readyReplicas")
    )


def is_ready(pod: Object) -> bool:
    return bool(container_status(pod).get("ready")) and "deletionTimestamp" not in pod["metadata"]


def is_failing(pod: Object) -> bool:
    """One crash is forgiven, since the first restart comes at once."""
    container = container_status(pod)
    state = container.get("state", {})
    if state.get("waiting", {}).get("reason") in (*_PULL_WAITS, *_START_WAITS):
        return True
    return container.get("restartCount", 0) > 0 and "running" not in state


def container_status(pod: Object) -> Object:
    return dict(next(iter(pod.get("status", {}).get("containerStatuses", [])), {}))


def claim_name(deployment: Object) -> str | None:
    volumes = deployment["spec"]["template"]["spec"].get("volumes", [])
    claims = (it["persistentVolumeClaim"]["claimName"] for it in volumes if "persistentVolumeClaim" in it)
    return next(claims, None)


def present_pods(deployment: Object, replica_sets: Sequence[Object], pods: Sequence[Object]) -> list[Object]:
    """The failures of an earlier template's pods are what an upgrade is there to mend."""

    def revision(of: Object) -> Any:
        return of["metadata"].get("annotations", {}).get(_REVISION)

    newest = [it for it in replica_sets if is_seen(deployment) and revision(it) == revision(deployment)]
    hashes = {it["metadata"]["labels"][_TEMPLATE_HASH] for it in newest}
    staying = (pod for pod in pods if "deletionTimestamp" not in pod["metadata"])
    return [pod for pod in staying if pod["metadata"]["labels"].get(_TEMPLATE_HASH) in hashes]


def obstacle(view: View) -> Obstacle | None:
    if not view.deployment:
        return Obstacle(Kind.ABSENT, f"There is no Deployment {view.name} in {view.namespace}.", "")
    if is_rolled_out(view.deployment):
        return None
    if view.deployment["spec"].get("replicas") == 0:
        fix = f"kubectl scale {view.scope} deployment/{view.name} --replicas=1"
        return Obstacle(Kind.ABSENT, "It is scaled to 0.", fix)
    if refusal := _condition(view.deployment, "ReplicaFailure", "True"):
        fix = f"Lift that limit on namespace {view.namespace}, or change the chart's values to meet it."
        return Obstacle(Kind.REFUSED, f"The API server refuses its pod: {refusal}", fix)
    if found := _of_claim(view):
        return found
    unready = sorted((pod for pod in view.pods if not is_ready(pod)), key=is_failing, reverse=True)
    if unready:
        return _of_pod(unready[0], view)
    look = f"See: kubectl describe {view.scope} deployment/{view.name}"
    return Obstacle(Kind.PENDING, "Its pods are still being replaced.", look)


def _of_claim(view: View) -> Obstacle | None:
    if view.claim is None or view.claim.get("status", {}).get("phase") == "Bound":
        return None
    name = claim_name(view.deployment)
    if not view.claim:
        fix = "Create it, or correct store.existingClaim."
        return Obstacle(Kind.NO_STORAGE, f"There is no claim {name} in {view.namespace}.", fix)
    if not view.claim["spec"].get("storageClassName"):
        cause = f"The claim {name} has no volume, and the cluster has no default StorageClass to make one."
        return Obstacle(Kind.NO_STORAGE, cause, NO_STORAGE_CLASS_FIX)
    if warning := _last_warning(view, view.claim):
        fix = (
            "Mend that. A claim's class cannot change, so to choose another first run:"
            f" kubectl delete pvc {view.scope} {name}"
        )
        kind = Kind.NO_STORAGE if "not found" in warning else Kind.PENDING
        return Obstacle(kind, f"The claim {name} gets no volume: {warning}", fix)
    return None  # Most classes wait for the pod to be placed, so the pod has the answer.


def _of_pod(pod: Object, view: View) -> Obstacle:
    name, container = pod["metadata"]["name"], container_status(pod)
    state, which = container.get("state", {}), f"{view.scope} {name}"
    waiting = state.get("waiting", {})
    if waiting.get("reason") in _PULL_WAITS:
        image = pod["spec"]["containers"][0]["image"]
        cause = f"The node cannot pull {image}: {waiting.get('message', waiting['reason'])}"
        fix = (
            "Check the name, and that the nodes can reach that registry. If it needs a login, make a Secret"
            f" with `kubectl create secret docker-registry {view.scope}`"
            " and add --set 'image.pullSecrets={NAME}'."
        )
        return Obstacle(Kind.PULL, cause, fix, name)
    if waiting.get("reason") in _START_WAITS:
        fix = f"Create what is missing in {view.namespace}, or correct the value that names it."
        return Obstacle(Kind.CANNOT_START, f"Its container cannot start: {waiting.get('message')}", fix, name)
    if is_failing(pod):
        return _crash(state.get("terminated") or container.get("lastState", {}).get("terminated", {}), which)
    if "running" in state:
        return Obstacle(Kind.UNREADY, "It runs, but is not ready.", f"See: kubectl logs {which}", name)
    if unplaced := _condition(pod, "PodScheduled", "False"):
        fix = "Make room on a node, or change the values resources, nodeSelector or tolerations."
        return Obstacle(Kind.PENDING, f"No node takes its pod: {unplaced}", fix, name)
    warning = _last_warning(view, pod)
    cause = f"Its pod has not started: {warning}" if warning else "Its pod is starting."
    return Obstacle(Kind.PENDING, cause, f"See: kubectl describe pod {which}", name)


def _crash(end: Object, which: str) -> Obstacle:
    # The chart has the kubelet put the end of the log in the message.
    log, fix = end.get("message", ""), f"Mend what the log names. For all of it: kubectl logs {which}"
    if end.get("reason") == "OOMKilled":
        fix = "It ran out of memory. Raise the value resources.limits.memory."
    elif "exec format error" in log:
        fix = "The image is for another architecture. Set the value nodeSelector, or give an image that fits."
    cause = f"It keeps crashing, with exit code {end.get('exitCode')}.\n{indented(log, lines=_LOG_LINES)}"
    return Obstacle(Kind.CRASH, cause, fix)


def is_seen(deployment: Object) -> bool:
    seen = deployment.get("status", {}).get("observedGeneration")
    return seen is not None and bool(seen >= deployment["metadata"]["generation"])


def _condition(of: Object, name: str, status: str) -> str | None:
    conditions = of.get("status", {}).get("conditions", [])
    found = (it for it in conditions if (it["type"], it["status"]) == (name, status))
    return next((str(it.get("message") or it.get("reason")) for it in found), None)


def _last_warning(view: View, about: Object) -> str:
    its = [it for it in view.events if it["involvedObject"].get("uid") == about["metadata"]["uid"]]
    return str(max(its, key=lambda it: it.get("lastTimestamp") or "").get("message", "")) if its else ""
