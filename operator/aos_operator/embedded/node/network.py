"""The veth pairs from the host to the first node and from there to each worker, and each node's firewall.

The host can reach the API server and Prometheus. No node can open a connection to the host.
"""

import json
from ipaddress import IPv4Network
from pathlib import Path

from aos_operator.embedded.addresses import NODES_SUBNET, Endpoints, check_no_conflict
from aos_operator.embedded.node.layout import NodeLayout
from aos_operator.errors import SetupError
from aos_operator.host.commands import find_program, output_of

_NODE_LINK = "uplink"
_KUBELET_PORT = 10250


def check_free(subnet: IPv4Network) -> None:
    check_no_conflict(subnet, json.loads(output_of(["ip", "-4", "-json", "route", "show", "table", "all"])))


def connect(link: str, subnet: IPv4Network, node_pid: int) -> None:
    """Create the veth pair and configure the host's end. The host's firewall and forwarding do not change."""
    output_of(["ip", "link", "add", link, "type", "veth", "peer", "name", _NODE_LINK, "netns", str(node_pid)])
    output_of(["ip", "address", "add", f"{subnet[1]}/30", "dev", link])
    output_of(["ip", "link", "set", link, "up"])


def connect_worker(layout: NodeLayout, worker_pid: int, first_pid: int) -> None:
    """Create the veth pair between two nodes, and configure the first node's end."""
    ends = (layout.link, "netns", str(first_pid)), (_NODE_LINK, "netns", str(worker_pid))
    output_of(["ip", "link", "add", *ends[0], "type", "veth", "peer", "name", *ends[1]])
    for command in (
        f"address add {NodeLayout(layout.home).inner_address} peer {layout.inner_address} dev {layout.link}",
        f"link set {layout.link} up",
        f"route add {layout.pod_subnet} via {layout.inner_address}",
    ):
        output_of(["nsenter", f"--target={first_pid}", "--net", "ip", *command.split()])


def disconnect(link: str) -> None:
    def exists() -> bool:
        return Path("/sys/class/net", link).exists()

    try:
        if exists():
            output_of(["ip", "link", "delete", link])
    except SetupError:
        # The kernel removes it too, some time after the node's last process has ended.
        if exists():
            raise


def firewall(layout: NodeLayout, endpoints: Endpoints) -> list[str]:
    """Return rules for the mangle table, where kube-proxy's own rules cannot override them."""
    if not layout.is_first:
        # The first node forwards nothing to this port, so what comes by the link is its own.
        return [f"INPUT ! -i {_NODE_LINK} -p tcp --dport {_KUBELET_PORT} -j DROP"]
    return [
        f"FORWARD -d {NODES_SUBNET} -p tcp --dport {_KUBELET_PORT} -j DROP",
        f"INPUT -i {_NODE_LINK} -p tcp --dport {endpoints.api_port} -j ACCEPT",
        f"INPUT -i {_NODE_LINK} -p tcp --dport {endpoints.prometheus_port} -j ACCEPT",
        f"INPUT -i {_NODE_LINK} -j DROP",
        f"INPUT ! -i lo -p tcp --dport {_KUBELET_PORT} -j DROP",
        f"INPUT ! -i lo -p tcp --dport {endpoints.prometheus_port} -j DROP",
        f"FORWARD -i {_NODE_LINK} -j DROP",
        f"FORWARD -o {_NODE_LINK} -j DROP",
        f"OUTPUT -o {_NODE_LINK} -m conntrack --ctstate NEW -j DROP",
    ]


def configure_node(layout: NodeLayout, endpoints: Endpoints, programs: Path) -> None:
    """Configure the node's end, from inside its namespaces. Also link a working iptables into `programs`."""
    settings = Path("/proc/sys/net")
    (settings / "ipv4/ip_forward").write_text("1")
    if (settings / "ipv6").exists():
        # IPv6 link-local addresses would bypass the firewall. Loopback keeps its address.
        for link in ("default", _NODE_LINK):
            (settings / "ipv6/conf" / link / "disable_ipv6").write_text("1")
    backend = _install_firewall(firewall(layout, endpoints))
    programs.mkdir()
    for family in ("iptables", "ip6tables"):
        for suffix in ("", "-save", "-restore"):
            if program := find_program(f"{family}{backend}{suffix}"):
                (programs / f"{family}{suffix}").symlink_to(program)
    output_of(["ip", "link", "set", "lo", "up"])
    output_of(["ip", "link", "set", _NODE_LINK, "up"])
    if layout.is_first:
        output_of(["ip", "address", "add", f"{endpoints.address}/30", "dev", _NODE_LINK])
    else:
        first = str(NodeLayout(layout.home).inner_address)
        output_of(["ip", "address", "add", str(layout.inner_address), "peer", first, "dev", _NODE_LINK])
        output_of(["ip", "route", "add", "default", "via", first])


def _install_firewall(rules: list[str]) -> str:
    """Install the rules with the first iptables back end that the kernel supports, and return its suffix."""
    failures = []
    for backend in ("-nft", "-legacy", ""):
        try:
            output_of([f"iptables{backend}", "-w", "-t", "nat", "-L", "-n"])
            for rule in rules:
                output_of([f"iptables{backend}", "-w", "-t", "mangle", "-A", *rule.split()])
        except SetupError as error:
            failures.append(str(error))
        else:
            return backend
    raise SetupError(
        "\n".join([*failures, "No iptables back end works. The kernel needs NAT and conntrack."])
    )
