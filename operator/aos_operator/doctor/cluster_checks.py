"""Whether a cluster can carry out runs, judged from its objects."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal

from kubernetes.utils.quantity import parse_quantity

from aos_operator import __version__
from aos_operator.api.model import GROUP
from aos_operator.api.names import MANAGED_BY_LABEL, MANAGER
from aos_operator.api.status import NETWORK_ENFORCED
from aos_operator.doctor.finding import Finding, Level
from aos_operator.images import names
from aos_operator.install import images
from aos_operator.install.operators import Operator, deployment_image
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


def check_limit_ranges(ranges: Sequence[Object], proctor: Object, scope: str) -> list[Finding]:
    """`proctor` is that container's resources. `scope` ends a kubectl command."""
    findings = []
    for found in ranges:
        name = found["metadata"]["name"]
        edit = f"kubectl edit limitrange {name}{scope}"
        for rule in found["spec"].get("limits") or []:
            for level, cause, fix in _judge_rule(rule, proctor):
                findings.append(Finding("limit ranges", level, f"{name} {cause}.", f"{fix}, or: {edit}"))
    return findings or [Finding("limit ranges", Level.OK, "None would refuse a sandbox.")]


def check_quotas(found: Sequence[Object], proctor: Object, scope: str) -> list[Finding]:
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


_RECENT_RUNS = 5
_MOST_NAMES = 5
_SECURITY_LABEL = "pod-security.kubernetes.io/enforce"


@dataclass(frozen=True)
class FixContext:
    """The makings of a fix that can be pasted."""

    install: str
    context: str  # an option, with a space before it
    namespace: str

    @property
    def scope(self) -> str:
        return f" -n {self.namespace}{self.context}"


def check_version(found: str, constraint: str) -> Finding:
    """`constraint` is the chart's kubeVersion."""

    def numbers(text: str) -> tuple[int, ...]:
        return tuple(map(int, re.findall("[0-9]+", text)[:2]))

    if numbers(found) >= numbers(constraint):
        return Finding("version", Level.OK, f"Kubernetes {found}.")
    fix = f"Upgrade it to {'.'.join(map(str, numbers(constraint)))} or later."
    return Finding("version", Level.BLOCKS, f"Kubernetes {found} is too old.", fix)


def check_definitions(held: Mapping[str, Object], wanted: Sequence[Object], commands: FixContext) -> Finding:
    def schemas(definition: Object) -> list[object]:
        return [(it["name"], it["schema"]) for it in definition["spec"]["versions"]]

    by_name = {it["metadata"]["name"]: it for it in wanted}
    if missing := [name for name in by_name if not held.get(name)]:
        return Finding("definitions", Level.BLOCKS, f"Missing: {', '.join(missing)}.", commands.install)
    if stale := [name for name, it in by_name.items() if schemas(held[name]) != schemas(it)]:
        message = f"Not those of this aosctl, so fields may be refused or dropped: {', '.join(stale)}."
        return Finding("definitions", Level.WARNING, message, commands.install)
    return Finding("definitions", Level.OK, "All are present and current.")


def check_build(operator: Operator, canary: Object, digest: str, commands: FixContext) -> Finding:
    """`digest` is that of the sources beside this aosctl."""
    built_from = images.source_digest(operator.image)
    if operator.version != __version__:
        message = f"The operator is {operator.version}, and aosctl is {__version__}."
    elif built_from and not digest.startswith(built_from):
        message = f"{operator.image} was built from other sources than this aosctl's."
    elif canary and deployment_image(canary) != operator.image:
        message = f"The canary runs {deployment_image(canary)}, and the operator {operator.image}."
    else:
        return Finding("build", Level.OK, f"{operator.version}, from {operator.image}.")
    return Finding("build", Level.WARNING, message, commands.install)


def check_sandbox_image(operator: Operator, commands: FixContext, *, is_embedded: bool) -> Finding:
    image = operator.settings.get("sandbox", {}).get("defaultImage", names.SANDBOX_IMAGE)
    if is_embedded or image != names.SANDBOX_IMAGE:
        return Finding("sandbox image", Level.OK, f"The default is {image}.")
    message = f"The default is {image}, which is published nowhere. The starter suite needs it."
    return Finding("sandbox image", Level.WARNING, message, f"{commands.install} --registry HOST/PATH")


def check_watching(operators: Sequence[Operator], commands: FixContext) -> Finding:
    namespace = commands.namespace
    watchers = [f"{it.namespace}/{it.release}" for it in operators if it.watches_any([namespace])]
    if len(watchers) == 1:
        return Finding("watching", Level.OK, f"The operator carries out the runs of {namespace}.")
    if watchers:
        fix = "Uninstall one, or give each its own list in the value `namespaces`."
        return Finding(
            "watching", Level.BLOCKS, f"{' and '.join(watchers)} would fight over {namespace}.", fix
        )
    watched = operators[0].watched
    fix = f"aosctl install{commands.context} --set 'namespaces={{{','.join([*watched, namespace])}}}'"
    return Finding(
        "watching", Level.BLOCKS, f"The operator watches {', '.join(watched)}, not {namespace}.", fix
    )


