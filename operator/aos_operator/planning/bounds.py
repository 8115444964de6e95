"""Computes upper bounds on a run's time, core-hours and cost, for `aosctl plan`.

The bounds assume that every task runs until its timeout or its trial's time limit. They do not include
set-up or retries. The structs' field names are the keys of the command's JSON output.
"""

import heapq
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator

from msgspec import Struct

from aos_operator.api.endpoint import Budget
from aos_operator.api.trial import TrialSpec
from aos_operator.planning.budgets import usable_parallelism
from aos_operator.planning.plan import RunPlan
from aos_operator.planning.proofs import wants_preflight, why_unprovable
from aos_operator.stream.policies import PolicyKind
from aos_operator.stream.terms import Setting

_FREE = "none, since the model is scripted"
_ONLY_THE_JUDGE = "only the judge's, since the model is scripted"


class PlannedTrial(Struct, frozen=True, rename="camel"):
    setting: Setting
    attempt: int
    workload: str | None
    policy: str | None
    task: str | None
    tasks: int
    tasks_at_once: int  # the maximum that the policy and the machine allow
    cores: float
    time_limit_seconds: float
    most_seconds: float  # the time limit, or less if the tasks' own timeouts end the trial sooner
    grading_limit_seconds: float


class Bounds(Struct, frozen=True, rename="camel"):
    trials_at_once: int
    most_seconds: float
    most_seconds_with_grading: float
    most_core_hours: float
    most_core_hours_with_grading: float
    most_usd: float | None
    cost_bound: str  # the setting that gives most_usd, or why the cost has no bound
    trials: list[PlannedTrial]  # in running order
    preflight_tasks: int = 0  # how many tasks are proven first, unless the store has their proofs
    campaign: str = ""
    campaign_usd: float | None = None  # the cap that it states for all the campaign's runs
    scripted: bool = False  # whether its model is


def compute_bounds(plan: RunPlan) -> Bounds:
    trials = [_plan_trial(plan, it) for it in plan.trials(arrived=plan.used_tasks)]
    at_once = min(usable_parallelism(plan, plan.spec.parallelism), len(trials))
    agent_seconds = [it.most_seconds for it in trials]
    with_grading = [it.most_seconds + it.grading_limit_seconds for it in trials]

    def wall_seconds(durations: list[float]) -> float:
        # With External arrivals the stream comes first, and the isolated trials wait until it has ended.
        serial = int(plan.has_external_arrivals)
        return sum(durations[:serial]) + _makespan(((0, it) for it in durations[serial:]), at_once)

    def core_hours(durations: list[float]) -> float:
        return round(sum(it.cores * seconds for it, seconds in zip(trials, durations, strict=True)) / 3600, 3)

    usd, cost_bound = min(_cost_bounds(plan, trials), default=(None, _why_cost_is_unbounded(plan)))
    if scripted := bool(plan.spec.model and plan.spec.model.scripted):
        usd, cost_bound = (None, _ONLY_THE_JUDGE) if plan.spec.grading.judge else (0.0, _FREE)
    return Bounds(
        trials_at_once=at_once,
        most_seconds=wall_seconds(agent_seconds),
        most_seconds_with_grading=wall_seconds(with_grading),
        most_core_hours=core_hours(agent_seconds),
        most_core_hours_with_grading=core_hours(with_grading),
        most_usd=usd,
        cost_bound=cost_bound,
        trials=trials,
        preflight_tasks=sum(not why_unprovable(plan, it) for it in plan.used_tasks)
        if wants_preflight(plan.spec)
        else 0,
        campaign_usd=plan.spec.budget.campaign_usd if plan.spec.budget else None,
        scripted=scripted,
    )


def most_usd_together(runs: Iterable[Bounds]) -> float | None:
    """Return a bound on what runs cost together, or None if there is none.

    Of a campaign's caps the highest is the bound, since a lower one holds only until its run has ended.
    """
    by_campaign = defaultdict(list)
    for run in runs:
        by_campaign[run.campaign].append(run)
    total = 0.0
    for its_runs in by_campaign.values():
        cap = max((it.campaign_usd for it in its_runs if it.campaign_usd is not None), default=math.inf)
        total += min(cap, sum(math.inf if it.most_usd is None else it.most_usd for it in its_runs))
    return total if math.isfinite(total) else None


