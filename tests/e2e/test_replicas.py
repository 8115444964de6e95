"""The chart as a team runs it: its own defaults, listed namespaces, two replicas and a real S3 server."""

import json
import time

import pytest

from aos_operator.sdk.embedded import cluster_up
from tests import seaweed
from tests.e2e.bench import OPERATOR_NAMESPACE, WAIT_AT_GATE
from tests.e2e.gated import gated_pod, let_through, stream
from tests.e2e.processes import kill_container
from tests.kubectl import RefusedError, eventually
from tests.runs import marker_task, run, workload

pytestmark = pytest.mark.alone


@pytest.fixture
def on_s3(bench):
    storage = bench.kubectl.new_namespace()
    server = seaweed.start_in_pod(storage)
    keys = {"AWS_ACCESS_KEY_ID": server["access_key"], "AWS_SECRET_ACCESS_KEY": server["secret_key"]}
    bench.system.apply({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s3"}, "stringData": keys})
    s3 = {
        "bucket": server["bucket"],
        "endpoint": server["endpoint"],
        "prefix": "a/b",
        "credentialsSecret": "s3",
    }
    label = ["label", "namespace", OPERATOR_NAMESPACE]
    try:
        bench.system(*label, "pod-security.kubernetes.io/enforce=restricted")
        bench.reconfigure({"replicas": 2, "namespaces": [bench.kubectl.namespace], "store": {"s3": s3}})
        eventually(lambda: len(replicas(bench)) == 2, "the old operator to go")
        yield storage
    finally:
        bench.system(*label, "pod-security.kubernetes.io/enforce-")
        bench.kubectl("delete", "benchmarkruns", "--all")
        cluster_up()
        bench.system("delete", "secret", "s3")
        storage("delete", "namespace", storage.namespace, "--wait=false")


def replicas(bench):
    pods = bench.system.items("pods", "-l", "app.kubernetes.io/name=aos-operator")
    return {it["metadata"]["name"]: it for it in pods}


def leader(bench):
    return bench.system.get("lease", "aos-operator")["spec"]["holderIdentity"]


def served(bench, pod):
    return bench.system(
        "get", "--raw", f"/api/v1/namespaces/{OPERATOR_NAMESPACE}/pods/{pod}:9090/proxy/metrics"
    )


@pytest.mark.usefixtures("on_s3")
def test_a_stream_goes_on_under_a_new_leader_and_its_result_is_read_from_the_bucket(bench):
    elsewhere = bench.kubectl.within("default")
    with pytest.raises(RefusedError, match="Forbidden"):
        elsewhere("get", "pods", f"--as=system:serviceaccount:{OPERATOR_NAMESPACE}:aos-operator")

    bench.kubectl.apply(
        run(
            tasks=[marker_task("a", work=f"echo said; {WAIT_AT_GATE}"), marker_task("b")],
            machine={"sharing": "Container", "cpu": "100m", "memory": "64Mi"},
            workloads=[workload()],
            policies=[{"kind": "Sequential"}],
            isolated={"enabled": False},
        )
    )
    bench.await_phase("a", "Running")
    # The chart's own defaults, for two tasks.
    reserved = bench.kubectl.get("pod", bench.pod_name())["spec"]["containers"][0]["resources"]["requests"]
    assert (reserved["cpu"], reserved["memory"]) == ("125m", "196Mi")
    first = leader(bench)
    (standby,) = replicas(bench).keys() - {first}
    assert "aos_queue_depth{" in served(bench, first)
    assert "aos_operator_leader 0.0" in served(bench, standby)
    assert 'run="run"' not in served(bench, standby)

    bench.system("delete", "pod", first)
    eventually(lambda: leader(bench) not in ("", first), "another to lead")
    bench.open_gate()
    assert bench.succeeded()["results"][0]["streamScore"] == 100
    assert bench.trial()["status"]["retry"] == 0

    assert not (bench.home.store / bench.store_keys().folder).exists()
    bench.kubectl("delete", "benchmarkrun", "run")
    assert (
        json.loads(bench.aosctl("report", "run", "--output", "json").stdout)["results"][0]["streamScore"]
        == 100
    )
    assert "said" in bench.aosctl("logs", "run", "--task", "a").stdout


def test_streams_outlast_a_leader_that_freezes_and_a_bucket_that_stops_answering(bench, home, on_s3):
    bench.kubectl.apply(stream("container"), stream("quota", "Quota"))
    for name in ("container", "quota"):
        gated_pod(bench, name)
    frozen = replicas(bench)[first := leader(bench)]
    kill_container(home, frozen, "operator", "STOP")
    try:
        eventually(lambda: leader(bench) != first, "another to lead")
        let_through(bench, "quota")
        bench.succeeded("quota")
    finally:
        kill_container(home, frozen, "operator", "CONT")
    eventually(
        lambda: replicas(bench)[first]["status"]["containerStatuses"][0]["restartCount"], "it to give up"
    )

    bucket = on_s3.get("pod", seaweed.NAME)
    kill_container(home, bucket, seaweed.NAME, "STOP")
    try:
        let_through(bench, "container")
        time.sleep(20)
        assert bench.arrivals("container")["gated"]["phase"] == "Running"
    finally:
        kill_container(home, bucket, seaweed.NAME, "CONT")

    for name in ("container", "quota"):
        bench.succeeded(name)
        (row,) = json.loads(bench.aosctl("report", name, "--output", "json").stdout)["results"]
        assert (row["streamScore"], row["scored"], bench.trial(name)["status"]["retry"]) == (100, 2, 0)
    assert bench.kubectl.items("pods,resourcequotas") == []
