"""Runs the tasks through the operator, with the reference agent."""

import json
import subprocess
import sys

from aos_operator.suites.folder import read_folder
from tests.conformance.building import build_images
from tests.conformance.case import ERROR, NO_REWARD, REFUSED, UNHEALTHY, Observed
from tests.conformance.writing import write_case
from tests.runs import run


def run_cases(cases, bench, folder, at_once):
    built = build_images(cases, folder / "images")
    for case in cases:
        write_case(case, folder / "tasks", built)
    suite, _ = read_folder(folder / "tasks")
    refused = {it.id: Observed(REFUSED, it.reason) for it in suite.unsupported_tasks}
    if not suite.tasks:
        return refused
    manifest = run(suite={"select": {"exclude": list(refused)}}, policies=[], parallelism=at_once, retries=0)
    (folder / "run.json").write_text(json.dumps(manifest))
    arguments = ("run", folder / "run.json", "--suite", folder / "tasks", "--output", "json")
    with bench.started_aosctl(*arguments, stderr=subprocess.PIPE) as process:
        _, complaint = process.communicate(timeout=3600)
    if not (arrivals := bench.arrivals()):
        sys.exit(f"The run did not start:\n{complaint}")
    return refused | {task: observe(status) for task, status in arrivals.items()}


def observe(status):
    """Reads a TaskArrival's status."""
    outcome, message = status.get("outcome"), status.get("message", "")
    if status.get("grade") == "Graded":
        result = status["reward"]
    elif status.get("grade") == "GraderError":
        result = NO_REWARD
    else:
        result = UNHEALTHY if outcome == "InfrastructureError" and "health check" in message else ERROR
    return Observed(result, f"{outcome}: {message}")
