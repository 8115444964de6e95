"""Small made-up runs whose figures can be worked out by hand."""

import random

from tests.runs import run, task, workload
from tests.stand_ins.stored_run import Work, stored_run

HOSTILE_IDS = ["</script><script>window.ran=1</script>", "=cmd|'/c calc'!A1", "<a href='x'>b</a> %{x}"]
HOSTILE_NOTE = "\x1b[2J\x9b1m<img src=x onerror='window.ran=1'>;=1+1 | [link](http://example.com)"
MODEL = {"name": "m", "url": "http://model/v1"}


def rush(name="run", ids="abcd", **spec):
    """Four tasks of 10 s in 25 s. One at a time, two pass, one is cut off and one never starts."""
    usual = {
        "workloads": [workload(limit="25s")],
        "policies": [{"kind": "Sequential"}, {"kind": "Fixed"}],
        "machine": {"sharing": "Container"},
    }
    return run(name, [task(it, tags=["first"] if it == ids[0] else []) for it in ids], **usual | spec)


def hostile_run(folder):
    agent = {"kind": "command", "command": "solve --key sk-private", "env": {"KEY": "sk-private"}}
    manifest = rush(ids=[*HOSTILE_IDS, "d"], agent=agent, model=MODEL, attempts=5)
    return stored_run(folder, manifest, lambda trial, _: Work(1 - trial.attempt % 2 / 4, 10, HOSTILE_NOTE, 3))


def noisy_run(folder, name, gain=0.0, **spec):
    """Eight attempts whose luck varies widely and is the same in every run, so only pairing shows a gain."""

    def work(trial, task):
        own_luck = random.Random(f"{name} {trial.policy} {trial.attempt} {task}").random() / 50
        return Work(trial.attempt / 12 + own_luck + (gain if trial.policy else 0), seconds=1, turns=1)

    usual = {
        "agent": {"kind": "command", "command": "solve"},
        "model": MODEL | {"prices": {"input": 1.0, "output": 5.0}},
        "attempts": 8,
        "policies": [{"kind": "Fixed"}],
    }
    return stored_run(folder / name, rush(name, **usual | spec), work)
