"""Computes a node's nftables table from pods, namespaces and NetworkPolicies.

A pod's rules are found by its link, whose name is random, so a pod never gets the rules of an earlier one
with its address. A link that is not in the table passes nothing. Pods under the same policies share chains,
so a pod that comes or goes changes only elements of sets.

The hooks come after kube-proxy has translated a Service's address. What the node itself sends is not
filtered, so the kubelet's probes pass. Every packet from a connection's client is checked, not only the
first, so a connection ends when no policy allows it any longer.

One rule goes beyond Kubernetes: a closed range outside the cluster is open only to a pod whose policies name
it or a part of it, or allow every peer. A pod that no policy selects does not reach it.
"""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from ipaddress import IPv4Address, IPv4Network
from itertools import product
from typing import NamedTuple

from aos_operator.embedded.addresses import EGRESS_SUBNET, NODES_SUBNET, POD_SUBNET, SERVICE_SUBNET
from aos_operator.embedded.enforcer.nftables import Chain, Set, Table
from aos_operator.embedded.enforcer.objects import (
    Block,
    Direction,
    Labels,
    NamedPort,
    Pod,
    Pods,
    Policy,
    PortRange,
    Rule,
)

TABLE = "aos-policies"
# The ptp plugin names the node's end of each pod's link like this.
_POD_LINKS = '"veth*"'
_PEER_ADDRESS = {Direction.INGRESS: "ip saddr", Direction.EGRESS: "ip daddr"}

# A packet of a pod that is not known yet is dropped and not rejected, so that its sender tries again.
_REFUSE = Chain(
    (
        *(f"{address} {POD_SUBNET} {address} != @pods drop" for address in _PEER_ADDRESS.values()),
        "meta l4proto tcp reject with tcp reset",
        "reject",
    )
)
_CLOSED_RANGE = Chain(("iifname . ip saddr vmap @openings-of", "drop"))
_REPLIES = ("ct state invalid drop", "ct state related accept", "ct direction reply accept")
# Looking up the source address with the link also stops a pod from sending as another.
_FROM_POD = (f"iifname != {_POD_LINKS} accept", *_REPLIES, "iifname . ip saddr vmap @egress-of", "drop")
_TO_POD = (f"oifname != {_POD_LINKS} accept", *_REPLIES, "oifname . ip daddr vmap @ingress-of", "drop")
# To accept a packet ends only one hooked chain, so both ends of a connection must allow it.
_HOOKS = {
    "pod-to-node": Chain(_FROM_POD, "input priority -3"),
    "from-pod": Chain(_FROM_POD, "forward priority -3"),
    "to-pod": Chain(_TO_POD, "forward priority -1"),
}


class Endpoint(NamedTuple):
    pod: Pod
    link: str = ""  # empty for a pod of another node


class Outside(NamedTuple):
    closed: tuple[IPv4Network, ...]
    nodes: tuple[IPv4Network, ...] = ()  # these belong to the cluster, although they are in a closed range


def table(
    endpoints: Mapping[IPv4Address, Endpoint],
    namespaces: Mapping[str, Labels],
    policies: Sequence[Policy],
    outside: Outside,
) -> Table:
    builder = _Builder(endpoints, namespaces, policies, outside.closed)
    maps: dict[str, Callable[[Pod], str]] = {
        "ingress-of": partial(builder.verdict, Direction.INGRESS),
        "egress-of": partial(builder.verdict, Direction.EGRESS),
        "openings-of": builder.openings,
    }
    for name, verdict in maps.items():
        verdicts = (f'"{link}" . {it} : {verdict(pod)}' for it, (pod, link) in endpoints.items() if link)
        builder.sets[name] = Set("ifname . ipv4_addr : verdict", frozenset(verdicts))
    builder.sets["pods"] = Set("ipv4_addr", frozenset(map(str, endpoints)))
    leaving = _leaving(outside)
    chains = {"refuse": _REFUSE, "closed-range": _CLOSED_RANGE, **builder.chains, **_HOOKS}
    return Table(TABLE, builder.sets, chains | {_name("leaving", leaving): leaving})


def _leaving(outside: Outside) -> Chain:
    # The node's egress rules guard EGRESS_SUBNET, where the resolver is.
    inside = (POD_SUBNET, SERVICE_SUBNET, NODES_SUBNET, EGRESS_SUBNET, *outside.nodes)
    rules = (
        f"iifname != {_POD_LINKS} accept",
        *_REPLIES,
        *(f"ip daddr {it} accept" for it in inside),
        *(f"ip daddr {it} goto closed-range" for it in outside.closed),
    )
    return Chain(rules, "forward priority -2")


