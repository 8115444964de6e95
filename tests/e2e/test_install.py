"""aosctl install and doctor, and helm uninstall, while runs are under way."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from aos_operator.sdk.embedded import cluster_up
from tests.e2e.bench import OPERATOR_NAMESPACE, WAIT_AT_GATE
from tests.kubectl import eventually
from tests.runs import SMALL, marker_task, run, workload

pytestmark = pytest.mark.alone

DEFINITION = "benchmarkruns.aos-operator.dev"
AOSCTL = Path(sys.executable).with_name("aosctl")


@pytest.fixture(autouse=True)
def restored(bench):
    yield
    cluster_up()
    bench.kubectl("api-resources")  # or its cache may still say that there are no definitions
    assert "logLevel" not in given_values(bench)


def succeeds(bench, *command):
    environment = os.environ | {"KUBECONFIG": str(bench.home.kubeconfig)}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=400)
    assert done.returncode == 0, done.stderr
    return done.stdout


def helm(bench, *arguments):
    return succeeds(bench, bench.home.helm, *arguments, "aos-operator", "-n", OPERATOR_NAMESPACE)


def given_values(bench):
    return json.loads(helm(bench, "get", "values", "--output=json"))


def doctor(bench):
    done = bench.aosctl("doctor", "--context=aos-embedded", "--output=json")
    return done.returncode, {it["check"]: it for it in json.loads(done.stdout)["findings"]}


def start_stream(bench, name):
    tasks, machine = [marker_task("gated", work=WAIT_AT_GATE)], SMALL | {"sharing": "Container"}
    bench.kubectl.apply(
        run(name, tasks, machine=machine, workloads=[workload()], isolated={"enabled": False})
    )
    bench.await_phase("gated", "Running", run=name)


def operator_pods(bench):
    return {
        it["metadata"]["uid"]
        for it in bench.system.items("pods", "-l", "app.kubernetes.io/name=aos-operator")
    }


def test_runs_and_results_outlast_an_upgrade_and_an_uninstall(bench):
    start_stream(bench, "first")
    field = (
        "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/suite/properties/git/description"
    )
    bench.kubectl(
        "patch", "crd", DEFINITION, "--type=json", "-p", json.dumps([{"op": "remove", "path": field}])
    )
    assert doctor(bench)[1]["definitions"]["level"] == "warning"
    before = operator_pods(bench)

    assert "helm uninstall aos-operator" in succeeds(bench, AOSCTL, "install", "--set", "logLevel=debug")
    assert operator_pods(bench).isdisjoint(before)
    assert given_values(bench)["logLevel"] == "debug"
    bench.open_gate(run="first")
    assert [row["streamScore"] for row in bench.succeeded("first")["results"]] == [100]
    assert bench.trial("first")["status"]["retry"] == 0
    code, found = doctor(bench)
    assert code == 0
    assert {check for check, it in found.items() if it["level"] != "ok"} <= {"network"}

    start_stream(bench, "second")
    helm(bench, "uninstall", "--wait")
    code, found = doctor(bench)
    assert (code, found["operator"]["fix"]) == (1, "aosctl install --context aos-embedded")
    bench.kubectl("delete", "benchmarkruns", "--all")
    eventually(lambda: not bench.kubectl.items("aos,pods"), "the runs' objects to go")

    bench.kubectl("delete", "crd", "-l", "app.kubernetes.io/name=aos-operator")
    assert doctor(bench)[1]["definitions"]["level"] == "blocks"
    succeeds(bench, AOSCTL, *found["operator"]["fix"].split()[1:])
    report = bench.aosctl("report", "first")
    assert (report.returncode, "100.0" in report.stdout) == (0, True), report.stderr
    assert doctor(bench)[0] == 0


def test_a_crash_is_shown_and_the_next_install_mends_it(bench):
    starved = [f"--set=resources.{side}.memory=20Mi" for side in ("requests", "limits")]
    with pytest.raises(AssertionError, match="ran out of memory"):
        succeeds(bench, AOSCTL, "install", *starved)
    assert doctor(bench)[1]["operator"]["level"] == "blocks"

    succeeds(bench, AOSCTL, "install", "--reset-values", "--set", "logLevel=debug")
    assert "resources" not in given_values(bench)
