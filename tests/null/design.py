"""The null experiment's tasks, replies and faults, all drawn from its seed."""

import random
from pathlib import Path
from typing import NamedTuple

from tests.runs import run, task, workload
from tests.stand_ins.server_pod import KEY_REF, LABELS

SOLVED_SHARE = 0.7
TURN_BUDGET = 5
RETRIES = 4


class Scale(NamedTuple):
    tasks: int
    policy: str
    gap_seconds: int
    timeout_seconds: int
    outages: tuple  # by their names in the scripted model


# A task needs well under a second. One that keeps retrying runs to its timeout, which is within the gap.
FULL = Scale(24, "Unbounded", 6, 5, ("overloaded", "throttled", "throttled in a 200", "bad gateway in a 200"))
# For a machine that is busy with other tests: no task reaches its timeout, and the policy keeps them apart.
SHORT = Scale(6, "Sequential", 1, 120, ("throttled in a 200", "bad gateway in a 200"))


class Design(NamedTuple):
    plan: dict  # for the model: each task's replies and faults
    rewards: dict  # what each task earns when nothing fails
    deleted_alone: list  # tasks whose first isolated pod is deleted while the agent works
    deleted_in_stream: str  # the same, in the stream's first try


def design_for(seed, scale):
    count = scale.tasks
    rng, tasks = random.Random(seed), [f"t{number:02}" for number in range(count)]
    solved = set(rng.sample(tasks, round(SOLVED_SHARE * count)))
    plan = {}
    for name in tasks:
        # A failure is a wrong answer, or thinking until the task's budget is used up.
        last = "42" if name in solved else rng.choice(["41", "Thinking."])
        plan[name] = {"replies": [*["Thinking."] * rng.randint(1, 3), last], "faults": {}}

    # Faults hit tasks that would be solved, so that charging one to the agent would move the delta.
    victims = [name for name in tasks if name in solved]
    alone = rng.sample(victims, max(2, count // 4))
    deleted_alone = alone[: len(alone) // 2]
    for name in alone:
        plan[name]["faults"]["alone"] = "slow" if name in deleted_alone else rng.choice(scale.outages)
    early, second = rng.sample(victims[:2], 2)
    plan[early]["faults"]["0"] = "slow"
    # One task in twenty may be left out. A shorter stream is run again for it, so its outage comes once.
    later_tries = {retry: rng.choice(victims) for retry in range(1, RETRIES + 1)}
    for retry, name in ({0: second} | later_tries if count >= 20 else {1: second}).items():
        plan[name]["faults"][str(retry)] = rng.choice(scale.outages)
    rewards = {name: float(name in solved) for name in tasks}
    return Design(plan, rewards, deleted_alone, early)


def manifest_for(design, seed, scale, sharing, origin, image, namespace):
    size = {"cpu": "100m", "memory": "64Mi"}
    tasks = [
        task(
            name, test=f"grep -qx 42 {name}", timeout=f"{scale.timeout_seconds}s", image=image, resources=size
        )
        for name in design.plan
    ]
    due = {name: f"{scale.gap_seconds * place}s" for place, name in enumerate(design.plan)}
    # Returns once the model has been told which trial this pod belongs to.
    host, port = origin.removeprefix("http://").split(":")
    setup = f"#!/bin/bash\nexec 3<>/dev/tcp/{host}/{port}; printf 'GET / HTTP/1.0\\r\\n\\r\\n' >&3; read <&3"
    return run(
        tasks=tasks,
        agent={
            "kind": "command",
            "command": Path(__file__).with_name("agent.py").read_text(),
            "setup": setup,
        },
        # With a key, requests come from the trial's own address, and not from the relay's.
        model={"name": "scripted", "url": f"{origin}/v1", "keySecretRef": KEY_REF},
        network={"allow": [{"namespace": namespace, "podLabels": LABELS}]},  # for the set-up
        budget={"perTask": {"turns": TURN_BUDGET}},
        machine={"sharing": sharing} | size,
        workloads=[workload(due, limit="30m")],
        policies=[{"kind": scale.policy}],
        parallelism=2,
        retries=RETRIES,
        seed=seed,
    )
