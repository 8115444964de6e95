"""What may pass through the way out. These rules go into the node's firewall, never the host's."""

from collections.abc import Iterable, Mapping
from ipaddress import IPv4Network
from typing import Any

from aos_operator.embedded.addresses import (
    EGRESS_LINK,
    EGRESS_SUBNET,
    POD_SUBNET,
    RESOLVER_ADDRESS,
    SERVICE_SUBNET,
)
from aos_operator.host.home import TAG_PREFIX

_CHAIN = "AOS-EGRESS"
_ALWAYS_CLOSED = (
    # The forwarder takes its own subnet for the host's loopback, and Linux takes 0.0.0.0 for it.
    EGRESS_SUBNET,
    IPv4Network("0.0.0.0/8"),
    IPv4Network("127.0.0.0/8"),
    # Link-local, where most clouds hand out a machine's credentials, then Alibaba's and Azure's places.
    IPv4Network("169.254.0.0/16"),
    IPv4Network("100.100.100.200/32"),
    IPv4Network("168.63.129.16/32"),
    # Multicast, reserved and broadcast.
    IPv4Network("224.0.0.0/3"),
    # What was meant for a pod or Service that has gone must not reach a stranger with its address.
    POD_SUBNET,
    SERVICE_SUBNET,
)
# By table. POSTROUTING sees what pods and the node send, after any Service has been resolved.
HOOKS = (
    ("mangle", f"POSTROUTING -o {EGRESS_LINK} -j {_CHAIN}"),
    ("mangle", f"PREROUTING -i {EGRESS_LINK} -m conntrack ! --ctstate ESTABLISHED,RELATED -j DROP"),
    ("nat", f"POSTROUTING -o {EGRESS_LINK} -j MASQUERADE"),
)


def host_networks(links: Iterable[Mapping[str, Any]]) -> list[IPv4Network]:
    """The host's own addresses and those of its embedded nodes, from `ip -4 -json address`.

    The forwarder would reach the host's over loopback, which a host's firewall usually trusts.
    """
    found = set()
    for link in links:
        for address in link.get("addr_info", ()):
            is_whole = link["ifname"].startswith(TAG_PREFIX) or link["ifname"] == "lo"
            found.add(IPv4Network((address["local"], address["prefixlen"] if is_whole else 32), strict=False))
    return sorted(found)


def chain(host: Iterable[IPv4Network]) -> str:
    """For `iptables-restore --noflush`, which replaces the chain in one step."""
    rules = [
        *(f"-d {RESOLVER_ADDRESS} -p {protocol} --dport 53 -j RETURN" for protocol in ("udp", "tcp")),
        *(f"-d {network} -j DROP" for network in dict.fromkeys((*_ALWAYS_CLOSED, *host))),
    ]
    return "\n".join(
        ["*mangle", f":{_CHAIN} - [0:0]", *(f"-A {_CHAIN} {rule}" for rule in rules), "COMMIT\n"]
    )
