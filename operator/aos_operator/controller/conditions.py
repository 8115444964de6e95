"""The conditions of a run or a trial, from its phase."""

from collections.abc import Sequence
from typing import NamedTuple

from aos_operator.api.conditions import COMPLETE, FAILED, WAITING, Condition
from aos_operator.api.run_status import Phase


class Why(NamedTuple):
    reason: str
    message: str


def conditions_for(
    phase: Phase, why: Why | None, previous: Sequence[Condition], generation: int, now: str
) -> list[Condition]:
    """`why` explains a final phase. In any other it is what holds the work up, if anything does."""
    truths = {
        COMPLETE: phase is Phase.SUCCEEDED,
        FAILED: phase is Phase.FAILED,
        WAITING: why is not None and not phase.is_final,
    }
    since = {(it.type, it.status == "True"): it.last_transition_time for it in previous}
    return [
        Condition(
            type=name,
            status="True" if holds else "False",
            reason=why.reason if holds and why else phase,
            message=why.message if holds and why else "",
            observed_generation=generation,
            last_transition_time=since.get((name, holds), now),
        )
        for name, holds in truths.items()
    ]


def holding(conditions: Sequence[Condition], name: str) -> Why | None:
    return next(
        (Why(it.reason, it.message) for it in conditions if it.type == name and it.status == "True"), None
    )
