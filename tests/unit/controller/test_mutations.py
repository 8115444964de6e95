import copy

import pytest

from aos_operator.controller.pods.admission import added_requests, find_mutations, invalidating_change
from aos_operator.controller.pods.manifest import PodNetwork, pod_manifest
from aos_operator.planning.manifests import validate_manifest
from aos_operator.planning.sandboxes import agent_sandbox
from aos_operator.stream.terms import Size
from tests.runs import run
from tests.unit.controller.settings import LINK, SETTINGS

PLAN = validate_manifest(run())
POD_NETWORK = PodNetwork("label", {"a": ("10.0.0.1",), "b": ("10.0.0.1",)}, "")
LAYOUT = agent_sandbox(PLAN, ["a"], 60)
ASKED = pod_manifest({"labels": {}}, PLAN.spec, LAYOUT, SETTINGS, LINK, POD_NETWORK, "class")
ASKED["spec"]["containers"][0]["resources"] = {
    "requests": {"cpu": "100m", "memory": "192Mi", "ephemeral-storage": "16Mi"},
    "limits": {"cpu": "1", "memory": "512Mi", "ephemeral-storage": "8Gi"},
}
PROCTOR, SANDBOX = "spec.containers.0", "spec.containers.1"
TOKEN = {"spec.volumes.+": {"name": "token", "projected": {}}, f"{SANDBOX}.volumeMounts.+": {"name": "token"}}


def test_the_charts_image_stands_for_the_default_and_hosts_share_an_address():
    assert ASKED["spec"]["containers"][1]["image"] == "registry.example/sandbox:1"
    assert ASKED["spec"]["hostAliases"] == [{"ip": "10.0.0.1", "hostnames": ["a", "b"]}]


@pytest.mark.parametrize(
    ("changes", "invalidates"),
    [
        ({f"{SANDBOX}.resources.limits.memory": str(64 * 2**20), "spec.dnsPolicy": "ClusterFirst"}, None),
        ({f"{SANDBOX}.image": "mirror/sandbox:1"}, False),
        ({f"{SANDBOX}.securityContext.allowPrivilegeEscalation": False}, True),
        ({f"{SANDBOX}.securityContext.privileged": False}, False),
        ({"spec.initContainers": [{"name": "certificates"}]}, False),
        ({"spec.runtimeClassName": "gvisor"}, False),
        ({"spec.activeDeadlineSeconds": 60}, False),
        ({"spec.initContainers": [{"name": "proxy", "restartPolicy": "Always"}]}, True),
        ({f"{SANDBOX}.resources.requests.cpu": "1e3"}, True),
        ({f"{SANDBOX}.resources.limits": {}}, True),
        ({f"{SANDBOX}.securityContext.runAsUser": 1000}, True),
        ({f"{SANDBOX}.securityContext.capabilities.add": ["NET_ADMIN"]}, True),
        ({"spec.shareProcessNamespace": True}, True),
        ({"spec.priorityClassName": "high"}, True),
        ({"metadata.labels": {}}, True),
        ({f"{SANDBOX}.securityContext.readOnlyRootFilesystem": True}, True),
        ({f"{SANDBOX}.securityContext.capabilities.drop": ["ALL"]}, True),
        ({f"{SANDBOX}.envFrom": [{"secretRef": {"name": "keys"}}]}, True),
        ({"spec.securityContext.seccompProfile": {"type": "Unconfined"}}, True),
        ({"spec.securityContext.fsGroup": 1}, False),
        (TOKEN, True),
        ({f"{PROCTOR}.resources.requests.cpu": "400m", f"{PROCTOR}.resources.limits.cpu": "400m"}, False),
        ({f"{PROCTOR}.resources.limits.memory": "192Mi"}, True),
        ({f"{PROCTOR}.resources.limits.cpu": "50m"}, True),
        ({f"{PROCTOR}.resources.limits.ephemeral-storage": "1Gi"}, False),
        ({f"{PROCTOR}.resources.limits.ephemeral-storage": "16Mi"}, True),
        ({f"{SANDBOX}.resources.requests.ephemeral-storage": "1Gi"}, False),
        ({f"{SANDBOX}.resources.limits.ephemeral-storage": "5Gi"}, False),
        ({f"{SANDBOX}.resources.limits.ephemeral-storage": "1Pi"}, False),
        ({f"{SANDBOX}.resources.limits.ephemeral-storage": "1Gi"}, True),
        ({f"{SANDBOX}.resources.limits.memory": "1Gi"}, True),
    ],
)
def test_which_changes_invalidate_a_measurement(changes, invalidates):
    mutations = find_mutations(ASKED, changed(changes), LAYOUT)
    assert max((it.invalidates for it in mutations), default=None) is invalidates


def test_storage_that_the_run_asked_for_may_not_be_lowered():
    plan = validate_manifest(run(machine={"storage": "8Gi"}))
    given = changed({f"{SANDBOX}.resources.limits.ephemeral-storage": "7Gi"})
    assert invalidating_change(ASKED, given, agent_sandbox(plan, ["a"], 60)).code == "PodAltered"


def test_the_advice_on_autopilot_is_not_to_exempt_pods():
    lowered = {f"{SANDBOX}.resources.limits.ephemeral-storage": "1Gi"}
    on_autopilot = lowered | {"metadata.annotations": {"autopilot.gke.io/resource-adjustment": "{}"}}
    elsewhere, there = (invalidating_change(ASKED, changed(it), LAYOUT) for it in (lowered, on_autopilot))
    assert ("set machine.storage" in elsewhere.message, "exempt" in elsewhere.message) == (True, True)
    assert ("set machine.storage" in there.message, "exempt" in there.message) == (True, False)


def test_a_larger_proctor_counts_as_overhead_and_a_smaller_one_does_not():
    larger = {f"{PROCTOR}.resources.requests.cpu": "400m", f"{PROCTOR}.resources.requests.memory": "1Mi"}
    assert added_requests(ASKED, changed(larger | {"spec.overhead": {"cpu": "5m"}})) == Size(305, 0)


def changed(changes):
    given = copy.deepcopy(ASKED)
    for path, value in changes.items():
        *steps, last = path.split(".")
        place = given
        for step in steps:
            place = place[int(step) if step.isdigit() else step]
        place.append(value) if last == "+" else place.update({last: value})
    return given
