"""Brings a run's trials and status in line with its spec. It decides from state, never from an event."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial

import structlog

from aos_operator.api.names import PREWARMED_LABEL, SANDBOXES_LABEL
from aos_operator.api.problems import InvalidInputError
from aos_operator.api.status import NETWORK_ENFORCED, Phase, RunStatus
from aos_operator.controller.conditions import Finding, Why
from aos_operator.controller.kube import objects
from aos_operator.controller.kube.client import ApiError, is_namespace_deleted
from aos_operator.controller.kube.objects import (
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
from aos_operator.controller.run.earlier_runs import NotYetError
from aos_operator.controller.run.garbage_collector import Aftercare
from aos_operator.controller.run.opening import open_run
from aos_operator.controller.run.sandbox_shares import SandboxShares
from aos_operator.controller.run.status import (
    Holdups,
    columns_of,
    differs_only_in_figures,
    enforcement_of,
    in_phase,
    judge,
    progress_of,
)
from aos_operator.controller.services import Services
from aos_operator.planning.validation import plan_warnings
from aos_operator.store.errors import StoreError
from aos_operator.store.layout import RunKeys
from aos_operator.store.runs import load_totals
from aos_operator.stream.terms import PAUSE_CAUSES, Cause
from aos_operator.stream.text import one_line

_LOOK_FOR_RUN_SECONDS = 2.0
_FIGURES_EVERY = 1.0
_GIVE_TURN = {"metadata": {"labels": {PREWARMED_LABEL: None}}}
# After this many failed passes in a row, a cancelled run is ended without its last results.
_MAX_CANCEL_FAILURES = 3

log = structlog.get_logger(__name__)


class RunReconciler:
    def __init__(self, services: Services, come_back: Callable[[Key, float], None]) -> None:
        self._services = services
        self._come_back = come_back
        self._caches = services.caches
        self._kube = services.kube
        self._aftercare = Aftercare(services, come_back)
        self._active: dict[Key, ActiveRun] = {}
        self._known_uids: dict[Key, str] = {}
        self._cancel_failures: Counter[Key] = Counter()
        self._shares = SandboxShares(services.settings.max_sandboxes, lambda key: come_back(key, 0))
        # Or the first runs to be reconciled would take what the others already have.
        for run in self._caches.runs.all():
            self._shares.update(key_of(run), _sandboxes_of(self._caches.trials_of(run)))

    async def reconcile(self, key: Key) -> None:
        run = self._caches.runs.get(key)
        uid = None if run is None or is_being_deleted(run) else objects.uid_of(run)
        if self._known_uids.get(key, uid) != uid:
            await self._forget(key)
        if run is None or uid is None:
            self._shares.update(key, 0)
            return  # The garbage collector removes what the run owned.
        self._known_uids[key] = uid

        if phase_of(run).is_final:
            await self._stop(key)
            # Those that were running when another's fault failed the run.
            for trial in self._caches.trials_of(run):
                if not phase_of(trial).is_final:
                    await self._kube.delete(TRIALS, key_of(trial))
            await self._aftercare.tidy(run)
            await self._show_ended(run)
            await self._aftercare.expire(run)
        else:
            try:
                await self._advance(run)
            except Exception as error:
                if not await self._force_cancel(run, error):
                    raise
            await self._aftercare.tidy(run)

    async def stop(self) -> None:
        for key in list(self._active):
            await self._stop(key)

    async def _force_cancel(self, run: Object, error: Exception) -> bool:
        """Ends a cancelled run that a fault keeps from ending. The next pass deletes its trials."""
        key = key_of(run)
        self._cancel_failures[key] += run["spec"]["cancel"]
        if self._cancel_failures[key] < _MAX_CANCEL_FAILURES:
            return False
        log_failure("run cancelled despite a fault", error)
        if active := self._active.pop(key, None):
            await active.drive_only({})
        why = Why(Cause.CANCELLED.value, one_line(f"its last results may be missing, because {error}"))
        latest = self._caches.runs.get(key) or run
        await self._write(latest, _status_of(latest), Phase.CANCELLED, why)
        return True

    async def _advance(self, run: Object) -> None:
        key, status, spec = key_of(run), _status_of(run), run["spec"]
        if spec["cancel"] and key not in self._active and not self._caches.trials_of(run):
            await self._write(run, status, Phase.CANCELLED, Why("Cancelled", "no trial had started"))
            return
        try:
            if key not in self._active:
                opened = await open_run(self._services, run)
                self._active[key] = ActiveRun(self._services, run, opened, partial(self._come_back, key, 0))
            active = self._active[key]
            active.sync(spec)
            refusal = None if active.index or spec["cancel"] else await active.check_cluster()
            fatal = refusal or await self._run_trials(run, active)
        except NotYetError as error:
            self._come_back(key, _LOOK_FOR_RUN_SECONDS)
            await self._write(run, status, Phase.PENDING, Why("EarlierRun", str(error)))
            return
        except InvalidInputError as error:
            await self._write(run, status, Phase.FAILED, Why(error.problems[0].reason, str(error)))
            return
        except (StoreError, ApiError) as error:
            if is_namespace_deleted(error):
                return  # Kubernetes is about to delete the run too.
            await self._write(run, status, status.phase, Why("OperatorError", one_line(str(error))))
            raise

        if active.index.unread:
            # The status stays as it is, since it shows more than has been read back.
            self._come_back(key, 0)
        else:
            await self._report(run, status, active, fatal)

    async def _report(self, run: Object, status: RunStatus, active: ActiveRun, fatal: Why | None) -> None:
        spec, sums = run["spec"], active.index.sums()
        progress = progress_of(sums, len(active.trials), active.task_count(sums))
        results = await active.results(is_ending=fatal is not None)
        if (seconds := active.scoreboard.seconds_until_current()) is not None:
            self._come_back(key_of(run), seconds)
        measured = {
            "suite_digest": active.stored.suite_digest,
            "suite_commit": active.stored.suite_commit,
            "machine": active.plan.resolved_machine_spec,
            "agent_version": sums.agent_version,
            "model": sums.model_use,
            "progress": progress,
            "results": results,
            "columns": columns_of(progress, results),
        }
        full = f"its next trial would pass the chart's maxSandboxes of {self._shares.cap} for all runs"
        waiting = Why("SandboxLimit", full) if active.state.decisions.sandboxes_wanted else None
        is_out_of_money = active.state.decisions.is_out_of_money
        holdups = Holdups(
            fatal, spec["cancel"], spec["suspend"], is_out_of_money, active.invalid_budget, waiting
        )
        phase, why = judge(progress, results, sums, holdups)
        findings = {NETWORK_ENFORCED: enforcement_of(sums)} | active.findings()
        await self._write(run, status.model_copy(update=measured), phase, why, findings)

    async def _run_trials(self, run: Object, active: ActiveRun) -> Why | None:
        """Returns why the run cannot go on, if it cannot."""
        # Scheduled before any reading, so that a long or failing read holds up no running trial.
        await self._schedule(run, active)
        if active.index.unread:
            await active.collect()
            await self._schedule(run, active)
        return active.fatal_fault(run["spec"])

    async def _schedule(self, run: Object, active: ActiveRun) -> None:
        key, state = key_of(run), active.state
        if active.fatal_fault(run["spec"]):
            await active.drive_only({})
            return
        decisions = active.decide(self._shares.capacity_for(key, is_cluster_full=state.is_cluster_full))
        self._shares.update(key, decisions.sandboxes_held, decisions.sandboxes_wanted)
        unwritten = {*decisions.to_create, *decisions.to_promote}

        async def write(name: str) -> None:
            if name in decisions.to_promote:
                trial = await self._kube.patch(TRIALS, Key(key.namespace, name), _GIVE_TURN)
            else:
                is_ahead = name in decisions.prewarmed
                manifest = trial_manifest(run, active.trials[name], active.sandboxes(name), ahead=is_ahead)
                trial = await self._kube.ensure(TRIALS, manifest)
            if trial:
                self._caches.trials.put(trial)
                active.index.add(trial)
            unwritten.remove(name)

        names = [*decisions.to_promote, *decisions.to_create]
        failures = await asyncio.gather(*map(write, names), return_exceptions=True)
        # A trial works only once its label shows that it has its turn, since a restart goes by the label.
        state.publish(state.controls, replace(decisions, working=decisions.working - unwritten))
        going = active.index.going
        await active.drive_only({name: it for name, it in going.items() if not is_being_deleted(it)})
        if failure := next(filter(None, failures), None):
            raise failure

    async def _write(
        self,
        run: Object,
        draft: RunStatus,
        phase: Phase,
        why: Why | None,
        findings: Mapping[str, Finding] | None = None,
    ) -> None:
        key, before = key_of(run), _status_of(run)
        now = objects.timestamp(time.time())
        status = in_phase(draft, phase, why, run["metadata"]["generation"], now, findings or {})
        self._services.run_metrics.show(key, run, status)
        if status == before:
            return
        active = self._active.get(key)
        if active and differs_only_in_figures(before, status):
            if (left := active.written_at + _FIGURES_EVERY - time.monotonic()) > 0:
                self._come_back(key, left)
                return
            active.written_at = time.monotonic()
        if active and phase.is_final:
            await active.save(run | {"status": status.to_json()})
        # If the run has changed meanwhile nothing is written, and that change brings another pass.
        written = await self._kube.patch_status(RUNS, key, status.to_merge_patch(), seen=run)
        self._caches.runs.put(written)
        if written is None or phase is before.phase:
            return
        log.info(f"run {phase.lower()}", message=status.message)
        if why and phase is not Phase.RUNNING:
            await self._kube.announce(
                run,
                why.reason,
                why.message,
                warning=phase is Phase.FAILED or why.reason in PAUSE_CAUSES,
            )
        elif before.phase is Phase.SUSPENDED:
            await self._kube.announce(run, "Resumed", "trials are being started again")
        elif active:
            await self._kube.announce(run, "Started", f"{len(active.trials)} trials planned")
            for warning in plan_warnings(active.plan):
                await self._kube.announce(run, "QuestionableSetting", warning, warning=True)

    async def _show_ended(self, run: Object) -> None:
        key, metrics = key_of(run), self._services.run_metrics
        metrics.show(key, run, _status_of(run))
        if not metrics.totals(key).is_settled:
            metrics.totals(key).settle_at(await load_totals(self._services.store, RunKeys.of(run)))

    async def _stop(self, key: Key) -> None:
        if active := self._active.pop(key, None):
            await active.drive_only({})
        self._shares.update(key, 0)
        del self._cancel_failures[key]

    async def _forget(self, key: Key) -> None:
        await self._stop(key)
        self._services.run_metrics.forget(key)
        del self._known_uids[key]
        log.info("run deleted")


def _sandboxes_of(trials: Iterable[Object]) -> int:
    going = (it for it in trials if not phase_of(it).is_final)
    return sum(int(it["metadata"]["labels"].get(SANDBOXES_LABEL, 1)) for it in going)


def _status_of(run: Object) -> RunStatus:
    return RunStatus.model_validate(run.get("status", {}))
