"""The real operator under many trials at once. Pods and proctors are stand-ins."""

from collections import Counter

import pytest

from tests.kubectl import eventually
from tests.runs import run, task
from tests.stand_ins.dry_cluster import dry_cluster, streams
from tests.stand_ins.node import reward_of

pytestmark = pytest.mark.slow


@pytest.fixture
def cluster(tmp_path):
    with dry_cluster(tmp_path, task_seconds=0.3) as cluster:
        yield cluster


def finished(cluster, what):
    return cluster.kubectl.get("benchmarkrun", "run")["status"].get("progress", {}).get(what, 0)


def assert_each_has_its_reward(cluster, tasks, times):
    cluster.kubectl("wait", "--for=condition=Complete", "benchmarkrun/run", "--timeout=300s")
    shown = Counter(
        (it["spec"]["task"], it["status"].get("reward")) for it in cluster.kubectl.items("taskarrivals")
    )
    assert shown == {(f"t{number}", reward_of(f"t{number}")): times for number in range(tasks)}
    assert cluster.kubectl.get("benchmarkrun", "run")["status"]["results"][0]["scored"] == tasks * times
    assert {it["status"]["retry"] for it in cluster.kubectl.items("benchmarktrials")} == {0}
    assert cluster.kubectl.items("pods") == []

    def counted():
        return sum(it.value for it in cluster.samples("aos_tasks_finished_total"))

    assert eventually(counted, "the totals to show") == tasks * times


def test_streams_show_every_result_though_the_operator_is_killed_as_it_writes(cluster):
    cluster.kubectl.apply(streams(8, tasks=30, gap=0.3))
    for seen in (1, 100):
        eventually(lambda seen=seen: len(cluster.kubectl.items("taskarrivals")) >= seen, "arrivals")
        cluster.kill_operator()
        cluster.start_operator()
    assert_each_has_its_reward(cluster, tasks=30, times=8)


def test_finished_trials_are_read_back_after_a_restart_and_counted_once(cluster):
    cluster.kubectl.apply(
        run(tasks=[task(f"t{it}") for it in range(60)], policies=[], attempts=2, parallelism=10)
    )
    eventually(lambda: finished(cluster, "trialsFinished") >= 40, "some to finish")
    cluster.kill_operator()
    cluster.start_operator()
    assert_each_has_its_reward(cluster, tasks=60, times=2)
