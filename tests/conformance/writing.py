"""Writes a Case as a Harbor task's folder."""

import json

from aos_operator.suites.task import DEFAULT_IMAGE
from tests.task_folders import rewarding, script, write

SIZE = {"cpus": 0.25, "memory_mb": 256}
FROM = f"FROM {DEFAULT_IMAGE}\n"


def build_context(image, folder, *, for_ack=False):
    dockerfile = FROM + image.lines + (image.ack_lines if for_ack else "")
    return {f"{folder}/{name}": text for name, text in {"Dockerfile": dockerfile, **image.files}.items()}


def write_case(case, folder, built, *, for_ack=False):
    """`built` gives each Image's name in the cluster.

    ack cannot build without a registry, so for it every image is ready-made. It still wants a Dockerfile.
    """
    config = dict(case.config)
    environment = SIZE | config.get("environment", {})
    files = {} if case.steps else _step_files(case)
    is_named = for_ack or case.is_ready_made
    if case.image and not is_named:
        files |= build_context(case.image, "environment")
    else:
        environment["docker_image"] = built[case.image.name] if case.image else DEFAULT_IMAGE
    if for_ack:
        files["environment/Dockerfile"] = FROM
    if case.grader_image and is_named:
        own = SIZE | {"docker_image": built[case.grader_image.name]}
        config["verifier"] = config["verifier"] | {"environment": own}
        files |= {"tests/test.sh": None, "tests/Dockerfile": FROM if for_ack else None}
    elif case.grader_image:
        files |= build_context(case.grader_image, "tests")
    for number, step in enumerate(case.steps):
        config["steps"] = [*config.get("steps", []), {"name": f"s{number}", **step.config}]
        setup = {"workdir/setup.sh": f"{step.setup}\n"} if step.setup else {}
        files |= {
            f"steps/s{number}/{it}": text for it, text in (_step_files(step) | setup | step.files).items()
        }
    config["environment"] = environment
    files["task.toml"] = "".join(f"{key} = {_toml(value)}\n" for key, value in config.items())
    write(folder / case.name, files | case.files)


def _step_files(step):
    return {
        "instruction.md": "Do it.\n",
        "solution/solve.sh": script(step.solution),
        "tests/test.sh": script(step.grader) if step.grader else rewarding(step.test),
    }


def _toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {_toml(it)}" for key, it in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_toml, value)) + "]"
    return json.dumps(value)
