"""Runs llama.cpp's server in a pod of the embedded cluster. The pod mounts the host's program and model."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from aos_operator.embedded.models import llama_cpp
from aos_operator.embedded.models.weights import Weights
from aos_operator.errors import SetupError, indented
from aos_operator.host.commands import output_of, wait_until
from aos_operator.host.home import Home
from aos_operator.images.names import SANDBOX_IMAGE

POD = "llama-server"
PORT = 8080
# Two slots for concurrent agents, and one so that the gateway's probe never waits for them.
SLOTS = 3
CONTEXT_TOKENS = 2048  # of each slot
START_TIMEOUT_SECONDS = 600

# The node mounts its own folders over these, so the host's files there are invisible to pods.
_HIDDEN_FROM_PODS = ("/run", "/var/lib", "/var/log")
_OPTIONS = (
    f"--parallel {SLOTS} --ctx-size {SLOTS * CONTEXT_TOKENS}",
    "--temp 0 --seed 0",
    # With a prompt cache beyond the slots, a stream would reuse the work of its tasks' isolated trials.
    "--cache-ram 0",
    # At the default similarity of 0.1, a probe would take over an agent's slot and evict its prompt.
    "--slot-prompt-similarity 0.3",
    "--flash-attn off",  # it is slower without AVX
    f"--host 0.0.0.0 --port {PORT} --offline --no-ui --no-slots",
)


def serving(weights: Weights) -> dict[str, str]:
    """Describe how the model is served, for the run's model.serving."""
    engine = f"llama.cpp {llama_cpp.BUILD}, CPU"
    return {"engine": engine, "context": str(CONTEXT_TOKENS), "sampling": "greedy", **weights.serving}


def pod_manifest(prefix: Path, weights: Weights) -> dict[str, Any]:
    mounts = {"llama-cpp": prefix.resolve(), "model": weights.file.resolve()}
    for path in mounts.values():
        if hidden := next((it for it in _HIDDEN_FROM_PODS if path.is_relative_to(it)), None):
            raise SetupError(
                f"Pods cannot read {path}, because the node has its own {hidden}."
                " Move the file, or set XDG_CACHE_HOME to move the cache."
            )
    container = {
        "name": POD,
        "image": SANDBOX_IMAGE,
        "command": ["/mnt/llama-cpp/bin/llama-server", "--model", "/mnt/model", "--alias", weights.name],
        "args": " ".join(_OPTIONS).split(),
        # Threads that spin while they wait would take the cores from the agent.
        "env": [{"name": "OMP_WAIT_POLICY", "value": "passive"}],
        "resources": {"requests": {"cpu": "250m"}},
        "readinessProbe": {"httpGet": {"path": "/health", "port": PORT}, "periodSeconds": 2},
        "volumeMounts": [{"name": name, "mountPath": f"/mnt/{name}", "readOnly": True} for name in mounts],
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
    }
    spec = {
        "containers": [container],
        "volumes": [{"name": name, "hostPath": {"path": str(path)}} for name, path in mounts.items()],
        "securityContext": {"runAsUser": os.getuid(), "runAsGroup": os.getgid()},
        "restartPolicy": "Never",
        "automountServiceAccountToken": False,
        "terminationGracePeriodSeconds": 1,
    }
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": POD}, "spec": spec}


@dataclass(frozen=True)
class Server:
    home: Home
    namespace: str

    def wait_for_url(self) -> str:
        """Wait until the model is loaded, and return the base URL of the server's OpenAI API."""
        wait_until(self._has_started_or_ended, timeout=START_TIMEOUT_SECONDS, interval=1)
        status = self._status()
        if _is_ready(status):
            return f"http://{status['podIP']}:{PORT}/v1"
        if status["phase"] == "Pending":
            events = self._kubectl("events", f"--for=pod/{POD}")
            raise SetupError(f"Pod {POD} did not start in {START_TIMEOUT_SECONDS} s.\n{indented(events)}")
        raise SetupError(
            f"llama.cpp {llama_cpp.BUILD} did not load the model.\n{indented(self.log())}\n"
            "Check that the file is whole and fits in memory, or choose another model."
        )

    def log(self) -> str:
        return self._kubectl("logs", POD)

    def stop(self) -> None:
        self._kubectl("delete", "pod", POD, "--ignore-not-found")

    def _has_started_or_ended(self) -> bool:
        status = self._status()
        return _is_ready(status) or status["phase"] in ("Succeeded", "Failed")

    def _status(self) -> Any:
        return json.loads(self._kubectl("get", "pod", POD, "--output=json"))["status"]

    def _kubectl(self, *arguments: str) -> str:
        where = [f"--kubeconfig={self.home.kubeconfig}", f"--namespace={self.namespace}"]
        return output_of([self.home.kubectl, *where, *arguments], env={"NO_PROXY": "*", "KUBERC": "off"})


def _is_ready(status: Any) -> bool:
    return any(it["ready"] for it in status.get("containerStatuses", []))
