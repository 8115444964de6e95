"""keepSandbox: which pods of finished trials stay, and for how long."""

from collections.abc import Mapping
from datetime import datetime

from aos_operator.controller.kube.objects import Object

MOST_KEPT = 5


def still_kept(ended_at: Mapping[str, float], keep: float, now: float, *, room_is_needed: bool) -> list[str]:
    """Of pods, by when their trial ended. None stays at the cost of a trial that is waiting for room."""
    in_time = sorted((pod for pod in ended_at if now < ended_at[pod] + keep), key=ended_at.__getitem__)
    return [] if room_is_needed else in_time[-MOST_KEPT:]


def ending_time(trial: Object) -> float:
    changes = (it["lastTransitionTime"] for it in trial["status"].get("conditions", []))
    return max((datetime.fromisoformat(it).timestamp() for it in changes), default=0.0)
