"""A run's trials by their status. A finished one is added up once, since there may be 20,000."""

from collections import Counter
from collections.abc import Iterable, Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from datetime import datetime

from aos_operator.api.names import PREWARMED_LABEL
from aos_operator.api.status import COMPLETE, FAILED, MEASURED_IN_PART, WAITING, ModelUse, Phase
from aos_operator.api.trial import TrialStatus
from aos_operator.controller.conditions import Why, holding
from aos_operator.controller.kube.objects import Object, key_of
from aos_operator.controller.trial.faults import FATAL_AT_FIRST
from aos_operator.stream.spend import Spend
from aos_operator.stream.terms import Cause, Enforcement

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


@dataclass
class Sums:
    phases: Counter[Phase] = field(default_factory=Counter)
    ahead: int = 0  # of those that are pending
    tasks_finished: int = 0
    most_tasks: int = 0  # of any one trial
    enforcement: Enforcement | None = None
    agent_version: str | None = None
    spend: Spend = field(default_factory=Spend)
    lost_seconds: float | None = None  # None until a trial has used a model
    first: dict[str, tuple[str, Why]] = field(default_factory=dict)  # by condition, the trial first by name
    fatal: Why | None = None  # a failure that every other trial would meet too
    out_of_credit: Why | None = None

    def add(self, name: str, status: TrialStatus) -> None:
        self.phases[status.phase] += 1
        self.tasks_finished += status.tasks.finished
        self.most_tasks = max(self.most_tasks, status.tasks.total)
        self.enforcement = Enforcement.worst([self.enforcement, status.network_policy])
        self.agent_version = self.agent_version or status.agent_version
        if status.model:
            self.spend += status.model.spend
            self.lost_seconds = (self.lost_seconds or 0.0) + status.model.lost_seconds
        for condition in (WAITING, FAILED, COMPLETE):
            why = holding(status.conditions, condition)
            if why and (condition != COMPLETE or why.reason == MEASURED_IN_PART):
                self.first[condition] = min((name, why), self.first.get(condition, (name, why)))
                if condition == FAILED and why.reason in FATAL_AT_FIRST:
                    self.fatal = self.fatal or why
                if why.reason == Cause.OUT_OF_CREDIT:
                    self.out_of_credit = why

    def example_of(self, condition: str) -> Why | None:
        name, why = self.first.get(condition, ("", None))
        return why and Why(why.reason, f"trial {name}: {why.message}")

    @property
    def model_use(self) -> ModelUse | None:
        return None if self.lost_seconds is None else ModelUse.from_spend(self.spend, self.lost_seconds)


class TrialIndex:
    def __init__(self) -> None:
        self.finished: set[str] = set()
        self.unread: dict[str, None] = {}  # finished, with a journal that the results lack
        self.going: dict[str, Object] = {}
        self.statuses: dict[str, TrialStatus] = {}  # of those that are going
        self.of_finished = Sums()
        self.any_has_worked = False
        self._last_to_end: dict[str, TrialStatus] = {}

    def __contains__(self, trial: str) -> bool:
        return trial in self.finished or trial in self.going

    def __len__(self) -> int:
        return len(self.finished) + len(self.going)

    def update(self, unfinished: Iterable[Object]) -> None:
        """Takes every trial that is not yet among `finished`."""
        going, statuses, self.going, self.statuses = self.going, self.statuses, {}, {}
        for trial in unfinished:
            name = key_of(trial).name
            if going.get(name) is trial:
                self.going[name], self.statuses[name] = trial, statuses[name]
            else:
                self.add(trial)

    def add(self, trial: Object) -> None:
        name, status = key_of(trial).name, TrialStatus.model_validate(trial.get("status", {}))
        if not status.phase.is_final:
            self.going[name], self.statuses[name] = trial, status
            return
        self.going.pop(name, None)
        self.statuses.pop(name, None)
        self.finished.add(name)
        self.unread[name] = None
        self.of_finished.add(name, status)
        # A reused trial has no node of this run.
        self.any_has_worked |= status.phase is Phase.SUCCEEDED and status.node is not None
        ended = [*self._last_to_end.items(), (name, status)]
        self._last_to_end = dict(sorted(ended, key=lambda it: ended_at(it[1]))[-STREAK:])

    def sums(self) -> Sums:
        sums = deepcopy(self.of_finished)
        for name, status in self.statuses.items():
            sums.add(name, status)
        sums.ahead = len(self.ahead)
        return sums

    def losing_streak(self) -> Why | None:
        return losing_streak(self._last_to_end | self.statuses, self.created)

    @property
    def ahead(self) -> list[str]:
        """Those that wait for a turn, oldest first."""
        names = (name for name, it in self.going.items() if PREWARMED_LABEL in it["metadata"]["labels"])
        return sorted(names, key=self.created.__getitem__)

    @property
    def created(self) -> Mapping[str, str]:
        return {name: it["metadata"]["creationTimestamp"] for name, it in self.going.items()}
