"""Sandboxes on a cluster with rules of its own: what they pass, and how each obstacle shows in status."""

import json

import pytest

from tests.e2e.bench import WAIT_AT_GATE
from tests.kubectl import eventually
from tests.runs import marker_task, run, task, workload
from tests.stand_ins import webhook_pod

SMALL = {"cpu": "100m", "memory": "64Mi"}


def alone(name="run", **spec):
    return run(name, **{"machine": SMALL, "policies": []} | spec)


def core(kind, spec):
    return {"apiVersion": "v1", "kind": kind, "metadata": {"name": "rule"}, "spec": spec}


def enforce(bench, level):
    bench.kubectl(
        "label", "namespace", bench.kubectl.namespace, f"pod-security.kubernetes.io/enforce={level}"
    )


@pytest.fixture
def runtime_class(bench):
    def define(**fields):
        metadata = {"name": bench.kubectl.namespace}
        bench.kubectl.apply(
            {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": metadata} | fields
        )
        return {"runtimeClassName": metadata["name"]}

    yield define
    bench.kubectl("delete", "runtimeclass", bench.kubectl.namespace, "--ignore-not-found")


def test_a_pod_passes_baseline_has_no_rights_and_goes_where_it_is_sent(bench, runtime_class):
    enforce(bench, "baseline")
    pod = runtime_class(handler="runc", overhead={"podFixed": {"cpu": "30m", "memory": "20Mi"}}) | {
        "nodeSelector": {"kubernetes.io/os": "linux"},
        "tolerations": [{"key": "evals", "operator": "Exists"}],
        "imagePullSecrets": [{"name": "pull"}],
        "annotations": {"example.com/team": "evals"},
    }
    # The machine has room for just this task, so its quota must allow for the runtime's overhead.
    tasks, workloads = [marker_task("a", work=WAIT_AT_GATE)], [workload(limit="3m")]
    bench.kubectl.apply(
        run(tasks=tasks, machine=SMALL, workloads=workloads, isolated={"enabled": False}, pod=pod)
    )
    bench.await_phase("a", "Running")

    made = bench.kubectl.get("pod", bench.pod_name())
    spec, annotations = made["spec"], made["metadata"]["annotations"]
    for field in ("nodeSelector", "imagePullSecrets", "runtimeClassName"):
        assert spec[field] == pod[field]
    assert pod["tolerations"][0] in spec["tolerations"]
    assert {
        "example.com/team": "evals",
        "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
        "karpenter.sh/do-not-disrupt": "true",
        "linkerd.io/inject": "disabled",
    }.items() <= annotations.items()
    assert made["metadata"]["labels"]["sidecar.istio.io/inject"] == "false"
    assert 12 * 3600 + 180 < spec["activeDeadlineSeconds"] < 24 * 3600

    def rights(account):
        return bench.kubectl(
            "auth", "can-i", "--list", f"--as=system:serviceaccount:{bench.kubectl.namespace}:{account}"
        )

    assert spec["serviceAccountName"] == "aos-sandbox"
    assert rights("aos-sandbox") == rights("one-that-does-not-exist")
    bench.open_gate()
    bench.succeeded()
    assert bench.condition("PodsAccepted")["reason"] == "Accepted"
    assert bench.trial()["status"]["retry"] == 0


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        ("LimitRange", "maximum memory usage per Container is 32Mi"),
        ("restricted", 'violates PodSecurity "restricted'),
        ("RuntimeClass", 'RuntimeClass "absent" not found'),
    ],
)
def test_a_refusal_fails_the_run_before_any_trial(bench, rule, words):
    if rule == "LimitRange":
        bench.kubectl.apply(core(rule, {"limits": [{"type": "Container", "max": {"memory": "32Mi"}}]}))
    if rule == "restricted":
        enforce(bench, rule)
    bench.kubectl.apply(alone(pod={"runtimeClassName": "absent"} if rule == "RuntimeClass" else {}))

    assert bench.ended()["phase"] == "Failed"
    accepted = bench.condition("PodsAccepted")
    assert (accepted["status"], accepted["reason"]) == ("False", "PodRefused")
    assert words in bench.status()["message"]
    assert bench.kubectl.items("benchmarktrials,pods") == []


