"""Gives the node a cgroup of its own, which it sees as the root, on cgroup v1 and v2."""

import errno
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from aos_operator.errors import ClusterError
from aos_operator.host.commands import wait_until

NEEDED_CONTROLLERS = frozenset({"cpu", "memory", "pids"})
_LEAF = "system"


@dataclass(frozen=True)
class Hierarchy:
    controllers: str  # as /proc/self/cgroup names them: "cpu,cpuacct" or "name=systemd"; "" on v2
    mount: Path
    own: Path  # this process's cgroup

    def is_writable(self) -> bool:
        return not os.statvfs(self.mount).f_flag & os.ST_RDONLY


@dataclass(frozen=True)
class Placement:
    folders: dict[str, Path]  # the node's cgroup, by the controllers of its hierarchy
    launcher: tuple[str, ...] = ()  # goes before the node's command


def of_this_process() -> list[Hierarchy]:
    try:
        return hierarchies(Path("/proc/self/cgroup").read_text(), Path("/proc/self/mountinfo").read_text())
    except FileNotFoundError:
        return []


def hierarchies(memberships: str, mountinfo: str) -> list[Hierarchy]:
    """The mounted v1 hierarchies or, where v2 has the controllers, that one alone."""
    found: dict[str, Hierarchy] = {}
    for membership in memberships.splitlines():
        _, controllers, path = membership.split(":", 2)
        for mount in mountinfo.splitlines():
            place, _, filesystem = mount.partition(" - ")
            root, mount_point = place.split()[3:5]
            kind, *_, options = filesystem.split()
            is_v1_match = kind == "cgroup" and set(controllers.split(",")) <= set(options.split(","))
            is_v2_match = kind == "cgroup2" and not controllers
            # In a container a mount may show only a part of its hierarchy.
            if (is_v1_match or is_v2_match) and PurePosixPath(path).is_relative_to(root):
                own = Path(mount_point, PurePosixPath(path).relative_to(root))
                found.setdefault(controllers, Hierarchy(controllers, Path(mount_point), own))
    is_v1 = any("memory" in controllers.split(",") for controllers in found)
    return [hierarchy for hierarchy in found.values() if bool(hierarchy.controllers) == is_v1]


def place(
    name: str, found: Sequence[Hierarchy], *, has_systemd: bool, delegated: Callable[[Path], set[str]]
) -> Placement:
    """Chooses the node's cgroups, changing no existing one."""
    if found[0].controllers:
        # Below the caller's own, so that limits set on the caller hold for the cluster too.
        return Placement({hierarchy.controllers: hierarchy.own / name for hierarchy in found})
    # On v2 a cgroup that holds processes, as the caller's does, cannot pass controllers to children.
    (unified,) = found
    if has_systemd:
        # systemd owns the tree, and leaves alone only what it has delegated.
        scope = ("--scope", f"--unit={name}", "--slice=system.slice", "--property=Delegate=yes")
        folder = unified.mount / "system.slice" / f"{name}.scope"
        return Placement({"": folder}, ("systemd-run", "--quiet", "--collect", *scope))
    for parent in (unified.own, *unified.own.parents):
        if parent.is_relative_to(unified.mount) and delegated(parent) >= NEEDED_CONTROLLERS:
            return Placement({"": parent / name})
    raise ClusterError(
        "No cgroup above this process passes on the cpu, memory and pids controllers.\n"
        f"Run: echo +cpu +memory +pids > {unified.mount}/cgroup.subtree_control\n"
        f"In a container, first move every process from {unified.mount} into a child cgroup."
    )


def delegated_controllers(folder: Path) -> set[str]:
    return set((folder / "cgroup.subtree_control").read_text().split())


def enter(folder: Path) -> None:
    """Creates the cgroup if need be, and moves this process into it."""
    folder.mkdir(exist_ok=True)
    # A new v1 cpuset is empty, and takes no process until it is filled.
    if (folder / "tasks").exists() and (folder / "cpuset.cpus").exists():
        for setting in ("cpuset.cpus", "cpuset.mems"):
            (folder / setting).write_text((folder.parent / setting).read_text())
    (folder / "cgroup.procs").write_text("0")


def join(folders: Mapping[str, str]) -> None:
    """Moves this process to where a running node's components are."""
    for controllers, folder in folders.items():
        Path(folder, "" if controllers else _LEAF, "cgroup.procs").write_text("0")


def delegate(folder: Path) -> None:
    """On v2, steps down into a leaf, so that the emptied cgroup can pass its controllers to the pods."""
    enter(folder / _LEAF)
    available = (folder / "cgroup.controllers").read_text().split()
    if lacking := NEEDED_CONTROLLERS - set(available):
        raise ClusterError(f"{folder} lacks these cgroup controllers: {', '.join(sorted(lacking))}")
    (folder / "cgroup.subtree_control").write_text(" ".join(f"+{name}" for name in available))


def remove(folder: Path) -> None:
    """Removes a cgroup and all below it. Each stays busy for a moment after its last process ends."""

    def is_removed() -> bool:
        for below, _, _ in os.walk(folder, topdown=False):
            try:
                Path(below).rmdir()
            except OSError as error:
                if error.errno not in (errno.EBUSY, errno.ENOENT):
                    raise
        return not folder.exists()

    if not wait_until(is_removed, limit=30):
        raise ClusterError(
            f"The cgroup {folder} still holds a process. End it, then run `aosctl cluster down`."
        )
