import copy

import pytest

from aos_operator.controller.pods.admission import find_mutations
from aos_operator.controller.pods.manifest import PodNetwork, pod_manifest
from aos_operator.planning.manifests import validate_manifest
from aos_operator.planning.sandboxes import agent_sandbox
from tests.runs import run
from tests.unit.controller.settings import LINK, SETTINGS

PLAN = validate_manifest(run())
POD_NETWORK = PodNetwork("label", {"a": ("10.0.0.1",), "b": ("10.0.0.1",)}, "")
ASKED = pod_manifest(
    {"labels": {}}, PLAN.spec, agent_sandbox(PLAN, ["a"], 60), SETTINGS, LINK, POD_NETWORK, "class"
)
SANDBOX = "spec.containers.1"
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
    ],
)
def test_which_changes_invalidate_a_measurement(changes, invalidates):
    given = copy.deepcopy(ASKED)
    for path, value in changes.items():
        *steps, last = path.split(".")
        place = given
        for step in steps:
            place = place[int(step) if step.isdigit() else step]
        place.append(value) if last == "+" else place.update({last: value})
    assert max((it.invalidates for it in find_mutations(ASKED, given)), default=None) is invalidates
