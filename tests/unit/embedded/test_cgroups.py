from pathlib import Path

import pytest

from aos_operator.errors import SetupError
from aos_operator.host import cgroups
from aos_operator.host.cgroups import Hierarchy

ROOT = Path("/sys/fs/cgroup")
V2_MOUNTS = "30 24 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"
HYBRID_MOUNTS = """\
25 24 0:22 / /sys/fs/cgroup ro - tmpfs tmpfs ro,mode=755
26 25 0:23 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw
27 25 0:24 / /sys/fs/cgroup/systemd rw - cgroup cgroup rw,xattr,name=systemd
28 25 0:25 / /sys/fs/cgroup/cpu,cpuacct rw shared:9 - cgroup cgroup rw,cpu,cpuacct
29 25 0:26 /outer /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory
"""
HYBRID_MEMBERSHIPS = "4:rdma:/\n3:memory:/outer/job\n2:cpu,cpuacct:/\n1:name=systemd:/user\n0::/user\n"
SESSION = Hierarchy("", ROOT, ROOT / "user.slice/session.scope")


def place(found, *, has_systemd=False, delegated=None):
    return cgroups.choose_placement(
        "aos", found, has_systemd=has_systemd, delegated=lambda at: (delegated or {}).get(at, set())
    )


def test_a_hybrid_host_counts_as_v1_with_only_its_mounted_hierarchies():
    assert cgroups.parse_hierarchies(HYBRID_MEMBERSHIPS, HYBRID_MOUNTS) == [
        Hierarchy("memory", ROOT / "memory", ROOT / "memory/job"),
        Hierarchy("cpu,cpuacct", ROOT / "cpu,cpuacct", ROOT / "cpu,cpuacct"),
        Hierarchy("name=systemd", ROOT / "systemd", ROOT / "systemd/user"),
    ]


def test_a_stray_v1_hierarchy_does_not_hide_v2():
    mounts = V2_MOUNTS + "31 24 0:27 / /mnt/net_cls rw - cgroup net_cls rw,net_cls\n"
    assert cgroups.parse_hierarchies("1:net_cls:/\n0::/user.slice/session.scope\n", mounts) == [SESSION]


def test_on_v1_the_node_goes_below_the_caller():
    placement = place(cgroups.parse_hierarchies(HYBRID_MEMBERSHIPS, HYBRID_MOUNTS), has_systemd=True)
    assert placement.folders["memory"] == ROOT / "memory/job/aos"
    assert placement.launcher == ()


def test_on_v2_systemd_is_asked_for_a_delegated_scope():
    placement = place([SESSION], has_systemd=True)
    assert placement.folders == {"": ROOT / "aos.scope"}
    assert {"--slice=-.slice", "--property=CPUWeight=10000"} <= set(placement.launcher)
    assert "--property=TasksMax=infinity" in placement.launcher
    assert {"systemd-run", "--scope", "--unit=aos", "--property=Delegate=yes"} <= set(placement.launcher)


@pytest.mark.parametrize(
    ("passed_on_by_slice", "memory_limit", "parent"),
    [
        ({"cpu", "memory", "pids"}, "1000000", "slice"),
        ({"cpu", "memory", "pids"}, "max", ""),
        ({"memory"}, "1000000", ""),
    ],
)
def test_on_v2_without_systemd_the_node_goes_as_high_as_limits_and_delegation_allow(
    tmp_path, passed_on_by_slice, memory_limit, parent
):
    (tmp_path / "slice").mkdir()
    (tmp_path / "slice/memory.max").write_text(memory_limit)
    delegated = {tmp_path: {"cpu", "io", "memory", "pids"}, tmp_path / "slice": passed_on_by_slice}
    found = [Hierarchy("", tmp_path, tmp_path / "slice/session")]
    assert place(found, delegated=delegated).folders == {"": tmp_path / parent / "aos"}


@pytest.mark.parametrize(("quota", "parent"), [("-1", ""), ("200000", "slice")])
def test_on_v1_the_cpu_cgroup_goes_as_high_as_the_callers_quota_allows(tmp_path, quota, parent):
    (tmp_path / "slice").mkdir()
    (tmp_path / "slice/cpu.cfs_quota_us").write_text(quota)
    found = [Hierarchy("cpu,cpuacct", tmp_path, tmp_path / "slice/session")]
    assert place(found).folders == {"cpu,cpuacct": tmp_path / parent / "aos"}


def test_on_v2_with_nothing_delegated_the_error_gives_the_fix():
    with pytest.raises(SetupError, match=r"\+cpu \+memory \+pids > /sys/fs/cgroup/cgroup.subtree_control"):
        place([SESSION])


def test_delegating_steps_into_a_leaf_and_passes_on_every_controller(tmp_path):
    (tmp_path / "cgroup.controllers").write_text("cpuset cpu memory pids\n")
    cgroups.join({"": str(tmp_path)})
    cgroups.delegate(tmp_path)
    assert (tmp_path / "system/cgroup.procs").read_text() == "0"
    assert (tmp_path / "cgroup.subtree_control").read_text() == "+cpuset +cpu +memory +pids"


def test_delegating_names_a_missing_controller(tmp_path):
    (tmp_path / "cgroup.controllers").write_text("cpu pids\n")
    with pytest.raises(SetupError, match="controllers: memory"):
        cgroups.delegate(tmp_path)
