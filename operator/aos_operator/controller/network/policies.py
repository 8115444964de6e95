"""Manifests of the sandboxes' ServiceAccount and NetworkPolicies.

Policies are additive. One per namespace denies all sandbox traffic, and each run's own policies allow some.
"""

from collections.abc import Iterable, Mapping, Sequence
from ipaddress import ip_address, ip_network

from aos_operator.api import names
from aos_operator.api.ranges import PRIVATE_RANGES
from aos_operator.controller.kube.objects import Object, key_of
from aos_operator.controller.manifests import child_metadata
from aos_operator.controller.settings import DnsSettings, Settings
from aos_operator.planning.cluster_ranges import Range
from aos_operator.protocol import policy_runner
from aos_operator.protocol.messages import PORT
from aos_operator.protocol.pod_layout import DISPATCHER_PORT, GATEWAY_PORT, SUPERVISOR_PORT

_PROCTOR_PORTS = (SUPERVISOR_PORT, GATEWAY_PORT, DISPATCHER_PORT)
# On GKE's Dataplane V2, queries to the DNS Service go to the NodeLocal DNSCache pod.
_USUAL_DNS_LABELS = [{"k8s-app": "kube-dns"}, {"k8s-app": "node-local-dns"}]
# OpenShift's DNS pods listen on 5353.
_DNS_PORTS = [{"protocol": protocol, "port": port} for port in (53, 5353) for protocol in ("UDP", "TCP")]


def closed_ranges(more: Iterable[str]) -> list[Range]:
    """Returns the blocked ranges, with the IPv6 range by which a NAT64 gateway reaches each IPv4 one."""
    ranges = [*PRIVATE_RANGES, *(ip_network(it, strict=False) for it in more)]
    nat64 = (f"64:ff9b::{it.network_address}/{96 + it.prefixlen}" for it in ranges if it.version == 4)
    return [*ranges, *map(ip_network, nat64)]


def pods(namespace: str, labels: Mapping[str, str]) -> Object:
    return {
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
        "podSelector": {"matchLabels": dict(labels)},
    }


def block(cidr: str, closed: Iterable[Range] = ()) -> Object:
    """Returns an ipBlock for `cidr`, less the blocked ranges inside it.

    To allow one, name it or a part of it.
    """
    whole = ip_network(cidr, strict=False)
    parts = [str(it) for it in closed if it.overlaps(whole) and it.prefixlen > whole.prefixlen]
    return {"ipBlock": {"cidr": str(whole)} | ({"except": parts} if parts else {})}


def is_public(address: str, closed: Iterable[Range]) -> bool:
    return not any(ip_address(address) in it for it in closed)


def tcp(ports: Iterable[int]) -> list[Object]:
    return [{"protocol": "TCP", "port": port} for port in ports]


def egress(peers: Sequence[Object], ports: Sequence[Object] = ()) -> list[Object]:
    """Returns one egress rule, or none if there are no peers, since an empty `to` would allow everything."""
    return [{"to": list(peers)} | ({"ports": list(ports)} if ports else {})] if peers else []


def dns(settings: DnsSettings, nameservers: Iterable[str]) -> list[Object]:
    """Allows DNS. The nameservers are listed by address too, since a cache may be on the node's network."""
    labels = [settings.pod_labels] if settings.pod_labels else _USUAL_DNS_LABELS
    return egress([*(pods(settings.namespace, it) for it in labels), *map(block, nameservers)], _DNS_PORTS)


def to_service(service: Object, ports: Sequence[int]) -> list[Object]:
    """Allows a Service's pods.

    Policies apply after the Service has chosen a pod, so this uses target ports.
    """
    spec = service["spec"]
    if spec.get("clusterIP") == "None":
        targets = tcp(ports)
    else:
        targets = [
            {"protocol": it["protocol"], "port": it["targetPort"]}
            for it in spec["ports"]
            if not ports or it["port"] in ports
        ]
        if not targets:
            return []
    return egress([pods(service["metadata"]["namespace"], spec["selector"])], targets)


_MANAGED_LABELS = {names.MANAGED_BY_LABEL: names.MANAGER}


def account(namespace: str) -> Object:
    return {
        "apiVersion": "v1",
        "kind": "ServiceAccount",
        "metadata": _shared_metadata(namespace),
        "automountServiceAccountToken": False,
    }


def deny_all(namespace: str) -> Object:
    """Returns the namespace's default policy.

    No run owns it, so a pod that outlives its run stays cut off.
    """
    return _policy(_shared_metadata(namespace), _MANAGED_LABELS, {})


def allow_for_run(run: Object, label: str, ingress: list[Object], egress: list[Object]) -> Object:
    """Returns the policy for the run's pods that have `label`."""
    name = key_of(run).name
    metadata = child_metadata(run, f"{names.sanitize_name(name, 40)}-{label}", {names.RUN_LABEL: name})
    return _policy(metadata, _pod_labels(label), {"ingress": ingress, "egress": egress})


def from_operator(settings: Settings, port: int = PORT) -> list[Object]:
    return [{"from": [pods(settings.namespace, settings.operator_labels)], "ports": tcp([port])}]


def to_proctors(label: str) -> list[Object]:
    """Allows a Pod machine to reach its proctor. It has no token for the run's others."""
    return egress([{"podSelector": {"matchLabels": _pod_labels(label)}}], tcp(_PROCTOR_PORTS))


def from_machines(label: str) -> list[Object]:
    return [{"from": [{"podSelector": {"matchLabels": _pod_labels(label)}}], "ports": tcp(_PROCTOR_PORTS)}]


def to_custom_policies(label: str) -> list[Object]:
    """Allows a proctor to reach its Custom policy. An agent beside it has no token for any."""
    return egress([{"podSelector": {"matchLabels": _pod_labels(label)}}], tcp([policy_runner.PORT]))


def from_run(run: Object, port: int) -> list[Object]:
    labels = _MANAGED_LABELS | {names.RUN_LABEL: key_of(run).name}
    return [{"from": [{"podSelector": {"matchLabels": labels}}], "ports": tcp([port])}]


def _pod_labels(label: str) -> dict[str, str]:
    return _MANAGED_LABELS | {names.NETWORK_LABEL: label}


def _shared_metadata(namespace: str) -> Object:
    return {"namespace": namespace, "name": names.SANDBOX_ACCOUNT, "labels": _MANAGED_LABELS}


def _policy(metadata: Object, pod_labels: dict[str, str], allowed: Object) -> Object:
    return {
        "apiVersion": "networking.k8s.io/v1",
        "kind": "NetworkPolicy",
        "metadata": metadata,
        "spec": {"podSelector": {"matchLabels": pod_labels}, "policyTypes": ["Ingress", "Egress"]} | allowed,
    }
