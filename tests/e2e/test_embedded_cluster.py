"""What the embedded cluster promises, checked on the real one."""

import json
import tarfile
import uuid
from ipaddress import IPv4Network
from pathlib import Path

import pytest

from aos_operator.embedded import lifecycle
from aos_operator.embedded.addresses import API_SERVICE_ADDRESS, NODES_SUBNET, POD_SUBNET, SERVICE_SUBNET
from aos_operator.embedded.node import control
from aos_operator.embedded.node.configs import POD_PID_LIMIT
from aos_operator.embedded.node.namespaces import MACHINE_WIDE_SETTINGS
from aos_operator.embedded.node.record import Process, Record
from aos_operator.host.commands import output_of, wait_until
from aos_operator.images.layout import Layout
from aos_operator.images.names import SANDBOX_IMAGE
from aos_operator.sdk.embedded import cluster_down, cluster_up, load_images
from tests.e2e.node_tools import as_root, cpu_weight_files, kubectl, python_in

LOOK_UP = """
import socket, sys
try:
    print(socket.gethostbyname(sys.argv[1]))
except socket.gaierror as error:
    print("no such name" if error.errno == socket.EAI_NONAME else error)
"""


def host_settings():
    return {
        name: Path("/proc/sys", name).read_text() for name in (*MACHINE_WIDE_SETTINGS, "net/ipv4/ip_forward")
    }


def routed_networks(table):
    """Reads /proc/net/route, whose addresses are little-endian hexadecimal."""
    rows = [line.split() for line in table.splitlines()[1:]]
    return [IPv4Network((bytes.fromhex(row[1])[::-1], int(row[7], 16).bit_count())) for row in rows]


def processes_in(cgroups):
    listings = [listing for folder in cgroups for listing in Path(folder).rglob("cgroup.procs")]
    return list(
        filter(None, {Process.find(int(pid)) for each in listings for pid in each.read_text().split()})
    )


@pytest.fixture
def start_pod(home):
    name = f"cluster-test-{uuid.uuid4().hex[:8]}"

    def start(image, *command, until="condition=Ready"):
        kubectl(home, "run", name, f"--image={image}", "--restart=Never", "--command", "--", *command)
        kubectl(home, "wait", f"pod/{name}", f"--for={until}", "--timeout=90s")
        return name

    yield start
    kubectl(home, "delete", "pod", name, "--ignore-not-found", "--now", "--wait=false")


def test_neither_a_pod_nor_the_node_has_a_route_out(home, start_pod):
    pod = start_pod(SANDBOX_IMAGE, "sleep", "300")
    of_pod = routed_networks(kubectl(home, "exec", pod, "--", "cat", "/proc/net/route"))
    assert SERVICE_SUBNET in of_pod
    assert all(
        network.subnet_of(POD_SUBNET) or network in (SERVICE_SUBNET, NODES_SUBNET) for network in of_pod
    )

    node = control.find(home)
    of_node = routed_networks(Path(f"/proc/{node.supervisor.pid}/net/route").read_text())
    link = IPv4Network(f"{node.endpoints.address}/30", strict=False)
    assert [network for network in of_node if not network.subnet_of(POD_SUBNET)] == [link]


def test_services_have_names_and_outside_names_are_answered_as_absent(home, start_pod):
    pod = start_pod(SANDBOX_IMAGE, "sleep", "300")
    assert python_in(home, pod, LOOK_UP, "kubernetes.default") == str(API_SERVICE_ADDRESS)
    # A look-up that timed out would give EAI_AGAIN.
    assert python_in(home, pod, LOOK_UP, "outside.test") == "no such name"

    # A headless Service's name follows its pods, which CoreDNS has to watch.
    kubectl(home, "expose", "pod", pod, "--name", f"{pod}-all", "--cluster-ip=None", "--port=80")
    try:
        address = kubectl(home, "get", "pod", pod, "--output=jsonpath={.status.podIP}")
        assert wait_until(
            lambda: python_in(home, pod, LOOK_UP, f"{pod}-all") == address, timeout=60, interval=1
        )
    finally:
        kubectl(home, "delete", "service", f"{pod}-all")


def test_a_pod_has_a_limit_on_its_processes(home, start_pod):
    pod = start_pod(SANDBOX_IMAGE, "sleep", "300")
    uid = kubectl(home, "get", "pod", pod, "--output=jsonpath={.metadata.uid}")
    cgroups = Record.read(home).cgroups
    limit = Path(cgroups.get("pids") or cgroups[""], f"kubepods/besteffort/pod{uid}/pids.max")
    assert int(limit.read_text()) == POD_PID_LIMIT


def test_the_node_has_the_greatest_cpu_weight(home):
    (file,) = cpu_weight_files(home)
    assert (file.name, int(file.read_text())) in {("cpu.shares", 262144), ("cpu.weight", 10000)}


def test_a_loaded_image_runs(home, start_pod, tmp_path):
    # The smallest image with a program in it: the host's own echo and its libraries.
    libraries = [word for word in output_of(["ldd", "/bin/echo"]).split() if word.startswith("/")]
    with tarfile.open(tmp_path / "rootfs.tar", "w", dereference=True) as tar:
        for path in ("/bin/echo", *libraries):
            tar.add(path)
    layout = Layout(tmp_path / "image")
    layout.create()
    layout.write_single_layer(tmp_path / "rootfs.tar", {})
    layout.write_archive(tmp_path / "image.tar", "aos-test/echo:local", omit_layers=())

    load_images([tmp_path / "image.tar"])

    pod = start_pod("aos-test/echo:local", "/bin/echo", "loaded", until="jsonpath={.status.phase}=Succeeded")
    assert kubectl(home, "logs", pod) == "loaded\n"


@pytest.mark.alone
def test_a_component_that_dies_is_restarted(home):
    node = control.find(home)
    killed = node.component_pid("kube-scheduler")
    as_root("sh", "-c", f"kill -KILL {killed}")
    assert wait_until(lambda: node.component_pid("kube-scheduler") not in (None, killed), timeout=30)


@pytest.mark.alone
def test_down_leaves_nothing_but_the_store_and_up_leaves_the_host_alone(home, start_pod):
    pod = start_pod(SANDBOX_IMAGE, "sleep", "300")
    result = home.store / pod
    as_root("touch", result)
    cgroups = Record.read(home).cgroups.values()
    processes = processes_in(cgroups)
    assert len(processes) > len(control.find(home).supervisor.children())

    try:
        cluster_down()
        assert not lifecycle.is_up(home)
        assert [process for process in processes if process.is_alive()] == []
        assert [folder for folder in cgroups if Path(folder).exists()] == []
        assert f"{home.root}/" not in Path("/proc/self/mountinfo").read_text()
        assert home.tag not in [link["ifname"] for link in json.loads(output_of(["ip", "-json", "link"]))]
        assert result.exists()
        before = host_settings()
    finally:
        as_root("rm", "-f", result)
        cluster_up(monitoring=True)

    assert host_settings() == before
    assert kubectl(home, "get", "pod", pod, "--ignore-not-found") == ""
    # The kubelet's writes went to the node's own copies, which cover the host's files.
    mounts = Path(f"/proc/{control.find(home).supervisor.pid}/mountinfo").read_text()
    assert [name for name in MACHINE_WIDE_SETTINGS if f" /proc/sys/{name} " not in mounts] == []
