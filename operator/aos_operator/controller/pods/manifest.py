"""The manifest of a sandbox pod: the trusted proctor container, and the sandbox in which the agent works."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from aos_operator.agents.launch import BUNDLE_FOLDER
from aos_operator.api.names import NETWORK_LABEL, SANDBOX_ACCOUNT
from aos_operator.api.pod import PodSettings
from aos_operator.api.run import RunSpec
from aos_operator.api.units import format_bytes, format_cpu, parse_duration
from aos_operator.controller.kube.objects import Object
from aos_operator.controller.network.egress import is_allowed_to_sandbox, proxied_urls
from aos_operator.controller.settings import NetworkSettings, Settings
from aos_operator.grading.scorecard import JUDGE_KEY_VARIABLE
from aos_operator.outbound import route
from aos_operator.planning.plan import RunPlan
from aos_operator.planning.sandboxes import SandboxSpec, memory_limit
from aos_operator.protocol import canary
from aos_operator.protocol.messages import (
    GRADING_ENV_PREFIX,
    KEY_VARIABLE,
    NODE_VARIABLE,
    PORT,
    PROXY_CHECK_VARIABLE,
    STORAGE_VARIABLE,
)
from aos_operator.protocol.pod_layout import (
    DATA_FOLDER,
    PRIVATE_FOLDER,
    SHARED_FOLDER,
    SUPERVISOR,
    SUPERVISOR_IN_IMAGE,
    SUPERVISOR_PORT,
    SUPERVISOR_PORT_VARIABLE,
    SUPERVISOR_TOKEN_VARIABLE,
)
from aos_operator.suites.task import DEFAULT_IMAGE

PROCTOR = "proctor"
SANDBOX = "sandbox"
BUNDLE = "bundle"

_UNPRIVILEGED = {
    "runAsUser": 65532,
    "runAsGroup": 65532,
    "runAsNonRoot": True,
    "readOnlyRootFilesystem": True,
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
}
_STORAGE = "ephemeral-storage"

# nproc shows the node's cores, so these tell common runtimes how many the sandbox really has.
_THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "GOMAXPROCS",
    "CARGO_BUILD_JOBS",
    "PYTHON_CPU_COUNT",
)

_SERVE = [SUPERVISOR, "serve"]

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
    "kubectl.kubernetes.io/default-container": SANDBOX,
}
# The time allowed for pulling images and for the agent's set-up.
_START_SECONDS = 3600
_MAX_DEADLINE_SECONDS = 2**31 - 1


class PodNetwork(NamedTuple):
    """What a pod needs to come under its NetworkPolicy: the label that selects it, and pinned addresses."""

    label: str
    pinned: dict[str, tuple[str, ...]]  # addresses, by host
    canary: str  # the address at which the proctor tests that the policy is enforced


def pod_manifest(
    metadata: Object,
    plan: RunPlan,
    sandbox_spec: SandboxSpec,
    settings: Settings,
    link: Mapping[str, str],
    pod_network: PodNetwork,
    machine_class: str | None,
) -> Object:
    sandbox, proctor = (
        _sandbox(sandbox_spec, plan.spec, settings, link[SUPERVISOR_TOKEN_VARIABLE]),
        _proctor(settings, {**link, **_canary(pod_network, plan.spec, settings)}, plan.spec, sandbox_spec),
    )
    pod_settings = plan.spec.pod or PodSettings()
    spec: Object = {
        **_placement(pod_settings, settings),
        "hostAliases": _host_aliases(pod_network.pinned),
        "restartPolicy": "Never",
        "activeDeadlineSeconds": _deadline(sandbox_spec, plan.spec, settings),
        "serviceAccountName": SANDBOX_ACCOUNT,
        "terminationGracePeriodSeconds": 2,
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        # The default hostname is the pod's name, which would tell the agent its policy or its setting.
        "hostname": SANDBOX,
        "securityContext": {"seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [proctor, sandbox],
        "volumes": [{"name": "shared", "emptyDir": {}}, {"name": "private", "emptyDir": {}}],
    }
    if data := plan.spec.suite.data:
        spec["volumes"].append(
            {"name": "data", "persistentVolumeClaim": {"claimName": data.claim_name, "readOnly": True}}
        )
        mount = {"name": "data", "mountPath": DATA_FOLDER, "readOnly": True, "subPath": data.path or ""}
        proctor["volumeMounts"].append(mount)
    if sandbox_spec.hosts_agent and (image := plan.spec.agent.image):
        spec["initContainers"] = [_bundle(image, settings)]
        spec["volumes"].append({"name": BUNDLE, "emptyDir": {}})
        sandbox["volumeMounts"].append({"name": BUNDLE, "mountPath": BUNDLE_FOLDER, "readOnly": True})
    if machine_class:
        spec["priorityClassName"] = machine_class
    labels = metadata["labels"] | _LABELS | {NETWORK_LABEL: pod_network.label}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": metadata | {"labels": labels, "annotations": pod_settings.annotations | _ANNOTATIONS},
        "spec": spec,
    }


def pristine_container(pod: Object, name: str, token: str) -> Object:
    """Returns an ephemeral container like the pod's sandbox, with which it shares only the network."""
    (sandbox,) = (it for it in pod["spec"]["containers"] if it["name"] == SANDBOX)
    env = [it for it in sandbox["env"] if it["name"] != SUPERVISOR_TOKEN_VARIABLE]
    return {
        **{key: sandbox[key] for key in ("image", "imagePullPolicy", "terminationMessagePolicy")},
        "name": name,
        "command": _SERVE,
        "env": env + _env({SUPERVISOR_TOKEN_VARIABLE: token}),
        "securityContext": sandbox["securityContext"] | {"runAsUser": 0},
        "volumeMounts": [it for it in sandbox["volumeMounts"] if it["name"] in ("shared", BUNDLE)],
    }


