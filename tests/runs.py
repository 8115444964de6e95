"""Builders for the manifests that tests apply."""

from pathlib import Path

from aos_operator.api.model import API_VERSION

ROOT = Path(__file__).resolve().parent.parent
SMALL = {"cpu": "100m", "memory": "64Mi"}


def task(name, solution="true", test="true", **more):
    return {
        "id": name,
        "instruction": f"Do {name}.",
        "solution": solution,
        "test": test,
        "resources": SMALL,
    } | more


def marker_task(name, work="true", **more):
    """Passes if `work` ran to its end."""
    return task(name, solution=f"{work}\ntouch /workspace/{name}", test=f"test -e /workspace/{name}", **more)


def workload(arrivals="Burst", limit="3m", name="w", **more):
    """`arrivals` is a process, or a mapping from task to release time."""
    if isinstance(arrivals, str):
        process = {"process": arrivals}
    else:
        process = {
            "process": "Schedule",
            "schedule": [{"task": it, "after": at} for it, at in arrivals.items()],
        }
    return {"name": name, "arrivals": process, "timeLimit": limit} | more


def run(name="run", tasks=None, **spec):
    defaults = {"suite": {"tasks": tasks or [task("a")]}, "agent": {"kind": "reference"}}
    if spec.get("model"):
        defaults["preflight"] = False  # most tests' tasks have no real solution
    return {
        "apiVersion": API_VERSION,
        "kind": "BenchmarkRun",
        "metadata": {"name": name},
        "spec": defaults | spec,
    }


def arrival(name, task, run="run", **spec):
    return {
        "apiVersion": API_VERSION,
        "kind": "TaskArrival",
        "metadata": {"name": name},
        "spec": {"run": run, "task": task} | spec,
    }


def alone(name="run", **spec):
    """Isolated trials only."""
    return run(name, **{"machine": SMALL, "policies": []} | spec)
