"""Brings a run's trials and status in line with its spec. It decides from state, never from an event.

One reconcile of an unfinished run prepares it (preparation.py), asks which trials may work (schedule.py),
creates them and starts their drivers (trial/driver.py), loads finished journals, and writes the status
(status.py). Until its preflight has passed, it advances that instead (preflight.py).
"""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial

import structlog

from aos_operator.api.names import PREWARMED_LABEL, SANDBOXES_LABEL, TRIAL_LABEL
from aos_operator.api.problems import InvalidInputError
from aos_operator.api.status import NETWORK_ENFORCED, Phase, PreflightStatus, RunStatus
from aos_operator.controller.campaigns import Campaigns
from aos_operator.controller.conditions import ConditionState, Reason
from aos_operator.controller.kube import objects
from aos_operator.controller.kube.client import ApiError, is_namespace_deleted
from aos_operator.controller.kube.objects import (
    PODS,
    RUNS,
    TRIALS,
    Key,
    Object,
    is_being_deleted,
    key_of,
    phase_of,
)
from aos_operator.controller.kube.work_queue import log_failure
from aos_operator.controller.manifests import trial_manifest
from aos_operator.controller.run.active_run import ActiveRun
from aos_operator.controller.run.earlier_runs import EarlierRunPendingError
from aos_operator.controller.run.garbage_collector import GarbageCollector
from aos_operator.controller.run.preparation import prepare_run
from aos_operator.controller.run.sandbox_shares import SandboxShares
from aos_operator.controller.run.status import (
    Blockers,
    columns_of,
    decide_phase,
    differs_only_in_numbers,
    enforcement_of,
    preflight_phase,
    progress_of,
    with_model,
    with_phase,
)
from aos_operator.controller.services import Services
from aos_operator.controller.trial.run_state import Decisions
from aos_operator.planning.validation import plan_warnings
from aos_operator.store.errors import StoreError
from aos_operator.store.layout import RunKeys
from aos_operator.store.runs import load_totals, save_description
from aos_operator.store.space import BYTES_PER_SANDBOX, RESERVED_BYTES
from aos_operator.store.volume import ENLARGE_HINT
from aos_operator.stream.terms import PAUSE_CAUSES, Cause, Enforcement
from aos_operator.stream.text import one_line

_EARLIER_RUN_POLL_SECONDS = 2.0
# A preflight may be waiting for another run's proof, or have a pod whose wait is worth showing.
_PREFLIGHT_POLL_SECONDS = 1.0
_STORE_SPACE_POLL_SECONDS = 5.0
_MIN_STATUS_INTERVAL_SECONDS = 1.0
_PROMOTE_PATCH = {"metadata": {"labels": {PREWARMED_LABEL: None}}}
# Once this many reconciles of a cancelled run have failed, it is ended without its last results.
_MAX_CANCEL_FAILURES = 3
_MAX_LEFT_OUT_EVENTS = 10
_CANCELLED_BEFORE_TRIALS = Reason("Cancelled", "no trial had started")
_SERVER_BUSY = Reason("ServerBusy", "another replay has a trial at the same server, and this one follows it")
_STORE_NEARLY_FULL = Reason(
    "StoreNearlyFull",
    f"no trial starts until the store has {RESERVED_BYTES >> 20} MiB free, and {BYTES_PER_SANDBOX >> 20} MiB"
    f" for each sandbox; remove deleted runs with `aosctl prune`, or {ENLARGE_HINT}",
)

log = structlog.get_logger(__name__)


