"""The embedded cluster's subnets and ports, and a check that the host does not already use them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from ipaddress import IPv4Network
from typing import Any

from aos_operator.errors import SetupError

NODE_NAME = "aos-node"
# From the range reserved for benchmarking (RFC 2544), which offices, clouds and Docker do not use.
DEFAULT_NODE_SUBNET = IPv4Network("198.19.213.0/30")
# These four exist only inside the cluster, so nothing on the host can clash with them.
POD_SUBNET = IPv4Network("10.213.0.0/17")
SERVICE_SUBNET = IPv4Network("10.214.0.0/20")
EGRESS_SUBNET = IPv4Network("10.215.0.0/24")
NODES_SUBNET = IPv4Network("10.215.1.0/24")
NODE_POD_PREFIX = 20
MAX_NODES = 2 ** (NODE_POD_PREFIX - POD_SUBNET.prefixlen)
EGRESS_LINK = "egress"
API_SERVICE_ADDRESS = SERVICE_SUBNET[1]
DNS_SERVICE_ADDRESS = SERVICE_SUBNET[10]
CLUSTER_DOMAIN = "cluster.local"
# The addresses that slirp4netns gives its gateway and its DNS resolver, and expects of its guest.
EGRESS_GATEWAY = EGRESS_SUBNET[2]
RESOLVER_ADDRESS = EGRESS_SUBNET[3]
EGRESS_ADDRESS = EGRESS_SUBNET[100]
# A route with a shorter prefix is a default route in effect, such as a VPN's 0.0.0.0/1 and 128.0.0.0/1.
_MIN_CONFLICTING_PREFIX = 8


@dataclass(frozen=True)
class Endpoints:
    """Where a control plane listens. etcd is always on loopback."""

    address: str
    api_port: int = 6443
    etcd_port: int = 2379
    etcd_peer_port: int = 2380
    prometheus_port: int = 9090

    @property
    def api_url(self) -> str:
        return f"https://{self.address}:{self.api_port}"

    @property
    def prometheus_url(self) -> str:
        return f"http://{self.address}:{self.prometheus_port}"

    @property
    def etcd_url(self) -> str:
        return f"https://127.0.0.1:{self.etcd_port}"


def node_subnet(setting: str | None) -> IPv4Network:
    """Return the /30 between the host (first address) and the node (second). `setting` is AOS_NODE_SUBNET."""
    if not setting:
        return DEFAULT_NODE_SUBNET
    try:
        subnet = IPv4Network(setting)
    except ValueError:
        subnet = None
    if subnet is None or subnet.prefixlen != 30 or subnet.is_loopback or subnet.is_link_local:
        raise SetupError(f"AOS_NODE_SUBNET is {setting!r}. Give a free /30, such as {DEFAULT_NODE_SUBNET}.")
    for inner in (POD_SUBNET, SERVICE_SUBNET, EGRESS_SUBNET, NODES_SUBNET):
        if subnet.overlaps(inner):
            raise SetupError(f"AOS_NODE_SUBNET overlaps {inner}, which the cluster uses. Give another /30.")
    return subnet


def check_no_conflict(subnet: IPv4Network, routes: Iterable[Mapping[str, Any]]) -> None:
    """Raise SetupError if the subnet overlaps one of the host's routes, as `ip -json route` lists them."""
    for route in routes:
        if route["dst"] == "default":
            continue
        network = IPv4Network(route["dst"], strict=False)
        if network.prefixlen >= _MIN_CONFLICTING_PREFIX and network.overlaps(subnet):
            raise SetupError(
                f"The node needs {subnet}, but the host routes {network} to {route.get('dev', 'nowhere')}.\n"
                "Set AOS_NODE_SUBNET to a free /30, or stop the cluster of another AOS_HOME that uses it."
            )
