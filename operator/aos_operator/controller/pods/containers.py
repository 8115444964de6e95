"""The containers of a sandbox's pod: the trusted proctor, and those in which agents and services run."""

import math
from collections.abc import Mapping, Sequence

from aos_operator.agents import presets
from aos_operator.agents.launch import BUNDLE_FOLDER, MOUNT_MARKER
from aos_operator.api.image_names import is_local_only
from aos_operator.api.run import RunSpec
from aos_operator.api.units import format_bytes, format_cpu
from aos_operator.controller.kube.objects import Object
from aos_operator.controller.network.egress import is_allowed_to_sandbox, proxied_urls
from aos_operator.controller.settings import NetworkSettings, Settings
from aos_operator.grading.scorecard import JUDGE_KEY_VARIABLE
from aos_operator.outbound import route
from aos_operator.planning.sandboxes import BUNDLE, POLICY_CONTAINER, ContainerSpec, SandboxSpec
from aos_operator.protocol import policy_runner
from aos_operator.protocol.messages import (
    GRADING_ENV_PREFIX,
    KEY_VARIABLE,
    PORT,
    PROXY_CHECK_VARIABLE,
    STORAGE_VARIABLE,
)
from aos_operator.protocol.pod_layout import (
    CONTAINERS_VARIABLE,
    DATA_FOLDER,
    DESKTOP_PROGRAM_IN_IMAGE,
    PRIVATE_FOLDER,
    SHARED_FOLDER,
    SUPERVISOR,
    SUPERVISOR_HOST_VARIABLE,
    SUPERVISOR_IN_IMAGE,
    SUPERVISOR_PORT,
    SUPERVISOR_PORT_VARIABLE,
    SUPERVISOR_TOKEN_VARIABLE,
    container_token,
    host_with_port,
)
from aos_operator.protocol.policy import RUNNER_ENVIRONMENT, runner_arguments
from aos_operator.stream.terms import SANDBOX, Size
from aos_operator.suites.task import DESKTOP_PROGRAM

PROCTOR = "proctor"
INSTALLER = "installer"  # copies the supervisor into a pod that has no proctor

SHARED_VOLUME, PRIVATE_VOLUME, DATA_VOLUME = "shared", "private", "data"
SHM_VOLUME_PREFIX = "shm-"

_UNPRIVILEGED = {
    "runAsUser": 65532,
    "runAsGroup": 65532,
    "runAsNonRoot": True,
    "readOnlyRootFilesystem": True,
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
}
_STORAGE = "ephemeral-storage"
# A pull pod reserves nothing, since it must fit beside the pods that already fill its node.
_PULL_RESOURCES = {
    "requests": {"cpu": "0", "memory": "0", _STORAGE: "0"},
    "limits": {"cpu": "250m", "memory": "64Mi", _STORAGE: "16Mi"},
}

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


def _installing_hook(sandbox: SandboxSpec) -> Object:
    """The kubelet starts the next container only after this, and it costs less than an init container."""
    tools = [DESKTOP_PROGRAM_IN_IMAGE, DESKTOP_PROGRAM] if sandbox.has_desktop else []
    return {"postStart": {"exec": {"command": [SUPERVISOR_IN_IMAGE, "install", SUPERVISOR, *tools]}}}


def cpu_and_memory(size: Size) -> dict[str, str]:
    return {"cpu": format_cpu(size.millicores), "memory": format_bytes(size.memory_bytes)}


def proctor_resources(settings: Settings, tasks: int = 1) -> Object:
    configured, share = settings.proctor_resources, cpu_and_memory(settings.proctor_share(tasks))
    return {"limits": configured["limits"], "requests": configured.get("requests", {}) | share}


