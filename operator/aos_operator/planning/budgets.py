"""Validates a run's budget, and divides its money and its concurrent requests among its pods."""

from collections.abc import Iterator, Mapping

from msgspec.structs import astuple, replace

from aos_operator.api.endpoint import Budget
from aos_operator.api.names import CAMPAIGN_LABEL
from aos_operator.api.problems import Problem
from aos_operator.api.run import RunSpec
from aos_operator.planning.plan import RunPlan
from aos_operator.protocol.messages import AgentAllowance, Allowance
from aos_operator.stream.record import TrialRecord
from aos_operator.stream.spend import Funds, Limits, Spend, remaining
from aos_operator.stream.terms import CloseReason, Sharing


def usable_parallelism(plan: RunPlan, parallelism: int) -> int:
    """Lower the parallelism until model.maxConcurrentRequests leaves each agent at least one request."""
    limit = plan.spec.model and plan.spec.model.max_concurrent_requests
    return min(parallelism, max(1, limit // plan.sizes.max_tasks_in_any_trial)) if limit else parallelism


def requests_per_task(plan: RunPlan, trials_at_once: int) -> int | None:
    """Divide model.maxConcurrentRequests so that a task has as many requests alone as in any stream.

    The share depends on how many agents may run at once, not on how many are running. So a trial is no
    faster for being scheduled last, and a new trial need not wait for others to return requests.
    """
    limit = plan.spec.model and plan.spec.model.max_concurrent_requests
    return max(1, limit // trials_at_once // plan.sizes.max_tasks_in_any_trial) if limit else None


def budget_problems(plan: RunPlan, budget: Budget) -> Iterator[Problem]:
    judge = plan.spec.grading.judge
    for name, usd in (("usd", budget.usd), ("campaignUsd", budget.campaign_usd)):
        if usd is not None and judge and judge.prices is None:
            yield Problem(
                f"spec.budget.{name}", "needs grading.judge.prices, since the judge is charged to it"
            )
    yield from _per_trial_problems(plan, budget)


def campaign_problems(spec: RunSpec, budget: Budget, campaign: str, *, is_capped: bool) -> Iterator[Problem]:
    """Reject a cap with no campaign to hold, and a run whose cost its campaign's cap could not count."""
    if budget.campaign_usd is not None and not campaign:
        message = f"needs the label {CAMPAIGN_LABEL}, which names the campaign; add it to metadata.labels"
        yield Problem("spec.budget.campaignUsd", message)
    for field, endpoint in (("model", spec.model), ("grading.judge", spec.grading.judge)):
        if is_capped and endpoint and endpoint.prices is None:
            message = (
                f"is needed, since campaign {campaign} has a budget.campaignUsd; create the run with prices,"
                f" which may be 0, or remove its label {CAMPAIGN_LABEL}"
            )
            yield Problem(f"spec.{field}.prices", message)


def campaign_warnings(campaign: str, runs: Mapping[str, RunSpec]) -> Iterator[str]:
    """Yield what would surprise whoever starts these runs of one campaign. They are given by name."""
    budgets = {name: it.budget or Budget() for name, it in runs.items()}
    caps = sorted((it.campaign_usd, name) for name, it in budgets.items() if it.campaign_usd is not None)
    if caps and caps[0][0] != caps[-1][0]:
        yield (
            f"the runs of campaign {campaign} state different caps; the {caps[0][0]:,.10g} USD of"
            f" {caps[0][1]} holds for all of them until that run has ended"
        )
    for name, spec in runs.items():
        for problem in campaign_problems(spec, budgets[name], campaign, is_capped=bool(caps)):
            yield f"run {name} would be suspended: {problem}"


def _per_trial_problems(plan: RunPlan, budget: Budget) -> Iterator[Problem]:
    """Reject a perTrial limit that a stream's tasks would have to share, while each has all of it alone."""
    if not (budget.per_trial and _has_delta(plan)):
        return
    tasks = max(len(plan.task_ids(workload)) for workload in plan.workloads.values())
    # A manager that starts other agents may spend as much as they all do.
    tasks *= 2 if any(map(plan.sizes.has_own_manager, plan.policies)) else 1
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
    plan: RunPlan,
    budget: Budget,
    run_spend: Spend,
    trials_at_once: int,
    record: TrialRecord,
    pod: str,
    campaign: Funds | None = None,
) -> Allowance:
    """Return what one pod may spend.

    The limits apply to the pod's own totals, so the proctor can enforce them while the operator is down. A
    pod gets only a share of the money that its run and its campaign have left, so that all pods together
    cannot exceed budget.usd or budget.campaignUsd.
    """
    pod_spend, requests = record.pods[pod].spend, requests_per_task(plan, trials_at_once)
    # A manager makes the requests of all its tasks, except on a Pod machine, where each has its solver.
    tasks = max(1, len(record.tasks))
    manager_requests = requests and requests * (1 if plan.machine.sharing is Sharing.POD else tasks)
    funds = [campaign] if campaign else []
    if (left := remaining(budget.run_limits, run_spend).nanodollars) is not None:
        pods = trials_at_once * (
            plan.sizes.max_tasks_in_any_trial if plan.machine.sharing is Sharing.QUOTA else 1
        )
        funds.append(Funds("budget.usd", left, pods))
    allowance = Allowance(
        solver=AgentAllowance(requests, budget.task_limits),
        manager=AgentAllowance(manager_requests, budget.task_limits.times(tasks)),
        trial=remaining(_trial_limits(plan, budget), record.spend - pod_spend),
        is_trial_used_up=record.closed is not None and record.closed.reason is CloseReason.BUDGET_EXHAUSTED,
    )
    if not funds:
        return allowance
    tightest = min(funds, key=lambda it: (it.nanodollars > 0, it.slice))
    return replace(
        allowance,
        run=Limits(nanodollars=pod_spend.charged_nanodollars + max(1, tightest.slice)),
        run_field=tightest.field,
        is_run_used_up=tightest.nanodollars <= 0,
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
