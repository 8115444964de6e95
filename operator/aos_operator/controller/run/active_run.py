"""The in-memory state of an unfinished run: its plan, its trials' drivers and its results so far.

All of it can be rebuilt from the cluster and the store after a restart.
"""

import asyncio
import dataclasses
import time
from collections import deque
from collections.abc import Callable, Mapping
from itertools import chain, islice

from msgspec.structs import replace

from aos_operator.api.endpoint import Budget
from aos_operator.api.names import PROOF_LABEL
from aos_operator.api.problems import InvalidInputError
from aos_operator.api.status import PODS_ACCEPTED, Phase, Result
from aos_operator.api.trial import TrialSpec
from aos_operator.controller.campaigns import Member
from aos_operator.controller.conditions import ConditionState, Reason
from aos_operator.controller.kube.objects import Object, is_owned_by, key_of, uid_of
from aos_operator.controller.manifests import trial_name
from aos_operator.controller.metrics.totals import load_earlier_tries
from aos_operator.controller.pods.factory import PodFactory
from aos_operator.controller.pods.images import RunImages
from aos_operator.controller.run.preflight import Preflight
from aos_operator.controller.run.preparation import PreparedRun
from aos_operator.controller.run.proof_trials import evidence_of
from aos_operator.controller.run.schedule import (
    MAX_STARTS_PER_PASS,
    Candidate,
    Capacity,
    Stage,
    Trials,
    schedule,
)
from aos_operator.controller.run.scoreboard import Scoreboard
from aos_operator.controller.run.status import describe_spent_cap, is_paused
from aos_operator.controller.run.trial_index import TrialIndex, TrialTotals
from aos_operator.controller.services import Services
from aos_operator.controller.trial.context import Trial
from aos_operator.controller.trial.driver import drive
from aos_operator.controller.trial.run_state import Controls, Decisions, RunState
from aos_operator.planning.budgets import budget_problems, campaign_problems, usable_parallelism
from aos_operator.planning.design import build_design
from aos_operator.planning.proofs import ProofPlanner, is_plain_proof
from aos_operator.planning.reuse import REUSED_SETTINGS
from aos_operator.scoring.replay import replay
from aos_operator.scoring.tally import Tally
from aos_operator.store import runs as stored
from aos_operator.store.errors import StoreError
from aos_operator.store.layout import ProofKeys, RunKeys
from aos_operator.store.proofs import remove_proof, save_proof
from aos_operator.store.runs import StoredRun, save_totals
from aos_operator.stream.proof import PreflightRecord
from aos_operator.stream.record import TrialRecord
from aos_operator.stream.spend import Spend
from aos_operator.stream.terms import Setting

# The time for loading journals in one reconcile, so that a large run does not delay its running trials.
_MAX_LOAD_SECONDS = 1.0
_READS_AT_ONCE = 16
# How many trials' durations decide whether pre-warming pays.
_RECENT_TRIALS = 8