def _plan_trial(plan: RunPlan, trial: TrialSpec) -> PlannedTrial:
    tasks = plan.trial_tasks(trial)
    size = plan.sizes.reservation(trial.task) if trial.task else plan.machine.size
    return PlannedTrial(
        *(trial.setting, trial.attempt, trial.workload, trial.policy, trial.task),
        tasks=len(tasks),
        tasks_at_once=plan.sizes.max_tasks_at_once(trial.workload, trial.policy),
        cores=size.cores,
        time_limit_seconds=plan.time_limit(trial),
        most_seconds=_max_trial_seconds(plan, trial),
        grading_limit_seconds=sum(step.grader.timeout for task in tasks for step in plan.tasks[task].steps),
    )


def _max_trial_seconds(plan: RunPlan, trial: TrialSpec) -> float:
    """Return when the trial ends if each task runs until its own timeout or the trial's time limit."""
    limit = plan.time_limit(trial)
    # External arrivals may come at any time, and an agent or a user's code may keep a task waiting.
    may_hold = trial.policy and plan.policies[trial.policy].kind in (PolicyKind.AGENT, PolicyKind.CUSTOM)
    if may_hold or (trial.policy and plan.has_external_arrivals):
        return limit
    jobs = [
        (release.due, sum(step.timeout or limit for step in plan.tasks[release.task].steps))
        for release in sorted(plan.releases(trial), key=lambda it: it.due)
    ]
    return min(limit, _makespan(jobs, _guaranteed_slots(plan, trial)))


def _guaranteed_slots(plan: RunPlan, trial: TrialSpec) -> int:
    """Return how many tasks the trial is sure to run at once, whichever of its tasks are waiting."""
    if trial.policy is None:
        return 1
    policy, tasks = plan.policies[trial.policy], plan.trial_tasks(trial)
    if policy.kind not in (PolicyKind.FIXED, PolicyKind.UNBOUNDED):
        return 1
    slots = policy.slots or len(tasks)
    if plan.sizes.is_quota_stream(trial):
        machine = plan.machine.size
        for size in map(plan.sizes.reservation, tasks):
            slots = min(
                slots, machine.millicores // size.millicores, machine.memory_bytes // size.memory_bytes
            )
    return slots


def _makespan(jobs: Iterable[tuple[float, float]], slots: int) -> float:
    """Return when the last job ends, if each (release time, duration) in turn takes the first free slot.

    Shorter jobs never make this later, so upper bounds on the durations give an upper bound on the result.
    """
    free_at = [0.0] * slots
    for release, duration in jobs:
        heapq.heapreplace(free_at, max(free_at[0], release) + duration)
    return max(free_at)


def _why_cost_is_unbounded(plan: RunPlan) -> str:
    if plan.spec.model is None:
        return "there is no model"
    if plan.spec.model.prices is None:
        return "nothing bounds it; set model.prices and a budget"
    return "nothing bounds it; set budget.usd, budget.perTask.usd or budget.perTrial.usd"


def _cost_bounds(plan: RunPlan, trials: list[PlannedTrial]) -> Iterator[tuple[float, str]]:
    """Yield each upper bound on the cost in dollars, with the setting that it comes from."""
    budget, prices = plan.spec.budget or Budget(), plan.spec.model.prices if plan.spec.model else None
    if budget.usd is not None:
        yield budget.usd, "budget.usd"
    if budget.campaign_usd is not None:
        yield budget.campaign_usd, "budget.campaignUsd"
    for field, limits, count in (
        ("perTrial", budget.per_trial, len(trials)),
        # A manager may spend as much as all its tasks.
        (
            "perTask",
            budget.per_task,
            sum(it.tasks * (1 + plan.sizes.has_own_manager(it.policy)) for it in trials),
        ),
    ):
        if limits and limits.usd is not None:
            yield count * limits.usd, f"budget.{field}.usd"
        # A limit on tokens does not bound the provider's tool calls.
        if limits and limits.tokens and prices and not prices.provider_tool_call:
            highest_price = max(
                prices.input, prices.output, prices.cached_input or 0, prices.cache_write or 0
            )
            yield (
                round(count * limits.tokens * highest_price / 1e6, 2),
                f"budget.{field}.tokens at the highest price",
            )
