"""Computes the rows of results, which a run's status and its reports share."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate
from statistics import fmean
from typing import Any

from msgspec import Struct

from aos_operator.api.status import Intervals, Result
from aos_operator.scoring.intervals import Bootstrap, Interval
from aos_operator.scoring.losses import delta_parts
from aos_operator.scoring.pairs import (
    Group,
    Pair,
    credit,
    credit_change,
    isolated_credit,
    mean_points,
    rounded,
    stream_credit,
)
from aos_operator.scoring.summary import TaskResult
from aos_operator.stream.design import Design, prompt_digest
from aos_operator.stream.terms import Outcome

Side = Callable[[Pair], TaskResult | None]


class Rate(Struct, frozen=True, rename="camel"):
    score: float
    pass_rate: float
    of: int  # the denominator: pairs for a mean, and (workload, task) combinations for the other rules


class Rates(Struct, frozen=True, rename="camel"):
    """One setting's score and pass rate under each way of combining attempts."""

    mean: Rate | None
    first: Rate | None
    best: Rate | None
    all: Rate | None  # the worst attempt, so its pass rate is that all attempts pass
    without_grader_errors: Rate | None
    reported_and_passed: Rate | None  # AOS-Bench's strict rate: no credit unless reported as completed


def compute_rates(pairs: Sequence[Pair], side: Side, attempts: int) -> Rates:
    """Computes the rates of one side of the pairs.

    `best` and `all` use only tasks with every attempt scored, because a missing attempt would bias them.
    """

    def rate(
        chosen: Sequence[Pair], value: Callable[[Pair], float] = lambda it: credit(side(it))
    ) -> Rate | None:
        if not chosen:
            return None
        score, pass_rate = mean_points(chosen, value), mean_points(chosen, lambda it: value(it) == 1)
        return Rate(rounded(score), rounded(pass_rate), len(chosen))

    def if_reported(pair: Pair) -> float:
        result = side(pair)
        return credit(result) if result and result.reported is Outcome.COMPLETED else 0.0

    by_task: defaultdict[tuple[str, str], list[Pair]] = defaultdict(list)
    for pair in pairs:
        by_task[pair.workload, pair.task].append(pair)
    complete = [
        sorted(it, key=lambda pair: credit(side(pair))) for it in by_task.values() if len(it) == attempts
    ]
    return Rates(
        mean=rate(pairs),
        first=rate([pair for pair in pairs if pair.attempt == 1]),
        best=rate([it[-1] for it in complete]),
        all=rate([it[0] for it in complete]),
        without_grader_errors=rate([it for it in pairs if not any(one.grader_error for one in it.sides)]),
        reported_and_passed=rate(pairs, if_reported),
    )


def compute_results(design: Design, rows: Iterable[Group], *, with_intervals: bool = True) -> list[Result]:
    tools = {policy.name: [tool.value for tool in policy.tools] for policy in design.policies}
    digests = {policy: prompt_digest(prompt) for policy, prompt in design.prompts.items()}
    return [
        compute_result(group, design.seed if with_intervals else None).model_copy(
            update={"prompt_digest": digests.get(group.policy), "tools": tools.get(group.policy) or None}
        )
        for group in rows
    ]


def compute_result(group: Group, seed: int | None = None) -> Result:
    """Computes one row. It has confidence intervals only if a seed is given."""
    scored, figures = group.scored, dict[str, Any]()
    if group.has_isolated:
        figures["isolated_score"] = rounded(mean_points(scored, isolated_credit))
    if group.has_stream:
        figures["stream_score"] = rounded(mean_points(scored, stream_credit))
    if group.has_isolated and group.has_stream:
        figures["delta"] = rounded(mean_points(scored, credit_change))
    if not group.is_replay:
        figures |= _work_figures(group, figures.get("delta"))
    return Result(
        tier=group.tier,
        policy=group.policy or None,
        intervals=_intervals(group, seed) if scored and seed is not None else None,
        scored=len(scored),
        left_out=len(group.included) - len(scored),
        excluded=len(group.pairs) - len(group.included),
        grader_errors=sum(side.grader_error for pair in scored for side in pair.sides),
        unconfirmed_grades=sum(side.is_unconfirmed for pair in scored for side in pair.sides) or None,
        rejected_grades=sum(side.is_disputed for pair in scored for side in pair.sides) or None,
        **figures,
    )


