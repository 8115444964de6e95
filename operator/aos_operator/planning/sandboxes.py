"""Lays a pod's containers out, with their images, sizes, egress and lifetime."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from aos_operator.api import units
from aos_operator.api.names import sanitize_name
from aos_operator.api.trial import TrialSpec
from aos_operator.grading.scorecard import JUDGE_RETRY_ALLOWANCE_SECONDS
from aos_operator.planning.egress import CLOSED, EgressScope, grader_egress
from aos_operator.planning.plan import DEFAULT_STORAGE, RunPlan
from aos_operator.planning.sizes import FILLER_SIZE
from aos_operator.protocol.messages import WorkspaceLayout
from aos_operator.protocol.pod_layout import filler_folder
from aos_operator.stream.terms import MANAGER, SANDBOX, ZERO_SIZE, MemoryOverrun, Sharing, Size
from aos_operator.suites import variables
from aos_operator.suites.task import DEFAULT_IMAGE, Environment, ImageConfig, Mount, Step, Task

# The kubelet starts a pod's containers one after another, and reports them all in one object.
MAX_POD_CONTAINERS = 128
MANAGER_CONTAINER = "manager"
BUNDLE = "bundle"  # the volume that holds the agent, and the container that copies it there

# The time allowed for copying a step's files in and its artifacts out.
_FILE_COPY_SECONDS = 1200.0
_MIN_HEADROOM_BYTES = 256 * units.MIB
# The least storage that admission may leave a container for which neither the run nor its task names any.
MIN_SANDBOX_STORAGE, MIN_HELPER_STORAGE = "5Gi", "1Gi"
POLICY_CONTAINER = "policy"


class ContainerSpec(NamedTuple):
    """A container whose first process is a supervisor."""

    name: str
    image: str
    size: Size  # what its programs are told that they have
    limits: Size | None  # None on a Pod machine
    storage_bytes: int
    min_storage_bytes: int  # admission may lower its limit to this
    is_image_known: bool = True  # its ENTRYPOINT and USER have been read
    uses_image_user: bool = False
    gpus: int = 0
    env: tuple[tuple[str, str], ...] = ()  # for the entrypoint; each command gets its own task's separately
    hosts_agent: bool = False
    mounts: tuple[Mount, ...] = ()  # their volumes' names are unique in the pod


class SandboxSpec(NamedTuple):
    """All that one proctor looks after."""

    containers: tuple[ContainerSpec, ...]
    workspaces: tuple[WorkspaceLayout, ...]
    egress: EgressScope
    lifetime: float  # the seconds that its work takes if every timeout is reached
    pod_limits: Size | None = None  # on a Pod machine, whose proctor has a pod of its own
    hostnames: tuple[str, ...] = ()
    bundle: str | None = None  # the agent's image
    tasks: int = 1
    has_desktop: bool = False
    replay_size: Size | None = None  # in a replay, which has no containers: what its proctor gets
    # The operator sets these two, from what the cluster can do and where the stream's other pods are.
    mounts_bundle: bool = False
    preferred_nodes: tuple[str, ...] = ()

    @property
    def images(self) -> dict[str, str]:
        """The images by container, and the agent's by BUNDLE."""
        return {it.name: it.image for it in self.containers} | ({BUNDLE: self.bundle} if self.bundle else {})

    @property
    def uses_model(self) -> bool:
        return self.replay_size is not None or any(it.hosts_agent for it in self.containers)

    def task_of(self, container: str) -> str | None:
        """Return the task that the container belongs to, if it is one task's."""
        return next(
            (it.task for it in self.workspaces if container in (it.container, *it.services.values())), None
        )


