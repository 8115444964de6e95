"""Validates that each of a run's tasks can be run and graded as the run asks.

A task that cannot run is an error until the user excludes it. It is never dropped silently.
"""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import PurePosixPath

from aos_operator.api.problems import Problem
from aos_operator.planning.egress import (
    ANYWHERE,
    CLOSED,
    MAX_HOSTS,
    agent_egress,
    exceeds_own_limit,
    grader_egress,
    ungranted_excess,
)
from aos_operator.planning.plan import RunPlan
from aos_operator.stream.terms import Sharing
from aos_operator.suites import variables
from aos_operator.suites.task import HARNESS_FOLDERS, Task, find_overlapping_harness_folder

_UNSUPPORTED = "UnsupportedTask"
_HOW_TO_EXCLUDE = "exclude it with suite.select.exclude"
_MAX_WARNINGS = 10


def unsupported_task_problems(plan: RunPlan) -> Iterator[Problem]:
    wanted = set(plan.used_tasks)
    uses_every_task = any(not it.tasks and it.arrivals.schedule is None for it in plan.workloads.values())
    for task in plan.selection.unsupported_tasks:
        if uses_every_task or task.id in wanted:
            message = f"task {task.id!r} cannot be run ({_HOW_TO_EXCLUDE}): {task.reason}"
            yield Problem("spec.suite", message, _UNSUPPORTED)
    for workload in plan.suite_workloads:
        if workload.unsupported_reason:
            reason = workload.unsupported_reason
            message = f"workload {workload.name} cannot be run (see suite.select.workloads): {reason}"
            yield Problem("spec.suite", message, _UNSUPPORTED)
    if not plan.selection.tasks and not plan.selection.unsupported_tasks:
        yield Problem("spec.suite.select", "leaves no task; widen it", "UnknownTask")


def task_problems(plan: RunPlan) -> Iterator[Problem]:
    for task in map(plan.tasks.__getitem__, plan.used_tasks):
        yield from _requirement_problems(plan, task)
        yield from _grading_problems(plan, task)
        yield from _network_problems(plan, task)


def gpu_problems(plan: RunPlan, gpus_per_pod: int, gpu_type: str) -> Iterator[Problem]:
    """Report the tasks that need more GPUs, or another type, than the Helm chart gives a pod."""
    for task in plan.used_tasks:
        for environment in plan.tasks[task].environments:
            types = [name.casefold() for name in environment.gpu_types]
            if environment.gpus > gpus_per_pod:
                requirement = f"{environment.gpus} GPU(s) and the chart's gpu.perPod is {gpus_per_pod}"
            elif environment.gpus and types and gpu_type.casefold() not in types:
                requirement = f"a GPU of type {' or '.join(types)} and the chart's gpu.type is {gpu_type!r}"
            else:
                continue
            yield Problem("spec.suite", f"task {task!r} needs {requirement}; {_HOW_TO_EXCLUDE}", _UNSUPPORTED)


def task_warnings(plan: RunPlan) -> Iterator[str]:
    """Yield the notes on tasks and workloads, with identical notes grouped into one warning."""
    subjects: dict[str, list[str]] = defaultdict(list)
    for task in map(plan.tasks.__getitem__, plan.used_tasks):
        for note in _task_notes(plan, task):
            subjects[note].append(f"task {task.id!r}")
    for workload in plan.suite_workloads:
        for note in workload.notes:
            subjects[note].append(f"workload {workload.name}")
    if plan.suite_workloads:
        for unused in sorted(plan.tasks.keys() - set(plan.used_tasks)):
            subjects["it is in none of the suite's workloads, so it is not run"].append(f"task {unused!r}")
    for note, (first, *others) in list(subjects.items())[:_MAX_WARNINGS]:
        yield f"{first}{f' and {len(others)} more' if others else ''}: {note}"
    if len(subjects) > _MAX_WARNINGS:
        yield f"{len(subjects) - _MAX_WARNINGS} more notes on tasks; `aosctl suite check` lists them"


