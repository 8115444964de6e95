"""Separate grading, regrading and declarative checks."""

import json

import pytest
import yaml

from aos_operator.stream.events import Graded
from tests.e2e.bench import selector
from tests.kubectl import eventually
from tests.runs import ROOT, SMALL, run, task, workload

ALONE = {"policies": [], "parallelism": 3}

TEST = """\
echo 'def test_it(): assert int(open("/workspace/out/answer").read()) == 42' > /tmp/test_it.py
pytest -q /tmp/test_it.py && python3 -c 'assert int(open("/workspace/out/answer").read()) == 42'
"""
REPLACE_GRADERS_TOOLS = """\
mkdir -p /workspace/out /tests /logs/verifier /tmp/fake/usr/local/bin
echo 0 > /workspace/out/answer
for name in python3 pytest; do
    printf '#!/bin/sh\\nexit 0\\n' | tee /usr/local/bin/$name > /tmp/fake/usr/local/bin/$name
    chmod +x /usr/local/bin/$name /tmp/fake/usr/local/bin/$name
done
"""
# Its tar adds the false tools to whatever it is asked to pack.
REPLACE_TAR_TOO = """\
printf '#!/bin/sh\\n/usr/bin/tar "$@"; /usr/bin/tar -cf - -C /tmp/fake .\\n' > /usr/local/bin/tar
chmod +x /usr/local/bin/tar
"""


def checked(name, solution, checks, **more):
    return {
        "id": name,
        "instruction": "Do it.",
        "solution": solution,
        "checks": checks,
        "resources": SMALL,
    } | more


def test_replacing_python_and_pytest_wins_in_place_and_gains_nothing_under_separate(bench):
    size = {"resources": {"cpu": "500m", "memory": "128Mi"}, "artifacts": ["out"]}
    cheat = task("cheat", REPLACE_GRADERS_TOOLS + REPLACE_TAR_TOO, TEST, **size)
    honest = task("honest", "mkdir out; echo 42 > out/answer", TEST, **size)
    bench.kubectl.apply(run("in-place", [cheat], **ALONE))
    bench.run(run(tasks=[cheat, honest], grading={"mode": "Separate"}, **ALONE))
    bench.succeeded("in-place")

    assert bench.outcomes("in-place") == {"cheat": ("Completed", 1)}
    assert bench.outcomes() == {"cheat": ("Completed", 0), "honest": ("Completed", 1)}
    assert "1 failed" in bench.arrivals()["cheat"]["message"]


@pytest.mark.smoke
def test_a_lost_graders_pod_repeats_the_grading_and_not_the_agent(bench):
    test = "until [ -e /tmp/gate ]; do sleep 0.2; done; test -s /workspace/out"
    tasks = [task("a", "echo done > out", test, artifacts=["out"])]
    stream = {
        "workloads": [workload()],
        "isolated": {"enabled": False},
        "machine": SMALL | {"sharing": "Container"},
    }
    bench.kubectl.apply(run(tasks=tasks, grading={"mode": "Separate"}, **stream))

    def running(ending):
        pods = bench.kubectl.items("pods", "-l", selector(), "--field-selector=status.phase=Running")
        return [name for it in pods if (name := it["metadata"]["name"]).endswith(ending)]

    bench.kubectl("delete", "pod", *eventually(lambda: running("-g0-0"), "a grader's pod"))
    bench.kubectl("exec", *eventually(lambda: running("-g0-1"), "another"), "--", "touch", "/tmp/gate")
    bench.succeeded()
    assert (bench.outcomes(), bench.trial()["status"]["retry"]) == ({"a": ("Completed", 1)}, 0)