def image_digests(pod: Object) -> dict[str, str]:
    """Returns the digests of the images that the node ran, by the image names in the pod's spec."""
    spec, status = pod["spec"], pod.get("status", {})
    names = {it["name"]: it["image"] for it in (*spec.get("initContainers", []), *spec["containers"])}
    return {
        names[it["name"]]: it["imageID"].rpartition("@")[2]
        for it in (*status.get("initContainerStatuses", []), *status.get("containerStatuses", []))
        if it["name"] in (SANDBOX, BUNDLE) and it.get("imageID")
    }


def _placement(pod_settings: PodSettings, settings: Settings) -> Object:
    secrets = dict.fromkeys([*settings.pull_secrets, *(it.name for it in pod_settings.image_pull_secrets)])
    fields = {name: value for name, value in pod_settings.to_json().items() if name != "annotations"}
    return fields | {"imagePullSecrets": [{"name": name} for name in secrets]}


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


def _canary(pod_network: PodNetwork, run: RunSpec, settings: Settings) -> dict[str, str]:
    is_required = run.network.require_enforcement or settings.network.require_enforcement
    return {canary.ADDRESS_VARIABLE: pod_network.canary} | (
        {canary.REQUIRED_VARIABLE: "1"} if is_required else {}
    )


def _bundle(image: str, settings: Settings) -> Object:
    """Returns the init container that copies the agent's bundle. Most clusters cannot yet mount an image."""
    return {
        "name": BUNDLE,
        "image": image,
        "imagePullPolicy": "IfNotPresent",
        "command": ["cp", "-R", f"{BUNDLE_FOLDER}/.", "/bundle/"],
        # It ends before the proctor starts, so it adds nothing to what the pod reserves.
        "resources": settings.proctor_resources,
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "securityContext": _UNPRIVILEGED,
        "volumeMounts": [{"name": BUNDLE, "mountPath": "/bundle"}],
    }


