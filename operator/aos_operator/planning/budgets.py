"""Checks a run's budget, and works out what each pod may spend of it."""

from collections.abc import Iterator

from msgspec.structs import astuple

from aos_operator.api.endpoint import Budget
from aos_operator.api.problems import Problem
from aos_operator.planning.plan import RunPlan
from aos_operator.protocol.messages import Allowance
from aos_operator.stream.record import TrialRecord
from aos_operator.stream.spend import Limits, Spend, remaining
from aos_operator.stream.terms import CloseReason, Sharing


def usable_parallelism(plan: RunPlan, parallelism: int) -> int:
    """Lowers the parallelism until each agent has at least one request."""
    limit = plan.spec.model and plan.spec.model.max_concurrent_requests
    return min(parallelism, max(1, limit // plan.max_tasks_in_any_trial)) if limit else parallelism


def requests_per_task(plan: RunPlan, trials_at_once: int) -> int | None:
    limit = plan.spec.model and plan.spec.model.max_concurrent_requests
    return max(1, limit // trials_at_once // plan.max_tasks_in_any_trial) if limit else None


def budget_problems(plan: RunPlan, budget: Budget) -> Iterator[Problem]:
    judge = plan.spec.grading.judge
    if budget.usd is not None and judge and judge.prices is None:
        yield Problem("spec.budget.usd", "needs grading.judge.prices, since the judge is charged to it")
    yield from _shared_trial_limits(plan, budget)


def _shared_trial_limits(plan: RunPlan, budget: Budget) -> Iterator[Problem]:
    """Refuses a perTrial limit that a stream's tasks would share while each has all of it alone."""
    if not (budget.per_trial and _has_delta(plan)):
        return
    tasks = max(len(plan.task_ids(workload)) for workload in plan.workloads.values())
    per_task = budget.per_task.to_json() if budget.per_task else {}
    for name, limit in budget.per_trial.to_json().items():
        alone = min(limit, per_task.get(name, limit))
        if round(tasks * alone, 9) > limit:
            message = (
                f"a task may use {alone:g} alone, but a stream's {tasks} tasks would share {limit:g}, which"
                f" would bias the delta; remove it, and limit each task with budget.perTask.{name}"
            )
            yield Problem(f"spec.budget.perTrial.{name}", message)


def compute_allowance(
    plan: RunPlan, budget: Budget, run_spend: Spend, trials_at_once: int, record: TrialRecord, pod: str
) -> Allowance:
    """The limits are on the pod's own totals, so they hold while the operator is away.

    Of the run's money a pod gets only a slice, so that all pods together cannot pass budget.usd.
    """
    own, policy = record.pods[pod].spend, record.header.policy
    # An agent that manages the stream makes the requests of all its tasks.
    pooled = max(1, len(record.tasks)) if policy and policy.is_managed_by_agent else 1
    requests = requests_per_task(plan, trials_at_once)
    left = remaining(budget.run_limits, run_spend)
    run_limits = Limits()
    if left.nanodollars is not None:
        pods = trials_at_once * (plan.max_tasks_in_any_trial if plan.machine.sharing is Sharing.QUOTA else 1)
        run_limits = Limits(nanodollars=own.charged_nanodollars + max(1, left.nanodollars // pods))
    return Allowance(
        requests=requests and requests * pooled,
        task=budget.task_limits.times(pooled),
        trial=remaining(_trial_limits(plan, budget), record.spend - own),
        run=run_limits,
        is_run_used_up=left.used_up is not None,
        is_trial_used_up=record.closed is not None and record.closed.reason is CloseReason.BUDGET_EXHAUSTED,
    )


def _has_delta(plan: RunPlan) -> bool:
    return bool(plan.policies) and plan.spec.isolated.enabled


def _trial_limits(plan: RunPlan, budget: Budget) -> Limits:
    """In a run with a delta, perTask keeps a trial within perTrial, but for each task's last turn.

    Those last turns must not add up to cut a stream short, so only the limit of perTask is applied.
    """
    if not _has_delta(plan):
        return budget.trial_limits
    pairs = zip(astuple(budget.trial_limits), astuple(budget.task_limits), strict=True)
    return Limits(
        *(trial if task is None or (trial is not None and trial < task) else None for trial, task in pairs)
    )
