"""Interprets the API server's response to a new pod: why it was rejected, or how admission changed it."""

import json
import re
from collections.abc import Iterator
from decimal import Decimal
from http import HTTPStatus
from typing import Any, NamedTuple

from aos_operator.api.units import parse_bytes, parse_millicores, parse_quantity
from aos_operator.controller.conditions import Reason
from aos_operator.controller.kube.client import ApiError, is_namespace_deleted
from aos_operator.controller.kube.objects import Object
from aos_operator.planning.sandboxes import MIN_HELPER_STORAGE, ContainerSpec, SandboxSpec
from aos_operator.stream.terms import ZERO_SIZE, Cause, Size
from aos_operator.stream.text import one_line

# A change to one of these makes the sandbox a different machine, or breaks its isolation.
_POD_FIELDS = (
    *("hostNetwork", "hostPID", "hostIPC", "shareProcessNamespace"),
    *("serviceAccountName", "automountServiceAccountToken", "restartPolicy", "runtimeClassName"),
)
_CONTAINER_FIELDS = ("command", "args")
_VOLUME_OWNERSHIP = ("fsGroup", "fsGroupChangePolicy", "supplementalGroups", "seLinuxOptions")
_PRIVILEGED_VOLUME_TYPES = {"secret", "projected", "hostPath", "csi"}
_STORAGE = "ephemeral-storage"
# A proctor's memory must hold the child process that parses an agent's files. Its CPU must cover its request.
_HELPER_NEEDS = {"memory": "512Mi", _STORAGE: MIN_HELPER_STORAGE}
_AUTOPILOT_ANNOTATION = "autopilot.gke.io/resource-adjustment"

_EXEMPT = "exempt pods labelled app.kubernetes.io/managed-by=aos-operator from it"
_RESERVE_STORAGE = "set machine.storage, which is then reserved, to a size that the cluster allows"
_RESIZE_PROCTOR = "make the requests in the chart's proctor.resources equal to its limits"
_RESIZE_SANDBOX = "give the machine and the tasks sizes that the cluster leaves as they are"


class Mutation(NamedTuple):
    """One change that admission made to a pod. If it `invalidates` the measurement, the pod is not used."""

    description: str
    invalidates: bool
    fix: str = ""  # what the user can do where pods cannot be exempted from admission


def find_mutations(requested: Object, admitted: Object, sandbox: SandboxSpec) -> list[Mutation]:
    return list(_pod_mutations(requested, admitted, {it.name: it for it in sandbox.containers}))


def _pod_mutations(
    requested: Object, admitted: Object, measured: dict[str, ContainerSpec]
) -> Iterator[Mutation]:
    """`measured` holds the containers of tasks. The others, such as the proctor, are helpers."""
    for label, value in requested["metadata"]["labels"].items():
        yield from _compare(f"label {label}", value, admitted["metadata"].get("labels", {}).get(label))
    before, after = requested["spec"], admitted["spec"]
    for field in _POD_FIELDS:
        # Clusters often give every pod a stronger runtime, which does not harm the measurement.
        invalidates = field != "runtimeClassName" or field in before
        yield from _compare(field, before.get(field) or None, after.get(field) or None, invalidates)
    if "priorityClassName" in before:
        yield from _compare("priorityClassName", before["priorityClassName"], after.get("priorityClassName"))
    if after.get("activeDeadlineSeconds", 0) < before["activeDeadlineSeconds"]:
        field = "activeDeadlineSeconds"
        yield from _compare(field, before[field], after.get(field), invalidates=False)

    yield from _resource_mutations("the pod", before.get("resources", {}), after.get("resources", {}))
    yield from _security_mutations("the pod's", before["securityContext"], after.get("securityContext", {}))
    volumes = {it["name"]: it for it in after.get("volumes", [])}
    # Without the feature gate ImageVolume, the API server drops such a volume and says nothing.
    for name in (it["name"] for it in before["volumes"] if "image" in it):
        if "image" not in volumes.get(name, {}):
            yield Mutation(f"the image volume {name} was removed", True)
    for kind in ("initContainers", "containers"):
        ours, theirs = ({it["name"]: it for it in spec.get(kind, [])} for spec in (before, after))
        for name in sorted(theirs.keys() - ours.keys()):
            is_sidecar = kind == "containers" or theirs[name].get("restartPolicy") == "Always"
            yield Mutation(f"container {name} was added", is_sidecar)
        for name in ours:
            yield from _container_mutations(ours[name], theirs.get(name, {}), volumes)
            asked, given = ours[name]["resources"], theirs.get(name, {}).get("resources", {})
            if name not in measured:
                yield from _helper_resource_mutations(name, asked, given)
                continue
            yield from _resource_mutations(name, asked, given, measured[name].min_storage_bytes)
            # On a Pod machine, such a limit would keep a task from the machine's spare CPU or memory.
            if "resources" in before:
                limits = given.get("limits", {})
                for resource in sorted({"cpu", "memory"} & limits.keys()):
                    yield from _compare(f"{name}'s limits.{resource}", None, limits[resource])


