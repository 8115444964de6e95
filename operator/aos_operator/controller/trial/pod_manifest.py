"""The pod: a proctor, and the sandbox in which the agent works."""

import math
from collections.abc import Mapping

from aos_operator.agents.launch import BUNDLE_FOLDER
from aos_operator.api.run import RunSpec
from aos_operator.api.units import MIB, bytes_text, cpu_text
from aos_operator.controller.kube.objects import Object
from aos_operator.controller.settings import Settings
from aos_operator.grading.scorecard import JUDGE_KEY_VARIABLE
from aos_operator.link.messages import (
    DATA_FOLDER,
    GIVEN_PREFIX,
    KEY_VARIABLE,
    LOOP_SCRIPT,
    NODE_VARIABLE,
    PORT,
    PRIVATE_FOLDER,
    SHARED_FOLDER,
)
from aos_operator.planning.plan import RunPlan
from aos_operator.planning.sandboxes import SandboxSpec
from aos_operator.stream.terms import MemoryOverrun, Size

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
_LEAST_HEADROOM = 256 * MIB

# nproc and free show the node. These tell common runtimes the truth.
_THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "GOMAXPROCS",
    "CARGO_BUILD_JOBS",
    "PYTHON_CPU_COUNT",
)

_LOOP = f"{SHARED_FOLDER}/{LOOP_SCRIPT}"
_AWAIT_LOOP = f"until [ -e {_LOOP} ]; do sleep 0.05 2>/dev/null || sleep 1; done; . {_LOOP}"


def pod_manifest(
    metadata: Object,
    plan: RunPlan,
    sandbox_spec: SandboxSpec,
    settings: Settings,
    link: Mapping[str, str],
    machine_class: str | None,
) -> Object:
    sandbox, proctor = (
        _sandbox(sandbox_spec, plan.spec, settings),
        _proctor(settings, link, plan.spec, sandbox_spec),
    )
    spec: Object = {
        "restartPolicy": "Never",
        "terminationGracePeriodSeconds": 2,
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        # A pod's name gives away its policy or its task, and the agent should not be told the setting.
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
    annotations = {"kubectl.kubernetes.io/default-container": SANDBOX}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": metadata | {"annotations": annotations},
        "spec": spec,
    }


def image_digests(pod: Object) -> dict[str, str]:
    """What the node really ran, by the name that the pod gave it."""
    spec, status = pod["spec"], pod.get("status", {})
    names = {it["name"]: it["image"] for it in (*spec.get("initContainers", []), *spec["containers"])}
    return {
        names[it["name"]]: it["imageID"].rpartition("@")[2]
        for it in (*status.get("initContainerStatuses", []), *status.get("containerStatuses", []))
        if it["name"] in (SANDBOX, BUNDLE) and it.get("imageID")
    }


def memory_limit(size: Size, overrun: MemoryOverrun) -> int:
    """Under Forfeit a sample decides, so the kernel must leave room for the overrun to be seen."""
    headroom = max(size.memory_bytes // 2, _LEAST_HEADROOM) if overrun is MemoryOverrun.FORFEIT else 0
    return size.memory_bytes + headroom


def _bundle(image: str, settings: Settings) -> Object:
    """Mounting an image directly needs a newer runtime than most clusters have, so it is copied."""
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
    env = [*_env(link), {"name": NODE_VARIABLE, "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}}]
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
        "envFrom": [source.to_json() | {"prefix": GIVEN_PREFIX} for source in run.grading.env_from],
        "ports": [{"name": "link", "containerPort": PORT}],
        "resources": settings.proctor_resources,
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "securityContext": _UNPRIVILEGED,
        "volumeMounts": [
            {"name": "shared", "mountPath": SHARED_FOLDER},
            {"name": "private", "mountPath": PRIVATE_FOLDER},
        ],
    }


def _sandbox(sandbox: SandboxSpec, run: RunSpec, settings: Settings) -> Object:
    size = sandbox.size
    limits = {
        "cpu": cpu_text(size.millicores),
        "memory": bytes_text(memory_limit(size, sandbox.overrun)),
    }
    if sandbox.gpus:
        limits[settings.gpu_resource] = str(sandbox.gpus)
    told = {"AOS_CPUS": f"{size.cores:g}", "AOS_MEMORY_BYTES": str(size.memory_bytes)}
    return {
        "name": SANDBOX,
        "image": sandbox.image,
        # A tag that moved in mid-run would otherwise change the task between trials.
        "imagePullPolicy": "IfNotPresent",
        # Arguments and no command, so that the image's entrypoint runs.
        "args": ["/bin/sh", "-c", _AWAIT_LOOP],
        "env": _env(told | dict.fromkeys(_THREAD_VARIABLES, str(math.ceil(size.cores))) | sandbox.env),
        "resources": {
            "requests": limits | {_STORAGE: str(run.machine.storage or 0)},
            "limits": limits | {_STORAGE: bytes_text(sandbox.storage_bytes)},
        },
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "securityContext": {"runAsUser": 0, "capabilities": {"drop": ["NET_RAW"]}},
        "volumeMounts": [{"name": "shared", "mountPath": SHARED_FOLDER, "readOnly": True}],
    }


def _env(variables: Mapping[str, str]) -> list[Object]:
    # Kubernetes would read $(NAME) as a reference.
    return [{"name": name, "value": value.replace("$", "$$")} for name, value in variables.items()]
