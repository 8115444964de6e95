"""Streams that a scripted in-house agent manages over MCP."""

import re

import pytest
import yaml

from aos_operator.stream.design import prompt_digest
from tests.runs import ROOT, run, task, workload
from tests.stand_ins import timed_model_pod
from tests.stand_ins.scripted_agent import with_script

TASKS = [
    task(name, files={f"/workspace/{name}.in": name}, test=f"cmp /workspace/{name}.in /workspace/{name}.out")
    for name in "abc"
]
LIBRARY = """
import shutil, time
pool = Pool()
def take():
    name = pool("todo_next")["task_id"]
    shutil.copy(f"{name}.in", f"{name}.out")
    return name
"""


def managed(script, policy=(), schedule=None, limit="3m"):
    return run(
        tasks=TASKS,
        agent=with_script(LIBRARY + script),
        machine={"sharing": "Container", "cpu": "200m", "memory": "64Mi"},
        workloads=[workload(schedule or "Burst", limit)],
        policies=[{"kind": "Agent", **dict(policy)}],
        isolated={"enabled": False},
    )


def manager_output(bench):
    return bench.output("").decode()


@pytest.mark.smoke
def test_an_agent_claims_reports_and_sees_the_finish(bench):
    script = """
print(sorted(os.listdir()))
for status in ("completed", "failed", "completed"):
    pool("todo_update", task_id=take(), status=status, note="\\x1b[2J done")
print(pool("todo_next")["task_id"], pool("machine_status")["memory_bytes_in_use"] > 0)
print(open(os.environ["AOS_PROMPT_FILE"]).read())
"""
    policy = {"prompt": "Keep the cores busy.", "tools": ["machine_status"]}
    status = bench.run(managed(script, policy, {"a": "0s", "b": "0s", "c": "4s"}))

    # The grader decides, whatever the agent reported.
    assert bench.outcomes() == {"a": ("Completed", 1), "b": ("GaveUp", 1), "c": ("Completed", 1)}
    assert bench.arrivals()["b"]["message"].startswith("reported failed: \ufffd[2J done")
    assert bench.arrivals()["c"]["startedSeconds"] >= 4
    files_at_first, finish, prompt = manager_output(bench).split("\n", 2)
    assert (files_at_first, finish) == ("[]", "<FINISH> True")
    assert "0.2 CPU core(s) and 64 MiB" in prompt
    template = re.sub(r"at \S+ \S+ UTC, \d+ seconds from now", "{deadline}", prompt.removesuffix("\n"))
    assert template.endswith("Keep the cores busy.\n")
    assert {"promptDigest": prompt_digest(template), "tools": ["machine_status"]}.items() <= status[
        "results"
    ][0].items()


@pytest.mark.parametrize(
    ("ending", "limit", "b"),
    [
        pytest.param("exit(3)", "3m", ("GaveUp", 1), id="exits"),
        pytest.param("time.sleep(600)", "10s", ("TimedOut", 1), id="runs out of time"),
        pytest.param(
            "held = b'x' * (100 << 20); time.sleep(600)", "3m", ("OutOfMemory", 0), id="overruns memory"
        ),
    ],
)
def test_an_agent_that_stops_early_keeps_only_what_it_had_claimed(bench, ending, limit, b):
    bench.run(
        managed(f'pool("todo_update", task_id=take(), status="completed"); take()\n{ending}', limit=limit)
    )
    assert bench.outcomes() == {"a": ("Completed", 1), "b": b, "c": ("NeverStarted", 0)}
    assert bench.trial()["status"]["retry"] == 0


def test_the_in_house_example(bench):
    manifest = yaml.safe_load((ROOT / "examples/in-house-agent.yaml").read_text())
    manifest["spec"] |= {"model": timed_model_pod.start(bench.kubectl), "preflight": False}
    status = bench.run(manifest)
    # The scripted model's answer is no solution. That it was asked once per task and trial is what counts.
    assert [(row["policy"], row["scored"], row["neverStartedPercent"]) for row in status["results"]] == [
        ("agent", 2, 0),
        ("fixed-2", 2, 0),
    ]
    assert status["model"]["turns"] == 6
