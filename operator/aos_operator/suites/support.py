"""Reports which of a suite's tasks and workloads can run, and what they need, for `aosctl suite check`.

The structs' field names are the keys of the command's JSON output.
"""

from collections.abc import Collection, Iterator, Mapping

from msgspec import Struct

from aos_operator.stream.terms import Size
from aos_operator.suites.suite import Suite, SuiteWorkload, compute_suite_digest
from aos_operator.suites.task import Task
from aos_operator.suites.variables import required_variables

NEEDS_BUILD = "aosctl suite build"
NEEDS_IMAGE = "suite.defaults.image"
NEEDS_DATA = "suite.data"
NEEDS_JUDGE = "grading.judge"
NEEDS_REPLAY = "agent.kind: replay"
NEEDS_NO_SALT = "agent.replay.salt: false"  # MLPerf's salts go around a system prompt
MAX_TASKS_NAMED = 3


class TaskSupport(Struct, frozen=True, rename="camel"):
    id: str
    supported: bool
    reason: str = ""
    tags: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    needs: tuple[str, ...] = ()
    variables: tuple[str, ...] = ()  # the names in ${NAME} references that have no default
    has_solution: bool = False


class ReleaseTime(Struct, frozen=True, rename="camel"):
    task: str
    due_seconds: float


class WorkloadSupport(Struct, frozen=True, rename="camel"):
    name: str
    supported: bool
    reason: str
    tier: str
    time_limit_seconds: float | None
    machine: Size | None
    releases: tuple[ReleaseTime, ...]
    notes: tuple[str, ...]


class SuiteSupport(Struct, frozen=True):
    digest: str
    tasks: tuple[TaskSupport, ...]
    workloads: tuple[WorkloadSupport, ...]

    @property
    def is_complete(self) -> bool:
        return all(it.supported for it in self.tasks) and all(it.supported for it in self.workloads)


def assess_support(suite: Suite, gpus: int = 0, built: Collection[str] = ()) -> SuiteSupport:
    """Assess the suite for nodes that can give a task `gpus` GPUs, and have the `built` tasks' images."""
    tasks = [_task_support(task, gpus, is_built=task.id in built) for task in suite.tasks]
    tasks += [TaskSupport(it.id, False, it.reason, it.tags) for it in suite.unsupported_tasks]
    by_id = {it.id: it for it in sorted(tasks, key=lambda it: it.id)}
    workloads = (_workload_support(workload, by_id) for workload in suite.workloads)
    return SuiteSupport(compute_suite_digest(suite), tuple(by_id.values()), tuple(workloads))


def _task_support(task: Task, gpus: int, *, is_built: bool) -> TaskSupport:
    needed = max(environment.gpus for environment in task.environments)
    reason = f"needs {needed} GPU{'s' * (needed > 1)}; if a node has that many, give --gpus {needed}"
    return TaskSupport(
        task.id,
        needed <= gpus,
        reason if needed > gpus else "",
        task.tags,
        task.notes,
        tuple(need for need in _needs(task) if not (is_built and need == NEEDS_BUILD)),
        tuple(required_variables(task, with_solution=True)),
        all(step.solution for step in task.steps),
    )


def _needs(task: Task) -> Iterator[str]:
    """Yield each command or run field that the user must supply before the task can run."""
    if task.recording:
        yield NEEDS_REPLAY
        if not task.recording.has_system_prompt:
            yield NEEDS_NO_SALT
        return
    if any(it.build and not it.image for it in task.environments):
        yield NEEDS_BUILD
    if any(not it.build and not it.image for it in task.environments):
        yield NEEDS_IMAGE
    if any(upload.data and not upload.data_is_optional for upload in task.uploads()):
        yield NEEDS_DATA
    if any(step.grader.checks and step.grader.checks.asks_judge for step in task.steps):
        yield NEEDS_JUDGE


def _workload_support(workload: SuiteWorkload, tasks: Mapping[str, TaskSupport]) -> WorkloadSupport:
    unsupported = [release.task for release in workload.releases if not tasks[release.task].supported]
    reason = workload.unsupported_reason
    if unsupported and not reason:
        examples = ", ".join(unsupported[:MAX_TASKS_NAMED]) + (
            ", ..." if len(unsupported) > MAX_TASKS_NAMED else ""
        )
        reason = f"{len(unsupported)} of its {len(workload.releases)} tasks cannot run: {examples}"
    return WorkloadSupport(
        workload.name,
        not reason,
        reason,
        workload.tier,
        workload.time_limit,
        workload.machine,
        tuple(ReleaseTime(it.task, it.due) for it in workload.releases),
        workload.notes,
    )
