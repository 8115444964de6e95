"""The cluster checks of `aosctl doctor`: pure functions from Kubernetes objects to findings."""

import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal

from kubernetes.utils.quantity import parse_quantity

from aos_operator import __version__
from aos_operator.api.model import GROUP
from aos_operator.api.names import MANAGED_BY_LABEL, MANAGER
from aos_operator.api.status import NETWORK_ENFORCED
from aos_operator.api.units import format_bytes
from aos_operator.doctor.finding import Finding, Level
from aos_operator.host import sources
from aos_operator.images import names
from aos_operator.install import enforcement, images
from aos_operator.install.operators import Operator, deployment_image
from aos_operator.kube.api_server import Object
from aos_operator.planning import cluster_ranges
from aos_operator.planning.plan import DEFAULT_STORAGE
from aos_operator.planning.sandboxes import MIN_HELPER_STORAGE

_STORAGE = "ephemeral-storage"
_RESOURCES = ("cpu", "memory", _STORAGE)
# CPU and memory are missing here because they always depend on the run.
_DEFAULT_SANDBOX_RESOURCES = {"requests": {_STORAGE: "0"}, "limits": {_STORAGE: DEFAULT_STORAGE}}
_OBJECT_COUNT_KEYS = (
    "pods",
    "count/pods",
    "count/networkpolicies.networking.k8s.io",
    *(f"count/{name}.{GROUP}" for name in ("benchmarkruns", "benchmarktrials", "taskarrivals")),
)
# The quota scopes that match a sandbox's pod, which has a deadline and resource limits.
_MATCHING_SCOPES = {"Terminating", "NotBestEffort"}
_AUTOPILOT_NODE_PREFIX = "gk3-"  # the nodes of other GKE clusters begin with gke-
_AUTOPILOT_POD_STORAGE = "10Gi"
_RECENT_RUNS = 5
_MAX_NAMES_SHOWN = 5
_SECURITY_LABEL = "pod-security.kubernetes.io/enforce"


@dataclass(frozen=True)
class FixContext:
    """The parts from which a suggested command is built, so that the user can paste it."""

    install: str  # the `aosctl install` command for this cluster
    context: str  # the --context option with a leading space, or empty
    namespace: str

    @property
    def scope(self) -> str:
        """The namespace and context options, to append to a command."""
        return f" -n {self.namespace}{self.context}"


def check_limit_ranges(ranges: Sequence[Object], proctor: Object, scope: str) -> list[Finding]:
    """Checks LimitRanges against `proctor`, the proctor's resources. `scope` is FixContext.scope."""
    findings = []
    for found in ranges:
        name = found["metadata"]["name"]
        edit = f"kubectl edit limitrange {name}{scope}"
        for rule in found["spec"].get("limits") or []:
            for level, cause, fix in _check_limit_rule(rule, proctor):
                findings.append(Finding("limit ranges", level, f"{name} {cause}.", f"{fix}, or: {edit}"))
    return findings or [Finding("limit ranges", Level.OK, "No LimitRange would reject a sandbox.")]


def check_quotas(found: Sequence[Object], proctor: Object, scope: str) -> list[Finding]:
    """Checks whether the ResourceQuotas leave capacity for the smallest possible run."""
    findings = []
    for quota in filter(_applies_to_sandboxes, found):
        name, used = quota["metadata"]["name"], quota.get("status", {}).get("used", {})
        edit = f"kubectl edit resourcequota {name}{scope}"
        for key, hard in quota["spec"].get("hard", {}).items():
            minimum, allowed = _min_usage(key, proctor), _amount(hard)
            default_usage = minimum + (_amount(DEFAULT_STORAGE) if key == f"limits.{_STORAGE}" else 0)
            if allowed < minimum:
                message = f"{name} allows {hard} of {key}, too little for any run."
                findings.append(Finding("quotas", Level.BLOCKS, message, edit))
            elif allowed < default_usage:
                message = f"{name} allows {hard} of {key}. A sandbox has {DEFAULT_STORAGE} by default."
                findings.append(
                    Finding("quotas", Level.WARNING, message, f"Set spec.machine.storage, or: {edit}")
                )
            elif default_usage and allowed - _amount(used.get(key, 0)) < default_usage:
                message = f"{name} has {used[key]} of its {hard} of {key} in use, so a run would wait."
                findings.append(
                    Finding("quotas", Level.WARNING, message, f"Wait for other work to end, or: {edit}")
                )
    return findings or [Finding("quotas", Level.OK, "No quota would reject a sandbox's pod outright.")]


