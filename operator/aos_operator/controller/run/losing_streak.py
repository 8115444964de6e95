"""When a run should stop early, because one cause has spoiled trial after trial and spares none."""

from collections.abc import Mapping
from datetime import datetime

from aos_operator.api.status import FAILED, Phase
from aos_operator.api.trial import TrialStatus
from aos_operator.controller.conditions import Why, holding

STREAK = 5


def losing_streak(trials: Mapping[str, TrialStatus], created: Mapping[str, str]) -> Why | None:
    """Faults show sooner than results do, so an older trial that is on its first try speaks against it."""
    if sum(it.phase is Phase.FAILED for it in trials.values()) < STREAK:
        return None
    ended = sorted((it for it in trials.values() if it.phase.is_final), key=ended_at)[-STREAK:]
    losses = [why for it in ended if (why := holding(it.conditions, FAILED))]
    if len(losses) < STREAK or len({why.reason for why in losses}) > 1:
        return None
    going = (name for name, it in trials.items() if not it.phase.is_final and it.retry == 0)
    if any(datetime.fromisoformat(created[name]) < ended_at(ended[0]) for name in going):
        return None
    what = f"the last {STREAK} trials were all lost to {losses[-1].reason}"
    return Why("StoppedEarly", f"{what} (mend that, then `aosctl retry`): {losses[-1].message}")


def ended_at(trial: TrialStatus) -> datetime:
    return max(datetime.fromisoformat(it.last_transition_time) for it in trial.conditions)
