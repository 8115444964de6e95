"""A run with every default resolved, and the trials that it needs."""

import math
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from itertools import accumulate

from aos_operator.agents.adapter import Adapter
from aos_operator.api import units
from aos_operator.api.run import MachineSpec, Policy, RunSpec
from aos_operator.api.suite import Selection
from aos_operator.api.trial import TrialSpec
from aos_operator.api.workload import ArrivalProcess, Workload
from aos_operator.planning.egress import EgressScope, agent_egress
from aos_operator.planning.resolution import apply_selection, resolve_task, resolve_workload
from aos_operator.stream.arrivals import normal_times, poisson_times, seeded_random
from aos_operator.stream.policies import DEFAULT_SLOTS, PolicyKind, PolicySettings
from aos_operator.stream.terms import Machine, MemoryOverrun, Setting, Sharing, Size
from aos_operator.suites.suite import Release, Suite, SuiteWorkload
from aos_operator.suites.task import ROOT_USERS, Environment, Task

DEFAULT_MACHINE_SIZE = Size(4000, 8192 * units.MIB)
DEFAULT_TASK_SIZE = Size(1000, 1024 * units.MIB)
DEFAULT_MEAN_GAP = "60s"
DEFAULT_PREWARMED_PODS = 4
MIN_DEFAULT_TIME_LIMIT = 150 * 60.0
# With no limit, an agent that filled the node would be evicted, and so earn a retry.
DEFAULT_STORAGE = "20Gi"


