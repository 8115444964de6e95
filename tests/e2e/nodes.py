"""For tests on several nodes of the embedded cluster. They disturb every other test, so mark them `alone`."""

from contextlib import contextmanager

from aos_operator.embedded.node import control
from aos_operator.embedded.node.layout import NodeLayout
from aos_operator.embedded.node.record import Record
from aos_operator.host.commands import output_of, wait_until
from aos_operator.sdk.embedded import cluster_up
from tests.e2e.node_tools import as_root, kubectl

FIRST, SECOND = "aos-node", "aos-node-2"


@contextmanager
def several_nodes(home, count=2):
    """A cluster that grows from one node keeps the operator on the first."""
    before = 1 + len(Record.read(home).workers)
    try:
        cluster_up(nodes=count)
        yield
    finally:
        cluster_up(nodes=before)


@contextmanager
def cordoned(home, *names):
    kubectl(home, "cordon", *names)
    try:
        yield
    finally:
        kubectl(home, "uncordon", *names)


def drain(home, name):
    """Returns what kubectl printed. The node stays cordoned."""
    options = ("--ignore-daemonsets", "--delete-emptydir-data", "--timeout=240s")
    return output_of([home.kubectl, f"--kubeconfig={home.kubeconfig}", "drain", name, *options], timeout=300)


@contextmanager
def dead(home, name):
    """Kills a worker as a power cut would, with no reset or error for its peers. Then boots it again."""
    first, worker = control.find(home), _find(home, name)
    layout = NodeLayout(home, worker.number)
    ip = ("nsenter", f"--target={first.supervisor.pid}", "--net", "ip")
    holes = [("blackhole", str(it), "metric", "1") for it in (layout.pod_subnet, layout.inner_address)]
    for hole in holes:
        as_root(*ip, "route", "add", *hole)
    try:
        as_root(*ip, "link", "delete", layout.link)
        as_root("sh", "-c", f"kill -KILL {worker.supervisor.pid}")
        assert wait_until(lambda: not worker.supervisor.is_alive(), timeout=120)
        yield
    finally:
        for hole in holes:
            as_root(*ip, "route", "delete", *hole)
        cluster_up(operator=False)


def ctr_images(home, name, *arguments):
    """Runs `ctr images` on one node. An image that is tagged or imported so stays on that node alone."""
    address = f"--address={_find(home, name).containerd_socket}"
    return as_root("ctr", address, "--namespace=k8s.io", "images", *arguments)


def _find(home, name):
    (node,) = (it for it in control.find_all(home) if it.layout.name == name)
    return node
