"""A suite's tasks and workloads, with what the run says about them filled in."""

from msgspec.structs import replace

from aos_operator.api import units
from aos_operator.api.grading import GradingMode
from aos_operator.api.run import RunSpec
from aos_operator.api.suite import Defaults, Overrides, SuiteSource
from aos_operator.api.workload import ArrivalProcess, Arrivals, ScheduledTask, Workload
from aos_operator.suites.images import resolve_image
from aos_operator.suites.suite import SuiteWorkload
from aos_operator.suites.task import Artifact, Environment, Task


def resolved_task(task: Task, spec: RunSpec) -> Task:
    mode, more = spec.grading.mode, tuple(map(Artifact, spec.grading.artifacts))
    environment = _resolved_environment(task.environment, spec.suite)
    return replace(
        task,
        environment=replace(environment, image=spec.machine.image or environment.image),
        grader_environment=task.grader_environment
        and _resolved_environment(task.grader_environment, spec.suite),
        is_graded_separately=bool(spec.grading.outputs_from)
        or (mode is GradingMode.SEPARATE if mode else task.is_graded_separately),
        steps=tuple(replace(step, artifacts=step.artifacts + more) for step in task.steps),
    )


def _resolved_environment(environment: Environment, source: SuiteSource) -> Environment:
    size, overrides = (source.defaults or Defaults()).resources, source.overrides or Overrides()
    cpu = overrides.cpu or (None if environment.millicores else size.cpu)
    memory = overrides.memory or (None if environment.memory_bytes else size.memory)
    return replace(
        environment,
        image=resolve_image(environment, source),
        millicores=units.millicores(cpu) if cpu else environment.millicores,
        memory_bytes=units.byte_count(memory) if memory else environment.memory_bytes,
    )


def resolved_workload(own: SuiteWorkload, source: SuiteSource) -> Workload:
    def scaled(seconds: float) -> str:
        return f"{min(seconds * (source.time_scale or 1), units.LONGEST_HOURS * 3600):.3f}s"

    # Built unchecked: a refused workload has no releases, and must last until the checks name it.
    schedule = [ScheduledTask.model_construct(task=it.task, after=scaled(it.due)) for it in own.releases]
    workload = Workload.model_construct(
        name=own.name,
        tier=own.tier,
        arrivals=Arrivals.model_construct(process=ArrivalProcess.SCHEDULE, schedule=schedule),
    )
    given = source.overrides and source.overrides.time_limit
    limit = given or (scaled(own.time_limit) if own.time_limit else None)
    return workload.model_copy(update={"time_limit": limit})
