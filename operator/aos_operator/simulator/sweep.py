"""The same run on other machines, with other numbers of slots, and at other rates of arrival."""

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
from aos_operator.planning.plan import DEFAULT_MEAN_GAP, RunPlan
from aos_operator.planning.validation import build_plan
from aos_operator.simulator.prediction import Prediction
from aos_operator.stream.policies import PolicyKind

GOOD_ENOUGH = 2.0


def describe_machine(it: Prediction) -> str:
    return f"{it.cores:g} CPU and {format_bytes(it.memory_bytes)}"


def recommend(predictions: Sequence[Prediction]) -> Iterator[str]:
    def case(it: Prediction) -> tuple[str, float]:
        return it.result.tier, it.rate

    for (tier, rate), group in groupby(sorted(predictions, key=case), case):
        rows = list(group)
        if len(rows) < 2:
            continue
        best = max(map(_score, rows))
        good = [it for it in rows if _score(it) >= best - GOOD_ENOUGH]
        least = min(good, key=lambda it: (it.cores, it.memory_bytes, it.slots is None, it.slots, -_score(it)))
        risk = f", though {least.overrun_percent:g}% of its streams overran" * bool(least.overrun_percent)
        yield (
            f"Tier {tier}{f' at {rate:g} times the rate' * (rate != 1)}: the best score is {best:.1f}. The"
            f" smallest machine and fewest slots within {GOOD_ENOUGH:g} points of it are"
            f" {describe_machine(least)} under {least.result.policy}, with {_score(least):.1f}{risk}."
        )


def _score(it: Prediction) -> float:
    return it.result.stream_score or 0.0


MAX_POINTS = 200


class Sweep(NamedTuple):
    """What is empty stays as the run has it."""

    slots: Sequence[int] = ()
    cpus: Sequence[str] = ()
    memories: Sequence[str] = ()
    rates: Sequence[float] = ()
    attempts: int | None = None


class SweepPoint(NamedTuple):
    plan: RunPlan
    rate: float

    @property
    def label(self) -> str:
        size = self.plan.machine.size
        cpu, memory = units.format_cpu(size.millicores), units.format_bytes(size.memory_bytes)
        return f"{cpu}-cpu-{memory}-rate-{self.rate:g}"


def sweep_points(plan: RunPlan, sweep: Sweep) -> list[SweepPoint]:
    machines: Sequence[Sequence[Any]] = (sweep.cpus or [None], sweep.memories or [None], sweep.rates or [1.0])
    if (count := len(machines[0]) * len(machines[1]) * len(machines[2])) > MAX_POINTS:
        message = f"that is {count:,} combinations, and the limit is {MAX_POINTS}; give fewer"
        raise InvalidInputError([Problem("--cpu, --memory and --rate", message)])
    points = (SweepPoint(_changed(plan, sweep, *it), it[2]) for it in itertools.product(*machines))
    return list({it.label: it for it in points}.values())


def _changed(plan: RunPlan, sweep: Sweep, cpu: str | None, memory: str | None, rate: float) -> RunPlan:
    spec = plan.spec.to_json()
    spec["machine"] |= {name: it for name, it in (("cpu", cpu), ("memory", memory)) if it}
    spec["policies"], spec["attempts"] = _policies(plan, sweep.slots), sweep.attempts or plan.spec.attempts
    if rate != 1:
        spec["workloads"] = [_at_rate(it, rate) for it in plan.workloads.values()]
        # These are in the workloads by now.
        spec["suite"].pop("timeScale", None)
        spec["suite"].get("defaults", {}).pop("timeLimit", None)
    # A sweep shows what a slower rate costs within the same time limit.
    return build_plan(parse_spec(RunSpec, spec), plan.suite, allow_late_arrivals=True)


def _policies(plan: RunPlan, slots: Sequence[int]) -> list[dict[str, Any]]:
    left_out = {PolicyKind.AGENT, *([PolicyKind.SEQUENTIAL, PolicyKind.FIXED] if slots else [])}
    policies = [{"kind": PolicyKind.FIXED.value, "slots": it} for it in sorted(set(slots))]
    policies += [it.to_json() for it in plan.spec.policies if it.kind not in left_out]
    if len(policies) > MAX_POLICIES:
        message = f"with the run's other policies that is {len(policies)}, and the limit is {MAX_POLICIES}"
        raise InvalidInputError([Problem("--slots", message)])
    if not policies:
        message = "there is none to simulate; add one of a kind other than Agent, or give --slots"
        raise InvalidInputError([Problem("spec.policies", message)])
    return policies


def _at_rate(workload: Workload, rate: float) -> dict[str, Any]:
    def sooner(duration: str) -> str:
        return f"{units.parse_duration(duration) / rate:.3f}s"

    arrivals = workload.arrivals.to_json()
    if workload.arrivals.process in (ArrivalProcess.NORMAL, ArrivalProcess.POISSON):
        arrivals.setdefault("mean", DEFAULT_MEAN_GAP)
    arrivals |= {name: sooner(arrivals[name]) for name in ("mean", "stddev") if name in arrivals}
    for entry in arrivals.get("schedule", []):
        entry["after"] = sooner(entry["after"])
    return workload.to_json() | {"arrivals": arrivals}
