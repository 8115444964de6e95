"""The soak's runs. Each task has a reward of its own above 0, so that one which is scored wrongly shows."""

from tests.runs import run, task, workload

SIZE = {"cpu": "50m", "memory": "64Mi"}
REWARDS = {f"t{number}": (number + 1) / 64 for number in range(40)}


def tasks(count, seconds):
    return [
        task(
            name,
            f"sleep {seconds}; echo {reward} >> /workspace/{name}",
            f"cp /workspace/{name} /logs/verifier/reward.txt",
            resources=SIZE,
        )
        for name, reward in list(REWARDS.items())[:count]
    ]


def of_kind(kind, **spec):
    def manifest(name):
        return run(retries=5, **spec) | {"metadata": {"name": name, "labels": {"kind": kind}}}

    return kind, manifest


def streams(sharing, count):
    return {
        "tasks": tasks(count, 2),
        "machine": {"sharing": sharing, "cpu": "100m", "memory": "128Mi"},
        "workloads": [workload(limit="30m") | {"arrivals": {"process": "Poisson", "mean": "1s"}}],
        "isolated": {"enabled": False},
    }


MANIFESTS = dict(
    [
        of_kind("isolated", tasks=tasks(40, 1), policies=[], attempts=3, parallelism=6),
        of_kind("container", **streams("Container", 5), attempts=8, parallelism=2),
        of_kind("pod", **streams("Pod", 4), attempts=8, parallelism=2),
        of_kind("quota", **streams("Quota", 3), attempts=4),
        of_kind(
            "apart", tasks=tasks(6, 1), policies=[], grading={"mode": "Separate", "artifacts": ["/workspace"]}
        ),
    ]
)
