"""The most that a run can take, if every trial runs to its limit and none is tried again."""

import heapq
from collections.abc import Iterator

from msgspec import Struct

from aos_operator.api.endpoint import Budget
from aos_operator.api.trial import TrialSpec
from aos_operator.planning.budgets import usable_parallelism
from aos_operator.planning.plan import RunPlan
from aos_operator.stream.terms import Setting


class PlannedTrial(Struct, frozen=True, rename="camel"):
    setting: Setting
    attempt: int
    workload: str | None
    policy: str | None
    task: str | None
    tasks: int
    tasks_at_once: int  # the most that its policy and its machine allow
    cores: float
    time_limit_seconds: float
    grading_limit_seconds: float


class Bounds(Struct, frozen=True, rename="camel"):
    trials_at_once: int
    most_seconds: float
    most_seconds_with_grading: float
    most_core_hours: float
    most_core_hours_with_grading: float
    most_usd: float | None
    cost_bound: str  # what bounds it, or why nothing does
    trials: list[PlannedTrial]  # in running order


def compute_bounds(plan: RunPlan) -> Bounds:
    trials = [_planned(plan, it) for it in plan.trials("run", arrived=plan.used_tasks)]
    at_once = min(usable_parallelism(plan, plan.spec.parallelism), len(trials))
    working = [it.time_limit_seconds for it in trials]
    whole = [it.time_limit_seconds + it.grading_limit_seconds for it in trials]

    def core_hours(seconds: list[float]) -> float:
        return round(sum(it.cores * own for it, own in zip(trials, seconds, strict=True)) / 3600, 3)

    # With External arrivals, the isolated trials wait for the stream.
    apart = int(plan.is_external)
    spans = (sum(it[:apart]) + _makespan(it[apart:], at_once) for it in (working, whole))
    usd, why = min(_cost_bounds(plan, trials), default=(None, _why_cost_is_unbounded(plan)))
    return Bounds(at_once, next(spans), next(spans), core_hours(working), core_hours(whole), usd, why, trials)


def _planned(plan: RunPlan, trial: TrialSpec) -> PlannedTrial:
    tasks = plan.trial_tasks(trial)
    size = plan.sandbox_size(trial.task) if trial.task else plan.machine.size
    return PlannedTrial(
        *(trial.setting, trial.attempt, trial.workload, trial.policy, trial.task),
        tasks=len(tasks),
        tasks_at_once=plan.max_tasks_at_once(trial.workload, trial.policy),
        cores=size.cores,
        time_limit_seconds=plan.time_limit(trial),
        grading_limit_seconds=sum(step.grader.timeout for task in tasks for step in plan.tasks[task].steps),
    )


def _makespan(seconds: list[float], at_once: int) -> float:
    """Each trial starts when the first place is free. Shorter trials never make that later."""
    free_at = [0.0] * at_once
    for own in seconds:
        heapq.heapreplace(free_at, free_at[0] + own)
    return max(free_at)


def _why_cost_is_unbounded(plan: RunPlan) -> str:
    if plan.spec.model is None:
        return "there is no model"
    if plan.spec.model.prices is None:
        return "nothing bounds it; set model.prices and a budget"
    return "nothing bounds it; set budget.usd, budget.perTask.usd or budget.perTrial.usd"


def _cost_bounds(plan: RunPlan, trials: list[PlannedTrial]) -> Iterator[tuple[float, str]]:
    budget, prices = plan.spec.budget or Budget(), plan.spec.model.prices if plan.spec.model else None
    if budget.usd is not None:
        yield budget.usd, "budget.usd"
    for field, each, count in (
        ("perTrial", budget.per_trial, len(trials)),
        ("perTask", budget.per_task, sum(it.tasks for it in trials)),
    ):
        if each and each.usd is not None:
            yield count * each.usd, f"budget.{field}.usd"
        # A limit on tokens does not bound the provider's tool calls.
        if each and each.tokens and prices and not prices.provider_tool_call:
            dearest = max(prices.input, prices.output, prices.cached_input or 0, prices.cache_write or 0)
            yield round(count * each.tokens * dearest / 1e6, 2), f"budget.{field}.tokens at the highest price"
