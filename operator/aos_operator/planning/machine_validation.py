"""Validates that a run's machine suits its kind of sharing, and that its tasks fit on it."""

from collections.abc import Iterator

from aos_operator.api.problems import Problem
from aos_operator.api.units import format_bytes, format_cpu
from aos_operator.planning.plan import RunPlan
from aos_operator.planning.sandboxes import MAX_POD_CONTAINERS, stream_sandboxes
from aos_operator.stream.terms import MemoryOverrun, Sharing, Size


def machine_problems(plan: RunPlan) -> Iterator[Problem]:
    spec, sharing = plan.spec.machine, plan.machine.sharing
    if sharing is not Sharing.QUOTA and spec.prewarmed_pods is not None:
        yield Problem("spec.machine.prewarmedPods", f"needs sharing: Quota; a {sharing} stream is one pod")
    if sharing is Sharing.QUOTA and plan.machine.memory_overrun is MemoryOverrun.FORFEIT:
        yield Problem(
            "spec.machine.memoryOverrun", "Forfeit needs sharing: Pod or Container; Quota always uses Kill"
        )
    if spec.image and sharing is Sharing.QUOTA:
        yield Problem(
            "spec.machine.image", "needs sharing: Container; under Quota each task has its own image"
        )
    if spec.image and sharing is Sharing.POD and not any(map(plan.sizes.has_own_manager, plan.policies)):
        message = "under Pod it is only for the manager of policy Agent, and each task has its own; remove it"
        yield Problem("spec.machine.image", message)


def task_size_problems(plan: RunPlan) -> Iterator[Problem]:
    machine = plan.machine.size
    for task in map(plan.tasks.__getitem__, plan.used_tasks):
        sizes = [Size(it.millicores or 0, it.memory_bytes or 0) for it in task.environments]
        what = f"task {task.id!r}"
        if task.services and plan.policies and plan.machine.sharing is Sharing.QUOTA:
            sizes, what = [*sizes, plan.sizes.reservation(task.id)], f"{what} with its services"
        for name, needed, available, to_text in (
            ("cpu", max(it.millicores for it in sizes), machine.millicores, format_cpu),
            ("memory", max(it.memory_bytes for it in sizes), machine.memory_bytes, format_bytes),
        ):
            if needed > available:
                message = f"{what} needs {to_text(needed)} and the machine has {to_text(available)}"
                yield Problem(
                    f"spec.machine.{name}", f"{message}; raise it, or see suite.overrides", "TaskTooLarge"
                )


def image_problems(plan: RunPlan) -> Iterator[Problem]:
    if plan.machine.sharing is not Sharing.CONTAINER or not plan.policies:
        return
    for workload in plan.workloads.values():
        images = {plan.tasks[task].environment.image: task for task in plan.task_ids(workload)}
        if len(images) > 1:
            first, second = list(images.values())[:2]
            yield Problem(
                "spec.machine.image",
                f"tasks {first!r} and {second!r} name different images but share one container;"
                " set an image that serves both, or use sharing: Pod",
            )


def container_count_problems(plan: RunPlan) -> Iterator[Problem]:
    if plan.machine.sharing is not Sharing.POD or None in (
        it.image for task in plan.used_tasks for it in plan.tasks[task].environments
    ):
        return
    for workload, sandbox in stream_sandboxes(plan).items():
        if (count := len(sandbox.containers)) > MAX_POD_CONTAINERS:
            message = (
                f"workload {workload} needs {count} containers for its tasks, their services and any"
                f" manager, and the limit is {MAX_POD_CONTAINERS}; split it, or use sharing: Quota"
            )
            yield Problem("spec.machine.sharing", message)
