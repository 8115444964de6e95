"""Kills a container as the kernel would: all of its processes at once, with no warning."""

from pathlib import Path

from aos_operator.embedded.node.record import Record
from tests.e2e.node_tools import as_root


def cgroup_folder(home, pod, name, controller="pids"):
    (status,) = (it for it in pod["status"]["containerStatuses"] if it["name"] == name)
    cgroups = Record.read(home).cgroups
    (folder,) = Path(cgroups.get(controller) or cgroups[""]).rglob(status["containerID"].partition("://")[2])
    return folder


def container_pids(home, pod, name):
    return (cgroup_folder(home, pod, name) / "cgroup.procs").read_text().split()


def kill_container(home, pod, name, signal="KILL"):
    as_root("sh", "-c", f"kill -{signal} {' '.join(container_pids(home, pod, name))} || :")
