"""The state that a run shares with its trials' drivers.

The run publishes immutable `Controls` and `Decisions`. The drivers read them and report facts back, but
decide nothing here.
"""

import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from aos_operator.api.endpoint import Budget
from aos_operator.controller.campaigns import Member
from aos_operator.stream.spend import Spend
from aos_operator.timing import Wakeup

# After one of a run's pods has had to wait for capacity, its trials are not pre-warmed for this long.
SHORTAGE_SECONDS = 300.0


@dataclass(frozen=True)
class Controls:
    """The parts of the spec that can change while the run goes on, and what its campaign allows."""

    parallelism: int = 1
    budget: Budget = field(default_factory=Budget)
    is_suspended: bool = False
    is_cancelled: bool = False
    campaign_stop: str | None = None  # why its campaign can pay no more


@dataclass(frozen=True)
class Decisions:
    """The output of `schedule`. Trials are given by name."""

    working: frozenset[str] = frozenset()  # the trials that have their turn, and may run
    prewarmed: frozenset[str] = frozenset()  # the others that may have a pod while they wait
    resumed: frozenset[tuple[str, int]] = frozenset()  # paused tries that may now go on, by trial and try
    to_create: tuple[str, ...] = ()  # BenchmarkTrials to create now
    to_promote: tuple[str, ...] = ()  # existing trials that get their turn now
    sandboxes_held: int = 0
    sandboxes_wanted: int = 0  # by the next trial, if the installation's cap or the store holds it back
    awaits_store_space: bool = False
    awaits_server: bool = False
    trials_at_once: int = 1
    is_out_of_money: bool = False


class RunState:
    def __init__(self, reschedule: Callable[[], None]) -> None:
        self._reschedule = reschedule
        self.controls = Controls()
        self.decisions = Decisions()
        self.member: Member | None = None
        self.changed = Wakeup()
        self.dropped_prewarm: set[str] = set()  # trials that gave up their pre-warmed pod
        self.setup_has_worked = False
        self.model_has_answered = False
        self._finished_spend = Spend()
        self._spend_by_trial: dict[str, Spend] = {}
        self._shortage_at = -math.inf

    def publish(self, controls: Controls, decisions: Decisions) -> None:
        if (controls, decisions) != (self.controls, self.decisions):
            self.controls, self.decisions = controls, decisions
            self.changed.notify()

    async def await_turn(self, trial: str) -> None:
        """Waits until `schedule` lets the trial work."""
        while trial not in self.decisions.working:
            await self.changed.wait()

    @property
    def spend(self) -> Spend:
        return Spend.total([self._finished_spend, *self._spend_by_trial.values()])

    @property
    def is_cluster_full(self) -> bool:
        return time.monotonic() - self._shortage_at < SHORTAGE_SECONDS

    def refresh_spend(self, finished: Spend, unfinished: Mapping[str, Spend]) -> None:
        """Takes the spend from the trials' statuses, except where a driver has reported a newer value."""
        self._finished_spend = finished
        self._spend_by_trial = {name: self._spend_by_trial.get(name, it) for name, it in unfinished.items()}
        self.model_has_answered |= self.spend.turns > 0
        self._charge_campaign()

    def report_progress(self, trial: str, spend: Spend, *, is_prepared: bool) -> None:
        self._spend_by_trial[trial] = spend
        self.model_has_answered |= spend.turns > 0
        self.setup_has_worked |= is_prepared or spend.turns > 0
        self._charge_campaign()

    def _charge_campaign(self) -> None:
        if self.member:
            self.member.campaign.charge(self.member.uid, self.spend)

    def report_shortage(self) -> None:
        """Records that a pod which is needed now is waiting for a node or for quota."""
        self._shortage_at = time.monotonic()
        if self.decisions.prewarmed:
            self._reschedule()

    def report_prewarm_dropped(self, trial: str) -> None:
        if trial in self.decisions.prewarmed:
            self.dropped_prewarm.add(trial)
            self._reschedule()
