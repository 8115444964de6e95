"""The container that a pod's tasks get."""

from collections.abc import Sequence
from typing import NamedTuple

from aos_operator.api import units
from aos_operator.grading.scorecard import JUDGE_RETRY_ALLOWANCE_SECONDS
from aos_operator.planning.egress import EgressScope, grader_egress
from aos_operator.planning.plan import DEFAULT_STORAGE, RunPlan
from aos_operator.stream.terms import MemoryOverrun, Size
from aos_operator.suites import variables
from aos_operator.suites.task import Environment, Step, Task

# Copying a step's files in, and its artifacts out.
_CHORES_SECONDS = 1200.0
_LEAST_HEADROOM = 256 * units.MIB


class SandboxSpec(NamedTuple):
    image: str
    size: Size
    overrun: MemoryOverrun
    storage_bytes: int
    gpus: int
    env: dict[str, str]  # for the image's entrypoint; each command gets all of its own task's
    hosts_agent: bool
    egress: EgressScope
    lifetime: float  # the most seconds that its work can take, with every limit used up


def agent_sandbox(plan: RunPlan, tasks: Sequence[str], time_limit: float) -> SandboxSpec:
    """Tasks that share a pod share its image, size and network."""
    own = [plan.tasks[task] for task in tasks]
    size, lifetime = plan.sandbox_size(tasks[0]), time_limit + sum(map(_seconds_off_the_clock, own))
    environments, overrun = [it.environment for it in own], plan.machine.memory_overrun
    return _sandbox(plan, environments, size, overrun, True, plan.egress(tasks[0]), lifetime)


def grader_sandbox(plan: RunPlan, task_id: str) -> SandboxSpec:
    task = plan.tasks[task_id]
    environment, egress = (
        task.grader_environment or task.environment,
        grader_egress(plan.spec.network.mode, task),
    )
    size, lifetime = plan.size_of(environment), _seconds_off_the_clock(task)
    return _sandbox(plan, [environment], size, MemoryOverrun.KILL, False, egress, lifetime)


def distinct_sandboxes(plan: RunPlan) -> list[SandboxSpec]:
    """One of each shape that an admission rule could tell apart."""
    regrades = plan.spec.grading.outputs_from is not None
    sandboxes = [] if regrades else [agent_sandbox(plan, [task], 0) for task in plan.used_tasks]
    sandboxes += [
        grader_sandbox(plan, it) for it in plan.used_tasks if regrades or plan.tasks[it].is_graded_separately
    ]
    shapes = {(it.image, it.size, it.storage_bytes, it.gpus, it.hosts_agent): it for it in sandboxes}
    return list(shapes.values())


def memory_limit(size: Size, overrun: MemoryOverrun) -> int:
    """Under Forfeit a sample decides, so the kernel must leave room for the overrun to be seen."""
    headroom = max(size.memory_bytes // 2, _LEAST_HEADROOM) if overrun is MemoryOverrun.FORFEIT else 0
    return size.memory_bytes + headroom


def _seconds_off_the_clock(task: Task) -> float:
    def of_step(step: Step) -> float:
        hooks = (step.setup, *step.collect, *(step.grader.checks.probes if step.grader.checks else ()))
        retries = JUDGE_RETRY_ALLOWANCE_SECONDS if step.grader.checks and step.grader.checks.asks_judge else 0
        return step.grader.timeout + retries + sum(it.timeout for it in hooks if it) + _CHORES_SECONDS

    return sum(map(of_step, task.steps))


def _sandbox(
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
    asked = max(units.parse_bytes(DEFAULT_STORAGE), *(it.storage_bytes or 0 for it in environments))
    # What a Secret may hold is known only to the proctor.
    shared = {
        name: value
        for name, value in first.env.items()
        if all(it.env.get(name) == value for it in environments)
        and not (grading.env_from and variables.has_variable_reference(value))
    }
    return SandboxSpec(
        image=first.image,
        size=size,
        overrun=overrun,
        storage_bytes=units.parse_bytes(storage) if storage else asked,
        gpus=max(it.gpus for it in environments),
        env=variables.expand_variables(shared, grading.env),
        hosts_agent=hosts_agent,
        egress=egress,
        lifetime=lifetime,
    )
