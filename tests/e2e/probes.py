"""Pods from which tests try connections."""

from aos_operator.images.names import SANDBOX_IMAGE
from tests.e2e.bench import WAIT_AT_GATE
from tests.kubectl import eventually
from tests.runs import alone

LISTENING_PORT = 8123
_LISTEN = f'import socket, time; it = socket.create_server(("", {LISTENING_PORT})); time.sleep(900)'
_CONNECT = """
import socket, sys
for address, port in zip(sys.argv[1::2], sys.argv[2::2]):
    with socket.socket() as probe:
        probe.settimeout(3)
        print(probe.connect_ex((address, int(port))))
"""
_RESOLVE = """
import socket, sys
try:
    print(socket.gethostbyname(sys.argv[1]))
except OSError:
    pass
"""


def agent_pod(bench, name="run", **spec):
    """Starts a run whose agent listens on LISTENING_PORT and waits. Returns its pod's name."""
    agent = {"kind": "command", "command": f"python3 -c '{_LISTEN}' &\n{WAIT_AT_GATE}"}
    bench.kubectl.apply(alone(name, agent=agent, **spec))

    def is_running():
        status = bench.kubectl.get("benchmarkrun", name).get("status", {})
        assert status.get("phase") != "Failed", status["message"]
        return bench.arrivals(name).get("a", {}).get("phase") == "Running"

    eventually(is_running, f"the agent of {name} to start")
    return bench.pod_name(run=name)


def bystander(bench, name, labels=()):
    container = {"name": "c", "image": SANDBOX_IMAGE, "command": ["sleep", "900"]}
    spec = {"containers": [container], "terminationGracePeriodSeconds": 0}
    metadata = {"name": name, "labels": dict(labels)}
    bench.kubectl("wait", "--for=create", "serviceaccount/default", "--timeout=60s")
    bench.kubectl.apply({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
    bench.kubectl("wait", "--for=condition=Ready", f"pod/{name}", "--timeout=180s")
    return name


def reached(bench, pod, places):
    """Returns the keys of the places, each an address and a port, that accept a connection from the pod."""
    errors = _python(bench, pod, _CONNECT, *(part for it in places.values() for part in it)).split()
    return {name for name, error in zip(places, errors, strict=True) if error == "0"}


def resolves(bench, pod, name):
    return bool(_python(bench, pod, _RESOLVE, name))


def _python(bench, pod, program, *arguments):
    return bench.kubectl("exec", pod, "--", "python3", "-c", program, *arguments)
