"""Predicts what a study costs and how long it takes, from what its pilots' trials took."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from statistics import fmean, median
from typing import NamedTuple

from msgspec import Struct

from aos_operator.api.run import MAX_ATTEMPTS, MAX_WORKLOADS
from aos_operator.api.workload import MAX_WORKLOAD_TASKS
from aos_operator.planning.budgets import usable_parallelism
from aos_operator.planning.design import build_design
from aos_operator.planning.plan import RunPlan
from aos_operator.planning.validation import MAX_ARRIVALS, MAX_TRIALS
from aos_operator.report.loading import LoadedRun
from aos_operator.stream.record import TrialRecord
from aos_operator.stream.spend import NANODOLLARS_PER_USD


class Effort(Struct, frozen=True, rename="camel"):
    """What the whole planned run takes, with all its tiers and policies. Two runs go one after the other."""

    trials: int  # in each run
    usd: float | None  # None if a pilot's model has no prices, or if a pilot lacks a kind of trial
    seconds: float | None
    fits_one_run: bool  # whether it is within a run's limits


class Growth(NamedTuple):
    """A tier that gets more workloads, or whose workloads get more tasks."""

    tier: str
    factor: float
    adds_workloads: bool


class _Use(NamedTuple):
    usd: float
    seconds: float


# A stream's workload and policy, or a task and "". A subject of "" stands for any.
_Kind = tuple[str, str]
_ANY_POLICY = "*"


class EffortModel:
    def __init__(self, plan: RunPlan, pilots: Sequence[LoadedRun]) -> None:
        self._design = build_design(plan)
        self._at_once = usable_parallelism(plan, plan.spec.parallelism)
        self._uses = [_mean_uses(it) for it in pilots]
        models = [it.stored.resource["spec"].get("model") for it in pilots]
        self._is_priced = any(models) and all("prices" in it for it in models if it)

    def effort(self, attempts: int, growth: Growth | None = None) -> Effort:
        design = self._design
        work = list(self._work(growth))
        trials = round(attempts * sum(count for _, count, _ in work))
        arrivals = attempts * sum(count * tasks for _, count, tasks in work)
        grown = [it for it in design.workloads if growth and it.tier == growth.tier]
        extra = growth.factor - 1 if growth else 0
        fits = attempts <= MAX_ATTEMPTS and trials <= MAX_TRIALS and arrivals <= MAX_ARRIVALS
        if growth and growth.adds_workloads:
            fits &= round(len(design.workloads) + extra * len(grown)) <= MAX_WORKLOADS
        else:
            fits &= all(len(it.tasks) * (1 + extra) <= MAX_WORKLOAD_TASKS for it in grown)
        usd = seconds = 0.0
        for uses in self._uses:
            found = [(_look_up(uses, kind), count) for kind, count, _ in work]
            if len(known := [(use, attempts * count) for use, count in found if use]) < len(found):
                return Effort(trials, None, None, fits)
            usd += sum(use.usd * count for use, count in known)
            in_turn = sum(use.seconds * count for use, count in known) / self._at_once
            seconds += max(in_turn, *(use.seconds for use, _ in known))
        return Effort(trials, round(usd, 2) if self._is_priced else None, round(seconds), fits)

    def _work(self, growth: Growth | None) -> Iterator[tuple[_Kind, float, int]]:
        """Yield each kind of trial, how many of it one attempt has, and its number of tasks.

        A stream with twice the tasks counts as two.
        """
        design = self._design
        grown = [it for it in design.workloads if growth and it.tier == growth.tier]
        factor = growth.factor if growth else 1.0
        for workload in design.workloads:
            count = factor if workload in grown else 1
            yield from (((workload.name, it.name), count, len(workload.tasks)) for it in design.policies)
        uses = Counter(task for it in grown for task in it.tasks)
        if growth and growth.adds_workloads and len(grown) > 1:
            # New workloads take a known task, which needs no new isolated trial, as often as the tier's do.
            overlap = sum(it * (it - 1) for it in uses.values()) / (uses.total() * (len(grown) - 1))
            if overlap:
                factor = (1 - (1 - overlap) ** (len(grown) * factor)) / (1 - (1 - overlap) ** len(grown))
        for task in dict.fromkeys(task for it in design.workloads for task in it.tasks if design.isolated):
            yield (task, ""), factor if task in uses else 1, 1


def _look_up(uses: dict[_Kind, _Use], kind: _Kind) -> _Use | None:
    """A trial that the pilot did not have is taken to be like the nearest ones that it had."""
    subject, policy = kind
    near = [kind, (subject, _ANY_POLICY), ("", policy), ("", _ANY_POLICY)] if policy else [kind, ("", "")]
    return next((uses[it] for it in near if it in uses), None)


def _mean_uses(pilot: LoadedRun) -> dict[_Kind, _Use]:
    records = [it.record for it in pilot.trials if it.summary and it.summary.has_scored_task]
    gap = _seconds_between_trials(records, pilot.stored.resource["spec"].get("parallelism", 1))
    found = defaultdict(list)
    for record in records:
        header = record.header
        # A trial that the pilot copied was free for it, but a study must pay.
        spend = header.earlier.spend + record.spend + record.judge_spend
        subject = header.workload if header.policy else next(iter(record.tasks))
        policies = (header.policy.name, _ANY_POLICY) if header.policy else ("",)
        for kind in ((it, policy) for it in (subject, "") for policy in policies):
            found[kind].append((spend.charged_nanodollars / NANODOLLARS_PER_USD, record.latest + gap))
    return {kind: _Use(*map(fmean, zip(*uses, strict=True))) for kind, uses in found.items()}


def _seconds_between_trials(records: Sequence[TrialRecord], parallelism: int) -> float:
    """Return the usual time from one trial's end until the next one's clock starts, which no clock counts."""
    spans = [
        (it.clock_origin, it.clock_origin + it.latest)
        for it in records
        if it.clock_origin is not None and not it.header.reused
    ]
    starts, ends = sorted(start for start, _ in spans), sorted(end for _, end in spans)
    gaps = [start - end for start, end in zip(starts[parallelism:], ends, strict=False)]
    return max(0.0, median(gaps)) if gaps else 0.0
