"""The manifests of a sandbox's pod, which has its proctor too, and of the two pods of a Pod machine."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from aos_operator.api.names import NETWORK_LABEL, SANDBOX_ACCOUNT, fingerprint
from aos_operator.api.pod import PodSettings
from aos_operator.api.run import RunSpec
from aos_operator.api.units import parse_duration
from aos_operator.controller.kube.objects import Key, Object, key_of, uid_of
from aos_operator.controller.pods import containers
from aos_operator.controller.pods.containers import INSTALLER, PROCTOR
from aos_operator.controller.settings import Settings
from aos_operator.planning.sandboxes import BUNDLE, SandboxSpec
from aos_operator.protocol.pod_layout import SUPERVISOR_TOKEN_VARIABLE
from aos_operator.stream.terms import SANDBOX

# Opt out of service meshes, whose proxy would carry traffic past the NetworkPolicy, and of autoscaler
# evictions, which would invalidate a whole stream.
_LABELS = {
    "sidecar.istio.io/inject": "false",
    "istio.io/dataplane-mode": "none",
    "kuma.io/sidecar-injection": "disabled",
}
_ANNOTATIONS = {
    "linkerd.io/inject": "disabled",
    "consul.hashicorp.com/connect-inject": "false",
    "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
    "karpenter.sh/do-not-disrupt": "true",
}
# The time allowed for pulling images and for the agent's set-up.
_START_SECONDS = 3600
# Kubernetes taints a node that has been silent for about 50 s, and by default evicts its pods 300 s later. A
# pod that has yet to start has no link whose silence would tell sooner. A kubelet restarts well within this.
_NODE_DOWN_TAINTS = ("node.kubernetes.io/unreachable", "node.kubernetes.io/not-ready")
_NODE_DOWN_SECONDS = 60
_SHM_SIZE = "64Mi"  # as in Docker, and in a pod
_MAX_DEADLINE_SECONDS = 2**31 - 1


class PodNetwork(NamedTuple):
    """What a pod needs to come under its NetworkPolicy: the label that selects it, and pinned addresses."""

    label: str
    pinned: dict[str, tuple[str, ...]]  # addresses, by host
    proctor_environment: Mapping[str, str] = {}  # how to check the policy, and to reach the relay


def pod_manifest(
    metadata: Object,
    run: RunSpec,
    sandbox: SandboxSpec,
    settings: Settings,
    link: Mapping[str, str],
    pod_network: PodNetwork,
    machine_class: str | None,
) -> Object:
    """Returns the proctor's pod. Except on a Pod machine, the sandbox's containers are in it too."""
    token, variables = link[SUPERVISOR_TOKEN_VARIABLE], dict(pod_network.proctor_environment, **link)
    members = [containers.proctor_container(settings, variables, run, sandbox)]
    if sandbox.pod_limits is None:
        members += [containers.sandbox_container(it, run, settings, token) for it in sandbox.containers]
    # The bundle is copied before the proctor starts, so that adds nothing to what the pod reserves.
    pod = _pod(metadata, run, sandbox, settings, pod_network, members, containers.proctor_resources(settings))
    if machine_class:
        pod["spec"]["priorityClassName"] = machine_class
    return pod


def machine_pod_manifest(
    metadata: Object,
    run: RunSpec,
    sandbox: SandboxSpec,
    settings: Settings,
    token: str,
    pod_network: PodNetwork,
    proctor_host: str,
) -> Object:
    """Returns the pod whose own limits are a Pod machine. Its containers have no limits on CPU or memory."""
    assert sandbox.pod_limits is not None
    members = [containers.installer_container(settings, sandbox)]
    members += [
        containers.sandbox_container(it, run, settings, token, proctor_host) for it in sandbox.containers
    ]
    pod = _pod(metadata, run, sandbox, settings, pod_network, members, {})
    pod["spec"]["resources"] = {
        it: containers.cpu_and_memory(sandbox.pod_limits) for it in ("requests", "limits")
    }
    return pod


def machine_pod_key(proctor_pod: Object) -> Key:
    """The name follows the proctor's UID, so that a new proctor never meets an earlier one's machine."""
    namespace, name = key_of(proctor_pod)
    return Key(namespace, f"{name}-machine-{fingerprint(uid_of(proctor_pod), length=5)}")


def pull_pod_manifest(
    metadata: Object,
    run: RunSpec,
    sandbox: SandboxSpec,
    settings: Settings,
    pod_network: PodNetwork,
    images: Sequence[str],
    node: str,
) -> Object:
    """Returns a pod that pulls the images on `node`, or if that is empty on any of the run's nodes."""
    installer, members = containers.pull_containers(images, settings)
    pod = _pod(metadata, run, sandbox, settings, pod_network, members, {})
    pod["spec"] |= {"initContainers": [installer]} | ({"nodeName": node} if node else {})
    return pod