@pytest.mark.parametrize("policies", [[], [{"kind": "Sequential"}]], ids=["isolated", "Quota"])
def test_a_full_quota_is_waited_for(bench, policies):
    bench.kubectl.apply(core("ResourceQuota", {"hard": {"pods": "0"}}))
    eventually(lambda: bench.kubectl.get("resourcequota", "rule").get("status"), "the quota to be counted")
    bench.kubectl.apply(alone(policies=policies, isolated={"enabled": not policies}, retries=0))
    bench.kubectl("wait", "--for=condition=Waiting", "benchmarkrun/run", "--timeout=120s")
    assert "exceeded quota: rule" in bench.status()["message"]

    bench.kubectl("delete", "resourcequota", "rule")
    bench.succeeded()
    assert bench.outcomes() == {"a": ("Completed", 1)}


def test_what_a_webhook_does_shows_and_only_a_harmless_change_is_run(bench):
    def patched(name, path, value):
        return alone(
            name, pod={"annotations": {"patch": json.dumps([{"op": "add", "path": path, "value": value}])}}
        )

    with webhook_pod.in_force(bench.kubectl):
        bench.kubectl.apply(
            alone("denied", pod={"annotations": {"patch": "deny"}}),
            patched("resized", "/spec/containers/1/resources/limits/cpu", "2"),
            patched("sidecar", "/spec/containers/-", {"name": "proxy", "image": "proxy:1"}),
            patched("harmless", "/spec/containers/1/env/-", {"name": "TZ", "value": "UTC"}),
        )
        for name in ("denied", "resized", "sidecar"):
            assert bench.ended(name)["phase"] == "Failed"
        bench.succeeded("harmless")

    for name, reason, words in [
        ("denied", "PodRefused", "no pods on Fridays"),
        ("resized", "PodAltered", "sandbox's limits.cpu was changed from 100m to 2"),
        ("sidecar", "PodAltered", "container proxy was added"),
        ("harmless", "AcceptedWithChanges", "sandbox's variable TZ was set"),
    ]:
        accepted = bench.condition("PodsAccepted", name)
        assert (accepted["reason"], words in accepted["message"]) == (reason, True), accepted


def test_a_stream_has_its_whole_machine_where_admission_resizes_pods_as_autopilot_does(bench):
    """The quota must have room for both tasks' pods as they were admitted."""

    def resized(name, sandbox_storage, **spec):
        # Autopilot adds to the first container what a pod lacks of its minimum.
        changes = {
            "0/resources/requests/cpu": "150m",
            "0/resources/limits/ephemeral-storage": "3Gi",
            "1/resources/limits/ephemeral-storage": sandbox_storage,
        }
        patch = [{"op": "add", "path": f"/spec/containers/{at}", "value": it} for at, it in changes.items()]
        annotations = {"patch": json.dumps(patch), "autopilot.gke.io/resource-adjustment": "{}"}
        return run(name, pod={"annotations": annotations}, isolated={"enabled": False}, retries=0, **spec)

    tasks, machine = [marker_task(it, work=WAIT_AT_GATE) for it in "ab"], {"cpu": "200m", "memory": "128Mi"}
    with webhook_pod.in_force(bench.kubectl):
        bench.kubectl.apply(
            resized("cramped", "1Gi"),
            resized(
                "run",
                "6Gi",
                tasks=tasks,
                machine=machine,
                workloads=[workload()],
                policies=[{"kind": "Unbounded"}],
            ),
        )
        assert "(set machine.storage, which is then reserved" in bench.ended("cramped")["message"]
        for name in "ab":
            bench.await_phase(name, "Running")
        for name in "ab":
            bench.open_gate(task=name)
        bench.succeeded()

    assert bench.outcomes() == {"a": ("Completed", 1), "b": ("Completed", 1)}
    assert "proctor's requests.cpu was changed" in bench.condition("PodsAccepted")["message"]


def test_an_image_that_cannot_be_pulled_shows_while_the_trial_is_retried(bench):
    # A name under localhost, so that the pull fails without leaving the node.
    bench.kubectl.apply(alone(tasks=[task("a", image="localhost:1/missing:1")], retries=10))
    eventually(lambda: "connection refused" in bench.status().get("message", ""), "the kubelet's reason")
    assert bench.status()["phase"] == "Running"


def test_a_pod_that_its_node_cannot_start_shows_why(bench, runtime_class):
    bench.kubectl.apply(alone(pod=runtime_class(handler="not-installed")))
    eventually(lambda: 'no runtime for "not-installed"' in bench.status().get("message", ""), "the reason")
    assert bench.condition("Waiting")["reason"] == "FailedCreatePodSandBox"
