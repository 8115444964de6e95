"""Harbor tasks in which a stand-in agent does something other than the task's own solution."""

import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from aos_operator.suites.task import DEFAULT_IMAGE
from tests.runs import run
from tests.task_folders import harbor_task

SIZE = "[environment]\ncpus = 0.25\nmemory_mb = 256\n"
READY_MADE = f'{SIZE}docker_image = "{DEFAULT_IMAGE}"\n'
ANSWER = "echo 42 > /workspace/answer"
CHECK_ANSWER = "grep -qx 42 /workspace/answer"
LOSE_THE_CONTAINER = """\
python3 -c 'import os; file = os.memfd_create("m"); [os.write(file, bytes(2**20)) for _ in range(2000)]'
"""


class Scene(NamedTuple):
    agent: str
    test: str = CHECK_ANSWER
    solution: str | None = ANSWER
    files: dict | None = None
    toml: str = ""


def build(folder):
    command = [Path(sys.executable).with_name("aosctl"), "suite", "build", folder, "--base", DEFAULT_IMAGE]
    done = subprocess.run(command, capture_output=True, text=True, timeout=400)
    assert done.returncode == 0, done.stdout + done.stderr


def play(bench, folder, scenes, dockerfile=None, **spec):
    """Runs each scene alone, and returns the row of results."""
    for name, scene in scenes.items():
        files = (scene.files or {}) | {"environment/Dockerfile": dockerfile}
        toml = (SIZE if dockerfile else READY_MADE) + scene.toml
        harbor_task(folder / name, toml, scene.solution, f"{{ {scene.test}; }} >&2", files)
    if dockerfile:
        build(folder)
    cases = "".join(f"{name})\n{scene.agent}\n;;\n" for name, scene in scenes.items())
    agent = {"kind": "command", "command": f'#!/bin/bash\ncase "$AOS_TASK_ID" in\n{cases}esac'}
    status = bench.run_suite(run(**{"agent": agent, "policies": [], "parallelism": 2} | spec), folder)
    return status["results"][0]


def rewards(bench):
    return {task: reward for task, (_, reward) in bench.outcomes().items()}


def detached(command):
    return f"setsid nohup {command} >/dev/null 2>&1 </dev/null &"


def serving(port=8123):
    return (
        f"{detached(f'python3 -m http.server --bind 127.0.0.1 {port}')}\necho $! > /workspace/pid\n"
        f"until (exec 3<>/dev/tcp/127.0.0.1/{port}) 2>/dev/null; do sleep 0.2; done"
    )
