"""For the tests of the embedded cluster itself, which need no operator."""

import json
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path

from aos_operator.embedded.node.record import Record
from aos_operator.host import privileges
from aos_operator.host.cgroups import FULL_CPU_WEIGHT
from aos_operator.host.commands import output_of
from aos_operator.images.names import SANDBOX_IMAGE

ROOT = [] if privileges.is_root() else ["sudo", "-n"]
CONNECT = """
import socket, sys
with socket.socket() as probe:
    probe.settimeout(2)
    print(probe.connect_ex((sys.argv[1], int(sys.argv[2]))))
"""


def kubectl(home, *arguments):
    return output_of([home.kubectl, f"--kubeconfig={home.kubeconfig}", *arguments], timeout=120)


def as_root(*command):
    return output_of([*ROOT, *command])


def cpu_weight_files(home):
    files = (Path(folder, name) for folder in Record.read(home).cgroups.values() for name in FULL_CPU_WEIGHT)
    return [file for file in files if file.exists()]


@contextmanager
def without_cpu_weight(home):
    """Gives the cluster the kernel's default weight, that of one process started with setsid."""

    def set_to(weights):
        for file in cpu_weight_files(home):
            as_root("sh", "-c", 'echo "$0" > "$1"', str(weights[file.name]), file)

    try:
        set_to({"cpu.shares": 1024, "cpu.weight": 100})
        yield
    finally:
        set_to(FULL_CPU_WEIGHT)


@contextmanager
def sleeping_pod(home):
    name = f"cluster-test-{uuid.uuid4().hex[:8]}"
    kubectl(
        home, "run", name, f"--image={SANDBOX_IMAGE}", "--restart=Never", "--command", "--", "sleep", "300"
    )
    try:
        kubectl(home, "wait", f"pod/{name}", "--for=condition=Ready", "--timeout=90s")
        yield name
    finally:
        kubectl(home, "delete", "pod", name, "--now", "--wait=false")


def allow_everything(kubectl, **labels):
    """Policies add up, so with this one the namespace's pods are as on a cluster that enforces none."""
    spec = {"podSelector": {"matchLabels": labels}, "ingress": [{}], "egress": [{}]}
    kind = {"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy"}
    kubectl.apply(kind | {"metadata": {"name": "allow-everything"}, "spec": spec})


def python_in(home, pod, program, *arguments):
    return kubectl(home, "exec", pod, "--", "python3", "-c", program, *map(str, arguments)).strip()


def connects(home, pod, address, port):
    return python_in(home, pod, CONNECT, address, port) == "0"


@contextmanager
def service_to(home, name, address, ports):
    """Yields the address of a Service whose one endpoint is the given address."""
    named = [{"name": key, "port": port} for key, port in ports.items()]
    service = {"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": {"ports": named}}
    endpoints = {
        "apiVersion": "discovery.k8s.io/v1",
        "kind": "EndpointSlice",
        "metadata": {"name": name, "labels": {"kubernetes.io/service-name": name}},
        "addressType": "IPv4",
        "ports": named,
        "endpoints": [{"addresses": [address]}],
    }
    with tempfile.NamedTemporaryFile("w", suffix=".json") as manifest:
        json.dump({"apiVersion": "v1", "kind": "List", "items": [service, endpoints]}, manifest)
        manifest.flush()
        kubectl(home, "create", "--filename", manifest.name)
        try:
            yield kubectl(home, "get", "service", name, "--output=jsonpath={.spec.clusterIP}")
        finally:
            kubectl(home, "delete", "--filename", manifest.name, "--ignore-not-found")
