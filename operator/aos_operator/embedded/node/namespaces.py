"""Moves the supervisor into new Linux namespaces, and sets up the node's mounts there."""

import ctypes
import os
import socket
from collections.abc import Collection, Mapping
from pathlib import Path

from aos_operator.embedded.node.layout import NodeLayout
from aos_operator.host import cgroups
from aos_operator.host.commands import output_of

# The kubelet writes these sysctls, which are not namespaced. The node gets copies, to protect the host's.
MACHINE_WIDE_SETTINGS = (
    "vm/overcommit_memory",
    "vm/panic_on_oom",
    "kernel/panic",
    "kernel/panic_on_oops",
    "kernel/keys/root_maxkeys",
    "kernel/keys/root_maxbytes",
)
_CLONE_FLAGS = {
    "mount": 0x00020000,
    "cgroup": 0x02000000,
    "uts": 0x04000000,
    "ipc": 0x08000000,
    "pid": 0x20000000,
    "net": 0x40000000,
}
_CGROUP_ROOT = Path("/sys/fs/cgroup")


def enter(layout: NodeLayout, cgroup_folders: Mapping[str, str]) -> None:
    """Enter the cgroups and unshare. The next child is the node's PID 1, with those cgroups as its roots."""
    for folder in cgroup_folders.values():
        cgroups.enter(Path(folder))
        if layout.is_first:
            cgroups.set_cpu_weight(Path(folder))
    # os.unshare came with Python 3.12.
    if ctypes.CDLL(None, use_errno=True).unshare(sum(_CLONE_FLAGS.values())) != 0:
        raise OSError(ctypes.get_errno(), f"cannot create namespaces: {os.strerror(ctypes.get_errno())}")
    cgroups.join(cgroup_folders)
    if unified := cgroup_folders.get(""):
        cgroups.delegate(Path(unified))


def set_up_mounts(layout: NodeLayout, hierarchies: Collection[str]) -> None:
    """Set the node's host name and mounts. This must run as the node's PID 1."""
    socket.sethostname(layout.name)
    # Do this first: afterwards no mount propagates to the host, while the host's unmounts still apply here.
    _mount("--make-rslave", "/")
    _mount("-t", "proc", "proc", "/proc")
    output_of(["umount", "--no-mtab", "--lazy", "/sys"])
    _mount("-t", "sysfs", "sysfs", "/sys")
    _mount_cgroups(hierarchies)
    _mask_host_folders(layout)
    _mask_sysctls()
    # The kubelet and containerd pass mounts to each other's children.
    _mount("--make-rshared", "/")


def _mount_cgroups(hierarchies: Collection[str]) -> None:
    if "" in hierarchies:
        _mount("-t", "cgroup2", "cgroup2", _CGROUP_ROOT)
        return
    _mount("-t", "tmpfs", "-o", "mode=755", "tmpfs", _CGROUP_ROOT)
    for controllers in hierarchies:
        folder = _CGROUP_ROOT / controllers.removeprefix("name=")
        folder.mkdir()
        options = f"none,{controllers}" if controllers.startswith("name=") else controllers
        _mount("-t", "cgroup", "-o", options, "cgroup", folder)
        if "," in folder.name:
            for controller in folder.name.split(","):
                (_CGROUP_ROOT / controller).symlink_to(folder.name)


def _mask_host_folders(layout: NodeLayout) -> None:
    """Give the node its own /run, /var/lib and /var/log, where its components have fixed paths."""
    home = layout.home
    # AOS_HOME and the store may be under one of these. An open folder stays reachable when it is masked.
    opened = {it: os.open(it, os.O_DIRECTORY) for it in (home.root, home.store.resolve()) if it.exists()}
    os.chdir(home.root)
    _mount("-t", "tmpfs", "-o", "mode=755", "tmpfs", "/run")
    for name in ("lib", "log"):
        private = layout.folder.relative_to(home.root) / name
        private.mkdir(exist_ok=True)
        _mount("--bind", private, f"/var/{name}")
    for folder, descriptor in opened.items():
        folder.mkdir(parents=True, exist_ok=True)
        if not os.path.samestat(folder.stat(), os.fstat(descriptor)):
            os.fchdir(descriptor)
            _mount("--bind", ".", folder)
        os.close(descriptor)
    os.chdir("/")


def _mask_sysctls() -> None:
    copies = Path("/run/settings")
    copies.mkdir()
    for name in MACHINE_WIDE_SETTINGS:
        setting = Path("/proc/sys", name)
        if setting.exists():
            copy = copies / setting.name
            copy.write_text(setting.read_text())
            _mount("--bind", copy, setting)


def _mount(*arguments: str | Path) -> None:
    output_of(["mount", "--no-mtab", "--no-canonicalize", *arguments])
