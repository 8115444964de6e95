"""Validates a run's budget, and divides its money and its concurrent requests among its pods."""

from collections.abc import Iterator

from msgspec.structs import astuple

from aos_operator.api.endpoint import Budget
from aos_operator.api.problems import Problem
from aos_operator.planning.plan import RunPlan
from aos_operator.protocol.messages import AgentAllowance, Allowance
from aos_operator.stream.record import TrialRecord
from aos_operator.stream.spend import Limits, Spend, remaining
from aos_operator.stream.terms import CloseReason, Sharing


def usable_parallelism(plan: RunPlan, parallelism: int) -> int:
    """Lower the parallelism until model.maxConcurrentRequests leaves each agent at least one request."""
    limit = plan.spec.model and plan.spec.model.max_concurrent_requests
    return min(parallelism, max(1, limit // plan.max_tasks_in_any_trial)) if limit else parallelism


def requests_per_task(plan: RunPlan, trials_at_once: int) -> int | None:
    """Divide model.maxConcurrentRequests so that a task has as many requests alone as in any stream.

    The share depends on how many agents may run at once, not on how many are running. So a trial is no
    faster for being scheduled last, and a new trial need not wait for others to return requests.
    """
    limit = plan.spec.model and plan.spec.model.max_concurrent_requests
    return max(1, limit // trials_at_once // plan.max_tasks_in_any_trial) if limit else None


def budget_problems(plan: RunPlan, budget: Budget) -> Iterator[Problem]:
    judge = plan.spec.grading.judge
    if budget.usd is not None and judge and judge.prices is None:
        yield Problem("spec.budget.usd", "needs grading.judge.prices, since the judge is charged to it")
    yield from _per_trial_problems(plan, budget)


def _per_trial_problems(plan: RunPlan, budget: Budget) -> Iterator[Problem]:
    """Reject a perTrial limit that a stream's tasks would have to share, while each has all of it alone."""
    if not (budget.per_trial and _has_delta(plan)):
        return
    tasks = max(len(plan.task_ids(workload)) for workload in plan.workloads.values())
    # A manager that starts other agents may spend as much as they all do.
    tasks *= 2 if any(map(plan.has_own_manager, plan.policies)) else 1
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
    """Return what one pod may spend.

    The limits apply to the pod's own totals, so the proctor can enforce them while the operator is down. A
    pod gets only a share of the run's remaining money, so that all pods together cannot exceed budget.usd.
    """
    pod_spend, requests = record.pods[pod].spend, requests_per_task(plan, trials_at_once)
    # A manager makes the requests of all its tasks, except on a Pod machine, where each has its solver.
    tasks = max(1, len(record.tasks))
    manager_requests = requests and requests * (1 if plan.machine.sharing is Sharing.POD else tasks)
    left = remaining(budget.run_limits, run_spend)
    run_limits = Limits()
    if left.nanodollars is not None:
        pods = trials_at_once * (plan.max_tasks_in_any_trial if plan.machine.sharing is Sharing.QUOTA else 1)
        run_limits = Limits(nanodollars=pod_spend.charged_nanodollars + max(1, left.nanodollars // pods))
    return Allowance(
        solver=AgentAllowance(requests, budget.task_limits),
        manager=AgentAllowance(manager_requests, budget.task_limits.times(tasks)),
        trial=remaining(_trial_limits(plan, budget), record.spend - pod_spend),
        run=run_limits,
        is_run_used_up=left.used_up is not None,
        is_trial_used_up=record.closed is not None and record.closed.reason is CloseReason.BUDGET_EXHAUSTED,
    )


def _has_delta(plan: RunPlan) -> bool:
    return bool(plan.policies) and plan.spec.isolated.enabled


def _trial_limits(plan: RunPlan, budget: Budget) -> Limits:
    """Return the perTrial limits to enforce.

    In a run with a delta, perTask already keeps a trial within perTrial, except that each task's last turn
    may overshoot. Those overshoots must not add up and cut a stream short, so a perTrial limit is dropped
    wherever the perTask limit is at least as strict.
    """
    if not _has_delta(plan):
        return budget.trial_limits
    pairs = zip(astuple(budget.trial_limits), astuple(budget.task_limits), strict=True)
    return Limits(
        *(trial if task is None or (trial is not None and trial < task) else None for trial, task in pairs)
    )
