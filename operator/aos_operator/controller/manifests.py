"""Names, labels and manifests of the trials, arrivals and quotas that the operator creates.

Names derive from the run's UID, so creating an object twice does no harm. Pods are in pods/manifest.py.
"""

from aos_operator.api import names, resources
from aos_operator.api.model import API_VERSION
from aos_operator.api.trial import ArrivalSpec, TrialSpec
from aos_operator.api.units import MAX_DURATION_HOURS, format_bytes, format_cpu
from aos_operator.controller.kube.objects import Object, reference_to, uid_of
from aos_operator.stream.terms import Size

_MAX_AFTER_SECONDS = MAX_DURATION_HOURS * 3600


def trial_name(run: Object, spec: TrialSpec) -> str:
    """Returns a name of at most 53 characters, so that a pod's name can add the try and the task."""
    subject = names.sanitize_name(spec.task or spec.policy or "", 20)
    unique = names.fingerprint(uid_of(run), spec.attempt, spec.workload, spec.policy, spec.task, length=10)
    return f"{names.sanitize_name(run['metadata']['name'], 21)}-{subject}-{unique}"


def arrival_name(trial: str, task: str) -> str:
    return f"{trial}-{names.sanitize_name(task, 30)}-{names.fingerprint(task, length=10)}"


def labels_for(trial: str, spec: TrialSpec, task: str | None = None) -> dict[str, str]:
    task = task or spec.task
    labels = {
        names.RUN_LABEL: spec.run,
        names.TRIAL_LABEL: trial,
        names.SETTING_LABEL: spec.setting.value,
        names.ATTEMPT_LABEL: str(spec.attempt),
        names.WORKLOAD_LABEL: spec.workload,
        names.POLICY_LABEL: spec.policy,
        names.TASK_LABEL: task and names.slug(task),
    }
    return {label: value for label, value in labels.items() if value}


def child_metadata(owner: Object, name: str, labels: dict[str, str]) -> Object:
    return {
        "namespace": owner["metadata"]["namespace"],
        "name": name,
        "labels": labels | {names.MANAGED_BY_LABEL: names.MANAGER},
        "ownerReferences": [reference_to(owner) | {"controller": True, "blockOwnerDeletion": True}],
    }


def trial_manifest(run: Object, spec: TrialSpec, sandboxes: int, *, is_prewarmed: bool) -> Object:
    name = trial_name(run, spec)
    labels = labels_for(name, spec) | {names.SANDBOXES_LABEL: str(sandboxes)}
    metadata = child_metadata(run, name, labels | ({names.PREWARMED_LABEL: "true"} if is_prewarmed else {}))
    return {
        "apiVersion": API_VERSION,
        "kind": resources.TRIAL.kind,
        "metadata": metadata,
        "spec": spec.to_json(),
    }


def arrival_manifest(trial: Object, labels: dict[str, str], task: str, due: float) -> Object:
    after = f"{due:.3f}".rstrip("0").rstrip(".") + "s"
    # A randomly drawn time can exceed what the CRD accepts. No trial lasts that long, so it is capped.
    spec = ArrivalSpec(
        run=trial["spec"]["run"],
        task=task,
        after=after if due < _MAX_AFTER_SECONDS else f"{_MAX_AFTER_SECONDS}s",
    )
    metadata = child_metadata(trial, arrival_name(trial["metadata"]["name"], task), labels)
    return {
        "apiVersion": API_VERSION,
        "kind": resources.ARRIVAL.kind,
        "metadata": metadata,
        "spec": spec.to_json(),
    }


def quota_manifest(
    trial: Object,
    labels: dict[str, str],
    machine_class: str,
    sandboxes: Size,
    pods: int,
    proctor: Size,
) -> Object:
    """Returns a ResourceQuota for the sandboxes' total size, plus one proctor for each of `pods`."""
    scope = {"scopeName": "PriorityClass", "operator": "In", "values": [machine_class]}
    return {
        "apiVersion": "v1",
        "kind": "ResourceQuota",
        "metadata": child_metadata(trial, machine_class, labels),
        "spec": {
            "scopeSelector": {"matchExpressions": [scope]},
            "hard": {
                "pods": str(pods),
                "requests.cpu": format_cpu(sandboxes.millicores + pods * proctor.millicores),
                "requests.memory": format_bytes(sandboxes.memory_bytes + pods * proctor.memory_bytes),
            },
        },
    }
