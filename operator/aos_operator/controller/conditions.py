"""The conditions of a run or a trial, from its phase."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from aos_operator.api.status import COMPLETE, FAILED, WAITING, Condition, Phase


class Why(NamedTuple):
    reason: str
    message: str


class Finding(NamedTuple):
    holds: bool | None  # None if it is not known
    why: Why


def conditions_for(
    phase: Phase,
    why: Why | None,
    previous: Sequence[Condition],
    generation: int,
    now: str,
    findings: Mapping[str, Finding] | None = None,
) -> list[Condition]:
    """`why` explains a final phase. In any other it is what holds the work up, if anything does.

    A condition that follows neither from the phase nor from `findings` stays as it was.
    """
    truths = {
        COMPLETE: phase is Phase.SUCCEEDED,
        FAILED: phase in (Phase.FAILED, Phase.CANCELLED),
        WAITING: why is not None and not phase.is_final,
    }
    found = {name: Finding(it, why if it and why else Why(phase, "")) for name, it in truths.items()}
    conditions = {it.type: it.model_copy(update={"observed_generation": generation}) for it in previous}
    for name, (holds, (reason, message)) in (found | dict(findings or {})).items():
        status: Literal["True", "False", "Unknown"] = (
            "True" if holds else "Unknown" if holds is None else "False"
        )
        before = conditions.get(name)
        conditions[name] = Condition(
            type=name,
            status=status,
            reason=reason,
            message=message,
            observed_generation=generation,
            last_transition_time=before.last_transition_time if before and before.status == status else now,
        )
    return list(conditions.values())


def holding(conditions: Sequence[Condition], name: str) -> Why | None:
    return next(
        (Why(it.reason, it.message) for it in conditions if it.type == name and it.status == "True"), None
    )
