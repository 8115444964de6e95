"""Runs the stand-in model in a cluster, knowing the solutions to some starter tasks."""

import json
from pathlib import Path

from aos_operator.cluster.images.names import SANDBOX_IMAGE
from tests.runs import ROOT

STARTER = ROOT / "operator/aos_operator/suites/starter"
NAME = "agent-model"
MODEL = "stand-in"
PORT = 8000


def start(kubectl, task_ids, key):
    """Returns once it is ready, with a function from an API to the run's spec.model."""
    here = Path(__file__).parent
    files = {
        name: (here / name).read_text() for name in ("agent_model.py", "agent_moves.py", "agent_wire.py")
    }
    files["tasks.json"] = json.dumps({task: _describe(STARTER / task) for task in task_ids})
    key_ref = {"name": NAME, "key": "key"}
    container = {
        "name": "model",
        "image": SANDBOX_IMAGE,
        "command": ["python3", "-B", "/model/agent_model.py", str(PORT), "/model/tasks.json"],
        "env": [
            {"name": "MODEL_NAME", "value": MODEL},
            {"name": "MODEL_KEY", "valueFrom": {"secretKeyRef": key_ref}},
        ],
        "volumeMounts": [{"name": "model", "mountPath": "/model"}],
        "readinessProbe": {"tcpSocket": {"port": PORT}, "periodSeconds": 1},
    }
    pod = {
        "containers": [container],
        "volumes": [{"name": "model", "configMap": {"name": NAME}}],
        "automountServiceAccountToken": False,
        "terminationGracePeriodSeconds": 0,
    }
    kubectl("wait", "--for=create", "serviceaccount/default", "--timeout=60s")
    kubectl.apply(
        _object("Secret", stringData={"key": key}), _object("ConfigMap", data=files), _object("Pod", spec=pod)
    )
    kubectl("wait", "--for=condition=Ready", f"pod/{NAME}", "--timeout=180s")
    origin = f"http://{kubectl.get('pod', NAME)['status']['podIP']}:{PORT}"
    return lambda api: {
        "name": MODEL,
        "api": api,
        "url": f"{origin}/v1" if api == "OpenAI" else origin,
        "keySecretRef": key_ref,
        "prices": {"input": 1, "output": 5},
    }


def _describe(task):
    """The solution is one shell command, which writes out the solution's files and runs them."""
    folder = f"/tmp/solution-{task.name}"
    writes = [
        f"cat > {folder}/{file.name} <<'END_OF_FILE'\n{file.read_text()}END_OF_FILE"
        for file in sorted((task / "solution").iterdir())
        if file.is_file()
    ]
    solution = "\n".join([f"mkdir -p {folder}", *writes, f"sh {folder}/solve.sh"])
    return {"instruction": (task / "instruction.md").read_text(), "solution": solution}


def _object(kind, **fields):
    return {"apiVersion": "v1", "kind": kind, "metadata": {"name": NAME}} | fields
