"""Divides model.maxConcurrentRequests.

A trial's share is fixed by how many may run at once, not by how many happen to. So no trial is faster
for having been scheduled last, and a new one need not wait for the others to give some back.
"""

from aos_operator.api.trial import TrialSpec
from aos_operator.planning.plan import RunPlan


def usable_parallelism(plan: RunPlan, parallelism: int) -> int:
    """Each pod needs at least one request."""
    limit = plan.spec.model and plan.spec.model.max_concurrent_requests
    return min(parallelism, max(1, limit // plan.most_pods_in_any_trial)) if limit else parallelism


def requests_per_pod(plan: RunPlan, trial: TrialSpec, trials_at_once: int) -> int | None:
    limit = plan.spec.model and plan.spec.model.max_concurrent_requests
    return max(1, limit // trials_at_once // plan.most_pods(trial.workload, trial.policy)) if limit else None
