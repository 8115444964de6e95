"""Decides which of a run's trials may work, which get a pre-warmed pod, and which are created next.

`schedule` is a pure function of an immutable snapshot, with no I/O and no clock. The reconciler carries its
decisions out, and the trials' drivers read them. A trial "has its turn" when it holds one of the run's
`parallelism` places.
"""

from dataclasses import dataclass
from enum import Enum, auto
from itertools import chain, islice
from typing import NamedTuple

from aos_operator.controller.trial.run_state import Controls, Decisions
from aos_operator.stream.spend import Spend, remaining

# A pre-warmed pod reserves a whole sandbox, which pays off only if start-up is much of a trial's time.
MAX_PREWARMED_TRIALS = 4
SHORT_TRIAL_SECONDS = 30.0
# Keeps one reconcile of a run short.
MAX_STARTS_PER_PASS = 32


class Stage(Enum):
    NEW = auto()  # it has no BenchmarkTrial yet
    QUEUED = auto()  # it waits for its turn, with no pod
    PREWARMED = auto()  # it waits for its turn, with a pod
    RUNNING = auto()
    PAUSED = auto()  # it has its turn, but ran out of money and gave up its pods


class Candidate(NamedTuple):
    """An unfinished trial."""

    name: str
    stage: Stage
    sandboxes: int = 1  # the most sandboxes that it uses at once
    is_quota_stream: bool = False
    paused_try: int | None = None  # the try that ran out of money, until the next one begins


class Trials(NamedTuple):
    """A snapshot of a run's trials."""

    existing: tuple[Candidate, ...]  # oldest first
    new: tuple[Candidate, ...]  # the next in running order; MAX_STARTS_PER_PASS unblocked ones are enough
    total: int
    recent_seconds: tuple[float, ...] = ()  # the durations of the last few to finish


class Waiter(NamedTuple):
    """Another run that waits for sandboxes."""

    held: int
    wanted: int
    has_waited_longer: bool


@dataclass(frozen=True)
class Capacity:
    """A snapshot of the installation's sandbox cap, and of what other runs hold and want of it."""

    max_sandboxes: int  # over all runs
    held_by_others: int = 0
    waiters: tuple[Waiter, ...] = ()
    is_cluster_full: bool = False  # a pod of this run recently waited for a node or for quota
    store_limit: int | None = None  # the sandboxes, over all runs, whose results the store has space for
    is_server_busy: bool = False  # this run is a replay, and another replay has a trial at its server

    def fits_store(self, sandboxes: int) -> bool:
        """Whether the store has space for this run to hold that many sandboxes."""
        return self.store_limit is None or self.held_by_others + sandboxes <= self.store_limit

    def allows(self, held: int, wanted: int, *, is_first_grant: bool) -> bool:
        """Whether a run that holds `held` sandboxes may take `wanted` more.

        Capacity is reserved for waiting runs that hold fewer, and in a tie for those that have waited longer.
        """
        reserved = sum(
            it.wanted
            for it in self.waiters
            if it.held < held or (it.held == held and (it.has_waited_longer or not is_first_grant))
        )
        return (
            not self.is_server_busy and self.held_by_others + reserved + held + wanted <= self.max_sandboxes
        )


def schedule(controls: Controls, trials: Trials, spend: Spend, capacity: Capacity) -> Decisions:
    """Returns what the run should do now. A suspended, cancelled or unfunded run starts nothing."""
    is_out_of_money = bool(controls.campaign_stop or remaining(controls.budget.run_limits, spend).used_up)
    is_halted = is_out_of_money or controls.is_cancelled or controls.is_suspended
    with_pods = sum(it.sandboxes for it in trials.existing if it.stage in (Stage.RUNNING, Stage.PREWARMED))
    may_prewarm = not (is_halted or capacity.is_cluster_full) and capacity.fits_store(with_pods)

    def existing(*stages: Stage) -> list[Candidate]:
        return [it for it in trials.existing if it.stage in stages]

    running, paused = existing(Stage.RUNNING), existing(Stage.PAUSED)
    prewarmed = existing(Stage.PREWARMED) if may_prewarm else []
    due, upcoming = ([], []) if is_halted else _next_in_line(controls, trials, may_prewarm=may_prewarm)

    # Sandboxes go to paused trials first, then to those whose turn has come, then to pre-warming.
    held = held_before = sum(it.sandboxes for it in running + prewarmed)
    needed = ([] if is_halted else paused) + due
    granted: list[Candidate] = []
    for trial in needed + upcoming:
        if trial not in prewarmed:
            is_allowed = capacity.allows(held, trial.sandboxes, is_first_grant=held == held_before)
            if not (is_allowed and capacity.fits_store(held + trial.sandboxes)):
                break
            held += trial.sandboxes
        granted.append(trial)
    started, warmed = granted[: len(needed)], granted[len(needed) :]

    wanted = needed[len(started)].sandboxes if len(started) < len(needed) else 0
    working = {it.name for it in running + paused + started}
    return Decisions(
        working=frozenset(working),
        prewarmed=frozenset(it.name for it in prewarmed + warmed) - working,
        resumed=frozenset((it.name, it.paused_try) for it in running + started if it.paused_try is not None),
        to_create=tuple(it.name for it in granted if it.stage is Stage.NEW),
        to_promote=tuple(it.name for it in started if it.stage in (Stage.QUEUED, Stage.PREWARMED)),
        sandboxes_held=held,
        sandboxes_wanted=wanted,
        awaits_store_space=wanted > 0 and not capacity.fits_store(held + wanted),
        awaits_server=wanted > 0 and capacity.is_server_busy,
        trials_at_once=max(1, len(working), min(controls.parallelism, trials.total)),
        is_out_of_money=is_out_of_money,
    )


def _next_in_line(
    controls: Controls, trials: Trials, *, may_prewarm: bool
) -> tuple[list[Candidate], list[Candidate]]:
    """Returns the trials whose turn has come, and the new ones after them that should be pre-warmed."""
    waiting = [it for it in trials.existing if it.stage in (Stage.QUEUED, Stage.PREWARMED)]
    working = sum(it.stage in (Stage.RUNNING, Stage.PAUSED) for it in trials.existing)
    free = controls.parallelism - working  # negative after the parallelism was lowered
    are_short = bool(trials.recent_seconds) and max(trials.recent_seconds) < SHORT_TRIAL_SECONDS
    max_prewarmed = min(MAX_PREWARMED_TRIALS, controls.parallelism) if may_prewarm and are_short else 0

    in_line = chain(waiting, trials.new)
    first = list(islice(in_line, min(max(0, free + max_prewarmed), MAX_STARTS_PER_PASS)))
    due, upcoming = first[: max(0, free)], first[max(0, free) :]
    # A Quota stream needs capacity for new pods while its clock runs, and a pre-warmed trial could take it.
    if any(it.is_quota_stream for it in (*first, *trials.existing)):
        return due, []
    return due, [it for it in upcoming if it.stage is Stage.NEW]
