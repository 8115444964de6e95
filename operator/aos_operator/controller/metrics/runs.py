"""Metrics of runs. They are computed from current state at each scrape, so none can go stale."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from prometheus_client import Metric
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from aos_operator.api.names import CAMPAIGN_LABEL
from aos_operator.api.scripted import model_label
from aos_operator.api.status import Phase, RunStatus
from aos_operator.controller.kube.objects import Key, Object
from aos_operator.controller.metrics.totals import RunTotals, Series
from aos_operator.scoring.tally import BUCKETS, SUM, Counts, Total
from aos_operator.stream.record import TrialRecord
from aos_operator.stream.terms import Setting, TaskPhase


class _Family(NamedTuple):
    name: str
    help_text: str
    label: str = ""  # the label that splits a counter into parts, if any


_GAUGES = {
    "aos_queue_depth": "Tasks released and not started, by trial",
    "aos_tasks_running": "Tasks started and not ended, by trial",
    "aos_core_utilisation_ratio": "The sandbox's CPU use over the machine's cores, by trial",
    "aos_memory_utilisation_ratio": "The sandbox's anonymous and shared memory over the machine's, by trial",
    "aos_score_points": "Mean reward, 0 to 100, by setting",
    "aos_run_info": "A run's campaign, agent and model, as labels of those names",
    "aos_run_phase": "By phase: 1 for the one that the run is in",
    "aos_run_trials": "The run's trials by state",
    "aos_run_tasks": "The run's task arrivals by state",
    "aos_run_budget_usd": "The cost at which the run is suspended",
    "aos_run_last_progress_timestamp_seconds": "When a trial of an unfinished run last journalled anything",
}
_TOTALS = {
    Total.IDLE: _Family("aos_idle_core_seconds", "Cores left idle while tasks waited"),
    Total.WAIT: _Family("aos_task_wait_seconds", "From a task's release to its start"),
    Total.FINISHED: _Family("aos_tasks_finished", "Tasks with a result, by outcome", "outcome"),
    Total.RETRIES: _Family("aos_trial_retries", "Invalid tries that were run again, by reason", "reason"),
    Total.REQUESTS: _Family(
        "aos_model_requests",
        "Requests through the gateway, by result: answered, throttled, failed (the endpoint's"
        " error) or refused (a bad request)",
        "result",
    ),
    Total.TOKENS: _Family(
        "aos_model_tokens",
        "Tokens as the endpoint counted them, by type: cached, input (the rest) or output",
        "type",
    ),
    Total.COST: _Family("aos_model_cost_usd", "What the budget was charged"),
    Total.QUEUED: _Family("aos_model_queued_seconds", "Time that requests waited in the gateway"),
    Total.LATENCY: _Family("aos_turn_latency_seconds", "From a request to the end of its answer"),
    Total.FIRST_TOKEN: _Family("aos_turn_time_to_first_token_seconds", "From a request to its first token"),
    Total.PER_TOKEN: _Family("aos_turn_time_per_output_token_seconds", "Between the tokens of an answer"),
}
# Values are rounded, since a float sum's last digits depend on its order, and a counter must never fall.
_DIGITS = {Total.COST: 9}
_DEFAULT_DIGITS = 4

_Sample = tuple[str, dict[str, str], float]


@dataclass
class _Run:
    totals: RunTotals = field(default_factory=RunTotals)
    samples: list[_Sample] = field(default_factory=list)
    has_ended: bool = False


class RunMetrics(Collector):
    def __init__(self) -> None:
        self._runs: dict[Key, _Run] = {}

    def totals(self, run: Key) -> RunTotals:
        return self._runs.setdefault(run, _Run()).totals

    def show(self, key: Key, run: Object, status: RunStatus) -> None:
        entry = self._runs.setdefault(key, _Run())
        entry.samples, entry.has_ended = list(_run_samples(run, status)), status.phase.is_final

    def forget(self, run: Key) -> None:
        self._runs.pop(run, None)

    def collect(self) -> Iterable[Metric]:
        gauges = {name: Metric(name, help_text, "gauge") for name, help_text in _GAUGES.items()}
        totals = {
            total: Metric(it.name, it.help_text, "histogram" if total in BUCKETS else "counter")
            for total, it in _TOTALS.items()
        }
        for key, run in self._runs.items():
            run_labels = {"namespace": key.namespace, "run": key.name}
            samples = [
                *run.samples,
                *(it for record in run.totals.records() for it in _trial_samples(record)),
            ]
            if not run.has_ended:
                samples.append(("aos_run_last_progress_timestamp_seconds", {}, run.totals.last_progress))
            for name, labels, value in samples:
                gauges[name].add_sample(name, run_labels | labels, value)
            for series, counts in run.totals.exported().items():
                for total, (suffix, labels, value) in _total_samples(counts):
                    rounded = round(value, _DIGITS.get(total, _DEFAULT_DIGITS))
                    totals[total].add_sample(
                        _TOTALS[total].name + suffix, run_labels | series._asdict() | labels, rounded
                    )
        return [*gauges.values(), *totals.values()]


def _run_samples(run: Object, status: RunStatus) -> Iterator[_Sample]:
    spec = run["spec"]
    about = {
        "campaign": run["metadata"].get("labels", {}).get(CAMPAIGN_LABEL, ""),
        "agent": spec["agent"]["kind"],
        "model": model_label(spec),
    }
    yield "aos_run_info", about, 1
    yield from (("aos_run_phase", {"phase": it.value}, it is status.phase) for it in Phase)
    if (usd := spec.get("budget", {}).get("usd")) is not None:
        yield "aos_run_budget_usd", {}, usd
    if it := status.progress:
        trials = {
            "pending": it.trials - it.trials_running - it.trials_finished,
            "running": it.trials_running,
            "succeeded": it.trials_finished - it.trials_lost - it.trials_cancelled,
            "cancelled": it.trials_cancelled,
            "lost": it.trials_lost,
        }
        tasks = {"finished": it.tasks_finished, "unfinished": it.tasks - it.tasks_finished}
        yield from (("aos_run_trials", {"state": state}, count) for state, count in trials.items())
        yield from (("aos_run_tasks", {"state": state}, count) for state, count in tasks.items())
    for row in status.results:
        for setting, score in ((Setting.ISOLATED, row.isolated_score), (Setting.STREAM, row.stream_score)):
            if score is not None:
                labels = Series(row.policy or "", row.tier)._asdict() | {"setting": setting.value}
                yield "aos_score_points", labels, score


def _trial_samples(record: TrialRecord) -> Iterator[_Sample]:
    header = record.header
    labels, size = Series.of(header)._asdict() | {"trial": header.trial}, header.machine.size
    yield "aos_queue_depth", labels, record.phases[TaskPhase.QUEUED]
    yield "aos_tasks_running", labels, record.phases[TaskPhase.RUNNING]
    if record.is_measured:
        yield "aos_core_utilisation_ratio", labels, record.usage.cores / size.cores
        yield "aos_memory_utilisation_ratio", labels, record.usage.memory_bytes / size.memory_bytes


def _total_samples(counts: Counts) -> Iterator[tuple[Total, _Sample]]:
    for (total, part), amount in counts.items():
        if total not in BUCKETS:
            label = _TOTALS[total].label
            yield total, ("_total", {label: str(part)} if label else {}, amount)
        elif part == SUM:
            below = 0.0
            for bound in BUCKETS[total]:
                below += counts.get((total, str(bound)), 0)
                yield total, ("_bucket", {"le": floatToGoString(bound)}, below)
            yield total, ("_count", {}, below)
            yield total, ("_sum", {}, amount)
