"""Clears away what a run has left behind, and in the end the run itself."""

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
from aos_operator.controller.pods.admission import NO_ROOM_IN_QUOTA
from aos_operator.controller.services import Services
from aos_operator.controller.trial.external_arrivals import TOO_LATE, refuse
from aos_operator.controller.trial.faults import why_unscheduled
from aos_operator.stream.terms import Setting, TaskPhase

MOST_KEPT = 5


def still_kept(ended_at: Mapping[str, float], keep: float, now: float, *, room_is_needed: bool) -> list[str]:
    """Of pods, by when their trial ended. None stays at the cost of a trial that is waiting for room."""
    in_time = sorted((pod for pod in ended_at if now < ended_at[pod] + keep), key=ended_at.__getitem__)
    return [] if room_is_needed else in_time[-MOST_KEPT:]


def ending_time(trial: Object) -> float:
    changes = (it["lastTransitionTime"] for it in trial["status"].get("conditions", []))
    return max((datetime.fromisoformat(it).timestamp() for it in changes), default=0.0)


class Aftercare:
    def __init__(self, services: Services, come_back: Callable[[Key, float], None]) -> None:
        self._services = services
        self._come_back = come_back
        self._caches = services.caches
        self._kube = services.kube

    async def expire(self, run: Object) -> None:
        if (ttl := run["spec"].get("ttlAfterFinished")) is not None:
            ended = datetime.fromisoformat(run["status"]["completionTime"]).timestamp()
            if (left := ended + parse_duration(ttl) - time.time()) > 0:
                self._come_back(key_of(run), left)
            else:
                await self._kube.delete(RUNS, key_of(run), uid=objects.uid_of(run))

    async def tidy(self, run: Object) -> None:
        """What no driver sees to: a pod whose creation outlasted its trial, an arrival with no stream."""
        key = key_of(run)
        await self._remove_pods(run)

        arrivals = self._caches.user_arrivals.of_run(key)
        if not (pending := [it for it in arrivals if it["status"]["phase"] == TaskPhase.PENDING]):
            return
        ended = (trial for trial in self._caches.trials_of(run) if phase_of(trial).is_final)
        processes = {workload["arrivals"]["process"] for workload in run["spec"].get("workloads", [])}
        if ArrivalProcess.EXTERNAL not in processes:
            why = f"run {key.name} has no workload with process: External"
        elif phase_of(run).is_final or any(trial["spec"]["setting"] == Setting.STREAM for trial in ended):
            why = TOO_LATE
        else:
            return
        for arrival in pending:
            await refuse(self._services, arrival, why)

    async def _remove_pods(self, run: Object) -> None:
        key, now, keep = key_of(run), time.time(), parse_duration(run["spec"].get("keepSandbox", "0s"))
        pods, trials = self._caches.pods.of_run(key), self._caches.trials.by_name(key)
        ended_at = {
            key_of(pod).name: ending_time(trial)
            for pod in pods
            if (trial := trials.get(pod["metadata"]["labels"][TRIAL_LABEL]))
            if phase_of(trial).is_final and is_owned_by(pod, trial) and is_owned_by(trial, run)
        }
        kept = []
        if keep and ended_at:
            reasons = (
                it["reason"]
                for one in self._caches.trials_of(run)
                for it in one["status"].get("conditions", [])
            )
            is_needed = any(map(why_unscheduled, pods)) or NO_ROOM_IN_QUOTA in reasons
            kept = still_kept(ended_at, keep, now, room_is_needed=is_needed)
        for name in ended_at.keys() - kept:
            await self._kube.delete(PODS, Key(key.namespace, name))
        if kept:
            self._come_back(key, ended_at[kept[0]] + keep - now)