class _Resize(NamedTuple):
    kind: str  # requests or limits
    resource: str
    requested: Any
    admitted: Any

    def describe(self, name: str) -> str:
        return _describe(f"{name}'s {self.kind}.{self.resource}", self.requested, self.admitted)

    def limits_below(self, needed: Decimal | int) -> bool:
        try:
            return self.kind == "limits" and parse_quantity(self.admitted) < needed
        except (ArithmeticError, KeyError):  # no limit, or one in petabytes
            return False


def _resizes(requested: Object, admitted: Object) -> Iterator[_Resize]:
    for kind, amounts in requested.items():
        for resource, value in amounts.items():
            if not _is_same_amount(value, found := admitted.get(kind, {}).get(resource)):
                yield _Resize(kind, resource, value, found)


def _resource_mutations(
    name: str, requested: Object, admitted: Object, min_storage_bytes: int = 0
) -> Iterator[Mutation]:
    """A task's CPU and memory are what is measured, so they may not change. Its storage need only suffice."""
    for it in _resizes(requested, admitted):
        if it.resource == _STORAGE:
            yield Mutation(it.describe(name), it.limits_below(min_storage_bytes), _RESERVE_STORAGE)
        else:
            yield Mutation(it.describe(name), True, _RESIZE_SANDBOX)


def _helper_resource_mutations(name: str, requested: Object, admitted: Object) -> Iterator[Mutation]:
    """A helper may get any size, as long as its limits allow what it needs."""
    for it in _resizes(requested, admitted):
        if it.resource in _HELPER_NEEDS:
            needed = min(parse_quantity(it.requested), parse_quantity(_HELPER_NEEDS[it.resource]))
        else:
            needed = parse_quantity(requested.get("requests", {}).get(it.resource, it.requested))
        yield Mutation(it.describe(name), it.limits_below(needed), _RESIZE_PROCTOR)


def added_requests(requested: Object, admitted: Object) -> Size:
    """Returns what admission adds to a pod's use of a quota: a RuntimeClass's overhead, or larger helpers."""
    before, after = _pod_requests(requested["spec"]), _pod_requests(admitted["spec"])
    return _size(admitted["spec"].get("overhead", {})) + largest(after - before, ZERO_SIZE)


def _pod_requests(spec: Object) -> Size:
    def requests(kind: str) -> list[Size]:
        resources = (it.get("resources", {}) for it in spec.get(kind, []))
        return [_size(it.get("limits", {}) | it.get("requests", {})) for it in resources]

    return largest(sum(requests("containers"), ZERO_SIZE), *requests("initContainers"))


def _size(amounts: Object) -> Size:
    return Size(parse_millicores(str(amounts.get("cpu", 0))), parse_bytes(str(amounts.get("memory", 0))))


def largest(*sizes: Size) -> Size:
    return Size(max(it.millicores for it in sizes), max(it.memory_bytes for it in sizes))


def _container_mutations(
    requested: Object, admitted: Object, volumes: dict[str, Object]
) -> Iterator[Mutation]:
    name = requested["name"]
    for field in _CONTAINER_FIELDS:
        yield from _compare(f"{name}'s {field}", requested.get(field), admitted.get(field))
    # A changed image is usually a mirror's copy, and the journal records the digest of what ran.
    yield from _compare(f"{name}'s image", requested["image"], admitted.get("image"), invalidates=False)
    yield from _security_mutations(
        f"{name}'s", requested["securityContext"], admitted.get("securityContext", {})
    )
    if len(admitted.get("envFrom", [])) > len(requested.get("envFrom", [])):
        yield Mutation(f"{name} was given the variables of another object", True)
    values = {it["name"]: it.get("value", "") for it in requested.get("env", [])}
    for variable in admitted.get("env", []):
        if values.get(variable["name"]) != variable.get("value", ""):
            is_secret = "secretKeyRef" in variable.get("valueFrom", {})
            yield Mutation(f"{name}'s variable {variable['name']} was set", is_secret)
    mounted = {it["name"] for it in requested["volumeMounts"]}
    for mount in admitted.get("volumeMounts", []):
        if mount["name"] not in mounted:
            is_privileged = bool(_PRIVILEGED_VOLUME_TYPES & volumes.get(mount["name"], {}).keys())
            yield Mutation(f"volume {mount['name']} was mounted in {name}", is_privileged)


