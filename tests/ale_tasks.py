"""Tasks of our own, laid out as in a copy of Agents' Last Exam."""

import json
import textwrap

from tests.task_folders import write

CARD = {
    "taskId": "sums/add",
    "taskPrompt": "Add the numbers in base/input.",
    "vm": {"snapshot": "cpu-free-ubuntu", "machineType": "c4-standard-4", "timeout": 600},
    "taxonomy": {"domain_code": "maths", "subdomain_code": "arithmetic"},
}

SHARED = """
import os

def paths(task, variant):
    folder = f"{os.environ['REMOTE_ROOT_DIR']}/{task}/{variant}"
    named = {"input_dir": "input", "reference_dir": "reference", "remote_output_dir": "output"}
    return {"variant_name": variant} | {key: f"{folder}/{name}" for key, name in named.items()}
"""

LOAD = """
import cua_bench as cb
from tasks.linux_runtime import paths

VARIANTS = {variants}

@cb.tasks_config(split="train")
def load():
    print("noise")
    return [
        cb.Task(description=f"Add up café {{name}}.", metadata=paths("{task}", name)) for name in VARIANTS
    ]
"""

COMPARE = """
meta = task.metadata
if not await session.file_exists(meta["remote_output_dir"] + "/sum"):
    return [0.0]
given = await session.read_file(meta["remote_output_dir"] + "/sum")
return [float(given.strip() == await session.read_file(meta["reference_dir"] + "/sum"))]
"""


def main_py(evaluate=COMPARE, start="pass", top="", variants=("base",), task="sums/add"):
    def hook(decorator, name, body):
        return f"@cb.{decorator}\nasync def {name}(task, session):\n{textwrap.indent(body, '    ')}\n"

    hooks = hook("setup_task", "start", start) + hook("evaluate_task('train')", "evaluate", evaluate)
    return LOAD.format(variants=list(variants), task=task) + f"{top}\n{hooks}"


def ale_task(checkout, main=None, card=None, files=None, task="sums/add"):
    """Returns the task's folder."""
    folder = checkout / "tasks" / task
    write(checkout, {"tasks/linux_runtime.py": SHARED})
    own = {"main.py": main or main_py(task=task), "task_card.json": json.dumps(CARD | (card or {}))}
    write(folder, own | (files or {}))
    return folder