def policy_pod_manifest(
    metadata: Object,
    run: RunSpec,
    sandbox: SandboxSpec,
    settings: Settings,
    pod_network: PodNetwork,
    container: Object,
) -> Object:
    return _pod(metadata, run, sandbox, settings, pod_network, [container], {})


def _pod(
    metadata: Object,
    run: RunSpec,
    sandbox: SandboxSpec,
    settings: Settings,
    pod_network: PodNetwork,
    members: Sequence[Object],
    bundle_resources: object,
) -> Object:
    pod_settings = run.pod or PodSettings()
    volumes = dict.fromkeys(mount["name"] for it in members for mount in it["volumeMounts"])
    spec: Object = {
        **_placement(pod_settings, settings),
        "hostAliases": _host_aliases(pod_network.pinned),
        "restartPolicy": "Never",
        "activeDeadlineSeconds": _deadline(sandbox, run, settings),
        "serviceAccountName": SANDBOX_ACCOUNT,
        "terminationGracePeriodSeconds": 2,
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        # The default hostname is the pod's name, which would tell the agent its policy or its setting.
        "hostname": SANDBOX,
        "securityContext": {"seccompProfile": {"type": "RuntimeDefault"}},
        "containers": list(members),
        "volumes": [{"name": name} | _volume_source(name, run, sandbox) for name in volumes],
    }
    # A pod's status does not say which image a volume has, so one mounted by tag needs a container too.
    if BUNDLE in volumes and sandbox.bundle and not (sandbox.mounts_bundle and "@" in sandbox.bundle):
        spec["initContainers"] = [
            containers.bundle_container(sandbox.bundle, bundle_resources, is_mounted=sandbox.mounts_bundle)
        ]
    if sandbox.preferred_nodes:
        spec["affinity"] = _affinity(sandbox.preferred_nodes)
    labels = metadata["labels"] | _LABELS | {NETWORK_LABEL: pod_network.label}
    first_sandbox = next((it["name"] for it in members if it["name"] not in (PROCTOR, INSTALLER)), PROCTOR)
    default_container = {"kubectl.kubernetes.io/default-container": first_sandbox}
    annotations = pod_settings.annotations | _ANNOTATIONS | default_container
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": metadata | {"labels": labels, "annotations": annotations},
        "spec": spec,
    }


def _affinity(nodes: Sequence[str]) -> Object:
    """A term can name only one node."""
    fields = ({"key": "metadata.name", "operator": "In", "values": [node]} for node in nodes)
    terms = [{"weight": 100, "preference": {"matchFields": [it]}} for it in fields]
    return {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": terms}}


def _volume_source(name: str, run: RunSpec, sandbox: SandboxSpec) -> Object:
    if name == BUNDLE and sandbox.bundle and sandbox.mounts_bundle:
        policy = containers.pull_policy(sandbox.bundle)
        return {"image": {"reference": sandbox.bundle, "pullPolicy": policy}}
    if name == containers.DATA_VOLUME and (data := run.suite.data):
        return {"persistentVolumeClaim": {"claimName": data.claim_name, "readOnly": True}}
    is_shm = name.startswith(containers.SHM_VOLUME_PREFIX)
    return {"emptyDir": {"medium": "Memory", "sizeLimit": _SHM_SIZE} if is_shm else {}}


def _placement(pod_settings: PodSettings, settings: Settings) -> Object:
    secrets = dict.fromkeys([*settings.pull_secrets, *(it.name for it in pod_settings.image_pull_secrets)])
    fields = {name: value for name, value in pod_settings.to_json().items() if name != "annotations"}
    return fields | {
        "imagePullSecrets": [{"name": name} for name in secrets],
        "tolerations": _tolerations(fields.get("tolerations", [])),
    }


def _tolerations(of_run: Sequence[Object]) -> list[Object]:
    """The first toleration that matches a taint counts, so ours precede any that tolerates everything."""
    named = {it.get("key") for it in of_run if it.get("effect") in (None, "", "NoExecute")}
    limited = {"operator": "Exists", "effect": "NoExecute", "tolerationSeconds": _NODE_DOWN_SECONDS}
    return [*({"key": key, **limited} for key in _NODE_DOWN_TAINTS if key not in named), *of_run]


def _host_aliases(pinned: Mapping[str, tuple[str, ...]]) -> list[Object]:
    """Groups the pinned hosts by address, since hostAliases may list an address only once."""
    hosts: dict[str, list[str]] = {}
    for host, addresses in pinned.items():
        for address in addresses:
            hosts.setdefault(address, []).append(host)
    return [{"ip": address, "hostnames": its} for address, its in hosts.items()]


def _deadline(sandbox: SandboxSpec, run: RunSpec, settings: Settings) -> int:
    """Returns activeDeadlineSeconds, so that a pod ends even if the operator never comes back."""
    afterwards = parse_duration(run.keep_sandbox or "0s") + parse_duration(settings.sandbox.orphan_grace)
    return min(math.ceil(_START_SECONDS + sandbox.lifetime + afterwards), _MAX_DEADLINE_SECONDS)