def _check_limit_rule(rule: Object, proctor: Object) -> Iterator[tuple[Level, str, str]]:
    """Yields (level, cause, fix) for each way in which one LimitRange rule could reject a pod."""
    if rule["type"] not in ("Container", "Pod"):
        return
    # A pod is larger than its proctor, so only a pod's maximum can be checked against the proctor alone.
    bounds = rule if rule["type"] == "Container" else {"max": rule.get("max", {})}
    for violation in _violations(bounds, proctor):
        yield Level.BLOCKS, f"rejects every proctor: {violation}", "Change the chart's proctor.resources"
    for violation in _violations(bounds, _DEFAULT_SANDBOX_RESOURCES):
        yield Level.WARNING, f"rejects a sandbox of the default size: {violation}", "Set spec.machine.storage"
    for bound, words in (("max", "at most"), ("min", "at least")):
        if sizes := [
            f"{size} {name}" for name, size in rule.get(bound, {}).items() if name in ("cpu", "memory")
        ]:
            cause = f"allows only a {rule['type'].lower()} of {words} {' and '.join(sizes)}"
            yield Level.WARNING, cause, "Keep spec.machine and the tasks' resources within that"


def _violations(rule: Object, resources: Object) -> Iterator[str]:
    for name in _RESOURCES:
        if (limit := resources.get("limits", {}).get(name)) is None:
            continue
        request = resources.get("requests", {}).get(name, limit)
        if (maximum := rule.get("max", {}).get(name)) and _amount(limit) > _amount(maximum):
            yield f"its {name} limit is {limit}, over the maximum of {maximum}"
        if (minimum := rule.get("min", {}).get(name)) and _amount(request) < _amount(minimum):
            yield f"its {name} request is {request}, under the minimum of {minimum}"
        ratio = rule.get("maxLimitRequestRatio", {}).get(name)
        if ratio and _amount(limit) > _amount(ratio) * _amount(request):
            yield f"its {name} limit of {limit} is over {ratio} times its request of {request}"


def _applies_to_sandboxes(quota: Object) -> bool:
    is_ours = quota["metadata"].get("labels", {}).get(MANAGED_BY_LABEL) == MANAGER
    selected = quota["spec"].get("scopeSelector", {}).get("matchExpressions", [])
    scopes = {*quota["spec"].get("scopes", []), *(it["scopeName"] for it in selected)}
    return not is_ours and scopes <= _MATCHING_SCOPES


def _min_usage(key: str, proctor: Mapping[str, Object]) -> Decimal:
    """Returns how much of one quota key the smallest possible run uses."""
    if key in _OBJECT_COUNT_KEYS:
        return Decimal(1)
    side, _, name = key.rpartition(".")
    if name not in _RESOURCES or side not in ("", "requests", "limits"):
        return Decimal(0)
    amounts = proctor.get("limits", {}) | ({} if side == "limits" else proctor.get("requests", {}))
    return _amount(amounts.get(name, 0))


def _amount(quantity: str | float) -> Decimal:
    return Decimal(parse_quantity(str(quantity)))


def check_version(found: str, constraint: str) -> Finding:
    """Checks the server's version against `constraint`, the chart's kubeVersion."""

    def numbers(text: str) -> tuple[int, ...]:
        return tuple(map(int, re.findall("[0-9]+", text)[:2]))

    if numbers(found) >= numbers(constraint):
        return Finding("version", Level.OK, f"Kubernetes {found}.")
    fix = f"Upgrade it to {'.'.join(map(str, numbers(constraint)))} or later."
    return Finding("version", Level.BLOCKS, f"Kubernetes {found} is too old.", fix)


def check_definitions(
    installed: Mapping[str, Object], wanted: Sequence[Object], fix_context: FixContext
) -> Finding:
    def schemas(definition: Object) -> list[object]:
        return [(it["name"], it["schema"]) for it in definition["spec"]["versions"]]

    by_name = {it["metadata"]["name"]: it for it in wanted}
    if missing := [name for name in by_name if not installed.get(name)]:
        return Finding("definitions", Level.BLOCKS, f"Missing: {', '.join(missing)}.", fix_context.install)
    if stale := [name for name, it in by_name.items() if schemas(installed[name]) != schemas(it)]:
        message = f"These do not match this aosctl, so fields may be rejected or dropped: {', '.join(stale)}."
        return Finding("definitions", Level.WARNING, message, fix_context.install)
    return Finding("definitions", Level.OK, "All resource definitions are present and current.")