def _work_figures(group: Group, delta: float | None) -> dict[str, Any]:
    """Returns the figures that only mean something if agents worked on tasks, on a machine."""
    scored, figures = group.scored, dict[str, Any]()
    if group.has_isolated:
        figures["isolated_pass_rate"] = rounded(mean_points(scored, lambda it: isolated_credit(it) == 1))
    if group.has_stream:
        figures["stream_pass_rate"] = rounded(mean_points(scored, lambda it: stream_credit(it) == 1))
        never_started = mean_points(scored, lambda it: it.stream is not None and not it.stream.started)
        figures["never_started_percent"] = rounded(never_started)
    if delta is not None:
        figures["delta_parts"] = delta_parts(group, delta)
    if idle := [it.idle_core_seconds for it in group.streams if it.idle_core_seconds is not None]:
        figures["idle_core_seconds"] = rounded(sum(idle) / len(idle), 1)
    if group.streams:
        figures["start_up_seconds"] = rounded(fmean(it.start_up_seconds for it in group.streams), 1)
    return figures | {
        "throughput": _throughput(group),
        "cpu_while_waiting_percent": _cpu_while_waiting(group),
    }


def round_interval(interval: Interval | None) -> list[float] | None:
    return list(map(rounded, interval)) if interval else None


def _intervals(group: Group, seed: int) -> Intervals:
    bootstrap = Bootstrap(group.scored, seed, is_stream=group.has_stream, cycles=[group.cycle])
    if bootstrap.basis is None:
        return Intervals(note=bootstrap.note)
    isolated = (
        bootstrap.interval(isolated_credit, isolated_part=isolated_credit) if group.has_isolated else None
    )
    stream = bootstrap.interval(stream_credit) if group.has_stream else None
    has_delta = group.has_isolated and group.has_stream
    delta = (
        bootstrap.interval(credit_change, isolated_part=isolated_credit, lower_bound=-100)
        if has_delta
        else None
    )
    return Intervals(
        basis=bootstrap.basis.value,
        isolated_score=round_interval(isolated),
        stream_score=round_interval(stream),
        delta=round_interval(delta),
    )


def _throughput(group: Group) -> float | None:
    """Returns reward per second in the streams, divided by the same in the isolated trials.

    A task in scoring.exclude earns nothing, but its time counts in both settings.
    """
    if not (group.has_isolated and group.streams):
        return None
    timed = [it for it in group.pairs if it.is_whole]
    stream_seconds = {(it.workload, it.attempt): it.stream.trial_seconds for it in timed if it.stream}
    isolated_seconds = sum(it.isolated.trial_seconds for it in timed if it.isolated)
    divisor = sum(stream_seconds.values()) * sum(map(isolated_credit, group.scored))
    return rounded(sum(map(stream_credit, group.scored)) * isolated_seconds / divisor, 3) if divisor else None


def _cpu_while_waiting(group: Group) -> float | None:
    """Returns the median CPU use in percent, over all seconds in which a task waited."""
    seconds: Counter[int] = Counter()
    for trial in group.streams:
        seconds.update(trial.waiting_seconds)
    if not seconds:
        return None
    levels, total = sorted(seconds), seconds.total()
    ends = list(zip(accumulate(seconds[it] for it in levels), levels, strict=True))
    middles = [next(level for end, level in ends if end > rank) for rank in ((total - 1) // 2, total // 2)]
    return rounded(sum(middles) / 20)  # the mean of the two, from tenths of a percent to percent
