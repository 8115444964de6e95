"""Reading a run: reports, logs, explanations, and what is kept of it."""

import json
import subprocess
from urllib.parse import urlsplit

import pytest
import yaml

from tests.e2e.bench import WAIT_AT_GATE, selector
from tests.kubectl import eventually
from tests.relay import relay
from tests.runs import SMALL, marker_task, run, task, workload

SMALL_MACHINE = SMALL | {"sharing": "Container"}


def said(bench, *arguments):
    done = bench.aosctl(*arguments, "--output", "json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_status_and_report_agree_and_results_outlive_the_run_until_they_are_pruned(bench, tmp_path):
    # In a stream, b finds a's file and so earns a reward that differs from one attempt to the next.
    varying = (
        "[ -e a ] && echo 0.$(od -An -N2 -tu2 /dev/urandom | tr -d ' ') > /logs/verifier/reward.txt; true"
    )
    tasks = [marker_task("a", "sleep 1", artifacts=["a"]), task("b", test=varying)]
    manifest = run(tasks=tasks, workloads=[workload()], machine=SMALL_MACHINE, attempts=5, parallelism=4)
    manifest["spec"]["policies"] = [{"kind": "Sequential"}]
    manifest["metadata"]["labels"] = {"aos-operator.dev/campaign": "spring"}
    status = bench.run(manifest)
    (row,) = status["results"]
    assert row["intervals"]["delta"][0] < row["delta"] == row["deltaParts"]["finishedWorse"] < 0

    report = said(bench, "report", "run")
    assert report["results"] == status["results"]
    assert report["card"]["images"].startswith("aos-operator/sandbox:local@sha256:")
    assert "Linux" in report["card"]["nodeType"]
    assert said(bench, "fetch", "run", "--to", tmp_path / "copy")["files"] >= 15
    assert said(bench, "fetch", "run", "--to", tmp_path / "copy")["files"] == 0
    assert said(bench, "export", "run", "--to", tmp_path / "jobs")["trials"] == 20
    assert len(list(tmp_path.glob("jobs/*/a__*/artifacts/workspace/a"))) == 10
    assert "is on the cluster" in bench.aosctl("prune", "run", "--yes").stderr

    folder = bench.home.store / bench.store_keys().folder
    bench.kubectl("delete", "benchmarkrun", "run")
    assert [it["result"] for it in said(bench, "report", "--campaign", "spring")["standings"]] == [row]
    assert (bench.aosctl("prune", "run").returncode, said(bench, "prune", "run", "--dry-run")["removed"]) == (
        2,
        False,
    )
    assert folder.exists()
    eventually(lambda: bench.aosctl("prune", "run", "--yes").returncode == 0, "the operator to miss the run")
    assert (folder.exists(), bench.aosctl("report", "run").returncode) == (False, 3)
    assert said(bench, "report", tmp_path / "copy") == report


@pytest.mark.smoke
def test_output_is_followed_while_it_is_printed_and_a_failed_pod_is_kept_for_a_while(bench):
    solution = f"printf 'first \\033[2J\\n'; {WAIT_AT_GATE}; echo second; echo clue > /tmp/clue; exit 3"
    tasks = [task("a", solution, "echo looking; echo 'no such file'; exit 7"), task("b")]
    stream = {"workloads": [workload()], "policies": [{"kind": "Sequential"}], "isolated": {"enabled": False}}
    bench.kubectl.apply(run(tasks=tasks, machine=SMALL_MACHINE, keepSandbox="20s", **stream))
    bench.await_phase("a", "Running")

    with bench.started_aosctl("logs", "run", "--task", "a", "-f") as follower:
        assert follower.stdout.readline() == "first \\x1b[2J\n"
        (waiting,) = said(bench, "explain", "run")["unfinished"]
        assert waiting["tasks"] == {"running": 1, "waiting for a slot under policy sequential": 1}
        bench.open_gate()
        assert (follower.stdout.read(), follower.wait()) == ("second\n", 0)
    bench.succeeded()
    assert bench.kubectl("exec", bench.pod_name(), "--", "cat", "/tmp/clue") == "clue\n"

    (account,) = said(bench, "explain", "run", "--task", "a")["trials"]
    assert (account["agentExitCode"], account["graderExitCode"], account["reward"]) == (3, 7, 0)
    assert account["lastLines"]["grader"] == ["looking", "no such file"]
    assert bench.aosctl("logs", "run", "--grader").stdout == "looking\nno such file\n"
    eventually(lambda: not bench.kubectl.items("pods", "-l", selector()), "the kept pod to go")


def test_a_run_that_measured_nothing_still_has_a_report_that_says_why(bench):
    bench.kubectl.apply(
        run("lost", [task("a", image="aos-operator/none:1")], retries=0, parallelism=2),
        run("refused", workloads=[workload(tasks=["b"])]),
    )
    assert [bench.ended(it)["phase"] for it in ("lost", "refused")] == ["Failed", "Failed"]
    report = said(bench, "report", "lost")
    assert report["results"] == bench.status("lost")["results"]
    assert sum(it["count"] for it in report["troubles"]) == 2
    assert "aos-operator/none:1" in report["troubles"][0]["message"]
    assert "'b'" in bench.aosctl("report", "refused").stdout
    assert bench.aosctl("compare", "lost", "refused", "--force").returncode == 5


def test_watch_outlasts_a_dropped_connection(bench, tmp_path):
    bench.kubectl.apply(run(tasks=[task("a", WAIT_AT_GATE)], policies=[]))
    bench.await_phase("a", "Running")
    config = yaml.safe_load(bench.home.kubeconfig.read_text())
    cluster = config["clusters"][0]["cluster"]
    server = urlsplit(cluster["server"])
    with relay((server.hostname, server.port)) as line:
        cluster |= {"server": f"https://127.0.0.1:{line.port}", "tls-server-name": server.hostname}
        (tmp_path / "config").write_text(yaml.safe_dump(config))
        with bench.started_aosctl(
            "watch", "run", kubeconfig=tmp_path / "config", stderr=subprocess.STDOUT
        ) as watch:
            assert "0/1 trials" in watch.stdout.readline()
            line.cut()
            assert any("Trying again" in it for it in watch.stdout)
            bench.open_gate()
            bench.succeeded()
            line.restore()
            assert ("scored 100" in watch.stdout.read(), watch.wait()) == (True, 0)
