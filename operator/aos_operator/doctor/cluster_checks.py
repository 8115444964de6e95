"""Whether a cluster can carry out runs, judged from its objects."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from aos_operator import __version__
from aos_operator.api.conditions import NETWORK_ENFORCED
from aos_operator.doctor.finding import Finding, Level
from aos_operator.images import names
from aos_operator.install import choices
from aos_operator.install.operators import Operator, image_of
from aos_operator.kube.api_server import Object

_RECENT_RUNS = 5
_MOST_NAMES = 5
_SECURITY_LABEL = "pod-security.kubernetes.io/enforce"


@dataclass(frozen=True)
class Commands:
    """The makings of a fix that can be pasted."""

    install: str
    context: str  # an option, with a space before it
    namespace: str

    @property
    def scope(self) -> str:
        return f" -n {self.namespace}{self.context}"


def version(found: str, constraint: str) -> Finding:
    """`constraint` is the chart's kubeVersion."""

    def numbers(text: str) -> tuple[int, ...]:
        return tuple(map(int, re.findall("[0-9]+", text)[:2]))

    if numbers(found) >= numbers(constraint):
        return Finding("version", Level.OK, f"Kubernetes {found}.")
    fix = f"Upgrade it to {'.'.join(map(str, numbers(constraint)))} or later."
    return Finding("version", Level.BLOCKS, f"Kubernetes {found} is too old.", fix)


def definitions(held: Mapping[str, Object], wanted: Sequence[Object], commands: Commands) -> Finding:
    def schemas(definition: Object) -> list[object]:
        return [(it["name"], it["schema"]) for it in definition["spec"]["versions"]]

    by_name = {it["metadata"]["name"]: it for it in wanted}
    if missing := [name for name in by_name if not held.get(name)]:
        return Finding("definitions", Level.BLOCKS, f"Missing: {', '.join(missing)}.", commands.install)
    if stale := [name for name, it in by_name.items() if schemas(held[name]) != schemas(it)]:
        message = f"Not those of this aosctl, so fields may be refused or dropped: {', '.join(stale)}."
        return Finding("definitions", Level.WARNING, message, commands.install)
    return Finding("definitions", Level.OK, "All are present and current.")


def build(operator: Operator, canary: Object, digest: str, commands: Commands) -> Finding:
    """`digest` is that of the sources beside this aosctl."""
    built_from = choices.source_digest(operator.image)
    if operator.version != __version__:
        message = f"The operator is {operator.version}, and aosctl is {__version__}."
    elif built_from and not digest.startswith(built_from):
        message = f"{operator.image} was built from other sources than this aosctl's."
    elif canary and image_of(canary) != operator.image:
        message = f"The canary runs {image_of(canary)}, and the operator {operator.image}."
    else:
        return Finding("build", Level.OK, f"{operator.version}, from {operator.image}.")
    return Finding("build", Level.WARNING, message, commands.install)


def sandbox_image(operator: Operator, commands: Commands, *, is_embedded: bool) -> Finding:
    image = operator.settings.get("sandbox", {}).get("defaultImage", names.SANDBOX_IMAGE)
    if is_embedded or image != names.SANDBOX_IMAGE:
        return Finding("sandbox image", Level.OK, f"The default is {image}.")
    message = f"The default is {image}, which is published nowhere. The starter suite needs it."
    return Finding("sandbox image", Level.WARNING, message, f"{commands.install} --registry HOST/PATH")


def watching(operators: Sequence[Operator], commands: Commands) -> Finding:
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


def store(name: str, claim: Object, operator: Operator, commands: Commands) -> Finding:
    if not claim:
        return Finding("store", Level.BLOCKS, f"The claim {name} is missing.", commands.install)
    if "deletionTimestamp" in claim["metadata"]:
        message = f"The claim {name} is being deleted, and goes when the operator next stops."
        return Finding("store", Level.WARNING, message, "Save each run that you need: aosctl fetch RUN")
    if (phase := claim.get("status", {}).get("phase")) != "Bound":
        fix = f"kubectl describe pvc {name} -n {operator.namespace}{commands.context}"
        return Finding("store", Level.BLOCKS, f"The claim {name} is {phase}.", fix)
    return Finding("store", Level.OK, f"The claim {name} is bound.")


def pod_security(namespace: Object, commands: Commands) -> Finding:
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


def nodes(found: Sequence[Object], commands: Commands) -> Finding:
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


def network(runs: Sequence[Object], *, is_required: bool, is_embedded: bool, commands: Commands) -> Finding:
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
