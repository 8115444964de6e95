"""Works out each sandbox's image, size, egress and lifetime, from which the controller builds pods."""

from collections.abc import Sequence
from typing import NamedTuple

from aos_operator.api import units
from aos_operator.grading.scorecard import JUDGE_RETRY_ALLOWANCE_SECONDS
from aos_operator.planning.egress import EgressScope, grader_egress
from aos_operator.planning.plan import DEFAULT_STORAGE, RunPlan
from aos_operator.stream.terms import MemoryOverrun, Size
from aos_operator.suites import variables
from aos_operator.suites.task import Environment, Step, Task

# The time allowed for copying a step's files in and its artifacts out.
_FILE_COPY_SECONDS = 1200.0
_MIN_HEADROOM_BYTES = 256 * units.MIB


class SandboxSpec(NamedTuple):
    image: str
    is_image_known: bool  # its ENTRYPOINT and USER have been read
    uses_image_user: bool
    size: Size
    overrun: MemoryOverrun
    storage_bytes: int
    gpus: int
    env: dict[str, str]  # for the image's entrypoint; each command gets its own task's variables separately
    hosts_agent: bool  # false for a separate grader's sandbox
    egress: EgressScope
    lifetime: float  # the seconds that its work takes if every timeout is reached


def agent_sandbox(plan: RunPlan, tasks: Sequence[str], time_limit: float) -> SandboxSpec:
    """Describe the sandbox in which the agent works. Tasks in one pod share its image, size and egress."""
    definitions = [plan.tasks[task] for task in tasks]
    size, lifetime = plan.sandbox_size(tasks[0]), time_limit + sum(map(_max_overhead_seconds, definitions))
    environments, overrun = [it.environment for it in definitions], plan.machine.memory_overrun
    return _build_sandbox(plan, environments, size, overrun, True, plan.egress(tasks[0]), lifetime)


def grader_sandbox(plan: RunPlan, task_id: str) -> SandboxSpec:
    """Describe the sandbox in which the task is graded separately."""
    task = plan.tasks[task_id]
    environment, egress = (
        task.grader_environment or task.environment,
        grader_egress(plan.spec.network.mode, task),
    )
    size, lifetime = plan.size_of(environment), _max_overhead_seconds(task)
    return _build_sandbox(plan, [environment], size, MemoryOverrun.KILL, False, egress, lifetime)


def distinct_sandboxes(plan: RunPlan) -> list[SandboxSpec]:
    """Return one sandbox of each kind that an admission controller could tell apart, for dry runs."""
    regrades = plan.spec.grading.outputs_from is not None
    sandboxes = [] if regrades else [agent_sandbox(plan, [task], 0) for task in plan.used_tasks]
    sandboxes += [
        grader_sandbox(plan, it) for it in plan.used_tasks if regrades or plan.tasks[it].is_graded_separately
    ]
    shapes = {(it.image, it.size, it.storage_bytes, it.gpus, it.hosts_agent): it for it in sandboxes}
    return list(shapes.values())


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


def _build_sandbox(
    plan: RunPlan,
    environments: Sequence[Environment],
    size: Size,
    overrun: MemoryOverrun,
    hosts_agent: bool,
    egress: EgressScope,
    lifetime: float,
) -> SandboxSpec:
    first, grading, storage = environments[0], plan.spec.grading, plan.spec.machine.storage
    assert first.image is not None
    default_storage = max(units.parse_bytes(DEFAULT_STORAGE), *(it.storage_bytes or 0 for it in environments))
    # The operator reads no Secrets, so omit any variable whose value might come from one.
    shared_env = {
        name: value
        for name, value in first.env.items()
        if all(it.env.get(name) == value for it in environments)
        and not (grading.env_from and variables.has_variable_reference(value))
    }
    return SandboxSpec(
        image=first.image,
        is_image_known=first.image_config is not None,
        uses_image_user=any(it.uses_image_user for it in environments),
        size=size,
        overrun=overrun,
        storage_bytes=units.parse_bytes(storage) if storage else default_storage,
        gpus=max(it.gpus for it in environments),
        env=variables.expand_variables(shared_env, grading.env),
        hosts_agent=hosts_agent,
        egress=egress,
        lifetime=lifetime,
    )
