"""Pairs each task's stream result with its isolated result, and averages pairs by AOS-Bench's rule.

A figure is first averaged over a workload's tasks and attempts, and then over the workloads, so a long
workload weighs no more than a short one. Within a replay's workload, the average is over turns.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import NamedTuple

from aos_operator.scoring.summary import TaskResult, TrialSummary
from aos_operator.stream.design import Design, DesignedWorkload
from aos_operator.stream.terms import Setting


class Pair(NamedTuple):
    """One task and attempt in both settings. A side is None if the run does not have that setting."""

    workload: str
    task: str
    attempt: int
    isolated: TaskResult | None
    stream: TaskResult | None
    weight: int = 1  # within its workload
    original: str = ""  # in a replay: the conversation that it repeats, or else its own id

    @property
    def task_alone(self) -> str:
        """The task of its isolated trial."""
        return self.original or self.task

    @property
    def key(self) -> tuple[str, str, int]:
        return self.workload, self.task, self.attempt

    @property
    def sides(self) -> list[TaskResult]:
        return [side for side in (self.isolated, self.stream) if side is not None]

    @property
    def is_whole(self) -> bool:
        """Whether it lost neither side to a fault."""
        alone, in_stream = self.isolated, self.stream
        return (alone is None or alone.credit is not None) and (
            in_stream is None or in_stream.credit is not None
        )


# Gives one number for a pair, usually a reward from 0 to 1.
Value = Callable[[Pair], float]


@dataclass(frozen=True)
class Group:
    """The pairs behind one row of results: one tier under one policy."""

    tier: str
    policy: str  # empty if the run is isolated only
    pairs: Sequence[Pair]
    excluded: Collection[str]  # the task ids that scoring.exclude matches
    streams: Sequence[TrialSummary] = ()  # the stream trials with at least one scored task
    cycle: int | None = None  # as in Design
    is_replay: bool = False

    @cached_property
    def included(self) -> list[Pair]:
        return [pair for pair in self.pairs if pair.task not in self.excluded]

    @cached_property
    def scored(self) -> list[Pair]:
        """The included pairs that lost neither side to a fault."""
        return [pair for pair in self.included if pair.is_whole]

    @property
    def has_isolated(self) -> bool:
        return bool(self.scored) and self.scored[0].isolated is not None

    @property
    def has_stream(self) -> bool:
        return bool(self.scored) and self.scored[0].stream is not None


def build_groups(design: Design, trials: Iterable[TrialSummary]) -> list[Group]:
    """Groups the finished trials into rows. A pair appears once both of its trials have finished.

    A recorded conversation that has no turn to score makes no pair.
    """
    isolated: dict[tuple[str, int], TaskResult] = {}
    streams: dict[tuple[str, str], list[TrialSummary]] = defaultdict(list)
    for trial in sorted(trials, key=lambda it: it.attempt):
        if trial.setting is Setting.STREAM:
            streams[trial.workload, trial.policy].append(trial)
        else:
            isolated.update(((task, trial.attempt), result) for task, result in trial.tasks.items())
    tiers: dict[str, list[DesignedWorkload]] = defaultdict(list)
    for workload in design.workloads:
        tiers[workload.tier].append(workload)

    def candidates(workload: DesignedWorkload, policy: str) -> Iterator[tuple[str, int, TaskResult | None]]:
        if not policy:
            yield from ((task, n + 1, None) for n in range(design.attempts) for task in workload.tasks)
        for trial in streams[workload.name, policy]:
            yield from ((task, trial.attempt, result) for task, result in trial.tasks.items())

    def group(tier: str, policy: str) -> Group:
        pairs = [
            Pair(workload.name, task, attempt, alone, in_stream, weight, original)
            for workload in tiers[tier]
            for task, attempt, in_stream in candidates(workload, policy)
            if (alone := isolated.get((original := design.original(task), attempt))) or not design.isolated
            if (weight := design.weight(task))
        ]
        scored_streams = [
            it for workload in tiers[tier] for it in streams[workload.name, policy] if it.has_scored_task
        ]
        return Group(tier, policy, pairs, excluded, scored_streams, design.cycle, design.is_replay)

    excluded = design.excluded_with_repeats
    return [group(tier, policy) for tier in tiers for policy in [it.name for it in design.policies] or [""]]


def pair_weights(pairs: Sequence[Pair]) -> list[float]:
    """Returns each pair's weight in `mean_points`. The weights add up to 1."""
    sizes: Counter[str] = Counter()
    for pair in pairs:
        sizes[pair.workload] += pair.weight
    return [pair.weight / (len(sizes) * sizes[pair.workload]) for pair in pairs]


def mean_points(pairs: Sequence[Pair], value: Value) -> float:
    """Averages `value` within each workload and then over workloads, times 100."""
    by_workload = defaultdict(list)
    for pair in pairs:
        by_workload[pair.workload].append(pair)
    return 100 * fmean(
        [fmean(list(map(value, own)), [it.weight for it in own]) for own in by_workload.values()]
    )


def credit(result: TaskResult | None) -> float:
    return (result.credit if result else None) or 0.0


def isolated_credit(pair: Pair) -> float:
    return credit(pair.isolated)


def stream_credit(pair: Pair) -> float:
    return credit(pair.stream)


def credit_change(pair: Pair) -> float:
    return credit(pair.stream) - credit(pair.isolated)


def rounded(figure: float, digits: int = 2) -> float:
    # Adding 0.0 turns a negative zero into a plain one.
    return round(figure, digits) + 0.0
