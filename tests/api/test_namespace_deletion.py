"""Deleting a namespace that holds a run. This control plane has no controllers, so the test empties it."""

import pytest

from tests.kubectl import eventually
from tests.runs import run, task
from tests.stand_ins.dry_cluster import dry_cluster


@pytest.fixture
def cluster(tmp_path):
    with dry_cluster(tmp_path, task_seconds=600) as cluster:
        yield cluster


def test_the_operator_logs_no_traceback_and_no_error(cluster):
    kubectl = cluster.kubectl.new_namespace()
    kubectl.apply(run(tasks=[task(f"t{it}") for it in range(6)], policies=[], parallelism=2, retries=5))
    eventually(lambda: len(cluster.connections()) >= 2, "two trials to start")

    def rejected_creations():
        samples = cluster.samples("aos_operator_api_requests_total")
        return {it.labels["resource"] for it in samples if it.labels["code"] == "403"}

    kubectl("delete", "namespace", kubectl.namespace, "--wait=false")
    kubectl("delete", "taskarrivals,pods", "--all", "--force")
    eventually(rejected_creations, "a trial to try to replace what it lost")
    kubectl("delete", "benchmarktrials", "--all")
    eventually(lambda: "benchmarktrials" in rejected_creations(), "the run to try to replace its trials")
    kubectl("delete", "benchmarkruns", "--all")
    eventually(lambda: "run deleted" in cluster.operator_log(), "the operator to forget the run")

    assert [
        it for it in cluster.operator_log().splitlines() if "Traceback" in it or '"level": "error"' in it
    ] == []
