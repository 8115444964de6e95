"""One cap for the runs of a campaign, and `aosctl watch --campaign`, on real pods."""

import json
import re
import shlex
import subprocess

import pytest

from aos_operator.api.names import CAMPAIGN_LABEL
from tests.e2e.bench import OPERATOR
from tests.kubectl import RefusedError, eventually
from tests.runs import alone, task
from tests.stand_ins import timed_model_pod
from tests.stand_ins.scripted_agent import with_script

OPERATOR_PODS = "app.kubernetes.io/name=aos-operator"


def in_campaign(manifest):
    manifest["metadata"]["labels"] = {CAMPAIGN_LABEL: "spring"}
    return manifest


def paying(name, model, turns, **spec):
    """A run of one task, which passes after `turns` turns of a dollar each."""
    agent = with_script(f"for _ in range({turns}): ask(first=0.5)\nopen('done', 'w')")
    tasks = [task("a", test="test -e /workspace/done")]
    machine = {"cpu": "200m", "memory": "128Mi"}
    return in_campaign(alone(name, tasks=tasks, agent=agent, model=model, machine=machine, retries=0, **spec))


def suspended(bench, name):
    return eventually(
        lambda: (it := bench.status(name))["phase"] == "Suspended" and it["message"],
        f"{name} to be suspended",
    )


def has_agent_stopped(bench):
    try:
        processes = bench.kubectl(
            "exec", bench.pod_name(), "--", "sh", "-c", "cat /proc/[0-9]*/cmdline; true"
        )
    except RefusedError:  # The command was stopped with the agent.
        return False
    return "python" not in processes


def watched(bench):
    done = bench.aosctl("watch", "--campaign", "spring", "--output", "json")
    return done.returncode, json.loads(done.stdout)


@pytest.mark.alone
def test_a_campaigns_cap_suspends_all_its_runs_outlasts_deletion_and_a_restart_and_can_be_raised(bench):
    model = timed_model_pod.start(bench.kubectl)
    bench.run(paying("first", model, 2, budget={"campaignUsd": 6}))
    bench.kubectl("delete", "benchmarkrun", "first")
    assert bench.aosctl("prune", "first", "--yes").returncode == 0
    bench.kubectl.apply(paying("capped", model, 5, budget={"campaignUsd": 6}))
    bench.kubectl.apply(paying("silent", model, 5))

    code, state = watched(bench)
    assert (code, [it["status"]["phase"] for it in state["runs"]]) == (4, ["Suspended"] * 2)
    spent = state["spentUsd"]
    assert 6 <= spent <= 6 + 2  # Each run may have a turn in flight.
    assert sum(it["spentUsd"] for it in state["runs"]) == spent - 2
    assert not any(row["scored"] for it in state["runs"] for row in it["status"]["results"])
    assert "campaign spring has spent its budget.campaignUsd of 6 USD" in suspended(bench, "silent")

    # Without the money of the pruned run, the campaign would be under its cap.
    bench.system("rollout", "restart", OPERATOR)
    bench.system("rollout", "status", OPERATOR, "--timeout=120s")
    bench.kubectl.apply(paying("late", model, 1, budget={"campaignUsd": 6}))
    assert "has spent" in suspended(bench, "late")
    assert not bench.arrivals("late")
    assert watched(bench)[1]["spentUsd"] == spent

    (command,) = re.findall("kubectl (patch .*)", bench.aosctl("explain", "silent").stdout)
    bench.kubectl(*shlex.split(command.replace("USD}", "100}")))
    code, state = watched(bench)
    assert (code, state["spentUsd"], state["capUsd"]) == (0, spent + 11, 100)
    assert [it["status"]["results"][0]["isolatedScore"] for it in state["runs"]] == [100] * 3


@pytest.mark.alone
def test_with_the_operator_away_the_cap_holds_and_a_task_that_it_stalls_does_not_score_0(bench):
    # The agent's timeout comes while it waits for its second slice, before the pod would give up on that.
    script = """
import time
while not os.path.exists("/tmp/gate") or time.time() < int(os.environ["AOS_DEADLINE"]) - 6:
    time.sleep(0.2)
ask(); ask(); ask(); open("done", "w")
"""
    manifest = paying("run", timed_model_pod.start(bench.kubectl), 0, budget={"campaignUsd": 2})
    manifest["spec"] |= {"agent": with_script(script), "isolated": {"timeLimit": "20s"}}
    bench.kubectl.apply(manifest)
    bench.await_phase("a", "Running")
    try:
        bench.system("scale", OPERATOR, "--replicas=0")
        eventually(lambda: not bench.system.items("pods", "-l", OPERATOR_PODS), "the operator to stop")
        bench.open_gate()
        assert not has_agent_stopped(bench)
        eventually(lambda: has_agent_stopped(bench), "the agent to be stopped")
    finally:
        bench.system("scale", OPERATOR, "--replicas=1")
        bench.system("rollout", "status", OPERATOR, "--timeout=120s")

    eventually(lambda: bench.trial()["status"]["phase"] != "Running", "the try to end")
    assert "its share of budget.campaignUsd with the operator away" in bench.trial()["status"]["message"]
    assert "has spent" in suspended(bench, "run")
    assert bench.trial()["status"]["model"]["costUsd"] == 2


def test_a_run_waits_while_its_cap_has_no_campaign_or_its_cost_cannot_be_counted(bench):
    model = timed_model_pod.start(bench.kubectl)
    unlabelled = paying("capped", model, 1, budget={"campaignUsd": 6})
    del unlabelled["metadata"]["labels"]
    bench.kubectl.apply(unlabelled)
    assert "needs the label" in suspended(bench, "capped")
    bench.kubectl("label", "benchmarkrun", "capped", f"{CAMPAIGN_LABEL}=spring")
    bench.succeeded("capped")

    bench.kubectl.apply(paying("unpriced", {key: it for key, it in model.items() if key != "prices"}, 1))
    assert "spec.model.prices: is needed, since campaign spring" in suspended(bench, "unpriced")
    assert not bench.arrivals("unpriced")


@pytest.mark.smoke
def test_watch_follows_a_campaign_with_the_runs_that_join_it(bench):
    gated = task("a", solution="until [ -e /tmp/gate ]; do sleep 0.2; done")
    bench.kubectl.apply(in_campaign(alone(tasks=[gated])))
    with bench.started_aosctl("watch", "--campaign", "spring", stderr=subprocess.PIPE) as watch:
        assert "run is " in watch.stderr.readline()
        bench.kubectl.apply(in_campaign(alone("joiner", cancel=True)))
        bench.await_phase("a", "Running")
        bench.open_gate()
        table, progress = watch.communicate(timeout=180)

    assert watch.returncode == 1
    assert "Cancelled: joiner: no trial had started" in progress
    assert re.search(r"run +Succeeded +\S+ +1/1 +0.00 +100.0", table), table
    assert "1 succeeded" in table
    misspelt = bench.aosctl("watch", "--campaign", "sprng")
    assert (misspelt.returncode, "did you mean" in misspelt.stderr) == (3, True)