def check_store(name: str, claim: Object, operator: Operator, commands: FixContext) -> Finding:
    if not claim:
        return Finding("store", Level.BLOCKS, f"The claim {name} is missing.", commands.install)
    if "deletionTimestamp" in claim["metadata"]:
        message = f"The claim {name} is being deleted, and goes when the operator next stops."
        return Finding("store", Level.WARNING, message, "Save each run that you need: aosctl fetch RUN")
    if (phase := claim.get("status", {}).get("phase")) != "Bound":
        fix = f"kubectl describe pvc {name} -n {operator.namespace}{commands.context}"
        return Finding("store", Level.BLOCKS, f"The claim {name} is {phase}.", fix)
    return Finding("store", Level.OK, f"The claim {name} is bound.")


def check_pod_security(namespace: Object, commands: FixContext) -> Finding:
    name = commands.namespace
    if not namespace:
        fix = f"kubectl create namespace {name}{commands.context}"
        return Finding("namespace", Level.BLOCKS, f"There is no namespace {name}.", fix)
    if namespace.get("status", {}).get("phase") == "Terminating":
        return Finding("namespace", Level.BLOCKS, f"{name} is being deleted.", "Choose another with -n.")
    level = namespace["metadata"].get("labels", {}).get(_SECURITY_LABEL)
    if level == "restricted":
        message = f"{name} enforces the Pod Security level restricted, and a sandbox runs as root."
        fix = f"kubectl label namespace {name} {_SECURITY_LABEL}=baseline --overwrite{commands.context}"
        return Finding("namespace", Level.BLOCKS, message, fix)
    return Finding("namespace", Level.OK, f"{name} has the Pod Security level {level or 'of the cluster'}.")


def check_nodes(found: Sequence[Object], commands: FixContext) -> Finding:
    def takes_pods(node: Object) -> bool:
        holding = {
            it["type"] for it in node.get("status", {}).get("conditions", []) if it["status"] == "True"
        }
        is_pressed = any(name.endswith("Pressure") for name in holding)
        return "Ready" in holding and not is_pressed and not node.get("spec", {}).get("unschedulable")

    unfit = [node["metadata"]["name"] for node in found if not takes_pods(node)]
    message = f"{len(found) - len(unfit)} of {len(found)} can take pods."
    if not found:
        return Finding("nodes", Level.BLOCKS, "There is none.", "Add a node to the cluster.")
    if not unfit:
        return Finding("nodes", Level.OK, message)
    level = Level.BLOCKS if len(unfit) == len(found) else Level.WARNING
    return Finding(
        "nodes", level, message, f"kubectl describe node {' '.join(unfit[:_MOST_NAMES])}{commands.context}"
    )


def check_network(
    runs: Sequence[Object], *, is_required: bool, is_embedded: bool, commands: FixContext
) -> Finding:
    seen = [
        (run["metadata"]["creationTimestamp"], run["metadata"]["name"], it["status"])
        for run in runs
        for it in run.get("status", {}).get("conditions", [])
        if it["type"] == NETWORK_ENFORCED and it["reason"] != "NotChecked"
    ]
    recent = sorted(seen, reverse=True)[:_RECENT_RUNS]
    if not recent:
        message = f"No run in {commands.namespace} has shown yet whether NetworkPolicies are enforced."
        return Finding("network", Level.UNKNOWN, message, f"aosctl demo{commands.scope}")
    if reached := [name for _, name, status in recent if status == "False"]:
        message = (
            f"NetworkPolicies were not enforced in {', '.join(reached)}, so spec.network limited nothing."
        )
        if is_required:
            message += " With network.requireEnforcement, no agent starts on such a node."
        fix = "Install a network plugin that enforces them, such as Calico or Cilium."
        if is_embedded:
            fix = "Pods here have no route out, but can reach each other. To part them, use another cluster."
        return Finding(
            "network",
            Level.BLOCKS if is_required and recent[0][2] == "False" else Level.WARNING,
            message,
            fix,
        )
    if unsure := [name for _, name, status in recent if status != "True"]:
        fix = f"Look for a policy that is in the way: kubectl get netpol -A{commands.context}"
        return Finding(
            "network", Level.WARNING, f"Pods of {', '.join(unsure)} could not reach the canary.", fix
        )
    return Finding(
        "network", Level.OK, f"NetworkPolicies were enforced in {', '.join(it[1] for it in recent)}."
    )
