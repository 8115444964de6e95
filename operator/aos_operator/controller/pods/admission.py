"""What the API server's answer to a new pod means."""

import json
import re
from collections.abc import Iterator
from http import HTTPStatus
from typing import Any, NamedTuple

from aos_operator.api.units import parse_quantity
from aos_operator.controller.conditions import Why
from aos_operator.controller.kube.client import ApiError, is_namespace_deleted
from aos_operator.controller.kube.objects import Object
from aos_operator.stream.text import one_line

# With another value in one of these, the sandbox is not the machine that was asked for, or is not shut in.
_POD_FIELDS = (
    *("hostNetwork", "hostPID", "hostIPC", "shareProcessNamespace"),
    *("serviceAccountName", "automountServiceAccountToken", "restartPolicy", "runtimeClassName"),
)
_CONTAINER_FIELDS = ("command", "args")
_VOLUME_OWNERSHIP = ("fsGroup", "fsGroupChangePolicy", "supplementalGroups", "seLinuxOptions")
_HOLDS_RIGHTS = {"secret", "projected", "hostPath", "csi"}


class Alteration(NamedTuple):
    what: str
    spoils: bool


def alterations(asked: Object, given: Object) -> list[Alteration]:
    return list(_pod(asked, given))


def _pod(asked: Object, given: Object) -> Iterator[Alteration]:
    for label, value in asked["metadata"]["labels"].items():
        yield from _change(f"label {label}", value, given["metadata"].get("labels", {}).get(label))
    before, after = asked["spec"], given["spec"]
    for field in _POD_FIELDS:
        # Putting every pod in a stronger sandbox is a common rule, and takes nothing from the measurement.
        spoils = field != "runtimeClassName" or field in before
        yield from _change(field, before.get(field) or None, after.get(field) or None, spoils)
    if "priorityClassName" in before:
        yield from _change("priorityClassName", before["priorityClassName"], after.get("priorityClassName"))
    if after.get("activeDeadlineSeconds", 0) < before["activeDeadlineSeconds"]:
        field = "activeDeadlineSeconds"
        yield from _change(field, before[field], after.get(field), spoils=False)

    yield from _security("the pod's", before["securityContext"], after.get("securityContext", {}))
    volumes = {it["name"]: it for it in after.get("volumes", [])}
    for kind in ("initContainers", "containers"):
        ours, theirs = ({it["name"]: it for it in spec.get(kind, [])} for spec in (before, after))
        for name in sorted(theirs.keys() - ours.keys()):
            runs_beside = kind == "containers" or theirs[name].get("restartPolicy") == "Always"
            yield Alteration(f"container {name} was added", runs_beside)
        for name in ours:
            yield from _container(ours[name], theirs.get(name, {}), volumes)


def _container(asked: Object, given: Object, volumes: dict[str, Object]) -> Iterator[Alteration]:
    name = asked["name"]
    for field in _CONTAINER_FIELDS:
        yield from _change(f"{name}'s {field}", asked.get(field), given.get(field))
    # A mirror's copy, as a rule. The journal records the digest of what ran.
    yield from _change(f"{name}'s image", asked["image"], given.get("image"), spoils=False)
    for kind, amounts in asked["resources"].items():
        for resource, value in amounts.items():
            found = given.get("resources", {}).get(kind, {}).get(resource)
            if not _is_same_amount(value, found):
                yield from _change(f"{name}'s {kind}.{resource}", value, found)
    yield from _security(f"{name}'s", asked["securityContext"], given.get("securityContext", {}))
    if len(given.get("envFrom", [])) > len(asked.get("envFrom", [])):
        yield Alteration(f"{name} was given the variables of another object", True)
    values = {it["name"]: it.get("value", "") for it in asked.get("env", [])}
    for variable in given.get("env", []):
        if values.get(variable["name"]) != variable.get("value", ""):
            is_secret = "secretKeyRef" in variable.get("valueFrom", {})
            yield Alteration(f"{name}'s variable {variable['name']} was set", is_secret)
    mounted = {it["name"] for it in asked["volumeMounts"]}
    for mount in given.get("volumeMounts", []):
        if mount["name"] not in mounted:
            has_rights = bool(_HOLDS_RIGHTS & volumes.get(mount["name"], {}).keys())
            yield Alteration(f"volume {mount['name']} was mounted in {name}", has_rights)


def _security(whose: str, asked: Object, given: Object) -> Iterator[Alteration]:
    """Fewer rights spoil it as more do: a task that cannot write would be scored as the agent's failure."""
    for field in sorted(asked.keys() | given.keys()):
        before, after = asked.get(field), given.get(field)
        # Escalation is allowed unless it is turned off, and sudo needs it.
        defaults = (field == "allowPrivilegeEscalation", {"type": "RuntimeDefault"})
        is_default = before is None and after in defaults
        yield from _change(
            f"{whose} {field}", before, after, not is_default and field not in _VOLUME_OWNERSHIP
        )


def _change(what: str, asked: Any, given: Any, spoils: bool = True) -> Iterator[Alteration]:
    if asked != given:
        yield Alteration(f"{what} was changed from {_shown(asked)} to {_shown(given)}", spoils)


def _shown(value: Any) -> str:
    return "nothing" if value is None else value if isinstance(value, str) else json.dumps(value)


def _is_same_amount(asked: Any, given: Any) -> bool:
    """The API server writes 1000m as 1."""
    try:
        return parse_quantity(asked) == parse_quantity(given)
    except (ArithmeticError, KeyError):
        return False


NO_ROOM_IN_QUOTA, REFUSED, ALTERED = "NoRoomInQuota", "PodRefused", "PodAltered"

# A quota that is full or not yet counted, and an account that was made a moment ago.
_PASSING = re.compile("exceeded quota|status unknown for quota|error looking up service account")
_REFUSALS = (HTTPStatus.BAD_REQUEST, HTTPStatus.FORBIDDEN, HTTPStatus.UNPROCESSABLE_ENTITY)


def why_refused(error: ApiError) -> Why | None:
    """None if the error is no judgement of the pod."""
    if is_namespace_deleted(error):
        return None
    if _PASSING.search(str(error)):
        return Why(NO_ROOM_IN_QUOTA, one_line(str(error)))
    if error.status in _REFUSALS or "denied the request" in str(error):
        return Why(REFUSED, one_line(f"the API server refused the pod: {error}", 1000))
    return None


def why_spoiled(asked: Object, given: Object) -> Why | None:
    if changes := [it.what for it in alterations(asked, given) if it.spoils]:
        fix = "exempt pods labelled app.kubernetes.io/managed-by=aos-operator from it"
        return Why(ALTERED, f"admission altered the pod ({fix}): {one_line('; '.join(changes), 1000)}")
    return None