def check_build(operator: Operator, canary: Object, digest: str, fix_context: FixContext) -> Finding:
    """Checks that the operator matches this aosctl, whose sources have `digest`."""
    built_from = images.source_digest(operator.image)
    if operator.version != __version__:
        message = f"The operator is {operator.version}, and aosctl is {__version__}."
    elif built_from and not digest.startswith(built_from):
        message = f"{operator.image} was not built from this aosctl's sources."
    elif canary and deployment_image(canary) != operator.image:
        message = f"The canary runs {deployment_image(canary)}, and the operator {operator.image}."
    else:
        return Finding("build", Level.OK, f"{operator.version}, from {operator.image}.")
    return Finding("build", Level.WARNING, message, fix_context.install)


def check_sandbox_image(operator: Operator, fix_context: FixContext, *, is_embedded: bool) -> Finding:
    image = operator.settings.get("sandbox", {}).get("defaultImage", names.SANDBOX_IMAGE)
    if is_embedded or image != names.SANDBOX_IMAGE:
        return Finding("sandbox image", Level.OK, f"The default is {image}.")
    message = f"The default is {image}, which is published nowhere. The starter suite needs it."
    return Finding("sandbox image", Level.WARNING, message, f"{fix_context.install} --registry HOST/PATH")


def check_watching(operators: Sequence[Operator], fix_context: FixContext) -> Finding:
    """Checks that exactly one operator watches the namespace."""
    namespace = fix_context.namespace
    watchers = [f"{it.namespace}/{it.release}" for it in operators if it.watches_any([namespace])]
    if len(watchers) == 1:
        return Finding("watching", Level.OK, f"The operator handles the runs of {namespace}.")
    if watchers:
        fix = "Uninstall one, or give each its own list in the value `namespaces`."
        return Finding("watching", Level.BLOCKS, f"{' and '.join(watchers)} both watch {namespace}.", fix)
    watched = operators[0].watched
    fix = f"aosctl install{fix_context.context} --set 'namespaces={{{','.join([*watched, namespace])}}}'"
    return Finding(
        "watching", Level.BLOCKS, f"The operator watches {', '.join(watched)}, not {namespace}.", fix
    )


def check_store(name: str, claim: Object, operator: Operator, fix_context: FixContext) -> Finding:
    if not claim:
        return Finding("store", Level.BLOCKS, f"The claim {name} is missing.", fix_context.install)
    if "deletionTimestamp" in claim["metadata"]:
        message = f"The claim {name} is being deleted, and will go when the operator next stops."
        return Finding("store", Level.WARNING, message, "Save each run that you need: aosctl fetch RUN")
    if (phase := claim.get("status", {}).get("phase")) != "Bound":
        fix = f"kubectl describe pvc {name} -n {operator.namespace}{fix_context.context}"
        return Finding("store", Level.BLOCKS, f"The claim {name} is {phase}.", fix)
    return Finding("store", Level.OK, f"The claim {name} is bound.")


def check_pod_security(namespace: Object, fix_context: FixContext) -> Finding:
    name = fix_context.namespace
    if not namespace:
        fix = f"kubectl create namespace {name}{fix_context.context}"
        return Finding("namespace", Level.BLOCKS, f"There is no namespace {name}.", fix)
    if namespace.get("status", {}).get("phase") == "Terminating":
        return Finding("namespace", Level.BLOCKS, f"{name} is being deleted.", "Choose another with -n.")
    level = namespace["metadata"].get("labels", {}).get(_SECURITY_LABEL)
    if level == "restricted":
        message = f"{name} enforces the Pod Security level restricted, and a sandbox runs as root."
        fix = f"kubectl label namespace {name} {_SECURITY_LABEL}=baseline --overwrite{fix_context.context}"
        return Finding("namespace", Level.BLOCKS, message, fix)
    return Finding("namespace", Level.OK, f"{name} has the Pod Security level {level or 'of the cluster'}.")


def check_nodes(found: Sequence[Object], fix_context: FixContext) -> Finding:
    def is_schedulable(node: Object) -> bool:
        true_conditions = {
            it["type"] for it in node.get("status", {}).get("conditions", []) if it["status"] == "True"
        }
        has_pressure = any(name.endswith("Pressure") for name in true_conditions)
        return (
            "Ready" in true_conditions and not has_pressure and not node.get("spec", {}).get("unschedulable")
        )

    unavailable = [node["metadata"]["name"] for node in found if not is_schedulable(node)]
    message = f"{len(found) - len(unavailable)} of {len(found)} nodes can run pods."
    if not found:
        return Finding("nodes", Level.BLOCKS, "The cluster has no nodes.", "Add a node to the cluster.")
    if not unavailable:
        return Finding("nodes", Level.OK, message)
    level = Level.BLOCKS if len(unavailable) == len(found) else Level.WARNING
    return Finding(
        "nodes",
        level,
        message,
        f"kubectl describe node {' '.join(unavailable[:_MAX_NAMES_SHOWN])}{fix_context.context}",
    )


