import math

import pytest

from aos_operator.chart import helm, readiness
from aos_operator.chart.readiness import BlockerKind, DeploymentState

READY = {"observedGeneration": 2, "replicas": 1, "updatedReplicas": 1, "readyReplicas": 1}
REVISION = "deployment.kubernetes.io/revision"


def deployment(**status):
    volumes = [{"persistentVolumeClaim": {"claimName": "store"}}]
    return {
        "metadata": {"generation": 2, "namespace": "ns", "annotations": {REVISION: "2"}},
        "spec": {
            "replicas": 1,
            "selector": {"matchLabels": {}},
            "template": {"spec": {"volumes": volumes}},
        },
        "status": {"observedGeneration": 2} | status,
    }


def replica_set(revision, template):
    return {"metadata": {"annotations": {REVISION: revision}, "labels": {"pod-template-hash": template}}}


def pod(state, template="new", **container):
    return {
        "metadata": {"name": template, "uid": template, "labels": {"pod-template-hash": template}},
        "spec": {"containers": [{"image": "example.com/operator:1"}]},
        "status": {"containerStatuses": [{"state": state} | container]},
    }


def crashed(**end):
    return pod({"waiting": {"reason": "CrashLoopBackOff"}}, restartCount=2, lastState={"terminated": end})


@pytest.mark.parametrize(
    ("state", "restarts", "is_failing"),
    [
        ({"waiting": {"reason": "ContainerCreating"}}, 0, False),
        ({"terminated": {"exitCode": 1}}, 0, False),
        ({"running": {}}, 1, False),
        ({"terminated": {"exitCode": 1}}, 1, True),
        ({"waiting": {"reason": "ErrImagePull"}}, 0, True),
    ],
)
def test_one_crash_is_forgiven_and_a_second_is_not(state, restarts, is_failing):
    assert readiness.is_failing(pod(state, restartCount=restarts)) == is_failing


def test_a_rollout_is_of_this_generation_and_of_every_replica():
    assert readiness.is_rolled_out(deployment(**READY))
    assert not readiness.is_rolled_out(deployment(**READY | {"observedGeneration": 1}))
    assert not readiness.is_rolled_out(deployment() | {"status": READY, "spec": {"replicas": 2}})
    assert not readiness.is_rolled_out({})


def test_the_pods_of_an_earlier_template_do_not_count():
    sets, pods = [replica_set("1", "old"), replica_set("2", "new")], [pod({}, "old"), pod({}, "new")]
    assert readiness.current_pods(deployment(), sets, pods) == pods[1:]
    assert readiness.current_pods(deployment(observedGeneration=1), sets, pods) == []


@pytest.mark.parametrize(
    ("failing", "kind", "words"),
    [
        (
            pod({"waiting": {"reason": "ImagePullBackOff", "message": "401"}}),
            BlockerKind.PULL,
            "operator:1: 401",
        ),
        (crashed(exitCode=1, message="first\nKeyError: x"), BlockerKind.CRASH, "| KeyError: x"),
        (crashed(exitCode=137, reason="OOMKilled"), BlockerKind.CRASH, "resources.limits.memory"),
        (crashed(exitCode=255, message="exec format error"), BlockerKind.CRASH, "another architecture"),
        (pod({"running": {}}), BlockerKind.UNREADY, "kubectl logs -n ns --context team new"),
    ],
)
def test_a_pod_says_why_it_is_not_ready(failing, kind, words):
    why = readiness.find_blocker(
        DeploymentState("ns", "aos", deployment(), [failing], context=" --context team")
    )
    assert why.kind is kind
    assert words in why.cause + why.fix


def test_a_claim_is_blamed_only_if_nothing_will_bind_it():
    def why(events=(), **spec):
        claim = {"metadata": {"uid": "claim"}, "spec": spec, "status": {"phase": "Pending"}}
        return readiness.find_blocker(DeploymentState("ns", "aos", deployment(), [pod({})], claim, events))

    assert "no default StorageClass" in why().cause
    assert why(storageClassName="waits-for-the-pod").timeout == math.inf
    event = {"involvedObject": {"uid": "claim"}, "message": 'storageclass "fast" not found'}
    assert why([event], storageClassName="fast").kind is BlockerKind.NO_STORAGE


def test_a_pod_that_admission_rejects_is_reported():
    unavailable_message = {"type": "ReplicaFailure", "status": "True", "message": "exceeded quota: small"}
    assert (
        "exceeded quota: small"
        in readiness.find_blocker(
            DeploymentState("ns", "aos", deployment(conditions=[unavailable_message]))
        ).cause
    )


def test_the_values_of_a_rejected_upgrade_are_not_reused():
    def in_force(*states):
        return helm.current_revision([{"revision": n, "status": it} for n, it in enumerate(states, start=1)])

    assert in_force("superseded", "deployed", "failed") == 2
    assert in_force("failed", "failed") == 2


def test_an_interrupted_helm_gets_the_command_that_undoes_it():
    said = helm.explain_error("Error: another operation (install/upgrade/rollback) is in progress", "ns")
    assert "helm rollback aos-operator -n ns" in said
