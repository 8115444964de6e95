"""Divides model.maxConcurrentRequests so that a task has as many requests alone as in any stream.

The share depends on how many agents may run at once, not on how many happen to. So no trial is faster for
having been scheduled last, and a new one need not wait for the others to give some back.
"""

from aos_operator.planning.plan import RunPlan


def usable_parallelism(plan: RunPlan, parallelism: int) -> int:
    """Lowers the parallelism until each agent has at least one request."""
    limit = plan.spec.model and plan.spec.model.max_concurrent_requests
    return min(parallelism, max(1, limit // plan.max_tasks_in_any_trial)) if limit else parallelism


def requests_per_task(plan: RunPlan, trials_at_once: int) -> int | None:
    limit = plan.spec.model and plan.spec.model.max_concurrent_requests
    return max(1, limit // trials_at_once // plan.max_tasks_in_any_trial) if limit else None
