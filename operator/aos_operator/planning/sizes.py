"""Works out how large a run's sandboxes are, and how many tasks and pods a trial can have at once."""

import heapq
import math
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

from aos_operator.api import units
from aos_operator.api.trial import TrialSpec
from aos_operator.stream.policies import PolicyKind, PolicySettings
from aos_operator.stream.terms import Machine, Setting, Sharing, Size
from aos_operator.suites.task import Environment, Task

DEFAULT_TASK_SIZE = Size(1000, 1024 * units.MIB)
DEFAULT_SERVICE_SIZE = Size(500, 512 * units.MIB)
FILLER_SIZE = Size(100, 64 * units.MIB)
DEFAULT_PREWARMED_PODS = 4

_GIB = 1024 * units.MIB
_IDLE_CLIENT_BYTES = 256 * units.MIB
# A replay's client holds a conversation as text, at up to 4 bytes a character, and also encoded: beside that
# text, in the history, in the request and in the socket's buffer.
_COPIES_OF_CONVERSATION = 8


def replay_client_size(tasks: Sequence[Task], policies: Iterable[PolicySettings]) -> Size:
    """Return a core for the client's one thread, and memory for the largest conversations all at once."""
    slots = (len(tasks) if it.kind is PolicyKind.UNBOUNDED else it.slots or 1 for it in policies)
    sizes = (it.recording.file.size for it in tasks if it.recording)
    held = _COPIES_OF_CONVERSATION * sum(heapq.nlargest(max(slots, default=1), sizes))
    return Size(1000, math.ceil((_IDLE_CLIENT_BYTES + held) / _GIB) * _GIB)


@dataclass(frozen=True)
class Sizes:
    machine: Machine
    tasks: Mapping[str, Task]
    policies: Mapping[str, PolicySettings]
    workloads: Mapping[str, Sequence[str]]  # each one's tasks, as planned
    remaining_tasks: Mapping[str, Sequence[str]]  # likewise, without those that the preflight left out
    prewarmed_pods: int | None

    def has_own_manager(self, policy: str | None) -> bool:
        """Whether the policy has a manager besides the agents that work on its tasks."""
        is_managed = policy is not None and self.policies[policy].is_managed_by_agent
        return is_managed and self.machine.sharing is Sharing.POD

    def is_quota_stream(self, trial: TrialSpec) -> bool:
        return trial.setting is Setting.STREAM and self.machine.sharing is Sharing.QUOTA

    def sandbox_size(self, task: str) -> Size:
        """Return the CPU and memory of the task's sandbox, which are the same alone as in a stream."""
        return self.size_of(self.tasks[task].environment)

    def size_of(self, environment: Environment) -> Size:
        machine = self.machine.size
        if self.machine.sharing is not Sharing.QUOTA:
            return machine
        return Size(
            environment.millicores or min(DEFAULT_TASK_SIZE.millicores, machine.millicores),
            environment.memory_bytes or min(DEFAULT_TASK_SIZE.memory_bytes, machine.memory_bytes),
        )

    def service_size(self, environment: Environment) -> Size:
        if self.machine.sharing is Sharing.POD:
            return self.machine.size
        return Size(
            environment.millicores or DEFAULT_SERVICE_SIZE.millicores,
            environment.memory_bytes or DEFAULT_SERVICE_SIZE.memory_bytes,
        )

    def reservation(self, task: str) -> Size:
        """Return what the task's containers take together, outside a Pod machine."""
        definition = self.tasks[task]
        if not definition.services or self.machine.sharing is Sharing.POD:
            return self.sandbox_size(task)
        services = [self.service_size(it.environment) for it in definition.services]
        fillers = [FILLER_SIZE for it in definition.service_environments.values() if it.mounts]
        return sum(services + fillers, self.sandbox_size(task))

    def max_tasks_at_once(self, workload: str | None, policy: str | None) -> int:
        """Return how many of a trial's tasks its policy and its machine allow to run at once."""
        if workload is None or policy is None:
            return 1
        settings, is_quota = self.policies[policy], self.machine.sharing is Sharing.QUOTA
        fitting = self.max_fitting_tasks[workload] if is_quota else len(self.workloads[workload])
        return 1 if settings.kind is PolicyKind.SEQUENTIAL else min(settings.slots or fitting, fitting)

    def max_active_sandboxes(self, trial: TrialSpec) -> int:
        """Return how many sandboxes the trial can have at once, not counting pre-warmed pods.

        In a Quota stream this can exceed the policy's slots, because a task frees its slot while it is
        graded.
        """
        return self.max_fitting_tasks[trial.workload or ""] if self.is_quota_stream(trial) else 1

    def max_prewarmed_pods(self, trial: TrialSpec, max_sandboxes: int = sys.maxsize) -> int:
        """Return how many pre-warmed pods a Quota stream may have in addition to its active sandboxes."""
        if not self.is_quota_stream(trial):
            return 0
        wanted = self.prewarmed_pods
        available = min(
            len(self.remaining_tasks[trial.workload or ""]) - 1,
            max_sandboxes - self.max_active_sandboxes(trial),
        )
        return max(0, min(DEFAULT_PREWARMED_PODS if wanted is None else wanted, available))

    def max_pods(self, trial: TrialSpec, max_sandboxes: int) -> int:
        pods = self.max_active_sandboxes(trial) + self.max_prewarmed_pods(trial, max_sandboxes)
        return (
            min(pods, len(self.remaining_tasks[trial.workload or ""]))
            if self.is_quota_stream(trial)
            else pods
        )

    @cached_property
    def max_tasks_in_any_trial(self) -> int:
        """A manager that only starts other agents counts as a task."""
        return max(
            (
                self.max_tasks_at_once(it, policy) + self.has_own_manager(policy)
                for it in self.workloads
                for policy in self.policies
            ),
            default=1,
        )

    @cached_property
    def max_fitting_tasks(self) -> Mapping[str, int]:
        """For each workload, the largest number of its tasks that fit on a Quota machine together."""
        machine, fitting = self.machine.size, {}
        for name, tasks in self.workloads.items():
            sizes = [self.reservation(task) for task in tasks]
            fitting[name] = min(
                _count_fitting(machine.millicores, [size.millicores for size in sizes]),
                _count_fitting(machine.memory_bytes, [size.memory_bytes for size in sizes]),
            )
        return fitting


def _count_fitting(capacity: int, amounts: list[int]) -> int:
    return sum(total <= capacity for total in accumulate(sorted(amounts)))
