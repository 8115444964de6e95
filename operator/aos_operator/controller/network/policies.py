"""The objects of an enclosure. Policies add up, so one closes every sandbox and each run's own open it."""

from aos_operator.api import names
from aos_operator.controller.kube.objects import Object, key_of
from aos_operator.controller.manifests import child_metadata
from aos_operator.controller.network import rules
from aos_operator.controller.settings import Settings
from aos_operator.protocol.messages import PORT

_OURS = {names.MANAGED_BY_LABEL: names.MANAGER}


def account(namespace: str) -> Object:
    return {
        "apiVersion": "v1",
        "kind": "ServiceAccount",
        "metadata": _shared_metadata(namespace),
        "automountServiceAccountToken": False,
    }


def closing(namespace: str) -> Object:
    """No run owns it, so a pod that outlives its run's own policy is shut in and not let out."""
    return _policy(_shared_metadata(namespace), _OURS, {})


def opening(run: Object, label: str, egress: list[Object], settings: Settings) -> Object:
    name = key_of(run).name
    metadata = child_metadata(run, f"{names.hint(name, 40)}-{label}", {names.RUN_LABEL: name})
    operator = {
        "from": [rules.pods(settings.namespace, settings.operator_labels)],
        "ports": rules.tcp([PORT]),
    }
    return _policy(metadata, _OURS | {names.NETWORK_LABEL: label}, {"ingress": [operator], "egress": egress})


def _shared_metadata(namespace: str) -> Object:
    return {"namespace": namespace, "name": names.SANDBOX_ACCOUNT, "labels": _OURS}


def _policy(metadata: Object, pod_labels: dict[str, str], allowed: Object) -> Object:
    return {
        "apiVersion": "networking.k8s.io/v1",
        "kind": "NetworkPolicy",
        "metadata": metadata,
        "spec": {"podSelector": {"matchLabels": pod_labels}, "policyTypes": ["Ingress", "Egress"]} | allowed,
    }