@dataclass(frozen=True)
class RunPlan:
    """Get one from `checked_plan`: these methods assume that the spec and the suite agree."""

    spec: RunSpec
    suite: Suite

    @cached_property
    def selection(self) -> Suite:
        return apply_selection(self.suite, self.spec.suite.select or Selection())

    @cached_property
    def definitions(self) -> Mapping[str, Task]:
        """The selected tasks as the suite has them."""
        return {task.id: task for task in self.selection.tasks}

    @cached_property
    def tasks(self) -> Mapping[str, Task]:
        return {task.id: resolve_task(task, self.spec) for task in self.selection.tasks}

    @property
    def suite_workloads(self) -> Sequence[SuiteWorkload]:
        """Those of the suite's that the run takes."""
        return () if self.spec.workloads else self.selection.workloads

    @property
    def adapter(self) -> Adapter:
        """Each agent kind is served by the module of its name in agents/, with '_' for '-'."""
        module = import_module(f"aos_operator.agents.{self.spec.agent.kind.replace('-', '_')}")
        adapter: Adapter = module.ADAPTER
        return adapter

    @cached_property
    def machine(self) -> Machine:
        spec = self.spec.machine
        sharing = spec.sharing or (Sharing.CONTAINER if self.suite.workloads else Sharing.QUOTA)
        overrun = MemoryOverrun.FORFEIT if sharing is Sharing.CONTAINER else MemoryOverrun.KILL
        own = next((it.machine for it in self.selection.workloads if it.machine), DEFAULT_MACHINE_SIZE)
        size = Size(
            units.parse_millicores(spec.cpu) if spec.cpu else own.millicores,
            units.parse_bytes(spec.memory) if spec.memory else own.memory_bytes,
        )
        return Machine(size, sharing, spec.memory_overrun or overrun)

    @property
    def resolved_machine_spec(self) -> MachineSpec:
        spec, machine = self.spec.machine, self.machine
        return spec.model_copy(
            update={
                "cpu": spec.cpu or units.format_cpu(machine.size.millicores),
                "memory": spec.memory or units.format_bytes(machine.size.memory_bytes),
                "storage": spec.storage or DEFAULT_STORAGE,
                "sharing": machine.sharing,
                "memory_overrun": machine.memory_overrun,
            }
        )

    @cached_property
    def workloads(self) -> Mapping[str, Workload]:
        own = [resolve_workload(workload, self.spec.suite) for workload in self.suite_workloads]
        return {it.name: it for it in self.spec.workloads or own or [Workload(name="default")]}

    @cached_property
    def policies(self) -> Mapping[str, PolicySettings]:
        return {settings.name: settings for settings in map(policy_settings, self.spec.policies)}

    @property
    def is_external(self) -> bool:
        return any(
            workload.arrivals.process is ArrivalProcess.EXTERNAL for workload in self.workloads.values()
        )

    @cached_property
    def used_tasks(self) -> list[str]:
        return list(dict.fromkeys(task for it in self.workloads.values() for task in self.task_ids(it)))

    @cached_property
    def agent_is_root(self) -> bool:
        users = (step.user for task in self.used_tasks for step in self.tasks[task].steps)
        return all(user in (None, *ROOT_USERS) for user in users)

    @cached_property
    def has_several_images(self) -> bool:
        return len({self.tasks[task].environment.image for task in self.used_tasks}) > 1

    def egress(self, task: str) -> EgressScope:
        """The same alone as in a stream, so tasks that share a container get what any of them needs."""
        if self.machine.sharing is Sharing.CONTAINER and self.policies:
            return self._shared_egress
        return agent_egress(self.spec.network.mode, [self.tasks[task]])

    def allows_provider_tools(self, task: str) -> bool:
        """Tools that the provider runs reach the internet, and without a price would evade a budget."""
        model = self.spec.model
        is_priced = model is not None and (not model.prices or model.prices.provider_tool_call is not None)
        return is_priced and self.egress(task).is_public

    @cached_property
    def _shared_egress(self) -> EgressScope:
        return agent_egress(self.spec.network.mode, map(self.tasks.__getitem__, self.used_tasks))

    def task_ids(self, workload: Workload) -> list[str]:
        if workload.arrivals.schedule is not None:
            return [entry.task for entry in workload.arrivals.schedule]
        return workload.tasks or list(self.tasks)

    def sandbox_size(self, task: str) -> Size:
        """What the task's sandbox may use, the same alone as in a stream."""
        return self.size_of(self.tasks[task].environment)

    def size_of(self, environment: Environment) -> Size:
        machine = self.machine.size
        if self.machine.sharing is Sharing.CONTAINER:
            return machine
        return Size(
            environment.millicores or min(DEFAULT_TASK_SIZE.millicores, machine.millicores),
            environment.memory_bytes or min(DEFAULT_TASK_SIZE.memory_bytes, machine.memory_bytes),
        )

    def max_tasks_at_once(self, workload: str | None, policy: str | None) -> int:
        """How many of a trial's tasks its policy and its machine let run together."""
        if workload is None or policy is None:
            return 1
        settings, is_quota = self.policies[policy], self.machine.sharing is Sharing.QUOTA
        fitting = (
            self.max_fitting_tasks[workload] if is_quota else len(self.task_ids(self.workloads[workload]))
        )
        return 1 if settings.kind is PolicyKind.SEQUENTIAL else min(settings.slots or fitting, fitting)

    def max_active_sandboxes(self, trial: TrialSpec) -> int:
        """Of all its pods at once. Under Quota, a task that is being graded has left its slot."""
        return self.max_fitting_tasks[trial.workload or ""] if self.is_quota_stream(trial) else 1

    def max_prewarmed_pods(self, trial: TrialSpec, max_sandboxes: int = sys.maxsize) -> int:
        """How many pre-warmed pods a Quota stream may have beyond what its machine holds."""
        if not self.is_quota_stream(trial):
            return 0
        wanted = self.spec.machine.prewarmed_pods
        room = min(len(self.trial_tasks(trial)) - 1, max_sandboxes - self.max_active_sandboxes(trial))
        return max(0, min(DEFAULT_PREWARMED_PODS if wanted is None else wanted, room))

    def max_pods(self, trial: TrialSpec, max_sandboxes: int) -> int:
        pods = self.max_active_sandboxes(trial) + self.max_prewarmed_pods(trial, max_sandboxes)
        return min(pods, len(self.trial_tasks(trial))) if self.is_quota_stream(trial) else pods

    def is_quota_stream(self, trial: TrialSpec) -> bool:
        return trial.setting is Setting.STREAM and self.machine.sharing is Sharing.QUOTA

    @cached_property
    def max_tasks_in_any_trial(self) -> int:
        return max(
            (self.max_tasks_at_once(it, policy) for it in self.workloads for policy in self.policies),
            default=1,
        )

    @cached_property
    def max_fitting_tasks(self) -> Mapping[str, int]:
        """By workload: no more of its tasks than this fit a Quota machine together."""
        machine, fitting = self.machine.size, {}
        for name, workload in self.workloads.items():
            sizes = [self.sandbox_size(task) for task in self.task_ids(workload)]
            fitting[name] = min(
                _most_within(machine.millicores, [size.millicores for size in sizes]),
                _most_within(machine.memory_bytes, [size.memory_bytes for size in sizes]),
            )
        return fitting

    def trials(self, run: str, arrived: Sequence[str] = ()) -> list[TrialSpec]:
        """Every trial in running order: attempt by attempt, shuffled so that drift favours no setting.

        With External arrivals the isolated trials are those of the tasks that `arrived`, after the stream.
        """
        alone = (arrived if self.is_external else self.used_tasks) if self.spec.isolated.enabled else []
        trials: list[TrialSpec] = []
        for attempt in range(1, self.spec.attempts + 1):
            batch = [
                TrialSpec(run=run, setting=Setting.STREAM, attempt=attempt, workload=workload, policy=policy)
                for workload in self.workloads
                for policy in self.policies
            ]
            batch += [
                TrialSpec(run=run, setting=Setting.ISOLATED, attempt=attempt, task=task) for task in alone
            ]
            if not self.is_external:
                random = seeded_random(self.spec.seed, "order", attempt)
                batch.sort(key=lambda it: (self.follows_isolated(it), random.random()))
            trials += batch
        return trials

    def follows_isolated(self, trial: TrialSpec) -> bool:
        return trial.policy is not None and self.policies[trial.policy].use_isolated

    def trial_tasks(self, trial: TrialSpec) -> list[str]:
        """The tasks that the trial holds or, with External arrivals, may hold."""
        return [trial.task] if trial.task else self.task_ids(self.workloads[trial.workload or ""])

    def time_limit(self, trial: TrialSpec) -> float:
        if trial.workload:
            return self.stream_time_limit(self.workloads[trial.workload], trial.attempt)
        return units.parse_duration(self.spec.isolated.time_limit)

    def stream_time_limit(self, workload: Workload, attempt: int) -> float:
        """By default, the last task to arrive has as long as any task has alone."""
        if workload.time_limit:
            return units.parse_duration(workload.time_limit)
        alone = units.parse_duration(self.spec.isolated.time_limit)
        longest = max(
            min(alone, sum(step.timeout or alone for step in self.tasks[task].steps))
            for task in self.task_ids(workload)
        )
        last_release = max((release.due for release in self.schedule(workload, attempt)), default=0.0)
        least = MIN_DEFAULT_TIME_LIMIT * (self.spec.suite.time_scale or 1)
        return min(max(least, math.ceil(last_release + longest)), units.MAX_DURATION_HOURS * 3600.0)

    def releases(self, trial: TrialSpec) -> list[Release]:
        if trial.task:
            return [Release(trial.task, 0.0)]
        return self.schedule(self.workloads[trial.workload or ""], trial.attempt)

    def schedule(self, workload: Workload, attempt: int) -> list[Release]:
        """No policy goes into this, so every policy meets the same stream."""
        tasks, arrivals = self.task_ids(workload), workload.arrivals
        random = seeded_random(self.spec.seed, "arrivals", workload.name, attempt)
        mean = units.parse_duration(arrivals.mean or DEFAULT_MEAN_GAP)
        match arrivals.process:
            case ArrivalProcess.NORMAL:
                stddev = units.parse_duration(arrivals.stddev) if arrivals.stddev else mean / 2
                times = normal_times(len(tasks), mean, stddev, random)
            case ArrivalProcess.POISSON:
                times = poisson_times(len(tasks), mean, random)
            case ArrivalProcess.BURST:
                times = [0.0] * len(tasks)
            case ArrivalProcess.SCHEDULE:
                times = [units.parse_duration(entry.after) for entry in arrivals.schedule or []]
            case ArrivalProcess.EXTERNAL:
                return []
        return list(map(Release, tasks, times))


def policy_settings(policy: Policy) -> PolicySettings:
    slots = (policy.slots or DEFAULT_SLOTS) if policy.kind is PolicyKind.FIXED else None
    default_name = (
        policy.kind.lower() + (f"-{slots}" if slots else "") + "-informed" * bool(policy.use_isolated)
    )
    tools = tuple(sorted(set(policy.tools or ())))
    return PolicySettings(
        policy.name or default_name, policy.kind, slots, policy.prompt, tools, bool(policy.use_isolated)
    )


def tier_of(workload: Workload) -> str:
    return workload.tier or workload.name


def _most_within(room: int, amounts: list[int]) -> int:
    return sum(total <= room for total in accumulate(sorted(amounts)))
