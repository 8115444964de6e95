"""Works out which public ranges a cluster uses for itself, so that sandboxes' policies can close them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from ipaddress import IPv4Network, IPv6Network, collapse_addresses, ip_network
from itertools import pairwise
from typing import Any

from aos_operator.api.ranges import PRIVATE_RANGES

Range = IPv4Network | IPv6Network

# Each range is an exception in a NetworkPolicy. This many hold 1,000 nodes with scattered addresses.
MAX_RANGES = 1024
# A Node is tens of kilobytes, so a page is kept small.
NODES_PER_PAGE = 100

# The prefix that is closed around an address, by IP version. An IPv6 host shares its /64 with its pods on
# EKS.
_HOST_PREFIX = {4: 32, 6: 64}
# Pods that are in no podCIDR come from a pool that no standard object states. These are a whole VPC on AWS.
POD_POOL_PREFIX = {4: 16, 6: 56}
# Kubernetes states its Service range only since 1.33. GKE's is a /20.
SERVICE_POOL_PREFIX = {4: 20, 6: 64}


def of_node(node: Mapping[str, Any]) -> list[str]:
    addresses = node.get("status", {}).get("addresses", [])
    own = [it["address"] for it in addresses if it["type"] in ("InternalIP", "ExternalIP")]
    return [*own, *node.get("spec", {}).get("podCIDRs", [])]


def of_service_cidr(service_cidr: Mapping[str, Any]) -> list[str]:
    return list(service_cidr["spec"]["cidrs"])


def of_endpoint_slice(endpoint_slice: Mapping[str, Any]) -> list[str]:
    return [address for it in endpoint_slice.get("endpoints") or [] for address in it["addresses"]]


def public(stated: Iterable[str], prefixes: Mapping[int, int] = _HOST_PREFIX) -> list[Range]:
    """Returns the ranges that are not private. A bare address stands for the prefix around it."""
    return [
        it if "/" in text else it.supernet(new_prefix=prefixes[it.version])
        for text, it in _parse(stated)
        if not is_within(it, PRIVATE_RANGES)
    ]


def pools(addresses: Iterable[str], known: Sequence[Range], prefixes: Mapping[int, int]) -> list[Range]:
    """Returns the likely pools of the public addresses that are in no known range."""
    return public((text for text, it in _parse(addresses) if not is_within(it, known)), prefixes)


def is_within(part: Range, ranges: Iterable[Range]) -> bool:
    return any(part.network_address in it and part.prefixlen >= it.prefixlen for it in ranges)


def cover(ranges: Iterable[Range]) -> list[str]:
    """Returns at most MAX_RANGES ranges that hold all of these. The nearest neighbours are joined first."""
    exact = _collapse(list(ranges))
    joins = [_join(first, second) for first, second in pairwise(exact) if first.version == second.version]
    joins.sort(key=lambda it: _HOST_PREFIX[it.version] - it.prefixlen)
    return list(map(str, _collapse([*exact, *joins[: max(0, len(exact) - MAX_RANGES)]])))


def _parse(stated: Iterable[str]) -> Iterator[tuple[str, Range]]:
    for text in stated:
        # The API server does not check a node's addresses, and an endpoint may be a name.
        with suppress(ValueError):
            yield text, ip_network(text, strict=False)


def _collapse(ranges: Sequence[Range]) -> list[Range]:
    return [
        *collapse_addresses(it for it in ranges if isinstance(it, IPv4Network)),
        *collapse_addresses(it for it in ranges if isinstance(it, IPv6Network)),
    ]


def _join(first: Range, second: Range) -> Range:
    differing_bits = (int(first.network_address) ^ int(second.broadcast_address)).bit_length()
    return first.supernet(new_prefix=first.max_prefixlen - differing_bits)
