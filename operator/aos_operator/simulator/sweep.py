"""Varies a run's machine, slots and arrival rate for a sweep, and recommends the smallest good setting."""

import itertools
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from aos_operator.api import units
from aos_operator.api.problems import InvalidInputError, Problem
from aos_operator.api.run import MAX_POLICIES, RunSpec
from aos_operator.api.schema import parse_spec
from aos_operator.api.units import format_bytes
from aos_operator.api.workload import ArrivalProcess, Workload
from aos_operator.planning.plan import RunPlan
from aos_operator.planning.release_times import DEFAULT_MEAN_GAP
from aos_operator.planning.validation import build_plan
from aos_operator.simulator.prediction import Prediction
from aos_operator.stream.policies import PolicyKind

MAX_POINTS = 200
# A score within this many points of the best is good enough to recommend.
_TOLERANCE_POINTS = 2.0


def describe_machine(prediction: Prediction) -> str:
    return f"{prediction.cores:g} CPU and {format_bytes(prediction.memory_bytes)}"


def recommend(predictions: Sequence[Prediction]) -> Iterator[str]:
    """Yields, for each tier and rate, a sentence that names the smallest setting near the best score."""

    def tier_and_rate(it: Prediction) -> tuple[str, float]:
        return it.result.tier, it.rate

    for (tier, rate), group in groupby(sorted(predictions, key=tier_and_rate), tier_and_rate):
        rows = list(group)
        if len(rows) < 2:
            continue
        best = max(rows, key=_score)
        good = [it for it in rows if _score(it) >= _score(best) - _TOLERANCE_POINTS]
        smallest = min(
            good, key=lambda it: (it.cores, it.memory_bytes, it.slots is None, it.slots, -_score(it))
        )
        winner = f", under {best.result.policy}" * (best is not smallest)
        overruns = smallest.overrun_percent
        risk = f", though {overruns:g}% of its streams overran" if overruns else ""
        yield (
            f"Tier {tier}{f' at {rate:g} times the rate' * (rate != 1)}: the best score is"
            f" {_describe_score(best)}{winner}. The smallest machine and fewest slots within"
            f" {_TOLERANCE_POINTS:g} points of it are {describe_machine(smallest)} under"
            f" {smallest.result.policy}, with {_describe_score(smallest)}{risk}."
        )


def _describe_score(it: Prediction) -> str:
    spread = f"95% interval {it.interval[0]:.1f} to {it.interval[1]:.1f}" if it.interval else "no interval"
    return f"{_score(it):.1f} ({spread})"


def _score(it: Prediction) -> float:
    return it.result.stream_score or 0.0


class Sweep(NamedTuple):
    """The values to try. An empty field keeps the run's own value."""

    slots: Sequence[int] = ()
    cpus: Sequence[str] = ()
    memories: Sequence[str] = ()
    rates: Sequence[float] = ()
    attempts: int | None = None


class SweepPoint(NamedTuple):
    """One combination of machine and arrival rate. Its plan has a policy for each number of slots."""

    plan: RunPlan
    rate: float

    @property
    def label(self) -> str:
        size = self.plan.machine.size
        cpu, memory = units.format_cpu(size.millicores), units.format_bytes(size.memory_bytes)
        return f"{cpu}-cpu-{memory}-rate-{self.rate:g}"


def sweep_points(plan: RunPlan, sweep: Sweep) -> list[SweepPoint]:
    axes: Sequence[Sequence[Any]] = (sweep.cpus or [None], sweep.memories or [None], sweep.rates or [1.0])
    if (count := len(axes[0]) * len(axes[1]) * len(axes[2])) > MAX_POINTS:
        message = f"that is {count:,} combinations, and the limit is {MAX_POINTS}; give fewer"
        raise InvalidInputError([Problem("--cpu, --memory and --rate", message)])
    points = (SweepPoint(_plan_variant(plan, sweep, *it), it[2]) for it in itertools.product(*axes))
    return list({it.label: it for it in points}.values())


def _plan_variant(plan: RunPlan, sweep: Sweep, cpu: str | None, memory: str | None, rate: float) -> RunPlan:
    spec = plan.spec.to_json()
    spec["machine"] |= {name: it for name, it in (("cpu", cpu), ("memory", memory)) if it}
    spec["policies"], spec["attempts"] = _policies(plan, sweep.slots), sweep.attempts or plan.spec.attempts
    if rate != 1:
        spec["workloads"] = [_workload_at_rate(it, rate) for it in plan.workloads.values()]
        # The plan's workloads already include these, so they must not be applied twice.
        spec["suite"].pop("timeScale", None)
        spec["suite"].get("defaults", {}).pop("timeLimit", None)
    # A sweep shows what a slower rate costs within the same time limit.
    return build_plan(parse_spec(RunSpec, spec), plan.suite, allow_late_arrivals=True)


def _policies(plan: RunPlan, slots: Sequence[int]) -> list[dict[str, Any]]:
    dropped = {PolicyKind.AGENT, *([PolicyKind.SEQUENTIAL, PolicyKind.FIXED] if slots else [])}
    policies = [{"kind": PolicyKind.FIXED.value, "slots": it} for it in sorted(set(slots))]
    policies += [it.to_json() for it in plan.spec.policies if it.kind not in dropped]
    if len(policies) > MAX_POLICIES:
        message = f"with the run's other policies that is {len(policies)}, and the limit is {MAX_POLICIES}"
        raise InvalidInputError([Problem("--slots", message)])
    if not policies:
        message = "there is none to simulate; add a policy other than Agent, or pass --slots"
        raise InvalidInputError([Problem("spec.policies", message)])
    return policies


def _workload_at_rate(workload: Workload, rate: float) -> dict[str, Any]:
    def scale(duration: str) -> str:
        return f"{units.parse_duration(duration) / rate:.3f}s"

    arrivals = workload.arrivals.to_json()
    if workload.arrivals.process in (ArrivalProcess.NORMAL, ArrivalProcess.POISSON):
        arrivals.setdefault("mean", DEFAULT_MEAN_GAP)
    arrivals |= {name: scale(arrivals[name]) for name in ("mean", "stddev") if name in arrivals}
    for entry in arrivals.get("schedule", []):
        entry["after"] = scale(entry["after"])
    return workload.to_json() | {"arrivals": arrivals}
