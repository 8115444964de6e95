"""Splits the delta into its causes (`deltaParts`), by what happened to each task in the stream."""

import math
from collections import defaultdict
from collections.abc import Mapping

from aos_operator.api.status import DeltaParts
from aos_operator.scoring.pairs import Group, Pair, credit_change, pair_weights, rounded
from aos_operator.scoring.summary import lost_to_start_up
from aos_operator.stream.terms import Outcome

_BY_OUTCOME = {Outcome.TIMED_OUT: "cut_off", Outcome.OUT_OF_MEMORY: "out_of_memory"}


def loss_cause(pair: Pair, *, is_lost_to_start_up: bool) -> str:
    """Returns the name of the DeltaParts field that this pair's change in reward belongs to."""
    assert pair.stream is not None
    if credit_change(pair) > 0:
        return "finished_better"
    if is_lost_to_start_up:
        return "start_up"
    if pair.stream.is_out_of_budget:
        return "budget"
    if not pair.stream.started:
        return "never_started"
    return _BY_OUTCOME.get(pair.stream.outcome, "finished_worse")


def loss_causes(group: Group) -> list[str]:
    """Returns the cause of each of a group's scored pairs."""
    delayed = _lost_to_start_up(group)
    return [
        loss_cause(it, is_lost_to_start_up=it.task in delayed.get((it.workload, it.attempt), ()))
        for it in group.scored
    ]


def delta_parts(group: Group, delta: float) -> DeltaParts:
    parts = dict.fromkeys(DeltaParts.model_fields, 0.0)
    for pair, weight, cause in zip(group.scored, pair_weights(group.scored), loss_causes(group), strict=True):
        parts[cause] += 100 * weight * credit_change(pair)
    return DeltaParts(**round_to_total(parts, delta, digits=2))


def _lost_to_start_up(group: Group) -> dict[tuple[str, int], set[str]]:
    """Returns the ids of the tasks that start-up kept from finishing, by (workload, attempt)."""
    isolated_seconds: defaultdict[int, dict[str, float]] = defaultdict(dict)
    for pair in group.pairs:
        if pair.isolated and pair.isolated.duration is not None:
            isolated_seconds[pair.attempt][pair.task] = pair.isolated.duration
    return {
        (it.workload, it.attempt): lost_to_start_up(it.unfinished, isolated_seconds[it.attempt])
        for it in group.streams
    }


def round_to_total(parts: Mapping[str, float], total: float, digits: int) -> dict[str, float]:
    """Rounds the parts so that they add up to the rounded total, by the largest remainder method."""
    scaled = {name: round(part * 10**digits, 6) for name, part in parts.items()}
    floors = {name: math.floor(it) for name, it in scaled.items()}
    missing = round(rounded(total, digits) * 10**digits) - sum(floors.values())
    for name in sorted(parts, key=lambda name: (floors[name] - scaled[name], not scaled[name]))[:missing]:
        floors[name] += 1
    return {name: count / 10**digits for name, count in floors.items()}