def _proctor(settings: Settings, link: Mapping[str, str], run: RunSpec, sandbox: SandboxSpec) -> Object:
    env = [
        *_env({**link, "TMPDIR": PRIVATE_FOLDER}),
        {"name": NODE_VARIABLE, "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}},
        {"name": STORAGE_VARIABLE, "valueFrom": {"resourceFieldRef": {"resource": f"limits.{_STORAGE}"}}},
        *_route_env(run, settings.network),
    ]
    models = {KEY_VARIABLE: run.model if sandbox.hosts_agent else None, JUDGE_KEY_VARIABLE: run.grading.judge}
    for variable, model in models.items():
        if model and model.key_secret_ref:
            env.append({"name": variable, "valueFrom": {"secretKeyRef": model.key_secret_ref.to_json()}})
    return {
        "name": PROCTOR,
        "image": settings.proctor_image,
        "imagePullPolicy": settings.proctor_pull_policy,
        "command": ["python", "-m", "aos_operator.proctor"],
        "env": env,
        "envFrom": [source.to_json() | {"prefix": GRADING_ENV_PREFIX} for source in run.grading.env_from],
        # The kubelet starts the sandbox only after this, and it costs less than an init container.
        "lifecycle": {"postStart": {"exec": {"command": [SUPERVISOR_IN_IMAGE, "install", SUPERVISOR]}}},
        "ports": [{"name": "link", "containerPort": PORT}],
        "resources": settings.proctor_resources,
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "securityContext": _UNPRIVILEGED,
        "volumeMounts": [
            {"name": "shared", "mountPath": SHARED_FOLDER},
            {"name": "private", "mountPath": PRIVATE_FOLDER},
        ],
    }


def _route_env(run: RunSpec, network: NetworkSettings) -> list[Object]:
    """Returns the proxy and CA variables. Only the proctor gets them."""
    proxy, plain = network.proxy, {route.CA_VARIABLE: network.ca_bundle} if network.ca_bundle else {}
    if not (urls := proxied_urls(run, proxy)):
        return _env(plain)
    plain |= {route.PROXY_VARIABLE: proxy.url, route.NO_PROXY_VARIABLE: ",".join(proxy.no_proxy)}
    if not is_allowed_to_sandbox(run, proxy):
        host, port = route.host_and_port(urls[0])
        plain[PROXY_CHECK_VARIABLE] = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    keys = {route.USERNAME_VARIABLE: "username", route.PASSWORD_VARIABLE: "password"}
    return _env(plain) + [
        {"name": variable, "valueFrom": {"secretKeyRef": {"name": proxy.credentials_secret, "key": key}}}
        for variable, key in keys.items()
        if proxy.credentials_secret
    ]


def _sandbox(sandbox: SandboxSpec, run: RunSpec, settings: Settings, token: str) -> Object:
    size = sandbox.size
    limits = {
        "cpu": format_cpu(size.millicores),
        "memory": format_bytes(memory_limit(size, sandbox.overrun)),
    }
    if sandbox.gpus:
        limits[settings.gpu_resource] = str(sandbox.gpus)
    machine_variables = {"AOS_CPUS": f"{size.cores:g}", "AOS_MEMORY_BYTES": str(size.memory_bytes)}
    threads = dict.fromkeys(_THREAD_VARIABLES, str(math.ceil(size.cores)))
    link = {SUPERVISOR_PORT_VARIABLE: str(SUPERVISOR_PORT), SUPERVISOR_TOKEN_VARIABLE: token}
    # If the image's ENTRYPOINT and USER are unknown, they are left to the runtime. The proctor then goes on
    # only if the supervisor ends up as the first process, and as root.
    as_root = {"runAsUser": 0} if sandbox.is_image_known or not sandbox.uses_image_user else {}
    return {
        "name": SANDBOX,
        "image": settings.sandbox.default_image if sandbox.image == DEFAULT_IMAGE else sandbox.image,
        # A tag that moved in mid-run would otherwise change the task between trials.
        "imagePullPolicy": "IfNotPresent",
        "command" if sandbox.is_image_known else "args": _SERVE,
        "env": _env(machine_variables | threads | sandbox.env | link),
        "resources": {
            "requests": limits | {_STORAGE: str(run.machine.storage or 0)},
            "limits": limits | {_STORAGE: format_bytes(sandbox.storage_bytes)},
        },
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "securityContext": as_root | {"capabilities": {"drop": ["NET_RAW"]}},
        "volumeMounts": [{"name": "shared", "mountPath": SHARED_FOLDER, "readOnly": True}],
    }


def _env(variables: Mapping[str, str]) -> list[Object]:
    # "$" is escaped, since Kubernetes would expand $(NAME).
    return [{"name": name, "value": value.replace("$", "$$")} for name, value in variables.items()]
