"""The objects of an enclosure. Policies add up, so one closes every sandbox and each run's own open it."""

from collections.abc import Iterable, Mapping, Sequence
from ipaddress import IPv4Network, IPv6Network, ip_address, ip_network

from aos_operator.api import names
from aos_operator.controller.kube.objects import Object, key_of
from aos_operator.controller.manifests import child_metadata
from aos_operator.controller.settings import Settings
from aos_operator.protocol.messages import PORT

Range = IPv4Network | IPv6Network

EVERYWHERE = ("0.0.0.0/0", "::/0")
# Private, shared, link-local and reserved ranges, where clusters keep their pods, nodes and metadata
# services. The one single address is Azure's host agent.
_PRIVATE_RANGES = tuple(
    map(
        ip_network,
        (
            *("0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "168.63.129.16/32"),
            *("169.254.0.0/16", "172.16.0.0/12", "192.0.0.0/24", "192.168.0.0/16", "198.18.0.0/15"),
            *("224.0.0.0/3", "::1/128", "64:ff9b:1::/48", "fc00::/7", "fe80::/10", "ff00::/8"),
        ),
    )
)
# OpenShift's DNS pods listen on the second.
_DNS_PORTS = [{"protocol": protocol, "port": port} for port in (53, 5353) for protocol in ("UDP", "TCP")]


def closed_ranges(more: Iterable[str]) -> list[Range]:
    """A NAT64 gateway gives each IPv4 address a second one."""
    ranges = [*_PRIVATE_RANGES, *(ip_network(it, strict=False) for it in more)]
    twins = (f"64:ff9b::{it.network_address}/{96 + it.prefixlen}" for it in ranges if it.version == 4)
    return [*ranges, *map(ip_network, twins)]


def pods(namespace: str, labels: Mapping[str, str]) -> Object:
    return {
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
        "podSelector": {"matchLabels": dict(labels)},
    }


def block(cidr: str, closed: Iterable[Range] = ()) -> Object:
    """A closed range opens only to one who names it, or a part of it."""
    whole = ip_network(cidr, strict=False)
    parts = [str(it) for it in closed if it.overlaps(whole) and it.prefixlen > whole.prefixlen]
    return {"ipBlock": {"cidr": str(whole)} | ({"except": parts} if parts else {})}


def is_public(address: str, closed: Iterable[Range]) -> bool:
    return not any(ip_address(address) in it for it in closed)


def tcp(ports: Iterable[int]) -> list[Object]:
    return [{"protocol": "TCP", "port": port} for port in ports]


def egress(peers: Sequence[Object], ports: Sequence[Object] = ()) -> list[Object]:
    """No rule for no peers, since Kubernetes reads an empty list as everywhere."""
    return [{"to": list(peers)} | ({"ports": list(ports)} if ports else {})] if peers else []


def dns(dns_pods: Object, nameservers: Iterable[str]) -> list[Object]:
    """A cache on the node is no pod, and is known only by its address."""
    return egress([dns_pods, *map(block, nameservers)], _DNS_PORTS)


def to_service(service: Object, ports: Sequence[int]) -> list[Object]:
    """A policy sees a connection after the Service has chosen a pod, so it must name the pods' own ports."""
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
    metadata = child_metadata(run, f"{names.sanitize_name(name, 40)}-{label}", {names.RUN_LABEL: name})
    operator = {
        "from": [pods(settings.namespace, settings.operator_labels)],
        "ports": tcp([PORT]),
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
