"""Whether a namespace's LimitRanges and quotas would let a sandbox's pod in."""

from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal

from kubernetes.utils.quantity import parse_quantity

from aos_operator.api.model import GROUP
from aos_operator.api.names import MANAGED_BY_LABEL, MANAGER
from aos_operator.doctor.finding import Finding, Level
from aos_operator.kube.api_server import Object
from aos_operator.planning.plan import DEFAULT_STORAGE

_STORAGE = "ephemeral-storage"
_RESOURCES = ("cpu", "memory", _STORAGE)
# What a sandbox asks for unless its run says otherwise. Its CPU and memory always depend on the run.
_SANDBOX = {"requests": {_STORAGE: "0"}, "limits": {_STORAGE: DEFAULT_STORAGE}}
_COUNTED = (
    "pods",
    "count/pods",
    "count/networkpolicies.networking.k8s.io",
    *(f"count/{name}.{GROUP}" for name in ("benchmarkruns", "benchmarktrials", "taskarrivals")),
)
# A sandbox's pod has a deadline and has limits.
_MATCHING_SCOPES = {"Terminating", "NotBestEffort"}


def limit_ranges(ranges: Sequence[Object], proctor: Object, scope: str) -> list[Finding]:
    """`proctor` is that container's resources. `scope` ends a kubectl command."""
    findings = []
    for found in ranges:
        name = found["metadata"]["name"]
        edit = f"kubectl edit limitrange {name}{scope}"
        for rule in found["spec"].get("limits") or []:
            for level, cause, fix in _judge_rule(rule, proctor):
                findings.append(Finding("limit ranges", level, f"{name} {cause}.", f"{fix}, or: {edit}"))
    return findings or [Finding("limit ranges", Level.OK, "None would refuse a sandbox.")]


def quotas(found: Sequence[Object], proctor: Object, scope: str) -> list[Finding]:
    findings = []
    for quota in filter(_applies, found):
        name, used = quota["metadata"]["name"], quota.get("status", {}).get("used", {})
        edit = f"kubectl edit resourcequota {name}{scope}"
        for key, hard in quota["spec"].get("hard", {}).items():
            least, allowed = _least(key, proctor), _amount(hard)
            usual = least + (_amount(DEFAULT_STORAGE) if key == f"limits.{_STORAGE}" else 0)
            if allowed < least:
                message = f"{name} allows {hard} of {key}, too little for any run."
                findings.append(Finding("quotas", Level.BLOCKS, message, edit))
            elif allowed < usual:
                message = f"{name} allows {hard} of {key}. A sandbox has {DEFAULT_STORAGE} by default."
                findings.append(
                    Finding("quotas", Level.WARNING, message, f"Set spec.machine.storage, or: {edit}")
                )
            elif usual and allowed - _amount(used.get(key, 0)) < usual:
                message = f"{name} has {used[key]} of its {hard} of {key} in use, so a run would wait."
                findings.append(Finding("quotas", Level.WARNING, message, f"Let other work end, or: {edit}"))
    return findings or [Finding("quotas", Level.OK, "None would refuse a sandbox's pod outright.")]


def _judge_rule(rule: Object, proctor: Object) -> Iterator[tuple[Level, str, str]]:
    if rule["type"] not in ("Container", "Pod"):
        return
    # A whole pod is larger than its proctor, so of a pod's bounds only the upper says anything of that.
    bounds = rule if rule["type"] == "Container" else {"max": rule.get("max", {})}
    for breach in _breaches(bounds, proctor):
        yield Level.BLOCKS, f"refuses every proctor: {breach}", "Change the chart's proctor.resources"
    for breach in _breaches(bounds, _SANDBOX):
        yield Level.WARNING, f"refuses a sandbox of the default size: {breach}", "Set spec.machine.storage"
    for bound, words in (("max", "at most"), ("min", "at least")):
        if sizes := [
            f"{size} {name}" for name, size in rule.get(bound, {}).items() if name in ("cpu", "memory")
        ]:
            cause = f"takes only a {rule['type'].lower()} of {words} {' and '.join(sizes)}"
            yield Level.WARNING, cause, "Keep spec.machine and the tasks' resources within that"


def _breaches(rule: Object, resources: Object) -> Iterator[str]:
    for name in _RESOURCES:
        if (limit := resources.get("limits", {}).get(name)) is None:
            continue
        request = resources.get("requests", {}).get(name, limit)
        if (most := rule.get("max", {}).get(name)) and _amount(limit) > _amount(most):
            yield f"its {name} limit is {limit}, over the maximum of {most}"
        if (least := rule.get("min", {}).get(name)) and _amount(request) < _amount(least):
            yield f"its {name} request is {request}, under the minimum of {least}"
        ratio = rule.get("maxLimitRequestRatio", {}).get(name)
        if ratio and _amount(limit) > _amount(ratio) * _amount(request):
            yield f"its {name} limit of {limit} is over {ratio} times its request of {request}"


def _applies(quota: Object) -> bool:
    is_ours = quota["metadata"].get("labels", {}).get(MANAGED_BY_LABEL) == MANAGER
    selected = quota["spec"].get("scopeSelector", {}).get("matchExpressions", [])
    scopes = {*quota["spec"].get("scopes", []), *(it["scopeName"] for it in selected)}
    return not is_ours and scopes <= _MATCHING_SCOPES


def _least(key: str, proctor: Mapping[str, Object]) -> Decimal:
    """What the smallest run takes of one line of a quota."""
    if key in _COUNTED:
        return Decimal(1)
    side, _, name = key.rpartition(".")
    if name not in _RESOURCES or side not in ("", "requests", "limits"):
        return Decimal(0)
    amounts = proctor.get("limits", {}) | ({} if side == "limits" else proctor.get("requests", {}))
    return _amount(amounts.get(name, 0))


def _amount(quantity: str | float) -> Decimal:
    return Decimal(parse_quantity(str(quantity)))
