"""Turns a running node's internet access (egress) on and off.

Traffic leaves through a tap interface to the forwarder (node/forwarder.py), and egress is on exactly while
that interface exists. The firewall rules that limit it go into the node's network namespace, never the
host's. They close what no pod may ever reach. The enforcer (enforcer/rules.py) closes the other private
ranges and the host's subnets, since a run may open parts of those, and the node's own pulls pass.
"""

import sys
from collections.abc import Iterable
from contextlib import suppress
from ipaddress import IPv4Network
from pathlib import Path

from aos_operator.api.ranges import NEVER_OPEN
from aos_operator.embedded.addresses import (
    EGRESS_ADDRESS,
    EGRESS_GATEWAY,
    EGRESS_LINK,
    EGRESS_SUBNET,
    NODES_SUBNET,
    POD_SUBNET,
    RESOLVER_ADDRESS,
    SERVICE_SUBNET,
)
from aos_operator.embedded.node import configs, forwarder
from aos_operator.embedded.node.control import Node, find_all
from aos_operator.errors import SetupError
from aos_operator.host import lan, packages
from aos_operator.host.commands import Report, failure, find_program, run_logged, wait_until
from aos_operator.host.home import TAG_PREFIX

_CHAIN = "AOS-EGRESS"
_ALWAYS_BLOCKED = (
    *NEVER_OPEN,
    # The forwarder maps its own subnet to the host's loopback.
    EGRESS_SUBNET,
    # Traffic for a pod or Service that is gone must not reach an outside host with the same address.
    POD_SUBNET,
    SERVICE_SUBNET,
    NODES_SUBNET,
)
# Pairs of table and rule. POSTROUTING sees what pods and the node send, after any Service is resolved.
HOOKS = (
    ("mangle", f"POSTROUTING -o {EGRESS_LINK} -j {_CHAIN}"),
    ("mangle", f"PREROUTING -i {EGRESS_LINK} -m conntrack ! --ctstate ESTABLISHED,RELATED -j DROP"),
    ("nat", f"POSTROUTING -o {EGRESS_LINK} -j MASQUERADE"),
)

_START_TIMEOUT_SECONDS = 60
_STOP_TIMEOUT_SECONDS = 30
_FIX = "Fix the cause, then run `aosctl cluster up --internet` again."


def host_networks(links: lan.Links) -> list[IPv4Network]:
    """Return the host's own addresses and those of its embedded nodes, from `ip -4 -json address`.

    They are blocked because the forwarder would reach them over loopback, which a host's firewall usually
    trusts.
    """
    found = set()
    for link in links:
        for address in link.get("addr_info", ()):
            blocks_subnet = link["ifname"].startswith(TAG_PREFIX) or link["ifname"] == "lo"
            found.add(
                IPv4Network((address["local"], address["prefixlen"] if blocks_subnet else 32), strict=False)
            )
    return sorted(found)


def chain_rules(host: Iterable[IPv4Network]) -> str:
    """Return input for `iptables-restore --noflush`, which replaces the chain atomically."""
    rules = [
        *(f"-d {RESOLVER_ADDRESS} -p {protocol} --dport 53 -j RETURN" for protocol in ("udp", "tcp")),
        *(f"-d {network} -j DROP" for network in dict.fromkeys((*_ALWAYS_BLOCKED, *host))),
    ]
    return "\n".join(
        ["*mangle", f":{_CHAIN} - [0:0]", *(f"-A {_CHAIN} {rule}" for rule in rules), "COMMIT\n"]
    )


def is_enabled(node: Node) -> bool:
    links = Path(f"/proc/{node.supervisor.pid}/net/dev").read_text().splitlines()
    return any(line.strip().startswith(f"{EGRESS_LINK}:") for line in links)


def install(node: Node, report: Report) -> None:
    def missing() -> list[str]:
        return [] if find_program(forwarder.PROGRAM) else [forwarder.PROGRAM]

    packages.install_with_apt(node.home, missing, report)


def enable(node: Node) -> None:
    """Give the node, and pods created afterwards, access to this process's network.

    If that fails, egress is left off.
    """
    try:
        _install_rules(node)
        for each in find_all(node.home):
            set_resolver(each)
        _connect(node)
        configs.write_pod_network(node.home, has_egress=True)
    except BaseException:
        with suppress(SetupError, OSError):
            disable(node)
        raise


def disable(node: Node) -> None:
    """Cut off every pod at once, including its open connections."""
    try:
        if process := forwarder.find(node.home):
            process.kill()
            wait_until(lambda: not process.is_alive(), timeout=_STOP_TIMEOUT_SECONDS)
        configs.write_pod_network(node.home, has_egress=False)
    finally:
        if is_enabled(node):
            node.run("ip", "link", "delete", EGRESS_LINK)
    lan.record_file(node.home).unlink(missing_ok=True)


def _install_rules(node: Node) -> None:
    links = lan.host_links()
    lan.record(node.home, lan.public_subnets(links))
    rules = node.home.node / "egress.rules"
    rules.write_text(chain_rules(host_networks(links)))
    node.run("/run/bin/iptables-restore", "-w", "--noflush", rules)
    for table, rule in HOOKS:
        iptables = ("/run/bin/iptables", "-w", "-t", table)
        try:
            node.run(*iptables, "-C", *rule.split())
        except SetupError:
            node.run(*iptables, "-A", *rule.split())


def set_resolver(node: Node) -> None:
    """Replace the node's resolv.conf, which containerd reads. The host's may name the host's loopback."""
    source = configs.resolver_file(node.layout)
    target = Path(node.run("readlink", "--canonicalize-missing", "/etc/resolv.conf").strip())
    if target.is_relative_to("/run"):
        # This is the case with systemd-resolved. The node has its own /run, so write there directly.
        node.run("install", "-D", "--mode=644", source, target)
    elif node.run("cat", target) != source.read_text():
        node.run("mount", "--no-mtab", "--bind", source, target)


def _connect(node: Node) -> None:
    if not is_enabled(node):
        if not Path("/dev/net/tun").exists():
            raise SetupError(
                "Internet access needs /dev/net/tun. Run `modprobe tun` on the host, then try again."
            )
        # The interface is created here, so that its address and route survive a restart of the forwarder.
        node.run("ip", "tuntap", "add", EGRESS_LINK, "mode", "tap")
    node.run("ip", "address", "replace", f"{EGRESS_ADDRESS}/{EGRESS_SUBNET.prefixlen}", "dev", EGRESS_LINK)
    node.run("ip", "link", "set", EGRESS_LINK, "up")
    if not forwarder.find(node.home):
        _start_forwarder(node)

    def is_attached() -> bool:
        return "LOWER_UP" in node.run("ip", "link", "show", EGRESS_LINK)

    if not wait_until(is_attached, timeout=_START_TIMEOUT_SECONDS):
        cause = f"{forwarder.PROGRAM} was not ready after {_START_TIMEOUT_SECONDS} s."
        raise failure(cause, log=node.home.log(forwarder.PROGRAM), fix=_FIX)
    node.run("ip", "route", "replace", "default", "via", str(EGRESS_GATEWAY))


def _start_forwarder(node: Node) -> None:
    node.home.log(forwarder.PROGRAM).unlink(missing_ok=True)
    in_pid_namespace = ["nsenter", f"--target={node.supervisor.pid}", "--pid"]
    run_logged(
        [*in_pid_namespace, sys.executable, "-B", "-P", "-m", forwarder.__name__, node.home.root],
        action="Starting the forwarder",
        log=node.home.log("forwarder"),
        fix=_FIX,
        timeout=_START_TIMEOUT_SECONDS,
    )
