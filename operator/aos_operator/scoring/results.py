"""A run's results: a row per tier and policy, by the AOS-Bench rule.

Each figure is a mean within a workload, over its tasks and attempts, and then a mean over the tier's
workloads, so a long workload weighs no more than a short one.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean, median
from typing import NamedTuple

from aos_operator.api.run_status import Result
from aos_operator.scoring.summary import TaskResult, TrialSummary
from aos_operator.stream.terms import Setting


class ScoredWorkload(NamedTuple):
    name: str
    tier: str
    tasks: Sequence[str]


@dataclass(frozen=True)
class Comparison:
    """What a run sets side by side."""

    workloads: Sequence[ScoredWorkload]
    policies: Sequence[str]  # empty if the run is isolated only
    isolated: bool
    attempts: int


class _Pair(NamedTuple):
    """One task and attempt in both settings. A side is None if the run leaves that setting out."""

    workload: str
    isolated: TaskResult | None
    stream: TaskResult | None

    @property
    def sides(self) -> list[TaskResult]:
        return [side for side in (self.isolated, self.stream) if side is not None]


def results(comparison: Comparison, trials: Iterable[TrialSummary]) -> list[Result]:
    """Scores what has finished so far. A task counts once all of its settings have."""
    finished = _Finished(comparison, trials)
    tiers: dict[str, list[ScoredWorkload]] = defaultdict(list)
    for workload in comparison.workloads:
        tiers[workload.tier].append(workload)
    return [
        _row(
            tier, policy, list(finished.pairs(workloads, policy)), finished.waiting_seconds(workloads, policy)
        )
        for tier, workloads in tiers.items()
        for policy in comparison.policies or [""]
    ]


class _Finished:
    def __init__(self, comparison: Comparison, trials: Iterable[TrialSummary]) -> None:
        self._comparison = comparison
        self._alone: dict[tuple[str, int], TaskResult] = {}
        self._streams: dict[tuple[str, str], list[TrialSummary]] = defaultdict(list)
        for trial in trials:
            if trial.setting is Setting.STREAM:
                self._streams[trial.workload, trial.policy].append(trial)
            else:
                self._alone |= {(task, trial.attempt): result for task, result in trial.tasks.items()}

    def pairs(self, workloads: Sequence[ScoredWorkload], policy: str) -> Iterator[_Pair]:
        for workload in workloads:
            for task, attempt, in_stream in self._candidates(workload, policy):
                alone = self._alone.get((task, attempt))
                if alone is not None or not self._comparison.isolated:
                    yield _Pair(workload.name, alone, in_stream)

    def waiting_seconds(self, workloads: Sequence[ScoredWorkload], policy: str) -> Counter[int]:
        streams = (trial for workload in workloads for trial in self._streams[workload.name, policy])
        return sum((trial.waiting_seconds for trial in streams), Counter())

    def _candidates(self, workload: ScoredWorkload, policy: str) -> list[tuple[str, int, TaskResult | None]]:
        if not policy:
            attempts = range(1, self._comparison.attempts + 1)
            return [(task, attempt, None) for task in workload.tasks for attempt in attempts]
        streams = self._streams[workload.name, policy]
        return [(task, trial.attempt, result) for trial in streams for task, result in trial.tasks.items()]


def _row(tier: str, policy: str, pairs: Sequence[_Pair], waiting_seconds: Counter[int]) -> Result:
    scored = [pair for pair in pairs if all(side.credit is not None for side in pair.sides)]
    alone = [(pair.workload, pair.isolated) for pair in scored if pair.isolated is not None]
    in_stream = [(pair.workload, pair.stream) for pair in scored if pair.stream is not None]
    isolated_score, stream_score = _points(alone, _credit), _points(in_stream, _credit)
    delta = None if isolated_score is None or stream_score is None else stream_score - isolated_score
    return Result(
        tier=tier,
        policy=policy or None,
        isolated_score=_rounded(isolated_score),
        stream_score=_rounded(stream_score),
        delta=_rounded(delta),
        isolated_pass_rate=_rounded(_points(alone, _passed)),
        stream_pass_rate=_rounded(_points(in_stream, _passed)),
        never_started_percent=_rounded(_points(in_stream, lambda result: not result.started)),
        cpu_while_waiting_percent=_rounded(
            median(waiting_seconds.elements()) / 10 if waiting_seconds else None
        ),
        scored=len(scored),
        left_out=len(pairs) - len(scored),
        grader_errors=sum(side.grader_error for pair in scored for side in pair.sides),
    )


def _points(results: Iterable[tuple[str, TaskResult]], value: Callable[[TaskResult], float]) -> float | None:
    by_workload: dict[str, list[float]] = defaultdict(list)
    for workload, result in results:
        by_workload[workload].append(value(result))
    return 100 * fmean(map(fmean, by_workload.values())) if by_workload else None


def _credit(result: TaskResult) -> float:
    return result.credit or 0.0


def _passed(result: TaskResult) -> float:
    return result.credit == 1


def _rounded(points: float | None) -> float | None:
    # Adding 0.0 turns a negative zero into a plain one.
    return None if points is None else round(points, 2) + 0.0
