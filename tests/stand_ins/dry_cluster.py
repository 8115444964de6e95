"""The real operator, with the chart's rights and settings, on a real etcd and kube-apiserver.

Pods and proctors are stand-ins, so that two cores can carry hundreds of trials.
"""

import http.client
import json
import os
import re
import socket
import subprocess
import sys
from collections import Counter
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import yaml
from prometheus_client.parser import text_string_to_metric_families

from aos_operator.client.store import StoreClient
from aos_operator.controller import health, settings
from aos_operator.embedded.control_plane import standalone
from aos_operator.host.commands import output_of
from aos_operator.store.transfer import API_PORT
from tests.e2e.bench import OPERATOR_NAMESPACE
from tests.kubectl import Kubectl
from tests.runs import ROOT, run, task, workload

_OPERATOR_ON_LOOPBACK = """
import pathlib, shutil, sys
from aiohttp import web
free, usage = pathlib.Path(sys.argv[2]), shutil.disk_usage
shutil.disk_usage = lambda it: usage(it)._replace(free=free.stat().st_size) if free.exists() else usage(it)
site = web.TCPSite
web.TCPSite = lambda runner, host=None, port=None: site(runner, sys.argv[1], port)
from aos_operator.controller.__main__ import main
main()
"""


def streams(count, tasks, gap, **spec):
    """That many Container streams at once, each with that many tasks."""
    arrivals = {"arrivals": {"process": "Poisson", "mean": f"{gap:g}s"}}
    return run(
        tasks=[task(f"t{number}") for number in range(tasks)],
        machine={"sharing": "Container"},
        workloads=[workload(limit="1h", name=f"w{number}", tier="all") | arrivals for number in range(4)],
        attempts=count // 4,
        parallelism=count,
        isolated={"enabled": False},
        **spec,
    )


class DryCluster:
    def __init__(self, kubectl, folder, environment, address):
        self.kubectl = kubectl
        self._address = address
        self.kubeconfig = folder / "plane/kubeconfig"
        self.store = folder / "store"
        self._folder = folder
        self._environment = environment
        self.operator = None

    def start_operator(self):
        with (self._folder / "operator.log").open("ab") as log:
            command = [sys.executable, "-c", _OPERATOR_ON_LOOPBACK, self._address, self._folder / "free"]
            self.operator = subprocess.Popen(command, env=self._environment, stdout=log, stderr=log)

    def kill_operator(self):
        self.operator.kill()
        self.operator.wait()

    def set_free_bytes(self, count):
        """What the operator is told of its volume."""
        with (self._folder / "free").open("ab") as file:
            file.truncate(count)

    def store_client(self):
        return StoreClient(lambda: http.client.HTTPConnection(self._address, API_PORT, timeout=60))

    def operator_log(self):
        return (self._folder / "operator.log").read_text()

    def connections(self):
        """The pod of each that the operator has made."""
        return (self._folder / "connections").read_text().split()

    def samples(self, name):
        with build_opener(ProxyHandler({})).open(
            f"http://{self._address}:{health.PORT}/metrics", timeout=60
        ) as page:
            families = text_string_to_metric_families(page.read().decode())
            return [sample for family in families for sample in family.samples if sample.name == name]

    def writes(self):
        """By resource, since this operator started."""
        counts = Counter()
        for sample in self.samples("aos_operator_api_requests_total"):
            counts[sample.labels["resource"]] += int(sample.value) * (sample.labels["method"] != "GET")
        return +counts

    def peak_mebibytes(self):
        return (
            int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{self.operator.pid}/status").read_text())[1]) / 1024
        )


def _claim_network(stack):
    """Claims a loopback /16 for one dry cluster, since the operator and the proctors use fixed ports."""
    for number in range(64, 128):
        with suppress(OSError):
            stack.enter_context(socket.create_server((f"127.{number}.0.1", health.PORT)))
            return f"127.{number}"
    raise AssertionError(f"port {health.PORT} is taken on every loopback network from 127.64 to 127.127")


@contextmanager
def dry_cluster(folder, task_seconds, namespaces=()):
    with standalone(folder / "plane") as plane, ExitStack() as stack:
        network = _claim_network(stack)
        system = Kubectl(plane.kubectl, plane.kubeconfig, OPERATOR_NAMESPACE)
        where = [
            f"--kubeconfig={plane.kubeconfig}",
            f"--namespace={OPERATOR_NAMESPACE}",
            "--create-namespace",
            f"--set-json=namespaces={json.dumps(namespaces)}",
        ]
        for name in set(namespaces) - {"default"}:
            system("create", "namespace", name)
        output_of([plane.helm, "install", "aos-operator", ROOT / "helm", *where], timeout=180)
        system("wait", "--for=condition=Established", "crd", "--all")
        for name in ("store", "pods"):
            (folder / name).mkdir()

        command = [
            sys.executable,
            "-m",
            "tests.stand_ins.node",
            plane.kubeconfig,
            folder / "pods",
            str(task_seconds),
            f"{network}.0.3",
        ]
        connections = stack.enter_context((folder / "connections").open("w"))
        node = stack.enter_context(subprocess.Popen(command, stdout=connections, cwd=ROOT))
        stack.callback(node.kill)
        cluster = DryCluster(
            system.within("default"), folder, _environment(system, plane, folder), f"{network}.0.2"
        )
        cluster.start_operator()
        stack.callback(cluster.kill_operator)
        yield cluster


def _environment(system, plane, folder):
    config = yaml.safe_load(plane.kubeconfig.read_text())
    config["users"][0]["user"] = {"token": system("create", "token", "aos-operator", "--duration=2h").strip()}
    (folder / "kubeconfig").write_text(json.dumps(config))
    (container,) = system.get("deployment", "aos-operator")["spec"]["template"]["spec"]["containers"]
    given = json.loads(container["env"][0]["value"]) | {"storePath": str(folder / "store")}
    return {
        "KUBECONFIG": str(folder / "kubeconfig"),
        settings.VARIABLE: json.dumps(given),
        "PATH": os.environ["PATH"],
        "PYTHONPATH": str(ROOT / "operator"),
    }