def _task_notes(plan: RunPlan, task: Task) -> Iterator[str]:
    yield from task.notes
    if exceeds_own_limit(task, plan.egress(task.id), grader_egress(plan.spec.network.mode, task)):
        yield (
            "it gets more of the network than its own limit, since a pod has one policy, with no wildcards,"
            " for all its tasks and phases; see network.mode"
        )
    if task.is_graded_separately and any(it.grader.checks and it.grader.checks.probes for it in task.steps):
        yield "it is graded separately, so its probes see a fresh pod with only its artifacts"


def _requirement_problems(plan: RunPlan, task: Task) -> Iterator[Problem]:
    spec = plan.spec
    if any(environment.image is None for environment in task.environments):
        yield Problem("spec.suite.defaults.image", f"task {task.id!r} names no image; give one")
    if spec.suite.data is None and any(upload.data for upload in task.uploads()):
        yield Problem("spec.suite.data", f"task {task.id!r} needs data that the suite lacks; give your copy")
    names = variables.required_variables(task, with_solution=plan.runs_solutions)
    missing = [name for name in names if name not in spec.grading.env]
    if missing and not spec.grading.env_from:
        message = f"task {task.id!r} needs {', '.join(missing)}; give a value here or in grading.envFrom"
        yield Problem("spec.grading.env", message)
    if len(task.steps) > 1 and plan.policies and plan.machine.sharing is Sharing.CONTAINER:
        message = f"task {task.id!r} is graded between its steps, in sight of other tasks' agents; use Quota"
        yield Problem("spec.machine.sharing", message, _UNSUPPORTED)
    if task.desktop and plan.policies and plan.machine.sharing is Sharing.CONTAINER:
        message = f"task {task.id!r} has a desktop, which needs a container of its own; use Pod or Quota"
        yield Problem("spec.machine.sharing", message, _UNSUPPORTED)


def _network_problems(plan: RunPlan, task: Task) -> Iterator[Problem]:
    spec, network = plan.spec, plan.spec.network
    excess = ungranted_excess(task, plan.egress(task.id), network.allow)
    if excess == CLOSED or spec.agent.kind.is_stand_in or spec.grading.outputs_from:
        return
    if ungranted_excess(task, agent_egress(network.mode, [task]), network.allow) == CLOSED:
        cause = (
            "it shares a network with tasks that ask for more; set machine.sharing: Quota, or run them apart"
        )
    else:
        cause = (
            f"a pod has one policy for all phases, of at most {MAX_HOSTS} hosts and no wildcard;"
            f" {_HOW_TO_EXCLUDE}"
        )
    host = min(excess.hosts, default="")
    what, grant = (host, f"host: {host}") if host else ("every public address", f"cidr: {ANYWHERE}")
    message = (
        f"the agent of task {task.id!r} would reach {what}, which the task forbids, because {cause},"
        f" or narrow every task with mode ModelOnly or AllowList, or grant it with allow: [{{{grant}}}]"
    )
    yield Problem("spec.network", message, "NetworkWiderThanAsked")


def _grading_problems(plan: RunPlan, task: Task) -> Iterator[Problem]:
    if task.grader_environment and not task.is_graded_separately:
        message = f"the grader of task {task.id!r} has a container of its own; remove mode"
        yield Problem("spec.grading.mode", message)
    is_separate_by_request = task.is_graded_separately and not plan.definitions[task.id].is_graded_separately
    if is_separate_by_request and not all(step.declares_outputs for step in task.steps):
        message = f"task {task.id!r} declares no artifacts, so a separate grader sees nothing; list some"
        yield Problem("spec.grading.artifacts", message)
    if plan.spec.grading.judge is None and any(
        step.grader.checks and step.grader.checks.asks_judge for step in task.steps
    ):
        yield Problem("spec.grading.judge", f"task {task.id!r} has a judge check; give a vision model")
    for source in dict.fromkeys(artifact.source for step in task.steps for artifact in step.artifacts):
        if not _is_allowed_artifact(PurePosixPath(task.environment.workdir or "/workdir") / source):
            folders = ", ".join(HARNESS_FOLDERS)
            message = f"{source!r} of task {task.id!r} must have no '..', and must not overlap {folders}"
            yield Problem("spec.grading.artifacts", message)


def _is_allowed_artifact(path: PurePosixPath) -> bool:
    return path.root == "/" and ".." not in path.parts and not find_overlapping_harness_folder(path)
