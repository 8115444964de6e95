"""Looks at the host, as any user."""

import os
import re
import shutil
import sys
from collections.abc import Iterator
from ipaddress import IPv4Address
from pathlib import Path

from aos_operator.doctor import host_checks
from aos_operator.doctor.finding import Finding, Level
from aos_operator.embedded import addresses, lifecycle
from aos_operator.embedded.node import control, network
from aos_operator.errors import ClusterError
from aos_operator.host import cgroups, packages, privileges, tools
from aos_operator.host.commands import find_program, output_of
from aos_operator.host.home import Home


def examine(home: Home) -> Iterator[Finding]:
    if sys.platform != "linux":
        fix = "Make a cluster with `kind create cluster`, then: aosctl demo --context kind-kind"
        yield Finding("system", Level.BLOCKS, "The embedded cluster needs Linux.", fix)
        return
    yield Finding("system", Level.OK, f"Linux {os.uname().release} on {os.uname().machine}.")
    is_root = privileges.is_root()
    yield host_checks.root(is_root=is_root, has_sudo=bool(shutil.which("sudo")))
    status = Path("/proc/self/status").read_text()
    yield host_checks.capabilities(privileges.missing_capabilities(status, as_root=is_root))
    yield _cgroups(home)
    yield host_checks.packages(packages.missing(), has_apt=bool(find_program("apt-get")))
    nearest = next(it for it in (home.root, *home.root.parents) if os.access(it, os.F_OK))
    yield host_checks.disk(home.root, shutil.disk_usage(nearest).free, is_set_up=tools.are_installed(home))
    kind = output_of(["stat", "--file-system", "--format=%T", nearest]).strip()
    yield host_checks.file_system(home.root, kind, lifecycle.UNFIT_FILE_SYSTEMS)
    yield from _network(home)


def _cgroups(home: Home) -> Finding:
    found = cgroups.of_this_process()
    if not any(it.is_writable() for it in found):
        fix = f"Start this container with --privileged. {host_checks.ELSEWHERE}"
        return Finding("cgroups", Level.BLOCKS, "/sys/fs/cgroup is missing or read-only.", fix)
    try:
        has_systemd = Path("/run/systemd/system").is_dir()
        cgroups.place(home.tag, found, has_systemd=has_systemd, delegated=cgroups.delegated_controllers)
    except ClusterError as error:
        return _blocked("cgroups", error)
    return Finding("cgroups", Level.OK, f"Version {1 if found[0].controllers else 2}, writable.")


def _network(home: Home) -> Iterator[Finding]:
    if node := control.find(home):
        yield Finding("subnet", Level.OK, f"The node is at {node.endpoints.address}.")
        yield host_checks.proxy(os.environ, IPv4Address(node.endpoints.address))
        return
    try:
        subnet = addresses.node_subnet(os.environ.get("AOS_NODE_SUBNET"))
        yield host_checks.proxy(os.environ, subnet[2])
        if not find_program("ip"):
            yield Finding(
                "subnet", Level.UNKNOWN, "There is no `ip` to list the routes.", "Install iproute2."
            )
            return
        network.check_free(subnet)
        yield Finding("subnet", Level.OK, f"{subnet} is free.")
    except ClusterError as error:
        yield _blocked("subnet", error)


def _blocked(check: str, error: ClusterError) -> Finding:
    """Such an error gives its cause in one sentence, and then the fix."""
    cause, *fix = re.split(r"(?<=\.)\s", str(error), maxsplit=1)
    return Finding(check, Level.BLOCKS, cause, "".join(fix))
