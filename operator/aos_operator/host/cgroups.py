"""Creates and removes the cgroup that the embedded node sees as its root, on cgroup v1 and v2."""

import errno
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from aos_operator.errors import SetupError
from aos_operator.host.commands import wait_until

REQUIRED_CONTROLLERS = frozenset({"cpu", "memory", "pids"})
_LEAF = "system"
# The most that v1 and v2 allow. With the default, the whole node weighs as much as one busy login session.
FULL_CPU_WEIGHT = {"cpu.shares": 262144, "cpu.weight": 10000}
SHARES_PER_CORE = 1024
_LIMIT_FILES = ("cpu.cfs_quota_us", "cpu.max", "memory.max", "memory.high", "pids.max")


@dataclass(frozen=True)
class Hierarchy:
    """One mounted cgroup hierarchy. v1 has several, and v2 has one."""

    controllers: str  # as /proc/self/cgroup names them: "cpu,cpuacct" or "name=systemd"; "" on v2
    mount: Path
    own: Path  # this process's cgroup

    def is_writable(self) -> bool:
        return not os.statvfs(self.mount).f_flag & os.ST_RDONLY

    def lineage(self) -> list[Path]:
        """Return this process's cgroup and its ancestors, nearest first."""
        return [folder for folder in (self.own, *self.own.parents) if folder.is_relative_to(self.mount)]


@dataclass(frozen=True)
class Placement:
    folders: dict[str, Path]  # the node's cgroup, by the controllers of its hierarchy
    launcher: tuple[str, ...] = ()  # a prefix for the node's command


def own_hierarchies() -> list[Hierarchy]:
    try:
        return parse_hierarchies(
            Path("/proc/self/cgroup").read_text(), Path("/proc/self/mountinfo").read_text()
        )
    except FileNotFoundError:
        return []


def parse_hierarchies(memberships: str, mountinfo: str) -> list[Hierarchy]:
    """Parse /proc/self/cgroup and mountinfo.

    Return the v1 hierarchies if memory is on v1, else the v2 one.
    """
    found: dict[str, Hierarchy] = {}
    for membership in memberships.splitlines():
        _, controllers, path = membership.split(":", 2)
        for mount in mountinfo.splitlines():
            mount_fields, _, filesystem = mount.partition(" - ")
            root, mount_point = mount_fields.split()[3:5]
            kind, *_, options = filesystem.split()
            is_v1_match = kind == "cgroup" and set(controllers.split(",")) <= set(options.split(","))
            is_v2_match = kind == "cgroup2" and not controllers
            # In a container a mount may show only a part of its hierarchy.
            if (is_v1_match or is_v2_match) and PurePosixPath(path).is_relative_to(root):
                own = Path(mount_point, PurePosixPath(path).relative_to(root))
                found.setdefault(controllers, Hierarchy(controllers, Path(mount_point), own))
    is_v1 = any("memory" in controllers.split(",") for controllers in found)
    return [hierarchy for hierarchy in found.values() if bool(hierarchy.controllers) == is_v1]


def choose_placement(
    name: str, found: Sequence[Hierarchy], *, has_systemd: bool, delegated: Callable[[Path], set[str]]
) -> Placement:
    """Choose where to create the node's cgroups, so that no existing cgroup has to change.

    A CPU weight counts only against siblings, so the cgroup that carries it goes as near the root as it can.
    """
    if found[0].controllers:
        # On v1, the other hierarchies go below the caller's cgroup, so that its limits apply to the cluster.
        parents = {
            each.controllers: _highest(each.lineage()) if "cpu" in each.controllers.split(",") else each.own
            for each in found
        }
        return Placement({controllers: parent / name for controllers, parent in parents.items()})
    # On v2 a cgroup that holds processes, as the caller's does, cannot pass controllers to children.
    (unified,) = found
    if has_systemd:
        # systemd owns the tree, and leaves alone only what it has delegated.
        # Its default TasksMax is 15% of the system's limit, which would bound all pods together.
        properties = ("Delegate=yes", "TasksMax=infinity", f"CPUWeight={FULL_CPU_WEIGHT['cpu.weight']}")
        scope = ("--scope", f"--unit={name}", "--slice=-.slice", *(f"--property={p}" for p in properties))
        folder = unified.mount / f"{name}.scope"
        return Placement({"": folder}, ("systemd-run", "--quiet", "--collect", *scope))
    if candidates := [folder for folder in unified.lineage() if delegated(folder) >= REQUIRED_CONTROLLERS]:
        return Placement({"": _highest(candidates) / name})
    raise SetupError(
        "No cgroup above this process passes on the cpu, memory and pids controllers.\n"
        f"Run: echo +cpu +memory +pids > {unified.mount}/cgroup.subtree_control\n"
        f"In a container, first move every process from {unified.mount} into a child cgroup."
    )


def _highest(lineage: Sequence[Path]) -> Path:
    """Return the cgroup nearest the root whose children are still under every limit of the lineage."""
    return next(filter(_has_limit, lineage), lineage[-1])


def _has_limit(folder: Path) -> bool:
    files = (folder / name for name in _LIMIT_FILES)
    return any(file.read_text().split()[0] not in ("max", "-1") for file in files if file.exists())


def delegated_controllers(folder: Path) -> set[str]:
    return set((folder / "cgroup.subtree_control").read_text().split())


def enter(folder: Path) -> None:
    """Create the cgroup if needed, and move this process into it."""
    folder.mkdir(exist_ok=True)
    # A new v1 cpuset has no CPUs or memory nodes, and accepts no process until it has some.
    if (folder / "tasks").exists() and (folder / "cpuset.cpus").exists():
        for setting in ("cpuset.cpus", "cpuset.mems"):
            (folder / setting).write_text((folder.parent / setting).read_text())
    (folder / "cgroup.procs").write_text("0")


def set_cpu_weight(folder: Path, shares: int = FULL_CPU_WEIGHT["cpu.shares"]) -> None:
    # The kubelet converts its pods' shares to a v2 weight in the same way.
    for name, weight in {"cpu.shares": shares, "cpu.weight": 1 + (shares - 2) * 9999 // 262142}.items():
        if (folder / name).exists():
            (folder / name).write_text(str(weight))


def join(folders: Mapping[str, str]) -> None:
    """Move this process into the cgroups of a node's components, which together weigh as one core's pods."""
    for folder in folders.values():
        enter(Path(folder, _LEAF))


def delegate(folder: Path) -> None:
    """On v2, pass the controllers on to pods. The cgroup itself must hold no process."""
    available = (folder / "cgroup.controllers").read_text().split()
    if missing := REQUIRED_CONTROLLERS - set(available):
        raise SetupError(f"{folder} lacks these cgroup controllers: {', '.join(sorted(missing))}")
    (folder / "cgroup.subtree_control").write_text(" ".join(f"+{name}" for name in available))


def remove(folder: Path) -> None:
    """Remove a cgroup and its descendants. Each stays busy for a moment after its last process ends."""

    def is_removed() -> bool:
        for descendant, _, _ in os.walk(folder, topdown=False):
            try:
                Path(descendant).rmdir()
            except OSError as error:
                if error.errno not in (errno.EBUSY, errno.ENOENT):
                    raise
        return not folder.exists()

    if not wait_until(is_removed, timeout=30):
        raise SetupError(
            f"The cgroup {folder} still holds a process. End it, then run `aosctl cluster down`."
        )