class RunReconciler:
    def __init__(
        self, services: Services, campaigns: Campaigns, requeue_after: Callable[[Key, float], None]
    ) -> None:
        self._services = services
        self._campaigns = campaigns
        self._requeue_after = requeue_after
        self._caches = services.caches
        self._kube = services.kube
        self._garbage_collector = GarbageCollector(services, requeue_after)
        self._active: dict[Key, ActiveRun] = {}
        self._known_uids: dict[Key, str] = {}
        self._described: dict[Key, int] = {}  # the generation whose display name and notes are stored
        self._cancel_failures: Counter[Key] = Counter()
        self._shares = SandboxShares(
            services.settings.max_sandboxes, lambda key: requeue_after(key, 0), self._caches.runs.get
        )
        # Count the sandboxes that runs already hold, or the first run to be reconciled would take them.
        for run in self._caches.runs.all():
            proofs = {it["metadata"]["labels"][TRIAL_LABEL] for it in self._caches.proof_pods_of(run)}
            self._hold(key_of(run), _sandboxes_of(self._caches.trials_of(run)) + len(proofs))

    async def reconcile(self, key: Key) -> None:
        run = self._caches.runs.get(key)
        uid = None if run is None or is_being_deleted(run) else objects.uid_of(run)
        if self._known_uids.get(key, uid) != uid:
            await self._forget(key)
        if run is None or uid is None:
            self._hold(key, 0)
            return  # Kubernetes deletes what the run owned.
        self._known_uids[key] = uid

        if phase_of(run).is_final:
            await self._stop(key)
            # Delete the trials that were still running when another trial's fault failed the run.
            for trial in self._caches.trials_of(run):
                if not phase_of(trial).is_final:
                    await self._kube.delete(TRIALS, key_of(trial))
            await self._delete_pods(self._caches.proof_pods_of(run))
            await self._garbage_collector.clean_up(run)
            await self._export_final_metrics(run)
            await self._store_late_edits(run)
            await self._garbage_collector.delete_if_expired(run)
        else:
            try:
                await self._advance(run)
            except Exception as error:
                if not await self._force_cancel(run, error):
                    raise
            await self._garbage_collector.clean_up(run)

    async def stop(self) -> None:
        for key in list(self._active):
            await self._stop(key)

    def _hold(self, key: Key, sandboxes: int, wanted: int = 0) -> None:
        self._shares.update(key, sandboxes, wanted)
        self._campaigns.hold(key, sandboxes)

    async def _force_cancel(self, run: Object, error: Exception) -> bool:
        """Ends a cancelled run whose reconciles keep failing. Returns whether it did.

        The next reconcile deletes the run's trials.
        """
        key = key_of(run)
        self._cancel_failures[key] += run["spec"]["cancel"]
        if self._cancel_failures[key] < _MAX_CANCEL_FAILURES:
            return False
        log_failure("run cancelled despite a fault", error)
        if active := self._active.pop(key, None):
            await active.stop()
        reason = Reason(Cause.CANCELLED.value, one_line(f"its last results may be missing, because {error}"))
        latest = self._caches.runs.get(key) or run
        await self._write_status(latest, _status_of(latest), Phase.CANCELLED, reason)
        return True

    async def _advance(self, run: Object) -> None:
        """Reconciles an unfinished run."""
        key, status, spec = key_of(run), _status_of(run), run["spec"]
        if spec["cancel"] and key not in self._active and not self._caches.trials_of(run):
            await self._write_status(run, status, Phase.CANCELLED, _CANCELLED_BEFORE_TRIALS)
            return
        try:
            if key not in self._active:
                prepared = await prepare_run(self._services, run)
                self._active[key] = ActiveRun(
                    self._services, run, prepared, partial(self._requeue_after, key, 0)
                )
            active = self._active[key]
            self._shares.free_store_bytes = await self._services.store.free_bytes()
            active.sync(spec, await self._campaigns.member(key))
            rejection = None if active.index or spec["cancel"] else await active.check_cluster()
            if active.stored.awaits_preflight and not rejection:
                await self._advance_preflight(run, status, active)
                return
            fatal = rejection or await self._run_trials(run, active)
        except EarlierRunPendingError as error:
            self._requeue_after(key, _EARLIER_RUN_POLL_SECONDS)
            await self._write_status(run, status, Phase.PENDING, Reason("EarlierRun", str(error)))
            return
        except InvalidInputError as error:
            await self._write_status(run, status, Phase.FAILED, Reason(error.problems[0].reason, str(error)))
            return
        except (StoreError, ApiError) as error:
            if is_namespace_deleted(error):
                return  # Kubernetes is about to delete the run too.
            await self._write_status(run, status, status.phase, Reason("OperatorError", one_line(str(error))))
            raise

        if active.index.unread:
            # Leave the status alone until every journal is loaded, or its numbers would go backwards.
            self._requeue_after(key, 0)
        else:
            await self._update_status(run, status, active, fatal)

    async def _advance_preflight(self, run: Object, status: RunStatus, active: ActiveRun) -> None:
        key, spec, preflight = key_of(run), run["spec"], await active.preflight()
        if spec["cancel"]:
            await preflight.stop()
            await self._write_status(run, status, Phase.CANCELLED, _CANCELLED_BEFORE_TRIALS)
            return
        # A proof calls no model, so model.maxConcurrentRequests does not lower its parallelism.
        controls = replace(active.state.controls, parallelism=spec["parallelism"])
        decisions = await preflight.advance(controls, partial(self._shares.capacity_for, key))
        self._hold(key, decisions.sandboxes_held, decisions.sandboxes_wanted)
        await self._delete_pods(preflight.stray_pods(self._caches.proof_pods_of(run)))
        active.totals.last_progress = preflight.last_progress
        await active.note_preflight(record := preflight.record())
        if record.has_passed:
            # The next reconcile plans the run again, without the tasks that are left out.
            await self._stop(key)
            self._requeue_after(key, 0)
            for it in record.left_out[:_MAX_LEFT_OUT_EVENTS]:
                message = f"task {it.task!r}: {it.reason}; {it.fix}"
                await self._kube.emit_event(run, "TaskLeftOut", message, warning=True)
            return
        self._requeue_after(key, _PREFLIGHT_POLL_SECONDS)
        if fatal := preflight.fatal_error():
            await preflight.stop()
        blockers = self._blockers(spec, active, decisions, fatal)
        phase, reason = preflight_phase(
            blockers._replace(waiting=preflight.wait_reason() or blockers.waiting)
        )
        draft = status.model_copy(update=_planned_status(active))
        conditions = active.extra_conditions()
        if fatal and fatal.code == Cause.NETWORK_NOT_ENFORCED:
            conditions[NETWORK_ENFORCED] = enforcement_of(Enforcement.NOT_ENFORCED, active.stored.design)
        await self._write_status(run, draft, phase, reason, conditions)

    async def _delete_pods(self, pods: Iterable[Object]) -> None:
        for pod in pods:
            await self._kube.delete(PODS, key_of(pod), uid=objects.uid_of(pod))

    def _blockers(
        self, spec: Object, active: ActiveRun, decisions: Decisions, fatal: Reason | None
    ) -> Blockers:
        full = f"its next trial would pass the chart's maxSandboxes of {self._shares.cap} for all runs"
        waiting = Reason("SandboxLimit", full) if decisions.sandboxes_wanted else None
        if decisions.awaits_server:
            waiting = _SERVER_BUSY
        if decisions.awaits_store_space:
            waiting = _STORE_NEARLY_FULL
        return Blockers(
            fatal,
            spec["cancel"],
            spec["suspend"],
            decisions.is_out_of_money,
            active.invalid_budget,
            waiting,
            active.state.controls.campaign_stop,
        )

    async def _update_status(
        self, run: Object, status: RunStatus, active: ActiveRun, fatal: Reason | None
    ) -> None:
        spec, trial_totals = run["spec"], active.index.trial_totals()
        progress = progress_of(trial_totals, len(active.trials), active.task_count(trial_totals))
        results = await active.results(is_ending=fatal is not None)
        if (seconds := active.scoreboard.seconds_until_current()) is not None:
            self._requeue_after(key_of(run), seconds)
        measured = _planned_status(active) | {
            "agent_version": trial_totals.agent_version,
            "model": trial_totals.model_use,
            "progress": progress,
            "results": results,
            "sweep": active.scoreboard.sweep or None,
            "columns": columns_of(progress, results),
        }
        blockers = self._blockers(spec, active, active.state.decisions, fatal)
        phase, reason = decide_phase(progress, results, trial_totals, blockers, active.scoreboard.sweep)
        extra_conditions = {
            NETWORK_ENFORCED: enforcement_of(trial_totals.enforcement, active.stored.design)
        } | active.extra_conditions()
        await self._write_status(run, status.model_copy(update=measured), phase, reason, extra_conditions)

    async def _run_trials(self, run: Object, active: ActiveRun) -> Reason | None:
        """Schedules trials and loads finished ones. Returns why the run must fail, if it must."""
        # Schedule before loading, so that a slow or failing read delays no running trial.
        await self._schedule(run, active)
        if active.index.unread:
            await active.load_finished_trials()
            await self._schedule(run, active)
        return active.fatal_error(run["spec"])

    async def _schedule(self, run: Object, active: ActiveRun) -> None:
        """Decides which trials may work, writes the BenchmarkTrials, and starts or stops their drivers."""
        key, state = key_of(run), active.state
        if active.fatal_error(run["spec"]):
            await active.set_drivers({})
            return
        decisions = active.decide(self._shares.capacity_for(key, is_cluster_full=state.is_cluster_full))
        self._hold(key, decisions.sandboxes_held, decisions.sandboxes_wanted)
        if decisions.awaits_store_space:
            self._requeue_after(key, _STORE_SPACE_POLL_SECONDS)
        unwritten = {*decisions.to_create, *decisions.to_promote}

        async def write(name: str) -> None:
            if name in decisions.to_promote:
                trial = await self._kube.patch(TRIALS, Key(key.namespace, name), _PROMOTE_PATCH)
            else:
                is_prewarmed = name in decisions.prewarmed
                manifest = trial_manifest(
                    run, active.trials[name], active.sandboxes(name), is_prewarmed=is_prewarmed
                )
                trial = await self._kube.ensure(TRIALS, manifest)
            if trial:
                self._caches.trials.put(trial)
                active.index.add(trial)
            unwritten.remove(name)

        names = [*decisions.to_promote, *decisions.to_create]
        failures = await asyncio.gather(*map(write, names), return_exceptions=True)
        # A trial may work only once its label says that it has its turn, since a restart goes by the label.
        state.publish(state.controls, replace(decisions, working=decisions.working - unwritten))
        unfinished = active.index.unfinished
        await active.set_drivers({name: it for name, it in unfinished.items() if not is_being_deleted(it)})
        if failure := next(filter(None, failures), None):
            raise failure

    async def _write_status(
        self,
        run: Object,
        draft: RunStatus,
        phase: Phase,
        reason: Reason | None,
        extra_conditions: Mapping[str, ConditionState] | None = None,
    ) -> None:
        """Writes the status if it changed, and then emits an Event for a change of phase."""
        key, before = key_of(run), _status_of(run)
        now = objects.timestamp(time.time())
        status = with_phase(draft, phase, reason, run["metadata"]["generation"], now, extra_conditions or {})
        status = with_model(status, run["spec"])
        self._services.run_metrics.show(key, run, status)
        if status == before:
            return
        active = self._active.get(key)
        if active and differs_only_in_numbers(before, status):
            if (remaining := active.written_at + _MIN_STATUS_INTERVAL_SECONDS - time.monotonic()) > 0:
                self._requeue_after(key, remaining)
                return
            active.written_at = time.monotonic()
        if active and phase.is_final:
            await active.save(run | {"status": status.to_json()})
        # If the run has changed meanwhile, nothing is written, and that change triggers another reconcile.
        written = await self._kube.patch_status(RUNS, key, status.to_merge_patch(), if_unchanged=run)
        self._caches.runs.put(written)
        if written is None or phase is before.phase:
            return
        log.info(f"run {phase.lower()}", message=status.message)
        if reason and phase is not Phase.RUNNING:
            await self._kube.emit_event(
                run,
                reason.code,
                reason.message,
                warning=phase is Phase.FAILED or reason.code in PAUSE_CAUSES,
            )
        elif before.phase is Phase.SUSPENDED:
            await self._kube.emit_event(run, "Resumed", "trials are being started again")
        elif active:
            await self._kube.emit_event(run, "Started", f"{len(active.trials)} trials planned")
            for warning in plan_warnings(active.plan):
                await self._kube.emit_event(run, "QuestionableSetting", warning, warning=True)

    async def _store_late_edits(self, run: Object) -> None:
        """A run is stored when it ends, but its display name and notes can be edited after that."""
        key, generation = key_of(run), run["metadata"]["generation"]
        if generation != self._described.get(key, _status_of(run).observed_generation):
            await save_description(self._services.store, RunKeys.of(run), run["spec"])
            self._described[key] = generation

    async def _export_final_metrics(self, run: Object) -> None:
        key, metrics = key_of(run), self._services.run_metrics
        metrics.show(key, run, _status_of(run))
        if not metrics.totals(key).is_final:
            metrics.totals(key).set_final(await load_totals(self._services.store, RunKeys.of(run)))

    async def _stop(self, key: Key) -> None:
        if active := self._active.pop(key, None):
            await active.stop()
        self._hold(key, 0)
        del self._cancel_failures[key]

    async def _forget(self, key: Key) -> None:
        await self._stop(key)
        self._services.run_metrics.forget(key)
        del self._known_uids[key]
        self._described.pop(key, None)
        log.info("run deleted")


def _planned_status(active: ActiveRun) -> dict[str, object]:
    """Returns the fields of the status that do not depend on the run's own trials."""
    stored = active.stored
    return {
        "suite_digest": stored.suite_digest,
        "suite_commit": stored.suite_commit,
        "machine": active.plan.resolved_machine_spec,
        "preflight": stored.preflight and PreflightStatus.from_record(stored.preflight),
    }


def _sandboxes_of(trials: Iterable[Object]) -> int:
    unfinished = (it for it in trials if not phase_of(it).is_final)
    return sum(int(it["metadata"]["labels"].get(SANDBOXES_LABEL, 1)) for it in unfinished)


def _status_of(run: Object) -> RunStatus:
    return RunStatus.model_validate(run.get("status", {}))
