"""Opens and closes a running node's way out. It is open while the node has the link for it."""

import json
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from ipaddress import IPv4Network
from pathlib import Path
from typing import Any

from aos_operator.embedded.addresses import (
    EGRESS_ADDRESS,
    EGRESS_GATEWAY,
    EGRESS_LINK,
    EGRESS_SUBNET,
    POD_SUBNET,
    RESOLVER_ADDRESS,
    SERVICE_SUBNET,
)
from aos_operator.embedded.node import configs, forwarder
from aos_operator.embedded.node.control import Node
from aos_operator.errors import ClusterError, failure
from aos_operator.host import packages
from aos_operator.host.commands import Report, find_program, output_of, run_logged, wait_until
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


_START_SECONDS = 60
_STOP_SECONDS = 30
_FIX = "Mend the cause, then run `aosctl cluster up --internet` again."


def is_open(node: Node) -> bool:
    links = Path(f"/proc/{node.supervisor.pid}/net/dev").read_text().splitlines()
    return any(line.strip().startswith(f"{EGRESS_LINK}:") for line in links)


def install(node: Node, report: Report) -> None:
    def missing() -> list[str]:
        return [] if find_program(forwarder.PROGRAM) else [forwarder.PROGRAM]

    packages.install_with_apt(node.home, missing, report)


def open_for(node: Node) -> None:
    """Leads the node, and pods made from now on, to this process's network. A failure leaves it closed."""
    try:
        _guard(node)
        _name_resolver(node)
        _connect(node)
        configs.write_pod_network(node.home, way_out=True)
    except BaseException:
        with suppress(ClusterError, OSError):
            close(node)
        raise


def close(node: Node) -> None:
    """Cuts off every pod at once, and the connections that they have open."""
    try:
        if process := forwarder.find(node.home):
            process.kill()
            wait_until(lambda: not process.is_alive(), limit=_STOP_SECONDS)
        configs.write_pod_network(node.home, way_out=False)
    finally:
        if is_open(node):
            node.run("ip", "link", "delete", EGRESS_LINK)


def _guard(node: Node) -> None:
    host = host_networks(json.loads(output_of(["ip", "-4", "-json", "address"])))
    rules = node.home.node / "egress.rules"
    rules.write_text(chain(host))
    node.run("/run/bin/iptables-restore", "-w", "--noflush", rules)
    for table, rule in HOOKS:
        iptables = ("/run/bin/iptables", "-w", "-t", table)
        try:
            node.run(*iptables, "-C", *rule.split())
        except ClusterError:
            node.run(*iptables, "-A", *rule.split())


def _name_resolver(node: Node) -> None:
    """containerd reads the host's resolv.conf, which may name a loopback that is not the node's."""
    ours = configs.resolver_file(node.home)
    target = Path(node.run("readlink", "--canonicalize-missing", "/etc/resolv.conf").strip())
    if target.is_relative_to("/run"):
        # As with systemd-resolved. The node has a /run of its own.
        node.run("install", "-D", "--mode=644", ours, target)
    elif node.run("cat", target) != ours.read_text():
        node.run("mount", "--no-mtab", "--bind", ours, target)


def _connect(node: Node) -> None:
    if not is_open(node):
        if not Path("/dev/net/tun").exists():
            raise ClusterError(
                "A way out needs /dev/net/tun. Run `modprobe tun` on the host, then try again."
            )
        # Made here, so that it keeps its address and route when the forwarder is restarted.
        node.run("ip", "tuntap", "add", EGRESS_LINK, "mode", "tap")
    node.run("ip", "address", "replace", f"{EGRESS_ADDRESS}/{EGRESS_SUBNET.prefixlen}", "dev", EGRESS_LINK)
    node.run("ip", "link", "set", EGRESS_LINK, "up")
    if not forwarder.find(node.home):
        _start_forwarder(node)

    def is_attached() -> bool:
        return "LOWER_UP" in node.run("ip", "link", "show", EGRESS_LINK)

    if not wait_until(is_attached, limit=_START_SECONDS):
        cause = f"{forwarder.PROGRAM} was not ready after {_START_SECONDS} s."
        raise failure(cause, log=node.home.log(forwarder.PROGRAM), fix=_FIX)
    node.run("ip", "route", "replace", "default", "via", str(EGRESS_GATEWAY))


def _start_forwarder(node: Node) -> None:
    node.home.log(forwarder.PROGRAM).unlink(missing_ok=True)
    among_its_processes = ["nsenter", f"--target={node.supervisor.pid}", "--pid"]
    run_logged(
        [*among_its_processes, sys.executable, "-B", "-P", "-m", forwarder.__name__, node.home.root],
        doing="Starting the forwarder",
        log=node.home.log("forwarder"),
        fix=_FIX,
        limit=_START_SECONDS,
    )
