"""Reads pods and NetworkPolicies into the values that rules are made from."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from ipaddress import IPv4Address, IPv4Network, IPv6Network, ip_network
from typing import Any, NamedTuple

Object = Mapping[str, Any]
Labels = Mapping[str, str]

_PROTOCOLS = ("TCP", "UDP", "SCTP")
_OPERATORS = ("In", "NotIn", "Exists", "DoesNotExist")


class Direction(StrEnum):
    INGRESS = "ingress"
    EGRESS = "egress"


class Requirement(NamedTuple):
    key: str
    operator: str
    values: tuple[str, ...]

    def is_met(self, labels: Labels) -> bool:
        has_values = self.operator in ("In", "NotIn")
        is_found = labels.get(self.key) in self.values if has_values else self.key in labels
        return is_found == (self.operator in ("In", "Exists"))


class Selector(NamedTuple):
    requirements: tuple[Requirement, ...] = ()

    def matches(self, labels: Labels) -> bool:
        return all(it.is_met(labels) for it in self.requirements)


class Pods(NamedTuple):
    namespaces: Selector | str  # a string is the policy's own namespace
    selector: Selector


class Block(NamedTuple):
    network: IPv4Network | IPv6Network
    exceptions: tuple[IPv4Network | IPv6Network, ...]


class PortRange(NamedTuple):
    protocol: str
    first: int
    last: int


class NamedPort(NamedTuple):
    protocol: str
    name: str


class Rule(NamedTuple):
    """No peers means every peer, and no ports every port."""

    peers: tuple[Pods | Block, ...]
    ports: tuple[PortRange | NamedPort, ...]


@dataclass(frozen=True, eq=False)
class Policy:
    namespace: str
    selector: Selector
    rules: Mapping[Direction, tuple[Rule, ...]]  # has the directions in which the policy isolates its pods
    refusal: str = ""  # what was not understood


@dataclass(frozen=True)
class Pod:
    namespace: str
    labels: Labels
    node: str
    address: IPv4Address | None  # as the kubelet last reported it, and None once it may be another pod's
    ports: frozenset[tuple[NamedPort, int]] = frozenset()


def read_pod(pod: Object) -> Pod:
    spec, status = pod["spec"], pod.get("status", {})
    has_address = (
        status.get("podIP")
        and status.get("phase") not in ("Succeeded", "Failed")
        and not spec.get("hostNetwork")
    )
    sidecars = (it for it in spec.get("initContainers", ()) if it.get("restartPolicy") == "Always")
    ports = frozenset(
        (NamedPort(port.get("protocol", "TCP").lower(), port["name"]), int(port["containerPort"]))
        for container in (*spec["containers"], *sidecars)
        for port in container.get("ports", ())
        if "name" in port
    )
    address = IPv4Address(status["podIP"]) if has_address else None
    return Pod(pod["metadata"]["namespace"], read_labels(pod), spec.get("nodeName", ""), address, ports)


def read_labels(resource: Object) -> Labels:
    return dict(resource["metadata"].get("labels", {}))


def read_policy(policy: Object) -> Policy:
    """A policy that is not understood allows nothing, and isolates its pods in both directions.

    If its selector is not understood either, those are all the pods of its namespace.
    """
    namespace, spec, selector = policy["metadata"]["namespace"], policy["spec"], Selector()
    try:
        selector = _selector(spec.get("podSelector", {}))
        _check_fields(spec, "podSelector", "policyTypes", *Direction)
        # The API server always fills in policyTypes.
        directions = [Direction(it.lower()) for it in spec["policyTypes"]]
        rules = {it: tuple(_rule(rule, it, namespace) for rule in spec.get(it) or ()) for it in directions}
    except (ValueError, KeyError) as error:
        return Policy(namespace, selector, dict.fromkeys(Direction, ()), refusal=str(error))
    return Policy(namespace, selector, rules)


def _rule(rule: Object, direction: Direction, namespace: str) -> Rule:
    side = "from" if direction is Direction.INGRESS else "to"
    _check_fields(rule, side, "ports")
    peers = tuple(_peer(it, namespace) for it in rule.get(side) or ())
    return Rule(peers, tuple(map(_port, rule.get("ports") or ())))


def _peer(peer: Object, namespace: str) -> Pods | Block:
    if "ipBlock" in peer:
        _check_fields(peer, "ipBlock")
        block = peer["ipBlock"]
        _check_fields(block, "cidr", "except")
        whole, *parts = (ip_network(it, strict=False) for it in (block["cidr"], *block.get("except", ())))
        if any(it.version != whole.version for it in parts):
            raise ValueError(f"the exceptions to {whole} mix IPv4 and IPv6")
        return Block(whole, tuple(parts))
    if not peer:
        raise ValueError("a peer is empty")
    _check_fields(peer, "namespaceSelector", "podSelector")
    namespaces = _selector(peer["namespaceSelector"]) if "namespaceSelector" in peer else namespace
    return Pods(namespaces, _selector(peer.get("podSelector", {})))


def _port(port: Object) -> PortRange | NamedPort:
    _check_fields(port, "protocol", "port", "endPort")
    protocol = port.get("protocol", "TCP")
    if protocol not in _PROTOCOLS:
        raise ValueError(f"the protocol {protocol} is unknown")
    if "port" not in port:
        return PortRange(protocol.lower(), 0, 65535)
    if isinstance(port["port"], str):
        return NamedPort(protocol.lower(), port["port"])
    return PortRange(protocol.lower(), int(port["port"]), int(port.get("endPort", port["port"])))


def _selector(selector: Object) -> Selector:
    _check_fields(selector, "matchLabels", "matchExpressions")
    requirements = [Requirement(key, "In", (it,)) for key, it in selector.get("matchLabels", {}).items()]
    for it in selector.get("matchExpressions") or ():
        _check_fields(it, "key", "operator", "values")
        if it["operator"] not in _OPERATORS:
            raise ValueError(f"the operator {it['operator']} is unknown")
        requirements.append(Requirement(it["key"], it["operator"], tuple(it.get("values") or ())))
    return Selector(tuple(sorted(requirements)))


def _check_fields(found: Object, *known: str) -> None:
    if unknown := sorted(found.keys() - known):
        raise ValueError(f"the field {unknown[0]} is unknown")