class _Builder:
    """Collects the chains and sets that the node's pods need."""

    def __init__(
        self,
        endpoints: Mapping[IPv4Address, Endpoint],
        namespaces: Mapping[str, Labels],
        policies: Sequence[Policy],
        closed: Sequence[IPv4Network],
    ) -> None:
        self.sets: dict[str, Set] = {}
        self.chains: dict[str, Chain] = {}
        self._pods = {str(address): it.pod for address, it in endpoints.items()}
        self._namespaces = namespaces
        self._policies = policies
        self._closed = closed
        self._verdicts: dict[tuple[str, tuple[Policy, ...]], str] = {}

    def verdict(self, direction: Direction, pod: Pod) -> str:
        selecting = self._selecting(direction, pod)
        if selecting and (direction, selecting) not in self._verdicts:
            rules = (rule for it in selecting for rule in it.rules[direction])
            self._verdicts[direction, selecting] = self._goto(direction, rules)
        return self._verdicts[direction, selecting] if selecting else "accept"

    def openings(self, pod: Pod) -> str:
        """Return the verdict on what a pod sends to a closed range."""
        selecting = self._selecting(Direction.EGRESS, pod)
        if ("openings", selecting) not in self._verdicts:
            rules = (
                Rule(named, rule.ports)
                for it in selecting
                for rule in it.rules[Direction.EGRESS]
                if (named := tuple(filter(self._is_in_closed_range, rule.peers))) or not rule.peers
            )
            self._verdicts["openings", selecting] = self._goto(Direction.EGRESS, rules)
        return self._verdicts["openings", selecting]

    def _selecting(self, direction: Direction, pod: Pod) -> tuple[Policy, ...]:
        return tuple(
            it
            for it in self._policies
            if it.namespace == pod.namespace and direction in it.rules and it.selector.matches(pod.labels)
        )

    def _is_in_closed_range(self, peer: Pods | Block) -> bool:
        return (
            isinstance(peer, Block)
            and isinstance(peer.network, IPv4Network)
            and any(map(peer.network.subnet_of, self._closed))
        )

    def _goto(self, direction: Direction, rules: Iterable[Rule]) -> str:
        allowed = dict.fromkeys(line for rule in rules for line in self._lines(direction, rule))
        chain = Chain((*allowed, "goto refuse"))
        name = _name(direction, chain)
        self.chains[name] = chain
        return f"goto {name}"

    def _lines(self, direction: Direction, rule: Rule) -> Iterator[str]:
        address = _PEER_ADDRESS[direction]
        # The cluster has no IPv6.
        usable = (it for it in rule.peers if isinstance(it, Pods) or it.network.version == 4)
        peers = [self._peer(address, it) for it in usable] if rule.peers else [""]
        for peer, port in product(peers, [self._port(it) for it in rule.ports] or [""]):
            yield " ".join(filter(None, (peer, port, "accept")))

    def _peer(self, address: str, peer: Pods | Block) -> str:
        if isinstance(peer, Block):
            inside = [f"{address} {peer.network}"] if peer.network.prefixlen else []
            return " ".join([*inside, *(f"{address} != {it}" for it in peer.exceptions)])
        name = _name("pods", peer)
        if name not in self.sets:
            members = (it for it, pod in self._pods.items() if self._is_among(pod, peer))
            self.sets[name] = Set("ipv4_addr", frozenset(members))
        return f"{address} @{name}"

    def _is_among(self, pod: Pod, peer: Pods) -> bool:
        if isinstance(peer.namespaces, str):
            is_in_namespace = pod.namespace == peer.namespaces
        else:
            labels = self._namespaces.get(pod.namespace)
            is_in_namespace = labels is not None and peer.namespaces.matches(labels)
        return is_in_namespace and peer.selector.matches(pod.labels)

    def _port(self, port: PortRange | NamedPort) -> str:
        if isinstance(port, PortRange):
            numbers = port.first if port.first == port.last else f"{port.first}-{port.last}"
            return f"{port.protocol} dport {numbers}"
        name = _name("port", port)
        listeners = (
            f"{address} . {number}"
            for address, pod in self._pods.items()
            for named, number in pod.ports
            if named == port
        )
        self.sets[name] = Set("ipv4_addr . inet_service", frozenset(listeners))
        return f"ip daddr . {port.protocol} dport @{name}"


def _name(kind: str, content: object) -> str:
    return f"{kind}-{hashlib.sha256(repr(content).encode()).hexdigest()[:20]}"
