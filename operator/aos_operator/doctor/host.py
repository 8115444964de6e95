"""Looks at the host, as any user."""

import os
import re
import shutil
import sys
from collections.abc import Iterator, Mapping, Sequence
from ipaddress import IPv4Address, ip_network
from pathlib import Path

from aos_operator.doctor.finding import Finding, Level
from aos_operator.embedded import addresses, lifecycle
from aos_operator.embedded.node import control, network
from aos_operator.errors import ClusterError
from aos_operator.host import cgroups, packages, privileges, tools
from aos_operator.host.commands import find_program, output_of
from aos_operator.host.home import Home

_GB = 10**9
# A first start downloads and builds. Later ones need room only for containers.
_FIRST_START_BYTES = 4 * _GB
_LATER_BYTES = 1 * _GB
ELSEWHERE = "Or use another cluster: aosctl install --context NAME"


def check_root(*, is_root: bool, has_sudo: bool) -> Finding:
    if is_root or has_sudo:
        return Finding("root", Level.OK, "You are root." if is_root else "aosctl will call sudo.")
    return Finding(
        "root", Level.BLOCKS, "You are not root, and there is no sudo.", f"Run aosctl as root. {ELSEWHERE}"
    )


def check_capabilities(missing: Sequence[str]) -> Finding:
    if missing:
        fix = f"Start this container with --privileged. {ELSEWHERE}"
        return Finding("capabilities", Level.BLOCKS, f"Not even root has {' or '.join(missing)} here.", fix)
    return Finding("capabilities", Level.OK, "Root can make namespaces and links.")


def check_packages(missing: Sequence[str], *, has_apt: bool) -> Finding:
    names = " ".join(missing)
    if not missing:
        return Finding("packages", Level.OK, "All are installed.")
    if has_apt:
        return Finding("packages", Level.OK, f"`aosctl cluster up` will install these with apt: {names}")
    fix = f"Install this system's equivalents of: {names}"
    return Finding("packages", Level.BLOCKS, "Some are missing, and there is no apt here.", fix)


def check_disk(folder: Path, free: int, *, is_set_up: bool) -> Finding:
    needed = _LATER_BYTES if is_set_up else _FIRST_START_BYTES
    message = f"{free / _GB:.1f} GB is free for {folder}."
    if free >= needed:
        return Finding("disk", Level.OK, message)
    fix = f"Free {(needed - free) / _GB:.1f} GB more, or: export AOS_HOME=/a/folder/on/a/larger/disk"
    return Finding("disk", Level.BLOCKS, message, fix)


def check_file_system(folder: Path, kind: str, unfit: Sequence[str]) -> Finding:
    fix = "export AOS_HOME=/a/folder/on/a/local/disk  # in a container, on a volume"
    if set(str(folder)) & set(",:"):
        return Finding("file system", Level.BLOCKS, f"{folder} may not hold a comma or a colon.", fix)
    if kind in unfit:
        return Finding(
            "file system", Level.BLOCKS, f"{folder} is on {kind}, which cannot hold containers.", fix
        )
    return Finding("file system", Level.OK, f"{folder} is on {kind}.")


def check_proxy(environment: Mapping[str, str], node: IPv4Address) -> Finding:
    """As kubectl reads the variables. A proxy's address is never shown, since it may hold a password."""

    def setting(name: str) -> str:
        return environment.get(name) or environment.get(name.lower(), "")

    def covers(entry: str) -> bool:
        try:
            return node in ip_network(entry, strict=False)
        except ValueError:
            return entry == "*" or entry.startswith(f"{node}:")

    if not setting("HTTPS_PROXY"):
        return Finding("proxy", Level.OK, "None is set.")
    if any(covers(entry.strip()) for entry in setting("NO_PROXY").split(",")):
        return Finding("proxy", Level.OK, f"NO_PROXY covers the node, {node}.")
    fix = f'export NO_PROXY="{node},${{NO_PROXY:-$no_proxy}}"'
    return Finding("proxy", Level.WARNING, f"Requests for the node, {node}, would go to HTTPS_PROXY.", fix)


def inspect_host(home: Home) -> Iterator[Finding]:
    if sys.platform != "linux":
        fix = "Make a cluster with `kind create cluster`, then: aosctl demo --context kind-kind"
        yield Finding("system", Level.BLOCKS, "The embedded cluster needs Linux.", fix)
        return
    yield Finding("system", Level.OK, f"Linux {os.uname().release} on {os.uname().machine}.")
    is_root = privileges.is_root()
    yield check_root(is_root=is_root, has_sudo=bool(shutil.which("sudo")))
    status = Path("/proc/self/status").read_text()
    yield check_capabilities(privileges.missing_capabilities(status, as_root=is_root))
    yield _cgroups(home)
    yield check_packages(packages.missing(), has_apt=bool(find_program("apt-get")))
    nearest = next(it for it in (home.root, *home.root.parents) if os.access(it, os.F_OK))
    yield check_disk(home.root, shutil.disk_usage(nearest).free, is_set_up=tools.are_installed(home))
    kind = output_of(["stat", "--file-system", "--format=%T", nearest]).strip()
    yield check_file_system(home.root, kind, lifecycle.UNFIT_FILE_SYSTEMS)
    yield from _network(home)


def _cgroups(home: Home) -> Finding:
    found = cgroups.of_this_process()
    if not any(it.is_writable() for it in found):
        fix = f"Start this container with --privileged. {ELSEWHERE}"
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
        yield check_proxy(os.environ, IPv4Address(node.endpoints.address))
        return
    try:
        subnet = addresses.node_subnet(os.environ.get("AOS_NODE_SUBNET"))
        yield check_proxy(os.environ, subnet[2])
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