def check_autopilot(nodes: Sequence[Object], proctor: Object, fix_context: FixContext) -> list[Finding]:
    """On GKE Autopilot, checks `proctor`, the proctor's resources, and says what runs must do there."""
    if not any(it["metadata"]["name"].startswith(_AUTOPILOT_NODE_PREFIX) for it in nodes):
        return []
    limit = proctor["limits"][_STORAGE]
    request = proctor.get("requests", {}).get(_STORAGE, limit)
    spare = _amount(_AUTOPILOT_POD_STORAGE) - _amount(request)
    is_enough = _amount(request) >= min(_amount(limit), _amount(MIN_HELPER_STORAGE))
    if not is_enough or spare <= 0:
        message = (
            f"GKE Autopilot sets the proctor's storage limit to its request, {request}, which fits no run."
        )
        values = sources.project_file("helm/values-autopilot.yaml")
        fix = f"{fix_context.install} --values {shlex.quote(str(values))}"
        return [Finding("autopilot", Level.BLOCKS, message, fix)]
    message = "GKE Autopilot gives a sandbox only the storage that it reserves, and cannot run sharing: Pod."
    fix = (
        f"In each run, set spec.machine.storage to at most {format_bytes(int(spare))},"
        f" less {MIN_HELPER_STORAGE} for each of a task's services."
    )
    return [Finding("autopilot", Level.WARNING, message, fix)]


def check_network(
    runs: Sequence[Object],
    nodes: Sequence[Object],
    *,
    is_required: bool,
    may_enforce: bool,
    fix_context: FixContext,
) -> Finding:
    """Reports whether NetworkPolicies were enforced in the namespace's latest runs.

    `may_enforce` is the guess from the cluster's plugins, which counts only until a run has found out.
    """
    seen = [
        (run["metadata"]["creationTimestamp"], run["metadata"]["name"], it["status"])
        for run in runs
        for it in run.get("status", {}).get("conditions", [])
        if it["type"] == NETWORK_ENFORCED and it["reason"] != "NotChecked"
    ]
    recent = sorted(seen, reverse=True)[:_RECENT_RUNS]
    how_to_enforce = enforcement.how_to_enforce(nodes, may_opt_out=not is_required)
    if not (recent or may_enforce):
        return Finding("network", Level.WARNING, enforcement.NO_PLUGIN, how_to_enforce)
    if not recent:
        message = f"No run in {fix_context.namespace} has shown yet whether NetworkPolicies are enforced."
        return Finding("network", Level.UNKNOWN, message, f"aosctl demo{fix_context.scope}")
    if unenforced := [name for _, name, status in recent if status == "False"]:
        message = (
            f"NetworkPolicies were not enforced in {', '.join(unenforced)}, so spec.network limited nothing."
        )
        message += f" No agent{'' if is_required else ' but reference and noop'} starts on such a node."
        find_policy = f"Look for a policy that allows sandboxes more: kubectl get netpol{fix_context.scope}"
        fix = f"{find_policy}\n{how_to_enforce}" if may_enforce else how_to_enforce
        return Finding(
            "network",
            Level.BLOCKS if is_required and recent[0][2] == "False" else Level.WARNING,
            message,
            fix,
        )
    if unknown := [name for _, name, status in recent if status != "True"]:
        fix = f"Look for a policy that blocks it: kubectl get netpol -A{fix_context.context}"
        return Finding(
            "network", Level.WARNING, f"Pods of {', '.join(unknown)} could not reach the canary.", fix
        )
    return Finding(
        "network", Level.OK, f"NetworkPolicies were enforced in {', '.join(it[1] for it in recent)}."
    )


def check_own_addresses(
    own: Sequence[cluster_ranges.Range], network: Object, fix_context: FixContext
) -> Finding:
    """Checks that `network`, the chart's values, closes the cluster's own public ranges."""
    closed = cluster_ranges.public([*network["closedRanges"], *network.get("clusterRanges", [])])
    if still_open := [str(it) for it in own if not cluster_ranges.is_within(it, closed)]:
        shown = ", ".join(still_open[:_MAX_NAMES_SHOWN])
        message = f"Agents can reach {len(still_open)} of the cluster's own public ranges, such as {shown}."
        return Finding("addresses", Level.WARNING, message, fix_context.install)
    return Finding("addresses", Level.OK, "The cluster's own addresses are closed to agents.")
