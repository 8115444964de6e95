"""Builds the tasks' images into the embedded cluster."""

import json
import subprocess
import sys
from pathlib import Path

from aos_operator.suites.task import DEFAULT_IMAGE
from tests.conformance.writing import build_context
from tests.task_folders import harbor_task


def build_images(cases, folder, *, for_ack=False):
    """Returns each Image's name in the cluster. An image that has not changed is not built again."""
    images = {image.name: image for case in cases for image in case.images}
    if not images:
        return {}
    for name, image in images.items():
        harbor_task(folder / name, "", files=build_context(image, "environment", for_ack=for_ack))
    command = [Path(sys.executable).with_name("aosctl"), "suite", "build", folder, "--base", DEFAULT_IMAGE]
    done = subprocess.run([*command, "-o", "json"], capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(f"The images could not be built:\n{done.stdout}{done.stderr}")
    return {task: it["image"] for it in json.loads(done.stdout)["images"] for task in it["tasks"]}
