"""Whether a run may take an earlier one's trials in place of running them. They must have been alike."""

from collections.abc import Iterator
from typing import Any

from aos_operator.api.endpoint import Budget
from aos_operator.api.problems import Problem
from aos_operator.planning.plan import RunPlan
from aos_operator.stream.terms import Setting

RETRY_OF, ISOLATED_FROM = "retryOf", "isolated.from"
SETTINGS_TAKEN = {RETRY_OF: tuple(Setting), ISOLATED_FROM: (Setting.ISOLATED,)}


def reuse_problems(plan: RunPlan, earlier: RunPlan, field: str) -> Iterator[Problem]:
    if field == RETRY_OF and plan.is_external:
        yield Problem(f"spec.{field}", "External arrivals cannot be played again; start a new run")
    if field == RETRY_OF and plan.spec.attempts < earlier.spec.attempts:
        yield Problem("spec.attempts", f"must be at least the {earlier.spec.attempts} of the run of {field}")
    ours, theirs = _conditions(plan, field), _conditions(earlier, field)
    for name in ours:
        if ours[name] != theirs[name]:
            yield Problem(f"spec.{name}", f"must be as in the run of {field}")
    shared = sorted(set(plan.used_tasks) & set(earlier.used_tasks))
    if not shared or (field == ISOLATED_FROM and not earlier.spec.isolated.enabled):
        yield Problem(
            f"spec.{field}", "that run has no trial of any of these tasks; name another, or remove it"
        )
    for task in shared:
        if (plan.tasks[task], plan.reach(task)) != (earlier.tasks[task], earlier.reach(task)):
            yield Problem("spec.suite", f"task {task!r}, or its network, is not as in the run of {field}")
    if any(
        plan.allows_provider_tools(task) != earlier.allows_provider_tools(task)
        for task in shared
        if plan.reach(task) == earlier.reach(task) and plan.spec.model and earlier.spec.model
    ):
        message = f"decides whether the provider's tools are allowed, which must be as in the run of {field}"
        yield Problem("spec.model.prices.providerToolCall", message)


def _conditions(plan: RunPlan, field: str) -> dict[str, Any]:
    """Where a model is served from and where pods are placed may change, so that a fault can be mended."""
    spec = plan.spec
    budget = spec.budget or Budget()
    limits_dollars = any(it and it.usd is not None for it in (budget.per_task, budget.per_trial))
    conditions = {
        "agent": spec.agent,
        "model": spec.model
        and (spec.model.name, spec.model.api, spec.model.serving, spec.model.max_lost_percent),
        "model.prices": spec.model.prices if spec.model and limits_dollars else None,
        "budget.perTask": budget.per_task,
        "budget.perTrial": budget.per_trial,
        "machine": (plan.machine, spec.machine.storage),
        "grading": spec.grading.model_copy(update={"judge": None}),
        "grading.judge": spec.grading.judge and spec.grading.judge.name,
        "network.mode": spec.network.mode,
        "suite.data": spec.suite.data,
        "isolated.timeLimit": spec.isolated.time_limit,
        "seed": spec.seed if field == RETRY_OF or spec.agent.pause else None,
    }
    streams = {
        "workloads": plan.workloads,
        "policies": plan.policies,
        "suite.select": plan.used_tasks,
        "scoring": spec.scoring,
        "isolated.enabled": spec.isolated.enabled,
    }
    return conditions | (streams if field == RETRY_OF else {})
