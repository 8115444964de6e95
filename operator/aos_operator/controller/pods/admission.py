"""Interprets the API server's response to a new pod: why it was rejected, or how admission changed it."""

import json
import re
from collections.abc import Iterator
from http import HTTPStatus
from typing import Any, NamedTuple

from aos_operator.api.units import parse_quantity
from aos_operator.controller.conditions import Reason
from aos_operator.controller.kube.client import ApiError, is_namespace_deleted
from aos_operator.controller.kube.objects import Object
from aos_operator.stream.terms import Cause
from aos_operator.stream.text import one_line

# A change to one of these makes the sandbox a different machine, or breaks its isolation.
_POD_FIELDS = (
    *("hostNetwork", "hostPID", "hostIPC", "shareProcessNamespace"),
    *("serviceAccountName", "automountServiceAccountToken", "restartPolicy", "runtimeClassName"),
)
_CONTAINER_FIELDS = ("command", "args")
_VOLUME_OWNERSHIP = ("fsGroup", "fsGroupChangePolicy", "supplementalGroups", "seLinuxOptions")
_PRIVILEGED_VOLUME_TYPES = {"secret", "projected", "hostPath", "csi"}


class Mutation(NamedTuple):
    """One change that admission made to a pod. If it `invalidates` the measurement, the pod is not used."""

    description: str
    invalidates: bool


def find_mutations(requested: Object, admitted: Object) -> list[Mutation]:
    return list(_pod_mutations(requested, admitted))


def _pod_mutations(requested: Object, admitted: Object) -> Iterator[Mutation]:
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

    yield from _resource_mutations("the pod's", before.get("resources", {}), after.get("resources", {}))
    yield from _security_mutations("the pod's", before["securityContext"], after.get("securityContext", {}))
    volumes = {it["name"]: it for it in after.get("volumes", [])}
    for kind in ("initContainers", "containers"):
        ours, theirs = ({it["name"]: it for it in spec.get(kind, [])} for spec in (before, after))
        for name in sorted(theirs.keys() - ours.keys()):
            is_sidecar = kind == "containers" or theirs[name].get("restartPolicy") == "Always"
            yield Mutation(f"container {name} was added", is_sidecar)
        for name in ours:
            yield from _container_mutations(ours[name], theirs.get(name, {}), volumes)
            # On a Pod machine, such a limit would keep a task from the machine's spare CPU or memory.
            if "resources" in before and kind == "containers":
                limits = theirs.get(name, {}).get("resources", {}).get("limits", {})
                for resource in sorted({"cpu", "memory"} & limits.keys()):
                    yield from _compare(f"{name}'s limits.{resource}", None, limits[resource])


def _resource_mutations(whose: str, requested: Object, admitted: Object) -> Iterator[Mutation]:
    for kind, amounts in requested.items():
        for resource, value in amounts.items():
            if not _is_same_amount(value, found := admitted.get(kind, {}).get(resource)):
                yield from _compare(f"{whose} {kind}.{resource}", value, found)


def _container_mutations(
    requested: Object, admitted: Object, volumes: dict[str, Object]
) -> Iterator[Mutation]:
    name = requested["name"]
    for field in _CONTAINER_FIELDS:
        yield from _compare(f"{name}'s {field}", requested.get(field), admitted.get(field))
    # A changed image is usually a mirror's copy, and the journal records the digest of what ran.
    yield from _compare(f"{name}'s image", requested["image"], admitted.get("image"), invalidates=False)
    yield from _resource_mutations(f"{name}'s", requested["resources"], admitted.get("resources", {}))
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
        yield Mutation(
            f"{description} was changed from {_format_value(requested)} to {_format_value(admitted)}",
            invalidates,
        )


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


def invalidating_change(requested: Object, admitted: Object) -> Reason | None:
    """Returns why the admitted pod cannot be used, or None if its changes are harmless."""
    is_machine = "resources" in requested["spec"]
    if is_machine and not admitted["spec"].get("resources"):
        message = (
            "the cluster dropped the pod's own limits, so its tasks would run unlimited; sharing: Pod needs"
            " Kubernetes 1.34 or the feature gate PodLevelResources, or use sharing: Quota"
        )
        return Reason(Cause.POD_LIMITS_IGNORED.value, message)
    if changes := [it.description for it in find_mutations(requested, admitted) if it.invalidates]:
        fix = "exempt pods labelled app.kubernetes.io/managed-by=aos-operator from it"
        fix += ", and use a namespace whose LimitRange gives no default limits" * is_machine
        return Reason(POD_ALTERED, f"admission altered the pod ({fix}): {one_line('; '.join(changes), 1000)}")
    return None
