"""The Python API on a real cluster."""

import json
import os
import subprocess
import sys

import pytest
import yaml

from aos_operator import sdk
from tests.kubectl import eventually
from tests.runs import ROOT, alone, run, task
from tests.task_folders import write

pytestmark = pytest.mark.filterwarnings("ignore::aos_operator.errors.AosWarning")


@pytest.fixture
def client(bench, home):
    return sdk.Client(bench.kubectl.namespace, kubeconfig=home.kubeconfig)


@pytest.mark.smoke
@pytest.mark.long
def test_the_sweep_example_launches_awaits_and_plots_three_runs(bench, client, home, tmp_path):
    config = yaml.safe_load(home.kubeconfig.read_text())
    config["contexts"][0]["context"]["namespace"] = bench.kubectl.namespace
    (tmp_path / "kubeconfig").write_text(yaml.safe_dump(config))
    script = ROOT / "examples/sweep.py"
    environment = os.environ | {"KUBECONFIG": str(tmp_path / "kubeconfig")}
    subprocess.run([sys.executable, script], cwd=tmp_path, env=environment, check=True, timeout=400)

    assert len(script.read_text().splitlines()) < 25
    assert '"slots"' in (tmp_path / "sweep.html").read_text()
    results = sdk.load(client.list_runs()).results().set_index("slots")
    assert results["isolated_score"].to_dict() == {1: 100, 2: 100, 4: 100}
    assert results.loc[1, "delta"] < results.loc[4, "delta"]


def test_a_run_is_followed_steered_fetched_and_loaded_after_its_deletion(client, tmp_path):
    started = client.submit(alone(tasks=[task("a"), task("b", test="false")], suspend=True))
    assert started.wait(timeout=60).phase == "Suspended"
    started.update(parallelism=2)
    started.resume()
    events = list(started.events(timeout=180))
    assert (events[-1].kind, events[-1].status.phase) == ("phase", "Succeeded")
    for name, score in (("a", 100), ("b", 0)):
        own = [it for it in events if it.trial and it.trial.task == name]
        assert [it.kind for it in own] == ["trial_started", "trial_finished"]
        assert own[-1].trial_status.score == score
    assert client.retry("run") is None

    folder = started.fetch(tmp_path / "copy")
    for file in folder.glob("trials/*/0/journal.jsonl"):
        lines = file.read_text().splitlines()
        assert json.loads(lines[-1])["line"] == len(lines)
    started.delete()
    with pytest.raises(sdk.NotFoundError, match="deleted"):
        started.wait()
    for source in (started, "run", folder):
        tasks = sdk.load(source, client=client).tasks()
        assert tasks.set_index("task")["reward"].to_dict() == {"a": 1, "b": 0}


def test_a_wait_times_out_and_a_handle_never_touches_a_later_run_of_its_name(client):
    slow = alone(tasks=[task("a", solution="sleep 300")])
    first = client.submit(slow)
    with pytest.raises(sdk.WaitTimeoutError, match="run run is still"):
        first.wait(timeout=1)
    assert "deleted" not in sdk.report(first).state
    with pytest.raises(sdk.RejectedError, match="exists"):
        client.submit(slow)
    with pytest.raises(sdk.RejectedError, match="parallelism"):
        first.update(parallelism=0)
    with pytest.raises(sdk.InvalidInputError, match="dollars: unknown field"):
        first.update(budget={"dollars": 1})
    first.delete()
    eventually(lambda: not client.list_runs(), "the first run to go")

    second = client.submit(slow)
    for act in (first.cancel, first.delete):
        with pytest.raises(sdk.RejectedError):
            act()
    second.cancel()
    assert second.wait(timeout=120).phase == "Cancelled"


def test_waiting_for_a_suspended_run_waits_for_its_running_trial(client):
    started = client.submit(alone(tasks=[task(it, solution="sleep 6") for it in "ab"]))
    next(it for it in started.events(timeout=120) if it.kind == "trial_started")
    started.suspend()
    status = started.wait(timeout=120)
    assert (status.phase, status.progress.trials_finished) == ("Suspended", 1)


def test_a_failed_run_raises_with_the_reason(client):
    with pytest.raises(sdk.RunFailedError, match="sha256:0000"):
        client.submit(run(suite={"digest": "sha256:" + "0" * 64})).wait(timeout=60)


def test_a_pushed_suite_is_planned_by_its_digest(client, tmp_path):
    files = {"instruction.md": "Do it.", "task.toml": "", "environment/Dockerfile": "FROM debian\n"}
    folder = write(tmp_path / "sum", files | {"tests/test.sh": "true\n", "solution/solve.sh": "true\n"})
    manifest = run(suite={"digest": client.push_suite(folder)})
    assert sdk.plan(manifest, client=client) == sdk.plan(manifest, folder)
    with pytest.raises(sdk.InvalidInputError, match="aosctl suite push"):
        sdk.plan(run(suite={"digest": "sha256:" + "0" * 64}), client=client)