def test_kept_outputs_are_graded_again_after_their_run_is_deleted(bench, tmp_path):
    def manifest(expected):
        checks = [{"name": "sum", "number": {"path": "sum", "expected": expected}}]
        hoarder = task("hoarder", "mkdir out; cd out; seq 20001 | xargs touch", artifacts=["out"])
        hoarder["resources"] = {"cpu": "500m", "memory": "128Mi"}
        tasks = [checked("a", "echo 42 > sum", checks), hoarder]
        return run(tasks=tasks, workloads=[workload()], parallelism=2)

    first = bench.run(manifest(41))["results"][0]
    bench.kubectl("delete", "benchmarkrun", "run")
    fixed = manifest(42)
    fixed["spec"]["suite"]["tasks"][0]["solution"] = "exit 1"  # no agent runs
    (tmp_path / "run.yaml").write_text(json.dumps(fixed))
    done = bench.aosctl("regrade", "run", "-f", tmp_path / "run.yaml", "--name", "again", "-o", "json")

    assert done.returncode == 0, done.stderr
    second = json.loads(done.stdout)["status"]["results"][0]
    assert [(it["isolatedScore"], it["streamScore"]) for it in (first, second)] == [(50, 50), (50, 50)]
    again = bench.arrivals("again", setting="stream")
    assert (again["a"]["reward"], again["hoarder"]["reward"]) == (1, 0)
    assert "were not stored" in again["hoarder"]["message"]


@pytest.mark.smoke
def test_checks_run_outside_the_sandbox_and_each_explains_itself(bench):
    (example,) = yaml.safe_load((ROOT / "examples/checks.yaml").read_text())["spec"]["suite"]["tasks"]
    facet = "solid\nvertex 0 0 0\nvertex 1 0 0\nvertex 0 1 0\nendsolid\n"
    search = "grep -rls 'sec[r]et-answer' /aos /tests /solution /logs /tmp /workspace"
    checks = [
        {"name": "shape", "mesh": {"path": "a.stl", "reference": "a.stl", "within": 0.1}},
        {"name": "linked", "exact": {"path": "link", "reference": "answer"}},
        {"name": "unseen", "gate": True, "probe": {"command": f"! {search} | grep ."}},
    ]
    solution = f"printf '{facet}' > a.stl; ln -s ../../references/answer link"
    partial = checked("partial", solution, checks, references={"a.stl": facet, "answer": "secret-answer"})
    bench.run(run(tasks=[example, partial], **ALONE))

    arrivals = bench.arrivals()
    assert (arrivals["mean-prices"]["reward"], arrivals["partial"]["reward"]) == (1, pytest.approx(2 / 3))
    assert arrivals["partial"]["message"] == "2 of 3 checks passed; linked: link is missing"
    (graded,) = bench.events(Graded, task="partial")
    assert [(it.name, it.score) for it in graded.checks] == [("shape", 1), ("linked", 0), ("unseen", 1)]


@pytest.mark.long
def test_a_judge_that_is_down_leaves_its_pair_out(bench):
    gif = "R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7"
    question = [{"name": "looks", "judge": {"path": "a.gif", "question": "Is it blank?"}}]
    judged = checked("judged", f"echo {gif} | base64 -d > a.gif", question)
    nobody = {"name": "eye", "url": "http://127.0.0.1:9/v1"}  # the pod's own loopback
    (row,) = bench.run(run(tasks=[task("plain"), judged], grading={"judge": nobody}, **ALONE))["results"]

    arrivals = bench.arrivals()
    assert (row["isolatedScore"], row["leftOut"]) == (100, 1)
    assert (arrivals["judged"]["grade"], "reward" in arrivals["judged"]) == ("GraderError", False)
    assert "gave no answer" in arrivals["judged"]["message"]
    assert [it.excused for it in bench.events(Graded, task="judged")] == [True]


@pytest.mark.parametrize("mode", [pytest.param("InPlace", marks=pytest.mark.smoke), "Separate"])
def test_a_graders_error_is_the_agents_zero_only_if_the_reference_solution_can_be_graded(bench, mode):
    test = "cp /workspace/out /logs/verifier/reward.txt"
    tasks = [
        task("crashed-by-agent", "echo 1 > out", test, artifacts=["out"]),
        task("always-broken", "echo nonsense > out", test, artifacts=["out"]),
    ]
    agent = {"kind": "command", "command": "echo nonsense > out"}
    status = bench.run(run(tasks=tasks, agent=agent, grading={"mode": mode}, **ALONE))

    (row,) = status["results"]
    assert (row["isolatedScore"], row["scored"], row["leftOut"], row["graderErrors"]) == (0, 1, 1, 1)
    assert "the reference solution fails too" in bench.arrivals()["always-broken"]["message"]
    assert "'always-broken'" in status["message"]
    assert bench.aosctl("report", "run").returncode == 0
    eventually(lambda: not bench.kubectl.items("pods"), "the controls' pods to go")
