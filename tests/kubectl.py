"""kubectl, as a user would run it."""

import json
import subprocess
import time
import uuid
from functools import cached_property

from aos_operator.api.model import API_VERSION
from aos_operator.kube.api_server import ApiServer
from aos_operator.kube.errors import ClusterError
from aos_operator.kube.kubeconfig import read_access

# Tests poll these kinds, so `get` and `items` read them over HTTP. Each start of kubectl costs 0.1 s of CPU,
# which four polling tests would take from the pods that they wait for.
POLLED = {
    "pods": "/api/v1",
    **dict.fromkeys(("benchmarkruns", "benchmarktrials", "taskarrivals"), f"/apis/{API_VERSION}"),
}


class RefusedError(Exception):
    pass


class Kubectl:
    def __init__(self, program, kubeconfig, namespace="default"):
        self._base = (program, kubeconfig)
        self.namespace = namespace

    def command(self, *arguments):
        program, kubeconfig = self._base
        return [str(program), "--kubeconfig", str(kubeconfig), "-n", self.namespace, *map(str, arguments)]

    def __call__(self, *arguments, stdin=None, timeout=400):
        done = subprocess.run(
            self.command(*arguments), input=stdin, capture_output=True, text=True, timeout=timeout
        )
        if done.returncode != 0:
            raise RefusedError(done.stderr)
        return done.stdout

    def within(self, namespace):
        return Kubectl(*self._base, namespace)

    def new_namespace(self):
        name = f"test-{uuid.uuid4().hex[:8]}"
        self("create", "namespace", name)
        return self.within(name)

    def apply(self, *manifests, flags=()):
        return self("apply", "-f", "-", *flags, stdin="\n".join(map(json.dumps, manifests)))

    def get(self, kind, name):
        if f"{kind}s" in POLLED:
            return self._read(f"{kind}s", f"/{name}")
        return json.loads(self("get", kind, name, "-o", "json"))

    def items(self, kind, *flags):
        match flags:
            case () if kind in POLLED:
                return self._read(kind)["items"]
            case ("-l", selector) if kind in POLLED:
                return self._read(kind, labelSelector=selector)["items"]
        return json.loads(self("get", kind, *flags, "-o", "json"))["items"]

    def delete_pod(self, name):
        """Over HTTP, since beside busy pods kubectl can take seconds to start."""
        self._call("DELETE", "pods", f"/{name}")

    @cached_property
    def _server(self):
        return ApiServer(read_access(str(self._base[1])).configuration)

    def _read(self, kind, name="", **query):
        return self._call("GET", kind, name, **query)

    def _call(self, method, kind, name, **query):
        try:
            return self._server.call(
                method, f"{POLLED[kind]}/namespaces/{self.namespace}/{kind}{name}", **query
            )
        except ClusterError as error:
            raise RefusedError(str(error)) from error


def eventually(look, what, limit=180):
    """The first true value that `look` gives. The limit only ends a test that would hang."""
    deadline = time.monotonic() + limit
    while time.monotonic() < deadline:
        if found := look():
            return found
        time.sleep(0.4)
    raise AssertionError(f"gave up waiting for {what}")