def agent_sandbox(
    plan: RunPlan, tasks: Sequence[str], time_limit: float, *, is_managed: bool = False
) -> SandboxSpec:
    """Describe where the agent works on these tasks. `is_managed` is true under policy Agent."""
    if plan.is_replay:
        return SandboxSpec((), (), CLOSED, time_limit, replay_size=plan.machine.size)
    definitions, machine = [plan.tasks[task] for task in tasks], plan.machine
    size, is_pod = plan.sizes.sandbox_size(tasks[0]), machine.sharing is Sharing.POD
    limits = Size(size.millicores, memory_limit(size, machine.memory_overrun))
    containers: list[ContainerSpec] = []
    workspaces: list[WorkspaceLayout] = []
    for number, group in enumerate([[it] for it in definitions] if is_pod else [definitions]):
        task, name = group[0], f"task-{number}-{sanitize_name(group[0].id, 32)}" if is_pod else SANDBOX
        main = _container(plan, name, [it.environment for it in group], size, None if is_pod else limits)
        own = main._replace(hosts_agent=True, mounts=_mounts(task, task.environment, number))
        services, fillers = dict(_services(plan, task, number)), dict(_fillers(plan, task, number))
        containers += [own, *services.values(), *fillers.values()]
        is_shared = machine.sharing is Sharing.CONTAINER and not task.services
        workspaces.append(
            WorkspaceLayout(
                container=name,
                task=None if is_shared else task.id,
                image=task.environment.image_config,
                services={service: it.name for service, it in services.items()},
                fillers={service: it.name for service, it in fillers.items()},
            )
        )
    if is_pod and is_managed:
        # The image's entrypoint and user are for tasks, so they do not apply.
        environment = Environment(plan.spec.machine.image or DEFAULT_IMAGE, image_config=ImageConfig())
        containers.append(
            _container(plan, MANAGER_CONTAINER, [environment], size, None)._replace(hosts_agent=True)
        )
        workspaces.append(WorkspaceLayout(MANAGER_CONTAINER, MANAGER, environment.image_config))
    return SandboxSpec(
        containers=tuple(containers),
        workspaces=tuple(workspaces),
        egress=plan.egress(tasks[0]),
        lifetime=time_limit + sum(map(_max_overhead_seconds, definitions)),
        pod_limits=limits if is_pod else None,
        tasks=len(tasks),
        has_desktop=any(it.desktop for it in definitions),
        hostnames=tuple(dict.fromkeys(name for it in definitions if it.services for name in _hostnames(it))),
        bundle=plan.agent.image,
    )


def trial_sandbox(plan: RunPlan, trial: TrialSpec) -> SandboxSpec:
    """Describe the sandbox of any trial but a Quota stream, which has one for each task."""
    is_managed = trial.policy is not None and plan.policies[trial.policy].is_managed_by_agent
    return agent_sandbox(plan, plan.trial_tasks(trial), plan.time_limit(trial), is_managed=is_managed)


def policy_sandbox(plan: RunPlan, trial: TrialSpec) -> SandboxSpec:
    """Describe a Custom policy's pod. Its container is listed only to pin the user's image, if any."""
    image = policy.image if (policy := plan.custom_policy(trial)) else None
    own = (ContainerSpec(POLICY_CONTAINER, image, ZERO_SIZE, None, 0, 0),) if image else ()
    overhead = sum(_max_overhead_seconds(plan.tasks[it]) for it in plan.trial_tasks(trial))
    return SandboxSpec(own, (), CLOSED, plan.time_limit(trial) + overhead)


def grader_sandbox(plan: RunPlan, task_id: str) -> SandboxSpec:
    """Describe the sandbox in which the task is graded separately."""
    task = plan.tasks[task_id]
    environment = task.grader_environment or task.environment
    size = plan.sizes.size_of(environment)
    return SandboxSpec(
        containers=(_container(plan, SANDBOX, [environment], size, size),),
        workspaces=(WorkspaceLayout(SANDBOX, task_id, environment.image_config),),
        egress=grader_egress(plan.spec.network.mode, task),
        lifetime=_max_overhead_seconds(task),
    )


def distinct_sandboxes(plan: RunPlan) -> list[SandboxSpec]:
    """Return one sandbox of each kind that an admission controller could tell apart, for dry runs."""
    regrades = plan.spec.grading.outputs_from is not None
    sandboxes = [] if regrades else [agent_sandbox(plan, [task], 0) for task in plan.used_tasks]
    if plan.machine.sharing is Sharing.POD and not regrades:
        sandboxes += stream_sandboxes(plan).values()
    sandboxes += [
        grader_sandbox(plan, it) for it in plan.used_tasks if regrades or plan.tasks[it].is_graded_separately
    ]
    shapes = {
        tuple(it._replace(name="", env=()) for it in sandbox.containers): sandbox for sandbox in sandboxes
    }
    return list(shapes.values())


def stream_sandboxes(plan: RunPlan) -> dict[str, SandboxSpec]:
    """Return the largest sandbox of each workload on a shared machine, by the workload's name."""
    is_managed = any(it.is_managed_by_agent for it in plan.policies.values())
    return {
        name: agent_sandbox(plan, plan.task_ids(workload), 0, is_managed=is_managed)
        for name, workload in plan.workloads.items()
        if plan.policies
    }