def _security_mutations(whose: str, requested: Object, admitted: Object) -> Iterator[Mutation]:
    """Compares two security contexts.

    Fewer privileges invalidate a pod as more do: a task that cannot write would be scored as the agent's
    failure.
    """
    for field in sorted(requested.keys() | admitted.keys()):
        before, after = requested.get(field), admitted.get(field)
        # Escalation is allowed unless it is turned off, and sudo needs it.
        defaults = (field == "allowPrivilegeEscalation", {"type": "RuntimeDefault"})
        is_default = before is None and after in defaults
        yield from _compare(
            f"{whose} {field}", before, after, not is_default and field not in _VOLUME_OWNERSHIP
        )


def _compare(description: str, requested: Any, admitted: Any, invalidates: bool = True) -> Iterator[Mutation]:
    if requested != admitted:
        yield Mutation(_describe(description, requested, admitted), invalidates)


def _describe(subject: str, requested: Any, admitted: Any) -> str:
    return f"{subject} was changed from {_format_value(requested)} to {_format_value(admitted)}"


def _format_value(value: Any) -> str:
    return "nothing" if value is None else value if isinstance(value, str) else json.dumps(value)


def _is_same_amount(requested: Any, admitted: Any) -> bool:
    """Compares quantities by value, since the API server rewrites 1000m as 1."""
    try:
        return parse_quantity(requested) == parse_quantity(admitted)
    except (ArithmeticError, KeyError):
        return False


QUOTA_FULL, POD_REJECTED, POD_ALTERED = "NoRoomInQuota", "PodRefused", "PodAltered"

# Rejections that pass: a quota that is full or not yet counted, and a ServiceAccount that was just created.
_TRANSIENT = re.compile("exceeded quota|status unknown for quota|error looking up service account")
_REJECTION_STATUSES = (HTTPStatus.BAD_REQUEST, HTTPStatus.FORBIDDEN, HTTPStatus.UNPROCESSABLE_ENTITY)


def rejection_reason(error: ApiError) -> Reason | None:
    """Returns why admission rejected a pod, or None if the error is not about the pod."""
    if is_namespace_deleted(error):
        return None
    if _TRANSIENT.search(str(error)):
        return Reason(QUOTA_FULL, one_line(str(error)))
    if error.status in _REJECTION_STATUSES or "denied the request" in str(error):
        return Reason(POD_REJECTED, one_line(f"the API server refused the pod: {error}", 1000))
    return None


def invalidating_change(requested: Object, admitted: Object, sandbox: SandboxSpec) -> Reason | None:
    """Returns why the admitted pod cannot be used, or None if its changes are harmless."""
    is_machine = "resources" in requested["spec"]
    if is_machine and not admitted["spec"].get("resources"):
        message = (
            "the cluster dropped the pod's own limits, so its tasks would run unlimited; sharing: Pod needs"
            " Kubernetes 1.34 or the feature gate PodLevelResources, or use sharing: Quota"
        )
        return Reason(Cause.POD_LIMITS_IGNORED.value, message)
    if changes := [it for it in find_mutations(requested, admitted, sandbox) if it.invalidates]:
        is_autopilot = _AUTOPILOT_ANNOTATION in admitted["metadata"].get("annotations", {})
        fix = _fix(changes, is_machine=is_machine, is_autopilot=is_autopilot)
        described = one_line("; ".join(it.description for it in changes), 1000)
        return Reason(POD_ALTERED, f"admission altered the pod ({fix}): {described}")
    return None


def _fix(changes: list[Mutation], *, is_machine: bool, is_autopilot: bool) -> str:
    """No pod can be exempted from GKE Autopilot's admission, so there the run or the chart must change."""
    if is_machine and is_autopilot:
        return "GKE Autopilot limits every container, so use sharing: Quota or Container"
    if is_machine:
        return f"{_EXEMPT}, and use a namespace whose LimitRange gives no default limits"
    if not all(it.fix for it in changes):
        return _EXEMPT
    fixes = ", and ".join(dict.fromkeys(it.fix for it in changes))
    if is_autopilot:
        return f"{fixes}; for GKE Autopilot, the chart has values-autopilot.yaml"
    return f"{fixes}, or {_EXEMPT}"
