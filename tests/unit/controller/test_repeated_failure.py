import pytest

from aos_operator.api.status import Phase
from aos_operator.api.trial import TrialStatus
from aos_operator.controller.conditions import Reason, conditions_for
from aos_operator.controller.kube.objects import timestamp
from aos_operator.controller.run.trial_index import repeated_failure


def trial(phase, at, reason="Pull", retry=0):
    """`at` is when it ended, or for one that has not, when it was made."""
    conditions = conditions_for(phase, Reason(reason, "no image"), [], 1, timestamp(at))
    return TrialStatus(phase=phase, conditions=conditions, retry=retry), timestamp(at)


FIVE_LOST = [trial(Phase.FAILED, 10 + it) for it in range(5)]


@pytest.mark.parametrize(
    ("trials", "stops"),
    [
        (FIVE_LOST, True),
        (FIVE_LOST[1:], False),
        ([*FIVE_LOST, trial(Phase.SUCCEEDED, 5)], True),
        ([*FIVE_LOST, trial(Phase.SUCCEEDED, 12)], False),
        ([*FIVE_LOST, trial(Phase.FAILED, 12, "Evicted")], False),
        ([*FIVE_LOST, trial(Phase.RUNNING, 5)], False),
        ([*FIVE_LOST, trial(Phase.PENDING, 5, retry=1), trial(Phase.PENDING, 14)], True),
    ],
)
def test_a_run_stops_only_if_one_cause_spares_nothing(trials, stops):
    statuses, created = ({str(place): it[side] for place, it in enumerate(trials)} for side in (0, 1))
    assert bool(repeated_failure(statuses, created)) is stops
