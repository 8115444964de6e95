"""The real operator keeps results through a full store, a deleted namespace, a TTL and a prune."""

import json

import pytest
import yaml

from aos_operator.api.names import RUN_LABEL
from aos_operator.client.cluster import Cluster
from aos_operator.client.stored_runs import find_prunable, find_run, remove_runs
from aos_operator.errors import AosWarning
from aos_operator.kube.api_server import ApiServer
from aos_operator.kube.errors import ClusterError, RejectedError
from aos_operator.kube.kubeconfig import read_access
from aos_operator.report.loading import load_run
from aos_operator.store.space import RESERVED_BYTES
from tests.kubectl import eventually
from tests.runs import alone, task
from tests.stand_ins.dry_cluster import dry_cluster


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with dry_cluster(tmp_path_factory.mktemp("dry"), 0.1, namespaces=["default", "doomed"]) as cluster:
        yield cluster


def connect(kubeconfig, namespace="default"):
    return Cluster(ApiServer(read_access(str(kubeconfig)).configuration), namespace)


def complete(kubectl, name):
    kubectl("wait", "--for=condition=Complete", f"benchmarkrun/{name}", "--timeout=180s")
    return {"name": name, "uid": kubectl.get("benchmarkrun", name)["metadata"]["uid"]}


def test_a_nearly_full_store_starts_no_trial_until_there_is_space(cluster):
    kubectl = cluster.kubectl
    cluster.set_free_bytes(RESERVED_BYTES)
    kubectl.apply(alone("waits", tasks=[task("a"), task("b")]))

    def reason():
        conditions = kubectl.get("benchmarkrun", "waits").get("status", {}).get("conditions", [])
        return next((it for it in conditions if it["status"] == "True"), None)

    found = eventually(reason, "the run to wait or to end")
    trials = kubectl.items("benchmarktrials", "-l", f"{RUN_LABEL}=waits")
    cluster.set_free_bytes(2**33)
    assert (trials, found["type"], found["reason"]) == ([], "Waiting", "StoreNearlyFull")
    assert "aosctl prune" in found["message"]
    complete(kubectl, "waits")


@pytest.mark.slow
def test_prune_spares_a_chain_of_retries_whose_runs_have_expired(cluster):
    kubectl, api, store = cluster.kubectl, connect(cluster.kubeconfig), cluster.store_client()

    def submit(name, **spec):
        kubectl.apply(alone(name, **spec))
        return complete(kubectl, name)

    second = submit("second", retryOf=submit("first", ttlAfterFinished="10s"))
    kubectl("wait", "--for=delete", "benchmarkrun/first", "--timeout=180s")
    kubectl("delete", "benchmarkrun", "second")
    stale_plan = [entry for entry, _ in find_prunable(api, store, ["first", "second"], None)]
    submit("third", retryOf=second)

    with pytest.raises(RejectedError, match="run third now rests on run second"):
        remove_runs(api, store, stale_plan)
    with pytest.raises(RejectedError, match="run second rests on run first"):
        find_prunable(api, store, ["first"], None)
    with pytest.warns(AosWarning, match="stays, since run"):
        assert find_prunable(api, store, [], 0) == []
    assert load_run(find_run(api, store, "first")).incomplete_reason == ""

    kubectl("delete", "benchmarkrun", "third")
    assert [entry.name for entry, _ in find_prunable(api, store, [], 0)] == ["third", "second", "first"]


@pytest.mark.slow
def test_results_are_read_after_their_namespace_took_everybodys_permissions_with_it(cluster, tmp_path):
    kubectl = cluster.kubectl.within("doomed")
    kubectl.apply(alone("kept"))
    complete(kubectl, "kept")
    # This control plane has no controller to empty a deleted namespace.
    kubectl("delete", "namespace", "doomed", "--wait=false")
    kubectl("delete", "benchmarkruns,benchmarktrials,roles,rolebindings", "--all")
    cluster.kill_operator()
    cluster.start_operator()

    cluster.kubectl.apply(alone("later"))
    complete(cluster.kubectl, "later")
    config = yaml.safe_load(cluster.kubeconfig.read_text())
    cluster.kubectl("create", "serviceaccount", "nobody")
    config["users"][0]["user"] = {"token": cluster.kubectl("create", "token", "nobody").strip()}
    (tmp_path / "nobody").write_text(json.dumps(config))
    nobody, store = connect(tmp_path / "nobody", "doomed"), cluster.store_client()
    assert load_run(find_run(nobody, store, "kept")).incomplete_reason == ""
    with pytest.raises(ClusterError, match="forbidden"):
        find_run(nobody, store, "never-ran")
