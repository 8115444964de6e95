"""Gathers and writes a run's status, and emits the Events for its phases. status.py decides what it says."""

import time
from collections.abc import Callable, Mapping

import structlog

from aos_operator.api.status import NETWORK_ENFORCED, Phase, PreflightStatus, RunStatus
from aos_operator.controller.conditions import ConditionState, Reason
from aos_operator.controller.kube import objects
from aos_operator.controller.kube.objects import RUNS, Key, Object, key_of
from aos_operator.controller.run.active_run import ActiveRun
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
from aos_operator.store.space import BYTES_PER_SANDBOX, RESERVED_BYTES
from aos_operator.store.volume import ENLARGE_HINT
from aos_operator.stream.terms import PAUSE_CAUSES, Cause, Enforcement

_MIN_STATUS_INTERVAL_SECONDS = 1.0
_SERVER_BUSY = Reason("ServerBusy", "another replay has a trial at the same server, and this one follows it")
_STORE_NEARLY_FULL = Reason(
    "StoreNearlyFull",
    f"no trial starts until the store has {RESERVED_BYTES >> 20} MiB free, and {BYTES_PER_SANDBOX >> 20} MiB"
    f" for each sandbox; remove deleted runs with `aosctl prune`, or {ENLARGE_HINT}",
)

log = structlog.get_logger(__name__)


class StatusWriter:
    def __init__(
        self,
        services: Services,
        find_active: Callable[[Key], ActiveRun | None],
        requeue_after: Callable[[Key, float], None],
    ) -> None:
        self._services = services
        self._kube = services.kube
        self._find_active = find_active
        self._requeue_after = requeue_after

    async def write_phase(self, run: Object, phase: Phase, reason: Reason) -> None:
        """Leaves the numbers as they are."""
        await self._write(run, {}, phase, reason, {})

    async def write_preflight(
        self,
        run: Object,
        active: ActiveRun,
        decisions: Decisions,
        fatal: Reason | None,
        waiting: Reason | None,
    ) -> None:
        blockers = self._blockers(run["spec"], active, decisions, fatal)
        phase, reason = preflight_phase(blockers._replace(waiting=waiting or blockers.waiting))
        conditions = active.extra_conditions()
        if fatal and fatal.code == Cause.NETWORK_NOT_ENFORCED:
            conditions[NETWORK_ENFORCED] = enforcement_of(Enforcement.NOT_ENFORCED, active.stored.design)
        await self._write(run, _planned_status(active), phase, reason, conditions)

    async def write_progress(self, run: Object, active: ActiveRun, fatal: Reason | None) -> None:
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
        await self._write(run, measured, phase, reason, extra_conditions)

    def _blockers(
        self, spec: Object, active: ActiveRun, decisions: Decisions, fatal: Reason | None
    ) -> Blockers:
        cap = self._services.settings.max_sandboxes
        full = f"its next trial would pass the chart's maxSandboxes of {cap} for all runs"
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

    async def _write(
        self,
        run: Object,
        changes: Mapping[str, object],
        phase: Phase,
        reason: Reason | None,
        extra_conditions: Mapping[str, ConditionState],
    ) -> None:
        """Writes the status if it changed, and then emits an Event for a change of phase."""
        key, before = key_of(run), status_of(run)
        draft = before.model_copy(update=changes)
        now = objects.timestamp(time.time())
        status = with_phase(draft, phase, reason, run["metadata"]["generation"], now, extra_conditions)
        status = with_model(status, run["spec"])
        self._services.run_metrics.show(key, run, status)
        if status == before:
            return
        active = self._find_active(key)
        if active and differs_only_in_numbers(before, status):
            if (remaining := active.written_at + _MIN_STATUS_INTERVAL_SECONDS - time.monotonic()) > 0:
                self._requeue_after(key, remaining)
                return
            active.written_at = time.monotonic()
        if active and phase.is_final:
            await active.save(run | {"status": status.to_json()})
        # If the run has changed meanwhile, nothing is written, and that change triggers another reconcile.
        written = await self._kube.patch_status(RUNS, key, status.to_merge_patch(), if_unchanged=run)
        self._services.caches.runs.put(written)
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


def status_of(run: Object) -> RunStatus:
    return RunStatus.model_validate(run.get("status", {}))


def _planned_status(active: ActiveRun) -> dict[str, object]:
    """Returns the fields of the status that do not depend on the run's own trials."""
    stored = active.stored
    return {
        "suite_digest": stored.suite_digest,
        "suite_commit": stored.suite_commit,
        "machine": active.plan.resolved_machine_spec,
        "preflight": stored.preflight and PreflightStatus.from_record(stored.preflight),
    }
