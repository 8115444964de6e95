"""Validates that a stream's way of sharing the machine leaves room for its tasks' services and ports."""

from collections.abc import Iterator

from aos_operator.api.problems import Problem
from aos_operator.planning.plan import RunPlan
from aos_operator.stream.terms import Sharing
from aos_operator.suites.ports import task_ports

_FIELD = "spec.machine.sharing"


def service_problems(plan: RunPlan) -> Iterator[Problem]:
    if plan.policies and plan.machine.sharing is Sharing.CONTAINER:
        for task in (it for it in plan.used_tasks if plan.tasks[it].services):
            message = f"task {task!r} has services, and a Container stream is one container; use Pod or Quota"
            yield Problem(_FIELD, message, "UnsupportedTask")
    if plan.policies and plan.machine.sharing is Sharing.POD:
        yield from _port_problems(plan)


def _port_problems(plan: RunPlan) -> Iterator[Problem]:
    """Report each task that has a port of an earlier one in its workload."""
    ports = {task: sorted(task_ports(plan.tasks[task])) for task in plan.used_tasks}
    for workload in plan.workloads.values():
        listeners: dict[int, str] = {}
        for task in plan.task_ids(workload):
            if taken := [port for port in ports[task] if listeners.setdefault(port, task) != task]:
                yield Problem(
                    _FIELD,
                    f"tasks {listeners[taken[0]]!r} and {task!r} of workload {workload.name} both use port "
                    f"{taken[0]}, and a pod has one loopback; use Quota, or put them in separate workloads",
                )
