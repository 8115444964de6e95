"""Brings a run's trials and status in line with its spec. It decides from state, never from an event.

One reconcile of an unfinished run prepares it (preparation.py), asks which trials may work (schedule.py),
creates them and starts their drivers (trial_writer.py), loads finished journals, and writes the status
(status_writer.py). Until its preflight has passed, it advances that instead (preflight.py).
"""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

import structlog

from aos_operator.api.names import SANDBOXES_LABEL, TRIAL_LABEL
from aos_operator.api.problems import InvalidInputError
from aos_operator.api.status import Phase
from aos_operator.controller.campaigns import Campaigns
from aos_operator.controller.conditions import Reason
from aos_operator.controller.kube import objects
from aos_operator.controller.kube.client import ApiError, is_namespace_deleted
from aos_operator.controller.kube.objects import (
    PODS,
    TRIALS,
    Key,
    Object,
    is_being_deleted,
    key_of,
    phase_of,
)
from aos_operator.controller.kube.work_queue import log_failure
from aos_operator.controller.run.active_run import ActiveRun
from aos_operator.controller.run.earlier_runs import EarlierRunPendingError
from aos_operator.controller.run.garbage_collector import GarbageCollector
from aos_operator.controller.run.preparation import prepare_run
from aos_operator.controller.run.sandbox_shares import SandboxShares
from aos_operator.controller.run.status_writer import StatusWriter, status_of
from aos_operator.controller.run.trial_writer import apply_decisions
from aos_operator.controller.services import Services
from aos_operator.store.errors import StoreError
from aos_operator.store.layout import RunKeys
from aos_operator.store.runs import load_totals, save_description
from aos_operator.stream.terms import Cause
from aos_operator.stream.text import one_line

_EARLIER_RUN_POLL_SECONDS = 2.0
# A preflight may be waiting for another run's proof, or have a pod whose wait is worth showing.
_PREFLIGHT_POLL_SECONDS = 1.0
_STORE_SPACE_POLL_SECONDS = 5.0
# Once this many reconciles of a cancelled run have failed, it is ended without its last results.
_MAX_CANCEL_FAILURES = 3
_MAX_LEFT_OUT_EVENTS = 10
_CANCELLED_BEFORE_TRIALS = Reason("Cancelled", "no trial had started")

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
        self._status = StatusWriter(services, self._active.get, requeue_after)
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
        await self._status.write_phase(latest, Phase.CANCELLED, reason)
        return True

    async def _advance(self, run: Object) -> None:
        """Reconciles an unfinished run."""
        key, spec = key_of(run), run["spec"]
        if spec["cancel"] and key not in self._active and not self._caches.trials_of(run):
            await self._status.write_phase(run, Phase.CANCELLED, _CANCELLED_BEFORE_TRIALS)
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
                await self._advance_preflight(run, active)
                return
            fatal = rejection or await self._run_trials(run, active)
        except EarlierRunPendingError as error:
            self._requeue_after(key, _EARLIER_RUN_POLL_SECONDS)
            await self._status.write_phase(run, Phase.PENDING, Reason("EarlierRun", str(error)))
            return
        except InvalidInputError as error:
            await self._status.write_phase(run, Phase.FAILED, Reason(error.problems[0].reason, str(error)))
            return
        except (StoreError, ApiError) as error:
            if is_namespace_deleted(error):
                return  # Kubernetes is about to delete the run too.
            reason = Reason("OperatorError", one_line(str(error)))
            await self._status.write_phase(run, status_of(run).phase, reason)
            raise

        if active.index.unread:
            # Leave the status alone until every journal is loaded, or its numbers would go backwards.
            self._requeue_after(key, 0)
        else:
            await self._status.write_progress(run, active, fatal)

    async def _advance_preflight(self, run: Object, active: ActiveRun) -> None:
        key, spec, preflight = key_of(run), run["spec"], await active.preflight()
        if spec["cancel"]:
            await preflight.stop()
            await self._status.write_phase(run, Phase.CANCELLED, _CANCELLED_BEFORE_TRIALS)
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
        await self._status.write_preflight(run, active, decisions, fatal, preflight.wait_reason())

    async def _delete_pods(self, pods: Iterable[Object]) -> None:
        for pod in pods:
            await self._kube.delete(PODS, key_of(pod), uid=objects.uid_of(pod))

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
        await apply_decisions(self._services, run, active, decisions)

    async def _store_late_edits(self, run: Object) -> None:
        """A run is stored when it ends, but its display name and notes can be edited after that."""
        key, generation = key_of(run), run["metadata"]["generation"]
        if generation != self._described.get(key, status_of(run).observed_generation):
            await save_description(self._services.store, RunKeys.of(run), run["spec"])
            self._described[key] = generation

    async def _export_final_metrics(self, run: Object) -> None:
        key, metrics = key_of(run), self._services.run_metrics
        metrics.show(key, run, status_of(run))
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


def _sandboxes_of(trials: Iterable[Object]) -> int:
    unfinished = (it for it in trials if not phase_of(it).is_final)
    return sum(int(it["metadata"]["labels"].get(SANDBOXES_LABEL, 1)) for it in unfinished)