def memory_limit(size: Size, overrun: MemoryOverrun) -> int:
    """Return the container's memory limit.

    Under Forfeit the proctor's samples detect an overrun, so the kernel's limit must be higher than the
    machine's memory.
    """
    headroom = max(size.memory_bytes // 2, _MIN_HEADROOM_BYTES) if overrun is MemoryOverrun.FORFEIT else 0
    return size.memory_bytes + headroom


def _max_overhead_seconds(task: Task) -> float:
    """Return the longest time that the task's set-up, hooks, file copies and grading can take."""

    def step_seconds(step: Step) -> float:
        hooks = (step.setup, *step.collect, *(step.grader.checks.probes if step.grader.checks else ()))
        retries = JUDGE_RETRY_ALLOWANCE_SECONDS if step.grader.checks and step.grader.checks.asks_judge else 0
        # A grader may run both in a pristine container and in place.
        return (
            2 * (step.grader.timeout + retries + sum(it.timeout for it in hooks if it)) + _FILE_COPY_SECONDS
        )

    return sum(map(step_seconds, task.steps))


def _container(
    plan: RunPlan, name: str, environments: Sequence[Environment], size: Size, limits: Size | None
) -> ContainerSpec:
    first, grading, storage = environments[0], plan.spec.grading, plan.spec.machine.storage
    assert first.image is not None
    default_storage = max(units.parse_bytes(DEFAULT_STORAGE), *(it.storage_bytes or 0 for it in environments))
    needed_storage = max(it.storage_bytes or units.parse_bytes(MIN_SANDBOX_STORAGE) for it in environments)
    # The operator reads no Secrets, so omit any variable whose value might come from one.
    shared_env = {
        variable: value
        for variable, value in first.env.items()
        if all(it.env.get(variable) == value for it in environments)
        and not (grading.env_from and variables.has_variable_reference(value))
    }
    return ContainerSpec(
        name=name,
        image=first.image,
        size=size,
        limits=limits,
        storage_bytes=units.parse_bytes(storage) if storage else default_storage,
        min_storage_bytes=units.parse_bytes(storage) if storage else needed_storage,
        is_image_known=first.image_config is not None,
        uses_image_user=any(it.uses_image_user for it in environments),
        gpus=max(it.gpus for it in environments),
        env=tuple(variables.expand_variables(shared_env, grading.env).items()),
    )


def _services(plan: RunPlan, task: Task, number: int) -> Iterator[tuple[str, ContainerSpec]]:
    for index, service in enumerate(task.services):
        name = f"service-{number}-{index}-{sanitize_name(service.name, 32)}"
        size = plan.sizes.service_size(service.environment)
        container = _helper_container(plan, name, service.environment, size)
        yield service.name, container._replace(mounts=_mounts(task, service.environment, number))


def _fillers(plan: RunPlan, task: Task, number: int) -> Iterator[tuple[str, ContainerSpec]]:
    """Yield the containers from whose images the task's volumes are filled."""
    for index, (service, environment) in enumerate(task.service_environments.items()):
        if mounts := _mounts(task, environment, number):
            container = _helper_container(plan, f"filler-{number}-{index}", environment, FILLER_SIZE)
            moved = tuple(Mount(it.volume, filler_folder(place)) for place, it in enumerate(mounts))
            yield service, container._replace(gpus=0, env=(), mounts=moved)


def _helper_container(plan: RunPlan, name: str, environment: Environment, size: Size) -> ContainerSpec:
    """Return a container whose image's entrypoint is never left to the runtime."""
    limits = None if plan.machine.sharing is Sharing.POD else size
    container = _container(plan, name, [environment], size, limits)
    needed_storage = environment.storage_bytes or units.parse_bytes(MIN_HELPER_STORAGE)
    return container._replace(
        is_image_known=True, min_storage_bytes=min(container.storage_bytes, needed_storage)
    )


def _mounts(task: Task, environment: Environment, number: int) -> tuple[Mount, ...]:
    volumes = sorted({mount.volume for it in task.service_environments.values() for mount in it.mounts})
    return tuple(
        Mount(f"volume-{number}-{volumes.index(it.volume)}", it.path, it.read_only)
        for it in environment.mounts
    )


def _hostnames(task: Task) -> Iterator[str]:
    for name, environment in task.service_environments.items():
        yield from (name, *environment.hostnames)
