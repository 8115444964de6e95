"""Defines RunPlan, which resolves a run's defaults and lists its trials and their release times."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from importlib import import_module

from msgspec.structs import replace

from aos_operator.agents import acp, presets
from aos_operator.agents.adapter import Adapter
from aos_operator.api import units
from aos_operator.api.agent import Agent, AgentKind
from aos_operator.api.endpoint import ModelApi
from aos_operator.api.replay import Replay
from aos_operator.api.run import MachineSpec, Policy, RunSpec
from aos_operator.api.suite import Selection
from aos_operator.api.trial import TrialSpec
from aos_operator.api.workload import ArrivalProcess, Arrivals, Workload
from aos_operator.planning.custom_policies import canonical, code_digest
from aos_operator.planning.egress import CLOSED, EgressScope, agent_egress
from aos_operator.planning.images import ImageConfigs, is_root, with_image_configs
from aos_operator.planning.release_times import release_times
from aos_operator.planning.resolution import apply_selection, glob_matcher, resolve_task, resolve_workload
from aos_operator.planning.sizes import Sizes, replay_client_size
from aos_operator.protocol.policy import Program
from aos_operator.stream.arrivals import seeded_random
from aos_operator.stream.policies import DEFAULT_SLOTS, Delivery, PolicyKind, PolicySettings
from aos_operator.stream.terms import Machine, MemoryOverrun, Setting, Sharing, Size
from aos_operator.suites.mlperf.task import wrap_round
from aos_operator.suites.suite import Release, Suite, SuiteWorkload
from aos_operator.suites.task import DEFAULT_IMAGE, Task

DEFAULT_MACHINE_SIZE = Size(4000, 8192 * units.MIB)
MIN_DEFAULT_TIME_LIMIT = 150 * 60.0
# Without a limit, an agent that filled the node's disk would be evicted, which would earn it a retry.
DEFAULT_STORAGE = "20Gi"


@dataclass(frozen=True)
class RunPlan:
    """A run's spec together with its suite.

    The methods assume that the spec is valid for the suite, so create a new run's plan with
    `validation.build_plan`.
    """

    spec: RunSpec
    suite: Suite
    image_configs: ImageConfigs = field(default_factory=dict)
    # The tasks that the preflight left out. No trial has them, but they still count in release times, time
    # limits and a shared machine's network, so that these stay as they were planned and proven.
    left_out: frozenset[str] = frozenset()

    @cached_property
    def selection(self) -> Suite:
        """The part of the suite that `suite.select` selects, with the conversations that a replay repeats."""
        selected = apply_selection(self.suite, self.spec.suite.select or Selection())
        count = self.replay.conversations
        return replace(selected, tasks=wrap_round(selected.tasks, count)) if count else selected

    @property
    def is_replay(self) -> bool:
        return self.spec.agent.kind is AgentKind.REPLAY

    @property
    def replay(self) -> Replay:
        return self.spec.agent.replay or Replay()

    @cached_property
    def definitions(self) -> Mapping[str, Task]:
        """The selected tasks by id, exactly as the suite defines them."""
        return {task.id: task for task in self.selection.tasks}

    @cached_property
    def tasks(self) -> Mapping[str, Task]:
        """The selected tasks by id, with the run's defaults and overrides and the images' configurations."""
        resolved = (resolve_task(self._with_usable_desktop(task), self.spec) for task in self.selection.tasks)
        return {task.id: with_image_configs(task, self.image_configs) for task in resolved}

    def _with_usable_desktop(self, task: Task) -> Task:
        """Drop an optional desktop that the run cannot give: alone too, or it would add to the delta."""
        if task.desktop is None or task.needs_desktop:
            return task
        is_usable = self.adapter.takes_desktop and self.spec.machine.sharing is not Sharing.CONTAINER
        return task if is_usable else replace(task, desktop=None)

    @property
    def suite_workloads(self) -> Sequence[SuiteWorkload]:
        """The suite's own workloads that the run uses. There are none if the spec lists workloads."""
        return () if self.spec.workloads else self.selection.workloads

    @cached_property
    def agent(self) -> Agent:
        """The run's agent, with the command, preset and bundle that its kind or its packages imply."""
        return presets.resolve(self.spec.agent)

    @cached_property
    def adapter(self) -> Adapter:
        """A kind that is no preset is served by the module of its name in agents/, with '_' for '-'."""
        if self.agent.preset or self.agent.kind is AgentKind.ACP:
            return acp.adapter_for(self.agent, self.spec.model.api if self.spec.model else None)
        module = import_module(f"aos_operator.agents.{self.spec.agent.kind.replace('-', '_')}")
        adapter: Adapter = module.ADAPTER
        return adapter

    @property
    def model_api(self) -> ModelApi:
        """The API between the agent and its model. The API server fills in OpenAI where none is stated."""
        model, apis = self.spec.model, self.adapter.apis
        assert model is not None
        follows_agent = model.scripted and model.api is ModelApi.OPENAI and model.api not in apis
        return apis[0] if follows_agent and apis else model.api

    @property
    def runs_solutions(self) -> bool:
        """Whether the tasks' reference solutions go into their sandboxes."""
        model = self.spec.model
        return self.spec.agent.kind is AgentKind.REFERENCE or (model is not None and model.runs_solutions)

    @cached_property
    def machine(self) -> Machine:
        spec = self.spec.machine
        sharing = spec.sharing or (Sharing.CONTAINER if self.suite.workloads else Sharing.QUOTA)
        overrun = MemoryOverrun.KILL if sharing is Sharing.QUOTA else MemoryOverrun.FORFEIT
        default_size = next(
            (it.machine for it in self.selection.workloads if it.machine), DEFAULT_MACHINE_SIZE
        )
        if self.is_replay:
            sharing, overrun = Sharing.CONTAINER, MemoryOverrun.KILL
            default_size = replay_client_size(self.selection.tasks, self.policies.values())
        size = Size(
            units.parse_millicores(spec.cpu) if spec.cpu else default_size.millicores,
            units.parse_bytes(spec.memory) if spec.memory else default_size.memory_bytes,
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
        from_suite = [resolve_workload(workload, self.spec.suite) for workload in self.suite_workloads]
        arrivals = Arrivals(process=ArrivalProcess.BURST) if self.is_replay else Arrivals()
        default = Workload(name="default", arrivals=arrivals)
        return {it.name: it for it in self.spec.workloads or from_suite or [default]}

    @cached_property
    def policies(self) -> Mapping[str, PolicySettings]:
        return {settings.name: settings for settings in map(policy_settings, self.spec.policies)}

    def custom_policy(self, trial: TrialSpec) -> Policy | None:
        """Return the spec of the trial's policy, if that is of kind Custom."""
        if not (trial.policy and self.policies[trial.policy].is_custom):
            return None
        return self.spec.policies[list(self.policies).index(trial.policy)]

    def program(self, trial: TrialSpec) -> Program:
        """Return the code of a stream under a Custom policy."""
        policy = self.custom_policy(trial)
        assert policy is not None
        seed = f"{self.spec.seed}/{trial.workload}/{trial.attempt}"
        return Program(trial.policy or "", policy.source or "", canonical(policy.params or {}), seed)

    @property
    def has_external_arrivals(self) -> bool:
        return any(
            workload.arrivals.process is ArrivalProcess.EXTERNAL for workload in self.workloads.values()
        )

    @cached_property
    def used_tasks(self) -> list[str]:
        """The ids of the tasks that are in at least one of the run's workloads."""
        return list(dict.fromkeys(task for it in self.workloads.values() for task in self.task_ids(it)))

    @cached_property
    def isolated_tasks(self) -> list[str]:
        """A conversation that a replay repeats runs alone only once."""
        recordings = {task: self.tasks[task].recording for task in self.used_tasks}
        return [task for task, it in recordings.items() if it is None or it.pass_number == 1]

    @cached_property
    def agent_is_root(self) -> bool:
        tasks = map(self.tasks.__getitem__, self.used_tasks)
        return all(is_root(task.agent_user(step)) for task in tasks for step in task.steps)

    @cached_property
    def images(self) -> set[str]:
        """The images of the run's agents and graders. This works even for a spec that is not valid."""
        tasks = (self.tasks[task] for task in self.used_tasks if task in self.tasks)
        return {it.image for task in tasks for it in task.environments if it.image}

    @cached_property
    def all_images(self) -> set[str]:
        """With the agent's bundle, Custom policies' images, and that of a Pod machine's manager."""
        has_manager = self.spec.machine.sharing is Sharing.POD and any(
            it.kind is PolicyKind.AGENT for it in self.spec.policies
        )
        others = (self.agent.image, has_manager and (self.spec.machine.image or DEFAULT_IMAGE))
        return self.images | {it for it in (*others, *(it.image for it in self.spec.policies)) if it}

    @cached_property
    def has_several_images(self) -> bool:
        return len({self.tasks[task].environment.image for task in self.used_tasks}) > 1

    def egress(self, task: str) -> EgressScope:
        """Return what the task's pod may connect to.

        It must be the same alone as in a stream, so tasks that share a pod get what any of them needs.
        """
        if self.is_replay:
            return CLOSED
        if self.machine.sharing is not Sharing.QUOTA and self.policies:
            return self._shared_egress
        return agent_egress(self.spec.network.mode, [self.tasks[task]])

    def allows_provider_tools(self, task: str) -> bool:
        """Whether the task may use tools that the model's provider runs, such as web search.

        They reach the internet, so the task must have public egress. If the model has prices, the tools
        need a price too, or they would escape the budget.
        """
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

    @cached_property
    def remaining_tasks(self) -> Mapping[str, list[str]]:
        """The tasks that are not left out, by workload. A workload with none left to score is dropped."""
        is_excluded, remaining = glob_matcher(self.spec.scoring.exclude), {}
        for name, workload in self.workloads.items():
            planned = self.task_ids(workload)
            tasks = [task for task in planned if task not in self.left_out]
            if len(tasks) == len(planned) or not all(map(is_excluded, tasks)):
                remaining[name] = tasks
        return remaining

    @cached_property
    def sizes(self) -> Sizes:
        workloads = {name: self.task_ids(it) for name, it in self.workloads.items()}
        prewarmed = self.spec.machine.prewarmed_pods
        return Sizes(self.machine, self.tasks, self.policies, workloads, self.remaining_tasks, prewarmed)

    def trials(self, run: str = "unnamed", *, arrived: Sequence[str] = ()) -> list[TrialSpec]:
        """List every trial in running order. `run` is the name that each trial's spec refers to.

        Attempts come one after another. Within one, trials are shuffled, so that drift over time favours
        neither streams nor isolated trials. With External arrivals the stream comes first, followed by the
        isolated trials of the tasks that `arrived`.
        """
        isolated_tasks = (
            (arrived if self.has_external_arrivals else self.isolated_tasks)
            if self.spec.isolated.enabled
            else []
        )
        trials: list[TrialSpec] = []
        for attempt in range(1, self.spec.attempts + 1):
            batch = [
                TrialSpec(run=run, setting=Setting.STREAM, attempt=attempt, workload=workload, policy=policy)
                for workload in self.remaining_tasks
                for policy in self.policies
            ]
            batch += [
                TrialSpec(run=run, setting=Setting.ISOLATED, attempt=attempt, task=task)
                for task in isolated_tasks
                if task not in self.left_out
            ]
            if not self.has_external_arrivals:
                random = seeded_random(self.spec.seed, "order", attempt)
                batch.sort(key=lambda _: random.random())
            trials += batch
        # One stream of each Custom policy goes first, so that its faults show before money is spent.
        first = {it.policy: it for it in reversed(trials) if it.attempt == 1 and self.custom_policy(it)}
        # Only a replay's first trial sends exactly MLPerf's prompts, so that one is a stream.
        if self.is_replay:
            first = {
                it.policy: it
                for it in trials
                if it.attempt == 1 and it.policy == next(iter(self.policies), "")
            }
        return sorted(trials, key=lambda it: first.get(it.policy) is not it) if first else trials

    @cached_property
    def first_trial(self) -> TrialSpec:
        return self.trials()[0]

    def trial_tasks(self, trial: TrialSpec) -> list[str]:
        """Return the ids of the trial's tasks or, with External arrivals, of those that may arrive."""
        return [trial.task] if trial.task else self.remaining_tasks[trial.workload or ""]

    def time_limit(self, trial: TrialSpec) -> float:
        if trial.workload:
            return self.stream_time_limit(self.workloads[trial.workload], trial.attempt)
        return units.parse_duration(self.spec.isolated.time_limit)

    def stream_time_limit(self, workload: Workload, attempt: int) -> float:
        """Return the limit in seconds. The default gives the last task as long as any task may take alone."""
        if workload.time_limit:
            return units.parse_duration(workload.time_limit)
        # Each of a replay's turns has its own limit, and one slot may take days to get through them all.
        if self.is_replay:
            return units.MAX_DURATION_HOURS * 3600.0
        isolated_limit = units.parse_duration(self.spec.isolated.time_limit)
        longest = max(
            min(isolated_limit, sum(step.timeout or isolated_limit for step in self.tasks[task].steps))
            for task in self.task_ids(workload)
        )
        last_release = max((release.due for release in self.schedule(workload, attempt)), default=0.0)
        minimum = MIN_DEFAULT_TIME_LIMIT * (self.spec.suite.time_scale or 1)
        return min(max(minimum, math.ceil(last_release + longest)), units.MAX_DURATION_HOURS * 3600.0)

    def releases(self, trial: TrialSpec) -> list[Release]:
        if trial.task:
            return [Release(trial.task, 0.0)]
        planned = self.schedule(self.workloads[trial.workload or ""], trial.attempt)
        return [release for release in planned if release.task not in self.left_out]

    def schedule(self, workload: Workload, attempt: int) -> list[Release]:
        """Return the release times. They do not depend on the policy, so every policy gets the same
        stream."""
        tasks = self.task_ids(workload)
        random = seeded_random(self.spec.seed, "arrivals", workload.name, attempt)
        return list(map(Release, tasks, release_times(workload.arrivals, len(tasks), random)))


def policy_settings(policy: Policy) -> PolicySettings:
    slots = (policy.slots or DEFAULT_SLOTS) if policy.kind is PolicyKind.FIXED else None
    default_name = policy.kind.lower() + (f"-{slots}" if slots else "")
    default_name += "-messages" * (policy.delivery is Delivery.MESSAGES)
    tools = tuple(sorted(set(policy.tools or ())))
    return PolicySettings(
        policy.name or default_name,
        policy.kind,
        slots,
        policy.prompt,
        tools,
        delivery=policy.delivery or Delivery.DISPATCHER,
        digest=code_digest(policy),
    )


def tier_of(workload: Workload) -> str:
    return workload.tier or workload.name
