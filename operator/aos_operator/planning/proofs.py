"""Plans proofs, in which reference solutions are run alone, or in order on one shared machine.

A run's preflight and `aosctl suite check --run` both use this. A proof's key covers all that its result
depends on, so runs that differ only in their agent, model, policies or selection of tasks share it.
"""

import dataclasses
import hashlib
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from aos_operator import __version__
from aos_operator.api import units
from aos_operator.api.agent import Agent, AgentKind
from aos_operator.api.pod import PodSettings
from aos_operator.api.run import Policy, RunSpec
from aos_operator.api.trial import TrialSpec
from aos_operator.api.workload import ArrivalProcess, Arrivals, Workload
from aos_operator.planning.egress import requires_enforcement
from aos_operator.planning.plan import RunPlan
from aos_operator.stream.policies import PolicyKind
from aos_operator.stream.terms import Setting, Sharing
from aos_operator.suites.variables import required_variables

IN_ORDER = Policy(kind=PolicyKind.SEQUENTIAL)
_REFERENCE = Agent(kind=AgentKind.REFERENCE)


class Proof(NamedTuple):
    key: str
    tasks: tuple[str, ...]  # in order of release
    workload: str = ""  # empty for one task alone


def wants_preflight(spec: RunSpec) -> bool:
    has_agent_and_model = spec.model is not None and spec.agent.kind is not AgentKind.REPLAY
    return has_agent_and_model if spec.preflight is None else spec.preflight


def is_plain_proof(plan: RunPlan) -> bool:
    """Whether each trial of the run does just what a proof's trial does."""
    spec = plan.spec
    is_in_order = all(it == IN_ORDER for it in spec.policies) and not plan.has_external_arrivals
    return spec.agent == _REFERENCE and is_in_order and not (spec.retry_of or spec.grading.outputs_from)


def why_unprovable(plan: RunPlan, task: str) -> str:
    """Return why the task's solution cannot even be started in this run, or "" if it can."""
    definition, grading = plan.tasks[task], plan.spec.grading
    if not all(step.solution for step in definition.steps):
        return "it has no solution"
    missing = [it for it in required_variables(definition, with_solution=True) if it not in grading.env]
    if missing and not grading.env_from:
        return f"its solution needs {', '.join(missing)}, which grading.env does not give"
    return ""


def release_order(plan: RunPlan, workload: Workload) -> list[str]:
    releases = sorted(plan.schedule(workload, attempt=1), key=lambda it: it.due)
    return [release.task for release in releases] or plan.task_ids(workload)


def ordered_workload(plan: RunPlan, name: str, tasks: Sequence[str]) -> Workload:
    """Return a workload in which each task has as long as it has alone, if they run one at a time."""
    limit = len(tasks) * units.parse_duration(plan.spec.isolated.time_limit)
    return Workload.model_construct(
        name=name,
        tasks=list(tasks),
        arrivals=Arrivals(process=ArrivalProcess.BURST),
        time_limit=f"{min(limit, units.MAX_DURATION_HOURS * 3600):.3f}s",
    )


@dataclasses.dataclass(frozen=True)
class ProofPlanner:
    """Makes the proofs of a run's tasks, and the plans by which they are run."""

    plan: RunPlan
    image_digests: Mapping[str, str]  # by the name that a task gives its image, where known

    @property
    def shares_machine(self) -> bool:
        return bool(self.plan.policies) and self.plan.machine.sharing is not Sharing.QUOTA

    def alone(self, task: str) -> Proof:
        if task not in self._keys:
            self._keys[task] = _digest([self._run_conditions, self._task_conditions(task)])
        return Proof(self._keys[task], (task,))

    def together(self, workload: str, tasks: Sequence[str]) -> Proof:
        return Proof(_digest([self.alone(task).key for task in tasks]), tuple(tasks), workload)

    def trial(self, proof: Proof, run: str) -> tuple[RunPlan, TrialSpec]:
        if not proof.workload:
            spec = TrialSpec(run=run, setting=Setting.ISOLATED, attempt=1, task=proof.tasks[0])
            return self._reference_plan, spec
        plan = self._with_workloads(ordered_workload(self.plan, "together", proof.tasks))
        (policy,) = plan.policies
        return plan, TrialSpec(run=run, setting=Setting.STREAM, attempt=1, workload="together", policy=policy)

    @cached_property
    def _reference_plan(self) -> RunPlan:
        return self._with_workloads()

    def _with_workloads(self, *workloads: Workload) -> RunPlan:
        # Every task stays in the plan, because a shared machine's network depends on all of them.
        spec, everything = self.plan.spec, ordered_workload(self.plan, "all", self.plan.used_tasks)
        reference = {
            "agent": _REFERENCE,
            "model": None,
            # A run that will be refused for its network is refused here, before a judge is asked.
            "network": spec.network.model_copy(update={"require_enforcement": requires_enforcement(spec)}),
            "budget": None,
            "keep_sandbox": None,
            "retries": max(1, spec.retries),
            "workloads": [everything, *workloads],
            "policies": [IN_ORDER] if spec.policies else [],
        }
        return dataclasses.replace(self.plan, spec=spec.model_copy(update=reference))

    @cached_property
    def _keys(self) -> dict[str, str]:
        return {}

    @cached_property
    def _run_conditions(self) -> object:
        spec, machine = self.plan.spec, self.plan.machine
        pod, judge = spec.pod or PodSettings(), spec.grading.judge
        return [
            __version__,
            [machine.sharing, machine.memory_overrun, spec.machine.storage],
            [spec.network.mode, [it.to_json() for it in spec.network.allow]],
            spec.grading.model_dump(mode="json", include={"pristine", "reward_key", "env", "env_from"}),
            judge and [judge.name, judge.url],
            spec.suite.data and spec.suite.data.to_json(),
            [pod.runtime_class_name, pod.node_selector],
            units.parse_duration(spec.isolated.time_limit),
        ]

    def _task_conditions(self, task: str) -> object:
        definition, egress = self.plan.tasks[task], self.plan.egress(task)
        return [
            replace(definition, tags=(), notes=()),
            [
                [self.plan.sizes.size_of(it), self.image_digests.get(it.image or "")]
                for it in definition.environments
            ],
            [egress.is_public, sorted(egress.hosts)],
        ]


def _digest(conditions: object) -> str:
    return hashlib.sha256(msgspec.json.encode(conditions, order="deterministic")).hexdigest()
