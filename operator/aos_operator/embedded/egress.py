"""Opens and closes a running node's way out. It is open while the node has the link for it."""

import json
import sys
from contextlib import suppress
from pathlib import Path

from aos_operator.embedded.addresses import EGRESS_ADDRESS, EGRESS_GATEWAY, EGRESS_LINK, EGRESS_SUBNET
from aos_operator.embedded.node import configs, egress_rules, forwarder
from aos_operator.embedded.node.control import Node
from aos_operator.errors import ClusterError, failure
from aos_operator.host import packages
from aos_operator.host.commands import Report, find_program, output_of, run_logged, wait_until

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
    host = egress_rules.host_networks(json.loads(output_of(["ip", "-4", "-json", "address"])))
    rules = node.home.node / "egress.rules"
    rules.write_text(egress_rules.chain(host))
    node.run("/run/bin/iptables-restore", "-w", "--noflush", rules)
    for table, rule in egress_rules.HOOKS:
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
