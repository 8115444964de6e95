"""Runs the stand-in model in a cluster, knowing the solutions to some starter tasks."""

import json
from pathlib import Path

from tests.runs import ROOT
from tests.stand_ins import server_pod

STARTER = ROOT / "operator/aos_operator/suites/starter"
MODEL = "stand-in"


def start(kubectl, task_ids, key):
    """Returns once it is ready, with a function from an API to the run's spec.model."""
    here = Path(__file__).parent
    files = {
        name: (here / name).read_text() for name in ("agent_model.py", "agent_moves.py", "agent_wire.py")
    }
    files["tasks.json"] = json.dumps({task: _describe(STARTER / task) for task in task_ids})
    arguments = ["/model/agent_model.py", str(server_pod.PORT), "/model/tasks.json"]
    origin = server_pod.start(kubectl, files, arguments, key, env=[{"name": "MODEL_NAME", "value": MODEL}])
    return lambda api: {
        "name": MODEL,
        "api": api,
        "url": f"{origin}/v1" if api == "OpenAI" else origin,
        "keySecretRef": server_pod.KEY_REF,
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
