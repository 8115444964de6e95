"""Replays on real pods, against a scripted server in another pod."""

import json
from itertools import pairwise
from pathlib import Path

import pytest

from aos_operator.stream.events import Aborted, Turn
from tests import trajectories
from tests.e2e.bench import selector
from tests.kubectl import RefusedError, eventually
from tests.stand_ins.replay_server import digest_of
from tests.stand_ins.replay_server_pod import ReplayServerPod
from tests.trajectories import SAMPLE, bash, conversation, echoes, expected_requests

FILE = [
    conversation("a", ["ls", "python a.py", "sed 1p a.py"], delay=0.1),
    conversation("b", ["python3 b.py"]),
]


@pytest.fixture
def server(bench):
    return ReplayServerPod(bench.kubectl)


@pytest.fixture
def file(tmp_path):
    return trajectories.write(tmp_path / "trajectories.jsonl", *FILE)


def small_run(*arguments, **replay):
    """Its client leaves room on the node for the tests beside it."""
    manifest = trajectories.run(*arguments, **replay)
    manifest["spec"]["machine"] = {"cpu": "400m", "memory": "256Mi"}
    return manifest


def replay(bench, manifest, file):
    del manifest["spec"]["suite"]
    return bench.run_suite(manifest, file)


def sent(log):
    return sorted((it["session"], it["digest"]) for it in log)


def expected(conversations, model):
    return sorted(
        (rows[0]["conversation_id"], digest_of(request))
        for rows in conversations
        for request, _ in expected_requests(rows, model["name"])
    )


@pytest.mark.smoke
def test_a_replay_sends_what_the_rules_give_and_scores_the_mean_over_turns(bench, server, file):
    server.configure(answer=bash("python"))
    status = replay(bench, small_run(server.model, [2]), file)
    assert sent(server.log()) == expected(FILE, server.model)
    assert [it["streamScore"] for it in status["results"]] == [bench.trial()["status"]["score"]] == [50]
    assert [(it["concurrency"], it["turnsSent"], it["systemTps"] > 0) for it in status["sweep"]] == [
        (2, 4, True)
    ]


@pytest.mark.long
def test_a_sweeps_trials_neither_overlap_nor_share_a_prompt_even_across_runs(bench, server, file):
    server.configure(answers=echoes(FILE), first=0.05)
    digest = bench.aosctl("suite", "push", file).stdout.split()[-1]
    runs = [small_run(server.model, [1, 2], name, conversations=4) for name in ("one", "two")]
    for it in runs:
        it["spec"] |= {"suite": {"digest": digest}, "isolated": {"enabled": True}}
    bench.kubectl.apply(*runs)
    statuses = [bench.succeeded(name) for name in ("one", "two")]
    assert {
        (it["isolatedScore"], it["streamScore"], it["delta"]) for s in statuses for it in s["results"]
    } == {(100, 100, 0)}

    by_salt = {}
    for it in server.log():
        salt = it["opening"].partition("\n")[0]
        by_salt.setdefault(salt if salt.startswith("[trial") else "", []).append(it)
    # The second run's first try met the first run's prompts in the cache, and was started again with a salt.
    *unsalted, warm = by_salt.pop("")
    trials = [unsalted, [warm], *by_salt.values()]
    assert sorted(map(len, trials)) == [1, 1, 1, 3, 3, 8, 8, 8, 8]
    spans = sorted((it[0]["began"], max(request["ended"] for request in it)) for it in trials)
    assert all(earlier[1] < later[0] for earlier, later in pairwise(spans))
    first_tries = (bench.events(Aborted, name, retry=0, policy="fixed-1") for name in ("one", "two"))
    assert [it.reason for events in first_tries for it in events] == ["CacheWarm"]


def test_a_servers_errors_are_results_unless_it_answers_nothing(bench, server, file):
    server.configure(answers=echoes(FILE), faults={"a/4": 503})
    status = replay(bench, small_run(server.model), file)
    assert bench.outcomes() == {"a": ("GaveUp", pytest.approx(1 / 3, abs=0.001)), "b": ("Completed", 1)}
    assert (status["results"][0]["leftOut"], bench.trial()["status"]["retry"]) == (0, 0)

    server.configure(faults={"*": 404})
    manifest = small_run(server.model, name="wrong")
    manifest["spec"]["suite"] = {"digest": status["suiteDigest"]}
    bench.kubectl.apply(manifest)
    ended = bench.ended("wrong")
    assert ended["phase"] == "Failed"
    assert "the server answered no request" in ended["message"]


def test_a_replay_whose_pod_is_lost_starts_again_with_a_new_salt(bench, server, file):
    server.configure(faults={"b/2": "hang"})
    manifest = small_run(server.model)
    manifest["spec"]["suite"] = {"digest": bench.aosctl("suite", "push", file).stdout.split()[-1]}
    bench.kubectl.apply(manifest)
    eventually(lambda: len(server.log()) == 4, "the last request to be sent")
    (pod,) = bench.kubectl.items("pods", "-l", selector())
    (container,) = pod["spec"]["containers"]
    assert {it["cpu"] for it in container["resources"].values()} == {"400m"}
    with pytest.raises(RefusedError, match="would slow each other"):
        bench.change(parallelism=2)

    server.configure(answers=echoes(FILE))
    bench.kubectl.delete_pod(pod["metadata"]["name"])
    assert bench.succeeded()["results"][0]["streamScore"] == 100
    assert [it["opening"][:8] for it in server.log()] == ["[trial: "] * 4
    assert len(bench.events(Turn)) == 4


@pytest.mark.long
@pytest.mark.skipif(not SAMPLE, reason="set MLPERF_SAMPLE to MLPerf's agentic_coding_2.5h.jsonl")
@pytest.mark.parametrize(("echoes_it", "accuracy"), [(True, 100), (False, 26.25)])
def test_mlperfs_sample(bench, server, echoes_it, accuracy):
    conversations = trajectories.read(Path(SAMPLE))
    server.configure(**({"answers": echoes(conversations)} if echoes_it else {"answer": bash("python")}))
    status = replay(bench, small_run(server.model, [20], toolDelays=echoes_it), SAMPLE)
    log = server.log()
    assert (len(log), sent(log)) == (1007, expected(conversations, server.model))
    assert [it["streamScore"] for it in status["results"]] == [accuracy]
    print(json.dumps(status, indent=1), bench.aosctl("report", "run").stdout)
