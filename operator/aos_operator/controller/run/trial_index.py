"""Indexes a run's trials by status, and adds them up.

A run may have 20,000, so a finished one is added once.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from datetime import datetime

from aos_operator.api.names import PREWARMED_LABEL
from aos_operator.api.status import COMPLETE, FAILED, MEASURED_IN_PART, WAITING, ModelUse, Phase
from aos_operator.api.trial import TrialStatus
from aos_operator.controller.conditions import Reason, reason_if_true
from aos_operator.controller.kube.objects import Object, key_of
from aos_operator.controller.trial.faults import FATAL_BEFORE_FIRST_SUCCESS
from aos_operator.stream.spend import Spend
from aos_operator.stream.terms import Cause, Enforcement

MAX_FAILURES_IN_A_ROW = 5


def repeated_failure(trials: Mapping[str, TrialStatus], created: Mapping[str, str]) -> Reason | None:
    """Returns why the run should stop early, if its last few trials all failed for one reason.

    Failures finish sooner than successes, so the run is not stopped while an older trial is still on its
    first try.
    """
    if sum(it.phase is Phase.FAILED for it in trials.values()) < MAX_FAILURES_IN_A_ROW:
        return None
    ended = sorted((it for it in trials.values() if it.phase.is_final), key=ended_at)[-MAX_FAILURES_IN_A_ROW:]
    failures = [reason for it in ended if (reason := reason_if_true(it.conditions, FAILED))]
    if len(failures) < MAX_FAILURES_IN_A_ROW or len({reason.code for reason in failures}) > 1:
        return None
    unfinished = (name for name, it in trials.items() if not it.phase.is_final and it.retry == 0)
    if any(datetime.fromisoformat(created[name]) < ended_at(ended[0]) for name in unfinished):
        return None
    summary = f"the last {MAX_FAILURES_IN_A_ROW} trials were all lost to {failures[-1].code}"
    return Reason("StoppedEarly", f"{summary} (fix that, then `aosctl retry`): {failures[-1].message}")


def ended_at(trial: TrialStatus) -> datetime:
    return max(datetime.fromisoformat(it.last_transition_time) for it in trial.conditions)


@dataclass
class TrialTotals:
    """Sums over trials' statuses."""

    phases: Counter[Phase] = field(default_factory=Counter)
    queued: int = 0  # trials that exist and still wait for their turn
    tasks_finished: int = 0
    max_tasks: int = 0  # in any one trial
    enforcement: Enforcement | None = None
    agent_version: str | None = None
    spend: Spend = field(default_factory=Spend)
    lost_seconds: float | None = None  # None until a trial has used a model
    first: dict[str, tuple[str, Reason]] = field(
        default_factory=dict
    )  # by condition type: the first trial, by name, that has it
    fatal: Reason | None = None  # a failure that every other trial would meet too
    out_of_credit: Reason | None = None

    def add(self, name: str, status: TrialStatus) -> None:
        self.phases[status.phase] += 1
        self.tasks_finished += status.tasks.finished
        self.max_tasks = max(self.max_tasks, status.tasks.total)
        self.enforcement = Enforcement.worst([self.enforcement, status.network_policy])
        self.agent_version = self.agent_version or status.agent_version
        if status.model:
            self.spend += status.model.spend
            self.lost_seconds = (self.lost_seconds or 0.0) + status.model.lost_seconds
        for condition in (WAITING, FAILED, COMPLETE):
            reason = reason_if_true(status.conditions, condition)
            if reason and (condition != COMPLETE or reason.code == MEASURED_IN_PART):
                self.first[condition] = min((name, reason), self.first.get(condition, (name, reason)))
                if condition == FAILED and reason.code in FATAL_BEFORE_FIRST_SUCCESS:
                    self.fatal = self.fatal or reason
                if reason.code == Cause.OUT_OF_CREDIT:
                    self.out_of_credit = reason

    def example_of(self, condition: str) -> Reason | None:
        name, reason = self.first.get(condition, ("", None))
        return reason and Reason(reason.code, f"trial {name}: {reason.message}")

    @property
    def model_use(self) -> ModelUse | None:
        return None if self.lost_seconds is None else ModelUse.from_spend(self.spend, self.lost_seconds)


class TrialIndex:
    def __init__(self) -> None:
        self.finished: set[str] = set()
        self.unread: dict[str, None] = {}  # finished trials whose journals are not yet in the results
        self.unfinished: dict[str, Object] = {}
        self.statuses: dict[str, TrialStatus] = {}  # of the unfinished trials
        self.finished_totals = TrialTotals()
        self.any_has_worked = False
        self._last_ended: dict[str, TrialStatus] = {}

    def __contains__(self, trial: str) -> bool:
        return trial in self.finished or trial in self.unfinished

    def __len__(self) -> int:
        return len(self.finished) + len(self.unfinished)

    def update(self, trials: Iterable[Object]) -> None:
        """Replaces the unfinished trials. Pass every trial that is not yet in `finished`."""
        previous, statuses, self.unfinished, self.statuses = self.unfinished, self.statuses, {}, {}
        for trial in trials:
            name = key_of(trial).name
            if previous.get(name) is trial:
                self.unfinished[name], self.statuses[name] = trial, statuses[name]
            else:
                self.add(trial)

    def add(self, trial: Object) -> None:
        name, status = key_of(trial).name, TrialStatus.model_validate(trial.get("status", {}))
        if not status.phase.is_final:
            self.unfinished[name], self.statuses[name] = trial, status
            return
        self.unfinished.pop(name, None)
        self.statuses.pop(name, None)
        self.finished.add(name)
        self.unread[name] = None
        self.finished_totals.add(name, status)
        # A reused trial has no node, and proves nothing about this run's set-up.
        self.any_has_worked |= status.phase is Phase.SUCCEEDED and status.node is not None
        ended = [*self._last_ended.items(), (name, status)]
        self._last_ended = dict(sorted(ended, key=lambda it: ended_at(it[1]))[-MAX_FAILURES_IN_A_ROW:])

    def trial_totals(self) -> TrialTotals:
        trial_totals = deepcopy(self.finished_totals)
        for name, status in self.statuses.items():
            trial_totals.add(name, status)
        trial_totals.queued = len(self.queued)
        return trial_totals

    def repeated_failure(self) -> Reason | None:
        return repeated_failure(self._last_ended | self.statuses, self.created)

    @property
    def queued(self) -> list[str]:
        """The trials that exist and still wait for their turn, oldest first."""
        names = (name for name, it in self.unfinished.items() if PREWARMED_LABEL in it["metadata"]["labels"])
        return sorted(names, key=self.created.__getitem__)

    @property
    def created(self) -> Mapping[str, str]:
        return {name: it["metadata"]["creationTimestamp"] for name, it in self.unfinished.items()}
