"""Checks whether this host can run the embedded cluster. None of the checks needs root."""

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
from aos_operator.errors import SetupError
from aos_operator.host import cgroups, packages, privileges, tools
from aos_operator.host.commands import find_program, output_of
from aos_operator.host.home import Home
from aos_operator.images.tasks import jail

_GB = 10**9
# The first start downloads tools and builds images. Later starts need space only for containers.
_FIRST_START_BYTES = 4 * _GB
_LATER_START_BYTES = 1 * _GB
_OTHER_CLUSTER_ADVICE = "Or use another cluster: aosctl install --context NAME"


def check_root(*, is_root: bool, has_sudo: bool) -> Finding:
    if is_root or has_sudo:
        return Finding("root", Level.OK, "You are root." if is_root else "aosctl will call sudo.")
    return Finding(
        "root",
        Level.BLOCKS,
        "You are not root, and there is no sudo.",
        f"Run aosctl as root. {_OTHER_CLUSTER_ADVICE}",
    )


def check_capabilities(missing: Sequence[str]) -> Finding:
    if missing:
        fix = f"Start this container with --privileged. {_OTHER_CLUSTER_ADVICE}"
        return Finding("capabilities", Level.BLOCKS, f"Even root lacks {' and '.join(missing)} here.", fix)
    return Finding("capabilities", Level.OK, "Root can create namespaces and network links.")


def check_packages(missing: Sequence[str], *, has_apt: bool) -> Finding:
    names = " ".join(missing)
    if not missing:
        return Finding("packages", Level.OK, "All required packages are installed.")
    if has_apt:
        return Finding("packages", Level.OK, f"`aosctl cluster up` will install these with apt: {names}")
    fix = f"Install this system's equivalents of: {names}"
    return Finding("packages", Level.BLOCKS, "Packages are missing, and this host has no apt.", fix)


def check_disk(folder: Path, free: int, *, is_set_up: bool) -> Finding:
    needed = _LATER_START_BYTES if is_set_up else _FIRST_START_BYTES
    message = f"{free / _GB:.1f} GB is free for {folder}."
    if free >= needed:
        return Finding("disk", Level.OK, message)
    fix = f"Free {(needed - free) / _GB:.1f} GB more, or: export AOS_HOME=/a/folder/on/a/larger/disk"
    return Finding("disk", Level.BLOCKS, message, fix)


def check_file_system(folder: Path, kind: str, unsupported: Sequence[str]) -> Finding:
    fix = "export AOS_HOME=/a/folder/on/a/local/disk  # in a container, on a volume"
    if set(str(folder)) & set(",:"):
        return Finding("file system", Level.BLOCKS, f"{folder} must not contain a comma or a colon.", fix)
    if kind in unsupported:
        return Finding(
            "file system", Level.BLOCKS, f"{folder} is on {kind}, which cannot hold containers.", fix
        )
    return Finding("file system", Level.OK, f"{folder} is on {kind}.")


def check_builds(obstacle: str | None) -> Finding:
    if obstacle:
        return Finding("builds", Level.WARNING, "A task's Dockerfile cannot be built here.", obstacle)
    return Finding("builds", Level.OK, "The kernel has user namespaces and tun devices.")


def check_proxy(environment: Mapping[str, str], node: IPv4Address) -> Finding:
    """Checks that kubectl would bypass the proxy for the node.

    The proxy's address is never shown, because it may contain a password.
    """

    def setting(name: str) -> str:
        return environment.get(name) or environment.get(name.lower(), "")

    def covers(entry: str) -> bool:
        try:
            return node in ip_network(entry, strict=False)
        except ValueError:
            return entry == "*" or entry.startswith(f"{node}:")

    if not setting("HTTPS_PROXY"):
        return Finding("proxy", Level.OK, "No proxy is set.")
    if any(covers(entry.strip()) for entry in setting("NO_PROXY").split(",")):
        return Finding("proxy", Level.OK, f"NO_PROXY covers the node, {node}.")
    fix = f'export NO_PROXY="{node},${{NO_PROXY:-$no_proxy}}"'
    return Finding("proxy", Level.WARNING, f"Requests for the node, {node}, would go to HTTPS_PROXY.", fix)


def inspect_host(home: Home) -> Iterator[Finding]:
    if sys.platform != "linux":
        fix = "Create a cluster with `kind create cluster`, then: aosctl demo --context kind-kind"
        yield Finding("system", Level.BLOCKS, "The embedded cluster needs Linux.", fix)
        return
    yield Finding("system", Level.OK, f"Linux {os.uname().release} on {os.uname().machine}.")
    is_root = privileges.is_root()
    yield check_root(is_root=is_root, has_sudo=bool(shutil.which("sudo")))
    status = Path("/proc/self/status").read_text()
    yield check_capabilities(privileges.missing_capabilities(status, as_root=is_root))
    yield _check_cgroups(home)
    yield check_packages(packages.missing_packages(), has_apt=bool(find_program("apt-get")))
    nearest = next(it for it in (home.root, *home.root.parents) if os.access(it, os.F_OK))
    yield check_disk(home.root, shutil.disk_usage(nearest).free, is_set_up=tools.are_installed(home))
    kind = output_of(["stat", "--file-system", "--format=%T", nearest]).strip()
    yield check_file_system(home.root, kind, lifecycle.UNSUPPORTED_FILE_SYSTEMS)
    yield check_builds(jail.why_unavailable())
    yield from _check_network(home)


def _check_cgroups(home: Home) -> Finding:
    found = cgroups.own_hierarchies()
    if not any(it.is_writable() for it in found):
        fix = f"Start this container with --privileged. {_OTHER_CLUSTER_ADVICE}"
        return Finding("cgroups", Level.BLOCKS, "/sys/fs/cgroup is missing or read-only.", fix)
    try:
        has_systemd = Path("/run/systemd/system").is_dir()
        cgroups.choose_placement(
            home.tag, found, has_systemd=has_systemd, delegated=cgroups.delegated_controllers
        )
    except SetupError as error:
        return _finding_from_error("cgroups", error)
    return Finding("cgroups", Level.OK, f"Version {1 if found[0].controllers else 2}, writable.")


def _check_network(home: Home) -> Iterator[Finding]:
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
    except SetupError as error:
        yield _finding_from_error("subnet", error)


def _finding_from_error(check: str, error: SetupError) -> Finding:
    """Splits an error into a finding. Its first sentence is the cause, and the rest is the fix."""
    cause, *fix = re.split(r"(?<=\.)\s", str(error), maxsplit=1)
    return Finding(check, Level.BLOCKS, cause, "".join(fix))
