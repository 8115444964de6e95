"""Small made-up runs whose figures can be worked out by hand."""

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
