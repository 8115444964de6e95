"""Builds the status conditions of a run or a trial."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from aos_operator.api.status import COMPLETE, FAILED, WAITING, Condition, Phase


class Reason(NamedTuple):
    """Why something is in its state: a condition's `reason` and `message`."""

    code: str  # in CamelCase, as in a condition's `reason`
    message: str


class ConditionState(NamedTuple):
    """The value of one condition, before it is given timestamps."""

    is_true: bool | None  # None if it is not known
    reason: Reason


def conditions_for(
    phase: Phase,
    reason: Reason | None,
    previous: Sequence[Condition],
    generation: int,
    now: str,
    extra_conditions: Mapping[str, ConditionState] | None = None,
) -> list[Condition]:
    """Returns the conditions that follow from `phase`, together with `extra_conditions`.

    In a final phase, `reason` explains the ending. In any other it says what blocks the work, if anything
    does. Other conditions in `previous` stay as they were.
    """
    is_true_by_type = {
        COMPLETE: phase is Phase.SUCCEEDED,
        FAILED: phase in (Phase.FAILED, Phase.CANCELLED),
        WAITING: reason is not None and not phase.is_final,
    }
    from_phase = {
        name: ConditionState(it, reason if it and reason else Reason(phase, ""))
        for name, it in is_true_by_type.items()
    }
    conditions = {it.type: it.model_copy(update={"observed_generation": generation}) for it in previous}
    for name, (is_true, (code, message)) in (from_phase | dict(extra_conditions or {})).items():
        status: Literal["True", "False", "Unknown"] = (
            "True" if is_true else "Unknown" if is_true is None else "False"
        )
        before = conditions.get(name)
        conditions[name] = Condition(
            type=name,
            status=status,
            reason=code,
            message=message,
            observed_generation=generation,
            last_transition_time=before.last_transition_time if before and before.status == status else now,
        )
    return list(conditions.values())


def reason_if_true(conditions: Sequence[Condition], name: str) -> Reason | None:
    """Returns the reason of the named condition if its status is True."""
    return next(
        (Reason(it.reason, it.message) for it in conditions if it.type == name and it.status == "True"), None
    )
