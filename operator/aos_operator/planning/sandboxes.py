"""The container that a pod's tasks get."""

from collections.abc import Sequence
from typing import NamedTuple

from aos_operator.api import units
from aos_operator.planning.plan import DEFAULT_STORAGE, RunPlan
from aos_operator.stream.terms import MemoryOverrun, Size
from aos_operator.suites import variables
from aos_operator.suites.task import Environment


class SandboxSpec(NamedTuple):
    image: str
    size: Size
    overrun: MemoryOverrun
    storage_bytes: int
    gpus: int
    env: dict[str, str]  # for the image's entrypoint; each command gets all of its own task's
    hosts_agent: bool


def agent_sandbox(plan: RunPlan, tasks: Sequence[str]) -> SandboxSpec:
    """Tasks that share a pod share its image and size."""
    environments = [plan.tasks[task].environment for task in tasks]
    return _sandbox(plan, environments, plan.sandbox_size(tasks[0]), plan.machine.memory_overrun, True)


def grader_sandbox(plan: RunPlan, task_id: str) -> SandboxSpec:
    task = plan.tasks[task_id]
    environment = task.grader_environment or task.environment
    return _sandbox(plan, [environment], plan.size_of(environment), MemoryOverrun.KILL, False)


def _sandbox(
    plan: RunPlan, environments: Sequence[Environment], size: Size, overrun: MemoryOverrun, hosts_agent: bool
) -> SandboxSpec:
    first, grading, storage = environments[0], plan.spec.grading, plan.spec.machine.storage
    assert first.image is not None
    asked = max(units.byte_count(DEFAULT_STORAGE), *(it.storage_bytes or 0 for it in environments))
    # What a Secret may hold is known only to the proctor.
    shared = {
        name: value
        for name, value in first.env.items()
        if all(it.env.get(name) == value for it in environments)
        and not (grading.env_from and variables.has_reference(value))
    }
    return SandboxSpec(
        image=first.image,
        size=size,
        overrun=overrun,
        storage_bytes=units.byte_count(storage) if storage else asked,
        gpus=max(it.gpus for it in environments),
        env=variables.expand(shared, grading.env),
        hosts_agent=hosts_agent,
    )