class ActiveRun:
    def __init__(
        self, services: Services, run: Object, prepared: PreparedRun, reschedule: Callable[[], None]
    ) -> None:
        self._services = services
        self._run = run
        self._keys = RunKeys.of(run)
        self._drivers: dict[str, asyncio.Task[None]] = {}  # by the trial's UID
        self._recent_seconds: deque[float] = deque(maxlen=_RECENT_TRIALS)
        self._earlier = prepared.earlier
        self._reschedule = reschedule
        self._proof_planner: ProofPlanner | None = None
        self._preflight: Preflight | None = None
        self.plan = prepared.plan
        self.index = TrialIndex()
        self.scoreboard = Scoreboard(prepared.stored.design)
        self.state = RunState(reschedule)
        chart_images = services.settings.sandbox.images
        self._images = RunImages(services.store, self._keys, prepared.stored.images, chart_images)
        self.pods = PodFactory(services, run, prepared.plan, self._images)
        self.invalid_budget: str | None = None  # why the latest change to the budget is rejected
        self.pods_accepted: ConditionState | None = None  # the result of the pods' dry run
        self.totals = services.run_metrics.totals(key_of(run))
        self.stored = prepared.stored
        self.trials = self._by_name(self.plan.trials(key_of(run).name))
        self._planned_tasks = sum(len(self.plan.trial_tasks(it)) for it in self.trials.values())
        self.written_at = 0.0  # when its status was last written

    async def save(self, run: Object) -> None:
        """Stores the finished run's totals, and the resource with its final status."""
        await save_totals(self._services.store, self._keys, self.totals.rows())
        await stored.save_run(
            self._services.store, self._keys, replace(self.stored, resource=run, images=self._images.pins)
        )
        if self.stored.preflight:
            await self._services.store.delete(ProofKeys(*self._keys).trials)

    async def preflight(self) -> Preflight:
        if self._preflight is None:
            self._preflight = Preflight(
                self._services,
                self._run,
                self.stored.suite_digest,
                self._planner(),
                self.pods,
                self._reschedule,
            )
        return self._preflight

    async def note_preflight(self, record: PreflightRecord) -> None:
        """Takes the findings so far. Once the preflight has passed they are stored, and the run is stale."""
        run = replace(self.stored, preflight=record, images=self._images.pins)
        if record.has_passed:
            design = build_design(dataclasses.replace(self.plan, left_out=record.left_out_ids))
            await stored.save_run(self._services.store, self._keys, replace(run, design=design))
        else:
            self.stored = run

    def _planner(self) -> ProofPlanner:
        if self._proof_planner is None:
            digests = {image: f"{it.name}@{it.digest}" for image, it in self._images.pins.items()}
            self._proof_planner = ProofPlanner(self.plan, digests)
        return self._proof_planner

    async def _share_proof(self, record: TrialRecord) -> None:
        """Stores a pass of `suite check --run` for preflights to use, or makes them prove a failure again."""
        planner, evidence, namespace = self._planner(), evidence_of(record), self._keys.namespace
        tasks, workload = list(evidence), record.header.workload
        proof = planner.together(workload, tasks) if workload else planner.alone(tasks[0])
        if all(it.reward == 1 for it in evidence.values()):
            await save_proof(self._services.store, namespace, proof.key, [evidence], time.time())
        elif not any(it.fault for it in evidence.values()):
            await remove_proof(self._services.store, namespace, proof.key)

    async def check_cluster(self) -> Reason | None:
        """Checks the run's hosts and dry-runs its pods. Returns why the cluster rejects them, if it does.

        This comes before the first trial, so that nothing is spent on a run that cannot finish.
        """
        if self.pods_accepted is None:
            if problems := await self.pods.network.problems():
                raise InvalidInputError(problems)
            self.pods_accepted = await self.pods.dry_run_all()
        return self.pods_accepted.reason if self.pods_accepted.is_true is False else None

    def extra_conditions(self) -> dict[str, ConditionState]:
        if self.pods_accepted and self.pods_accepted.is_true is None and self.state.setup_has_worked:
            self.pods_accepted = ConditionState(
                True, Reason("Accepted", "its first pod was accepted once the quota had capacity")
            )
        return {PODS_ACCEPTED: self.pods_accepted} if self.pods_accepted else {}

    def sync(self, spec: Object, member: Member | None) -> None:
        """Reads the run's current spec and its trials' statuses, at the start of each reconcile."""
        # The spec goes first, so that a budget or a cancel takes effect even if a later step raises.
        self.state.member = member
        self._apply_spec(spec)
        self._refresh_from_cache()

    def _refresh_from_cache(self) -> None:
        cached, index = self._services.caches.trials.by_name(key_of(self._run)), self.index
        if not index.unread.keys() <= cached.keys():
            # A finished trial whose journal could not be read was deleted, to be run again. Start over.
            self.index = index = TrialIndex()
        not_yet_counted = {
            name: it
            for name, it in cached.items()
            if name not in index.finished and is_owned_by(it, self._run)
        }
        # The trials that follow an External stream are not known until its journal has been read.
        index.update(it for name, it in not_yet_counted.items() if name in self.trials)
        self.totals.wait_for_trials({*not_yet_counted, *index.unread})

        self.state.setup_has_worked |= index.any_has_worked
        self.state.dropped_prewarm &= index.unfinished.keys()
        preflight = self.stored.preflight
        self.state.refresh_spend(
            index.finished_totals.spend + Spend(usd=preflight.judge_usd if preflight else 0.0),
            {name: it.model.spend if it.model else Spend() for name, it in index.statuses.items()},
        )

    async def load_finished_trials(self) -> None:
        """Loads finished trials' journals into the results.

        After a restart, this may take several reconciles.
        """
        deadline = time.monotonic() + _MAX_LOAD_SECONDS
        while self.index.unread and time.monotonic() < deadline:
            names = list(islice(self.index.unread, _READS_AT_ONCE))
            for failure in await asyncio.gather(*map(self._load_journal, names), return_exceptions=True):
                if failure:
                    raise failure
            self._refresh_from_cache()

    async def _load_journal(self, trial: str) -> None:
        events, _ = await stored.load_latest_try(self._services.store, self._keys, trial)
        if not events or (record := replay(events).record).ending is None:
            raise StoreError(
                f"the store has no finished journal for {trial}; delete that trial to run it again"
            )
        if not self.totals.has(trial, record.header.retry):
            await load_earlier_tries(self.totals, self._services.store, self._keys, events)
            self.totals.add_ended(record.header, Tally.of_ended(events, record))
        if PROOF_LABEL in self._run["metadata"].get("labels", {}) and is_plain_proof(self.plan):
            await self._share_proof(record)
        summary = self.scoreboard.add(trial, record, events)
        if record.is_prepared and not record.header.reused:
            self._recent_seconds.append(record.latest)
        if self.plan.has_external_arrivals and summary.setting is Setting.STREAM:
            self.trials = self._by_name(self.plan.trials(key_of(self._run).name, arrived=list(summary.tasks)))
        del self.index.unread[trial]

    async def results(self, *, is_ending: bool) -> list[Result]:
        index = self.index
        is_complete = len(index.finished) - index.finished_totals.phases[Phase.CANCELLED] == len(self.trials)
        return await self.scoreboard.rows(
            must_be_current=is_ending or not index.unfinished, with_intervals=is_complete
        )

    def task_count(self, trial_totals: TrialTotals) -> int:
        """Returns the number of task arrivals.

        With External arrivals: the stream's, plus one per isolated trial.
        """
        return (
            trial_totals.max_tasks + len(self.trials) - 1
            if self.plan.has_external_arrivals
            else self._planned_tasks
        )

    def _apply_spec(self, spec: Object) -> None:
        """Publishes the fields of the spec that can change. An invalid budget suspends the run."""
        budget = Budget.model_validate(spec.get("budget", {}))
        campaign = self.state.member.campaign if self.state.member else None
        name, is_capped = (campaign.name, campaign.cap_usd is not None) if campaign else ("", False)
        spent_cap = campaign.spent_cap_usd if campaign else None
        of_campaign = campaign_problems(self.plan.spec, budget, name, is_capped=is_capped)
        problem = next(chain(budget_problems(self.plan, budget), of_campaign), None)
        self.invalid_budget = str(problem) if problem else None
        last_valid = self.state.controls.budget.per_trial
        controls = Controls(
            parallelism=usable_parallelism(self.plan, spec["parallelism"]),
            budget=budget.model_copy(update={"per_trial": last_valid}) if problem else budget,
            is_suspended=spec["suspend"] or problem is not None,
            is_cancelled=spec["cancel"],
            campaign_stop=None if spent_cap is None else describe_spent_cap(name, spent_cap),
        )
        self.state.publish(controls, self.state.decisions)

    def fatal_error(self, spec: Object) -> Reason | None:
        """Returns why the run must fail now, if it must."""
        starts_no_more = spec["cancel"] or len(self.index) == len(self.trials)
        return self.index.finished_totals.fatal or (None if starts_no_more else self.index.repeated_failure())

    def decide(self, capacity: Capacity) -> Decisions:
        """Takes a snapshot of the run's trials, and passes it to `schedule`."""
        index, state, queued = self.index, self.state, dict.fromkeys(self.index.queued)

        def stage(name: str) -> Stage:
            if name in queued:
                has_pod = name in state.decisions.prewarmed and name not in state.dropped_prewarm
                return Stage.PREWARMED if has_pod else Stage.QUEUED
            status = index.statuses[name]
            is_resumed = (name, status.retry) in state.decisions.resumed
            return Stage.PAUSED if is_paused(status) and not is_resumed else Stage.RUNNING

        existing = tuple(self._candidate(name, stage(name)) for name in {**queued, **index.unfinished})
        startable = (name for name in self.trials if name not in index)
        new = tuple(self._candidate(name, Stage.NEW) for name in islice(startable, MAX_STARTS_PER_PASS))
        # With External arrivals, the number of trials is not known until the stream has ended.
        total = state.controls.parallelism if self.plan.has_external_arrivals else len(self.trials)
        # A regrade has no agent's pod to pre-warm, and a pod's start would take CPU from a replay's client.
        recent = () if self._earlier.regraded or self.plan.is_replay else tuple(self._recent_seconds)
        return schedule(state.controls, Trials(existing, new, total, recent), state.spend, capacity)

    def _candidate(self, name: str, stage: Stage) -> Candidate:
        spec, status = self.trials[name], self.index.statuses.get(name)
        return Candidate(
            name,
            stage,
            self.sandboxes(name),
            self.plan.sizes.is_quota_stream(spec),
            paused_try=status.retry if status and is_paused(status) else None,
        )

    def sandboxes(self, trial: str) -> int:
        """Returns how many sandboxes a trial needs.

        If the cap was lowered below that, the trial runs alone.
        """
        cap = self._services.settings.max_sandboxes
        return min(self.plan.sizes.max_pods(self.trials[trial], cap), cap)

    async def stop(self) -> None:
        if self._preflight:
            await self._preflight.stop()
        await self.set_drivers({})

    async def set_drivers(self, trials: Mapping[str, Object]) -> None:
        """Starts a driver for each of these trials that has none, and stops every other."""
        wanted = {uid_of(trial): name for name, trial in trials.items()}
        unwanted = [self._drivers.pop(uid) for uid in list(self._drivers) if uid not in wanted]
        for driver in unwanted:
            driver.cancel()
        await asyncio.gather(*unwanted, return_exceptions=True)
        for uid, name in wanted.items():
            if uid not in self._drivers:
                trial = Trial(
                    self._services,
                    self.plan,
                    self.stored.suite_digest,
                    self._keys,
                    self._run,
                    trials[name],
                    self.trials[name],
                    self.state,
                    self.pods,
                    self.totals,
                    self._earlier.regraded,
                    self._reused_for(self.trials[name]),
                )
                self._drivers[uid] = asyncio.create_task(drive(trial))

    def _reused_for(self, trial: TrialSpec) -> list[StoredRun]:
        return [run for field, run in self._earlier.reused if trial.setting in REUSED_SETTINGS[field]]

    def _by_name(self, trials: list[TrialSpec]) -> dict[str, TrialSpec]:
        return {trial_name(self._run, trial): trial for trial in trials}
