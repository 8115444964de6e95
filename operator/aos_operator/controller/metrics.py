"""The Prometheus metrics. No label ever holds a task id, so their number stays bounded."""

from collections.abc import Iterable
from typing import NamedTuple

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from aos_operator.api.arrival import ArrivalStatus
from aos_operator.api.run_status import Result
from aos_operator.controller.kube.objects import Key
from aos_operator.stream.record import TrialRecord
from aos_operator.stream.terms import Setting, TaskPhase

# From a pod's start-up to the paper's longest time limit.
_WAIT_BUCKETS = (0.1, 1, 5, 15, 30, 60, 120, 300, 600, 1200, 1800, 3600, 7200, 14400, 21600)


class Series(NamedTuple):
    """Policy and tier are empty for an isolated trial, which Prometheus reads as no label."""

    namespace: str
    run: str
    policy: str
    tier: str


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        labels = Series._fields

        def per_trial(name: str, meaning: str) -> Gauge:
            return Gauge(name, meaning, (*labels, "trial"), registry=registry)

        self._queue_depth = per_trial("aos_queue_depth", "Tasks released and not started")
        self._running = per_trial("aos_tasks_running", "Tasks started and not ended")
        self._cores = per_trial("aos_core_utilisation_ratio", "Measured CPU use over the machine's cores")
        self._memory = per_trial(
            "aos_memory_utilisation_ratio", "Measured memory use over the machine's memory"
        )
        self._idle = Counter(
            "aos_idle_core_seconds", "Cores left idle while tasks waited", labels, registry=registry
        )
        self._waits = Histogram(
            "aos_task_wait_seconds",
            "From a task's release to its start",
            labels,
            buckets=_WAIT_BUCKETS,
            registry=registry,
        )
        self._finished = Counter(
            "aos_tasks_finished", "Tasks with a result", (*labels, "outcome"), registry=registry
        )
        self._score = Gauge(
            "aos_score_points", "Mean reward, 0 to 100", (*labels, "setting"), registry=registry
        )
        self._per_trial = (self._queue_depth, self._running, self._cores, self._memory)

    def show_trial(self, series: Series, record: TrialRecord) -> None:
        labels, size = (*series, record.header.trial), record.header.machine.size
        self._queue_depth.labels(*labels).set(record.phases[TaskPhase.QUEUED])
        self._running.labels(*labels).set(record.phases[TaskPhase.RUNNING])
        if record.is_measured:
            self._cores.labels(*labels).set(record.usage.cores / size.cores)
            self._memory.labels(*labels).set(record.usage.memory_bytes / size.memory_bytes)

    def count_idle(self, series: Series, core_seconds: float) -> None:
        self._idle.labels(*series).inc(core_seconds)

    def count_change(self, series: Series, before: ArrivalStatus, after: ArrivalStatus) -> None:
        if before.started_seconds is None and after.started_seconds is not None:
            self._waits.labels(*series).observe(
                max(0.0, after.started_seconds - (after.released_seconds or 0.0))
            )
        if before.phase is not TaskPhase.FINISHED and after.phase is TaskPhase.FINISHED:
            self._finished.labels(*series, after.outcome).inc()

    def show_scores(self, run: Key, results: Iterable[Result]) -> None:
        for row in results:
            for setting, score in (
                (Setting.ISOLATED, row.isolated_score),
                (Setting.STREAM, row.stream_score),
            ):
                if score is not None:
                    self._score.labels(*run, row.policy or "", row.tier, setting).set(score)

    def forget_trial(self, series: Series, trial: str) -> None:
        for gauge in self._per_trial:
            gauge.remove(*series, trial)

    def forget_run(self, run: Key) -> None:
        for metric in (*self._per_trial, self._idle, self._waits, self._finished, self._score):
            metric.remove_by_labels({"namespace": run.namespace, "run": run.name})
