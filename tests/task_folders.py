"""Tasks of our own, in Harbor's and AOS-Bench's layouts."""

from aos_operator.suites.task import DEFAULT_IMAGE

SANDBOX = f'[environment]\ndocker_image = "{DEFAULT_IMAGE}"\ncpus = 0.25\nmemory_mb = 128\n'


def write(folder, files):
    """A content of None leaves the file out."""
    for name, content in files.items():
        if content is not None:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def script(text):
    return f"#!/bin/bash\n{text}\n"


def rewarding(condition, folder="/logs/verifier"):
    return script(f"set -x\nif {condition}; then echo 1; else echo 0; fi > {folder}/reward.txt")


def harbor_task(folder, toml=SANDBOX, solution="touch done", test="[ -e done ]", files=None):
    own = {
        "task.toml": toml,
        "instruction.md": "Do it.\n",
        "solution/solve.sh": solution and script(solution),
        "tests/test.sh": test and rewarding(test),
    }
    return write(folder, own | (files or {}))


def stream_task(name, solution=None, test=None, rewards='"$AOS_REWARD_DIR"'):
    """The files of one task in a workload."""
    return {
        f"tasks/{name}/instruction.md": f"Do {name}.\n",
        f"tasks/{name}/solution/solve.sh": script(solution or 'touch "$AOS_TASK_ID"'),
        f"tasks/{name}/tests/test.sh": rewarding(test or '[ -e "/workspace/$AOS_TASK_ID" ]', rewards),
    }


def aos_workload(folder, times, toml=SANDBOX, files=None):
    arrivals = "".join(
        f'[[arrivals]]\ntask_id = "{it}"\narrive_wall_time = {at}\n' for it, at in times.items()
    )
    tasks = {path: text for name in times for path, text in stream_task(name).items()}
    return write(folder, {"stream.toml": toml + arrivals} | tasks | (files or {}))