def proctor_container(
    settings: Settings, link: Mapping[str, str], run: RunSpec, sandbox: SandboxSpec
) -> Object:
    containers = ",".join(it.name for it in sandbox.containers)
    env = [
        *_env({**link, "TMPDIR": PRIVATE_FOLDER, CONTAINERS_VARIABLE: containers}),
        {"name": STORAGE_VARIABLE, "valueFrom": {"resourceFieldRef": {"resource": f"limits.{_STORAGE}"}}},
        *_route_env(run, settings.network),
    ]
    models = {KEY_VARIABLE: run.model if sandbox.uses_model else None, JUDGE_KEY_VARIABLE: run.grading.judge}
    for variable, model in models.items():
        if model and model.key_secret_ref:
            env.append({"name": variable, "valueFrom": {"secretKeyRef": model.key_secret_ref.to_json()}})
    mounts: list[Object] = [{"name": PRIVATE_VOLUME, "mountPath": PRIVATE_FOLDER}]
    if data := run.suite.data:
        mounts.append(
            {"name": DATA_VOLUME, "mountPath": DATA_FOLDER, "readOnly": True, "subPath": data.path or ""}
        )
    container = _own_container(PROCTOR, settings) | {
        "command": ["python", "-m", "aos_operator.proctor"],
        "env": env,
        "envFrom": [source.to_json() | {"prefix": GRADING_ENV_PREFIX} for source in run.grading.env_from],
        "ports": [{"name": "link", "containerPort": PORT}],
        "resources": proctor_resources(settings, sandbox.tasks),
        "volumeMounts": mounts,
    }
    if sandbox.replay_size:
        size, resources = cpu_and_memory(sandbox.replay_size), proctor_resources(settings)
        return container | {"resources": {kind: amounts | size for kind, amounts in resources.items()}}
    if sandbox.pod_limits:
        env.append(
            {"name": SUPERVISOR_HOST_VARIABLE, "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}}
        )
        return container
    mounts.append({"name": SHARED_VOLUME, "mountPath": SHARED_FOLDER})
    return container | {"lifecycle": _installing_hook(sandbox)}


def policy_container(settings: Settings, image: str | None, token: str, *, once: bool) -> Object:
    """Returns the container that runs a Custom policy. It is as large as a proctor."""
    arguments = [*runner_arguments(), str(policy_runner.PORT), *[policy_runner.ONCE] * once]
    own_image = {"image": image, "imagePullPolicy": pull_policy(image)} if image else {}
    return _own_container(POLICY_CONTAINER, settings) | {
        **own_image,
        "command": ["python3", *(it.replace("$", "$$") for it in arguments)],
        "env": _env(RUNNER_ENVIRONMENT | {policy_runner.TOKEN_VARIABLE: token, "HOME": "/tmp"}),
        "resources": proctor_resources(settings),
        "volumeMounts": [{"name": f"{SHM_VOLUME_PREFIX}tmp", "mountPath": "/tmp"}],
    }


def installer_container(settings: Settings, sandbox: SandboxSpec) -> Object:
    """It stays, idle, so that the pod can get pristine containers even if all the others have ended.

    No task can end it, so it also holds the name by which one task's X server would get another's windows.
    """
    idle = [DESKTOP_PROGRAM_IN_IMAGE, "--reserve"] if sandbox.has_desktop else [SUPERVISOR_IN_IMAGE, "idle"]
    return _own_container(INSTALLER, settings) | {
        "command": idle,
        "lifecycle": _installing_hook(sandbox),
        "resources": {},
        "volumeMounts": [{"name": SHARED_VOLUME, "mountPath": SHARED_FOLDER}],
    }


def pull_containers(images: Sequence[str], settings: Settings) -> tuple[Object, list[Object]]:
    """Returns the init container and the containers of a pod that only makes its node pull the images.

    The supervisor takes the place of each image's entrypoint, and exits at once.
    """
    common = {
        "resources": _PULL_RESOURCES,
        "volumeMounts": [{"name": SHARED_VOLUME, "mountPath": SHARED_FOLDER}],
    }
    installer = _own_container(INSTALLER, settings) | {
        "command": [SUPERVISOR_IN_IMAGE, "install", SUPERVISOR]
    }
    return installer | common, [
        {
            "name": f"image-{number}",
            "image": image,
            "imagePullPolicy": pull_policy(image),
            "command": [SUPERVISOR, "exit"],
            "workingDir": "/",
            "securityContext": _UNPRIVILEGED,
        }
        | common
        for number, image in enumerate(images)
    ]


def pull_policy(image: str) -> str:
    """What aosctl builds has a local name, under which a registry could only have a stranger's image."""
    return "Never" if is_local_only(image) else "IfNotPresent"


def bundle_container(image: str, resources: object, *, is_mounted: bool) -> Object:
    """Returns the init container that copies the agent's bundle, or else only shows which image it is."""
    copy = ["-R", f"{BUNDLE_FOLDER}/.", "/bundle/"]
    return {
        "name": BUNDLE,
        "image": image,
        "imagePullPolicy": pull_policy(image),
        "command": ["cp", *([MOUNT_MARKER, "/dev/null"] if is_mounted else copy)],
        "resources": resources,
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "securityContext": _UNPRIVILEGED,
        "volumeMounts": [] if is_mounted else [{"name": BUNDLE, "mountPath": "/bundle"}],
    }


def sandbox_container(
    spec: ContainerSpec, run: RunSpec, settings: Settings, pod_token: str, proctor_host: str = ""
) -> Object:
    """`proctor_host` is the address of a proctor that has a pod of its own."""
    limits = cpu_and_memory(spec.limits) if spec.limits else {}
    if spec.gpus:
        limits[settings.gpu_resource] = str(spec.gpus)
    machine_variables = {"AOS_CPUS": f"{spec.size.cores:g}", "AOS_MEMORY_BYTES": str(spec.size.memory_bytes)}
    threads = dict.fromkeys(_THREAD_VARIABLES, str(math.ceil(spec.size.cores)))
    link = {
        SUPERVISOR_PORT_VARIABLE: str(SUPERVISOR_PORT),
        SUPERVISOR_TOKEN_VARIABLE: container_token(pod_token, spec.name),
    } | ({SUPERVISOR_HOST_VARIABLE: proctor_host} if proctor_host else {})
    mounts: list[Object] = [{"name": SHARED_VOLUME, "mountPath": SHARED_FOLDER, "readOnly": True}]
    if spec.hosts_agent and presets.resolve(run.agent).image:
        mounts.append({"name": BUNDLE, "mountPath": BUNDLE_FOLDER, "readOnly": True})
    # A pod's containers share /dev/shm unless they mount their own.
    if spec.name != SANDBOX:
        mounts.append({"name": SHM_VOLUME_PREFIX + spec.name, "mountPath": "/dev/shm"})
    mounts += [{"name": it.volume, "mountPath": it.path, "readOnly": it.read_only} for it in spec.mounts]
    # If the image's ENTRYPOINT and USER are unknown, they are left to the runtime. The proctor then goes on
    # only if the supervisor ends up as the first process, and as root.
    as_root = {"runAsUser": 0} if spec.is_image_known or not spec.uses_image_user else {}
    reserved_storage = run.machine.storage if spec.hosts_agent or spec.name == SANDBOX else None
    image = settings.sandbox.images.get(spec.image, spec.image)
    return {
        "name": spec.name,
        "image": image,
        # An image may be only on the nodes. pods/images.py holds the run to one version of it.
        "imagePullPolicy": pull_policy(image),
        "command" if spec.is_image_known else "args": _SERVE,
        "env": _env(machine_variables | threads | dict(spec.env) | link),
        "resources": {
            "requests": limits | {_STORAGE: str(reserved_storage or 0)},
            "limits": limits | {_STORAGE: format_bytes(spec.storage_bytes)},
        },
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "securityContext": as_root | {"capabilities": {"drop": ["NET_RAW"]}},
        "volumeMounts": mounts,
    }


def pristine_container(pod: Object, original_name: str, name: str, token: str) -> Object:
    """Returns an ephemeral container like the original, with which it shares no file that is graded.

    It gets a copy of each volume that the agent could write, and so does not mount those.
    """
    (original,) = (it for it in pod["spec"]["containers"] if it["name"] == original_name)
    env = [it for it in original["env"] if it["name"] != SUPERVISOR_TOKEN_VARIABLE]
    mounts = original["volumeMounts"]
    return {
        **{key: original[key] for key in ("image", "imagePullPolicy", "terminationMessagePolicy")},
        "name": name,
        "command": _SERVE,
        "env": env + _env({SUPERVISOR_TOKEN_VARIABLE: token}),
        "securityContext": original["securityContext"] | {"runAsUser": 0},
        "volumeMounts": [
            it
            for it in mounts
            if it["name"].startswith(SHM_VOLUME_PREFIX) or (it.get("readOnly") and "subPath" not in it)
        ],
    }


def _own_container(name: str, settings: Settings) -> Object:
    return {
        "name": name,
        "image": settings.proctor_image,
        "imagePullPolicy": settings.proctor_pull_policy,
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "securityContext": _UNPRIVILEGED,
    }


def _route_env(run: RunSpec, network: NetworkSettings) -> list[Object]:
    """Returns the proxy and CA variables. Only the proctor gets them."""
    proxy, plain = network.proxy, {route.CA_VARIABLE: network.ca_bundle} if network.ca_bundle else {}
    if not (urls := proxied_urls(run, proxy)):
        return _env(plain)
    plain |= {route.PROXY_VARIABLE: proxy.url, route.NO_PROXY_VARIABLE: ",".join(proxy.no_proxy)}
    if not is_allowed_to_sandbox(run, proxy):
        plain[PROXY_CHECK_VARIABLE] = host_with_port(*route.host_and_port(urls[0]))
    keys = {route.USERNAME_VARIABLE: "username", route.PASSWORD_VARIABLE: "password"}
    return _env(plain) + [
        {"name": variable, "valueFrom": {"secretKeyRef": {"name": proxy.credentials_secret, "key": key}}}
        for variable, key in keys.items()
        if proxy.credentials_secret
    ]


def _env(variables: Mapping[str, str]) -> list[Object]:
    # "$" is escaped, since Kubernetes would expand $(NAME).
    return [{"name": name, "value": value.replace("$", "$$")} for name, value in variables.items()]
