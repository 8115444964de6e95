"""Where the points went: delta, split by what became of each task in the stream."""

import math
from collections.abc import Mapping, Sequence

from aos_operator.api.run_status import DeltaParts
from aos_operator.scoring.pairs import Pair, change, rounded, weights
from aos_operator.stream.terms import Outcome

_BY_OUTCOME = {
    Outcome.TIMED_OUT: "cut_off",
    Outcome.BUDGET_EXHAUSTED: "cut_off",
    Outcome.OUT_OF_MEMORY: "out_of_memory",
}


def cause_of(pair: Pair) -> str:
    """A field of DeltaParts."""
    assert pair.stream is not None
    if change(pair) > 0:
        return "finished_better"
    if not pair.stream.started:
        return "never_started"
    return _BY_OUTCOME.get(pair.stream.outcome, "finished_worse")


def delta_parts(pairs: Sequence[Pair], delta: float) -> DeltaParts:
    parts = dict.fromkeys(DeltaParts.model_fields, 0.0)
    for pair, weight in zip(pairs, weights(pairs), strict=True):
        parts[cause_of(pair)] += 100 * weight * change(pair)
    return DeltaParts(**rounded_to_total(parts, delta, digits=2))


def rounded_to_total(parts: Mapping[str, float], total: float, digits: int) -> dict[str, float]:
    """So that the rounded parts add up to the rounded total. The largest remainders are rounded up."""
    scaled = {name: round(part * 10**digits, 6) for name, part in parts.items()}
    whole = {name: math.floor(it) for name, it in scaled.items()}
    missing = round(rounded(total, digits) * 10**digits) - sum(whole.values())
    for name in sorted(parts, key=lambda name: (whole[name] - scaled[name], not scaled[name]))[:missing]:
        whole[name] += 1
    return {name: count / 10**digits for name, count in whole.items()}
