"""Cleans up after a run: leftover pods, TaskArrivals that can never run, and the run itself after its TTL."""

import time
from collections.abc import Callable, Mapping
from datetime import datetime

from aos_operator.api.names import TRIAL_LABEL
from aos_operator.api.units import parse_duration
from aos_operator.api.workload import ArrivalProcess
from aos_operator.controller.kube import objects
from aos_operator.controller.kube.objects import (
    PODS,
    RUNS,
    Key,
    Object,
    is_owned_by,
    key_of,
    phase_of,
)
from aos_operator.controller.pods.admission import QUOTA_FULL
from aos_operator.controller.services import Services
from aos_operator.controller.trial.external_arrivals import TOO_LATE, reject_arrival
from aos_operator.controller.trial.faults import unscheduled_reason
from aos_operator.stream.terms import Setting, TaskPhase

MAX_KEPT_PODS = 5


def pods_to_keep(
    ended_at: Mapping[str, float], keep_seconds: float, now: float, *, is_capacity_needed: bool
) -> list[str]:
    """Returns the pods that spec.keepSandbox still keeps, oldest first, given when each one's trial ended.

    None is kept while another trial waits for capacity.
    """
    in_time = sorted(
        (pod for pod in ended_at if now < ended_at[pod] + keep_seconds), key=ended_at.__getitem__
    )
    return [] if is_capacity_needed else in_time[-MAX_KEPT_PODS:]


def ending_time(trial: Object) -> float:
    """Returns when a finished trial ended, as a Unix time."""
    changes = (it["lastTransitionTime"] for it in trial["status"].get("conditions", []))
    return max((datetime.fromisoformat(it).timestamp() for it in changes), default=0.0)


class GarbageCollector:
    def __init__(self, services: Services, requeue_after: Callable[[Key, float], None]) -> None:
        self._services = services
        self._requeue_after = requeue_after
        self._caches = services.caches
        self._kube = services.kube

    async def delete_if_expired(self, run: Object) -> None:
        """Deletes a finished run once spec.ttlAfterFinished has passed."""
        if (ttl := run["spec"].get("ttlAfterFinished")) is not None:
            ended = datetime.fromisoformat(run["status"]["completionTime"]).timestamp()
            if (remaining := ended + parse_duration(ttl) - time.time()) > 0:
                self._requeue_after(key_of(run), remaining)
            else:
                await self._kube.delete(RUNS, key_of(run), uid=objects.uid_of(run))

    async def clean_up(self, run: Object) -> None:
        """Handles what no driver does: pods of finished trials, and TaskArrivals with no stream to join."""
        key = key_of(run)
        await self._remove_pods(run)

        arrivals = self._caches.user_arrivals.of_run(key)
        if not (pending := [it for it in arrivals if it["status"]["phase"] == TaskPhase.PENDING]):
            return
        ended = (trial for trial in self._caches.trials_of(run) if phase_of(trial).is_final)
        processes = {workload["arrivals"]["process"] for workload in run["spec"].get("workloads", [])}
        if ArrivalProcess.EXTERNAL not in processes:
            reason = f"run {key.name} has no workload with process: External"
        elif phase_of(run).is_final or any(trial["spec"]["setting"] == Setting.STREAM for trial in ended):
            reason = TOO_LATE
        else:
            return
        for arrival in pending:
            await reject_arrival(self._services, arrival, reason)

    async def _remove_pods(self, run: Object) -> None:
        key, now, keep_seconds = (
            key_of(run),
            time.time(),
            parse_duration(run["spec"].get("keepSandbox", "0s")),
        )
        pods, trials = self._caches.pods.of_run(key), self._caches.trials.by_name(key)
        ended_at = {
            key_of(pod).name: ending_time(trial)
            for pod in pods
            if (trial := trials.get(pod["metadata"]["labels"][TRIAL_LABEL]))
            if phase_of(trial).is_final and is_owned_by(pod, trial) and is_owned_by(trial, run)
        }
        kept = []
        if keep_seconds and ended_at:
            reasons = (
                it["reason"]
                for one in self._caches.trials_of(run)
                for it in one["status"].get("conditions", [])
            )
            is_needed = any(map(unscheduled_reason, pods)) or QUOTA_FULL in reasons
            kept = pods_to_keep(ended_at, keep_seconds, now, is_capacity_needed=is_needed)
        for name in ended_at.keys() - kept:
            await self._kube.delete(PODS, Key(key.namespace, name))
        if kept:
            self._requeue_after(key, ended_at[kept[0]] + keep_seconds - now)
