"""Takes a trial through its tries to a final phase."""

import asyncio
import time
from collections.abc import Collection
from contextlib import suppress

import structlog

from aos_operator.api.names import TRIAL_LABEL
from aos_operator.api.status import Phase
from aos_operator.api.units import parse_duration
from aos_operator.controller.conditions import Why, conditions_for
from aos_operator.controller.kube.client import ApiError, is_namespace_deleted
from aos_operator.controller.kube.objects import PODS, RUNS, TRIALS, key_of, timestamp
from aos_operator.controller.kube.work_queue import log_failure, pause_after
from aos_operator.controller.trial.context import Trial
from aos_operator.controller.trial.external_arrivals import settle_remaining_arrivals, take_in_arrivals
from aos_operator.controller.trial.faults import (
    FATAL_AT_FIRST,
    OPERATOR_ERROR,
    InfrastructureError,
    gives_up,
    is_outage,
)
from aos_operator.controller.trial.grading import grade_controls, grade_separately
from aos_operator.controller.trial.journal import TrialJournal
from aos_operator.controller.trial.publisher import Publisher
from aos_operator.controller.trial.quota_stream import QuotaStream, release_machine
from aos_operator.controller.trial.single_pod import SinglePodTrial
from aos_operator.controller.trial.validity import (
    check_endpoint,
    check_left_out,
    out_of_credit,
    tasks_lost_to_endpoint,
)
from aos_operator.stream.events import Aborted, Finished
from aos_operator.stream.policies import PolicyKind
from aos_operator.stream.record import TrialRecord
from aos_operator.stream.terms import PAUSE_CAUSES, Cause, MemoryOverrun, Sharing
from aos_operator.stream.text import one_line
from aos_operator.timing import first_of, unwrap_group

_HEALTH_CHECK_SECONDS = 1.0
# An error that comes after this much work is counted as the first again.
_RECOVERED_SECONDS = 120.0
_CANCELLED = "the run was cancelled"

log = structlog.get_logger(__name__)


async def drive(trial: Trial) -> None:
    """After an error it starts over from the stored journal, as after a restart, until `gives_up`."""
    structlog.contextvars.bind_contextvars(trial=trial.key.name)
    patience = parse_duration(trial.services.settings.sandbox.orphan_grace)
    failures, failing_since = 0, 0.0
    verdict: Why | None = None
    while True:
        began = time.monotonic()
        try:
            await (_end_early(trial, verdict) if verdict else _run_tries(trial))
            return
        except Exception as raised:
            error, now = unwrap_group(raised), time.monotonic()
            if is_namespace_deleted(error):
                log.info("trial stopped, since its namespace is being deleted")
                return
            log_failure("trial interrupted", error)
            trial.services.own_metrics.interruptions.inc()
        if not (failures or verdict) or now - began > _RECOVERED_SECONDS:
            failures, failing_since = 0, now
        failures += 1
        why = Why(OPERATOR_ERROR, one_line(str(error) or repr(error)))
        is_cancelled = trial.state.controls.is_cancelled
        if is_cancelled or gives_up(error, failures, now - failing_since, patience):
            why = Why(Cause.CANCELLED.value, _CANCELLED) if is_cancelled else why
            if verdict is None:
                verdict, failures = why, 0
                continue
            # Not even its end can be stored, so only its status shows it.
            if await _show(trial, Phase.CANCELLED if is_cancelled else Phase.FAILED, verdict):
                return
            await asyncio.sleep(pause_after(failures))
        else:
            await _show(trial, trial.status().phase, why)
            await _pause_unless_cancelled(trial, pause_after(failures))


async def _pause_unless_cancelled(trial: Trial, pause: float) -> None:
    until = time.monotonic() + pause
    while not trial.state.controls.is_cancelled and (left := until - time.monotonic()) > 0:
        await trial.state.changed.wait(left)


async def _end_early(trial: Trial, why: Why) -> None:
    """Deletes the trial's pods, and ends it in a try of its own unless it already has its result."""
    await _delete_pods(trial)
    try:
        journal = await TrialJournal.resume(trial)
    except Exception as error:
        if is_outage(error):
            raise
        journal = None
    if journal is None or not journal.record.has_finished:
        journal = await TrialJournal.after_unusable_try(trial)
        journal.add(ending := Aborted(at=0, reason=why.reason, message=why.message, final=True))
        await journal.commit()
        await _announce(trial, ending)
    await _run_try(trial, journal)


async def _run_tries(trial: Trial) -> None:
    journal = await TrialJournal.resume(trial)
    while isinstance(ending := await _run_try(trial, journal), Aborted) and not ending.final:
        await _await_next_try(trial, journal, ending)
        journal = journal.next_try()


async def _await_next_try(trial: Trial, journal: TrialJournal, ending: Aborted) -> None:
    state, is_paused = trial.state, ending.reason in PAUSE_CAUSES
    if not is_paused:
        await _pause_unless_cancelled(trial, trial.services.settings.retry_pause(journal.faults))
    while not state.controls.is_cancelled and (
        state.decisions.is_out_of_money
        or (is_paused and (trial.key.name, journal.retry) not in state.decisions.resumed)
    ):
        await state.changed.wait()


async def _run_try(trial: Trial, journal: TrialJournal) -> Finished | Aborted:
    publisher, ending = Publisher(trial, journal), journal.record.ending
    if ending is None:
        log.info("try running", retry=journal.retry)
        try:
            ending = await _measure(trial, journal, publisher)
            if unpaid := out_of_credit(journal.record, ending):
                await _suspend_run(trial, unpaid)
            journal.add(ending)
        finally:
            # Also when the run is deleted or the operator stops: results outlive both.
            await journal.commit()
        await _announce(trial, ending)
    trial.totals.add_ended(journal.record.header, journal.tally.counts())
    await _clear_away(trial, journal.record)
    await publisher.publish()
    return ending


async def _measure(trial: Trial, journal: TrialJournal, publisher: Publisher) -> Finished | Aborted:
    record = journal.record
    runner = QuotaStream(trial, journal) if trial.is_quota_stream else SinglePodTrial(trial, journal)
    intake = [take_in_arrivals(trial, journal, runner.take)] if trial.is_external else []

    async def run_to_the_end() -> None:
        if not trial.regrades and not record.header.reused:
            await runner.run()
        if trial.is_external:
            await settle_remaining_arrivals(journal)
        _check_health(trial, journal, has_ended=True)
        if any(task.grade is None for task in record.tasks.values()):
            await trial.state.await_turn(trial.key.name)
        await grade_separately(trial, journal)
        await grade_controls(trial, journal)

    async def watch_health() -> None:
        while True:
            if trial.state.controls.is_cancelled:
                raise InfrastructureError(Cause.CANCELLED, _CANCELLED)
            _check_health(trial, journal, has_ended=False)
            await asyncio.sleep(_HEALTH_CHECK_SECONDS)

    try:
        await first_of(*intake, run_to_the_end(), publisher.keep_current(), watch_health())
    except Exception as error:
        if not isinstance(fault := unwrap_group(error), InfrastructureError):
            raise
        return _abort(trial, record, fault)
    return Finished(at=record.latest)


def _check_health(trial: Trial, journal: TrialJournal, *, has_ended: bool) -> None:
    record = journal.record
    if not record.is_measured and record.header.machine.memory_overrun is MemoryOverrun.FORFEIT:
        message = "the sandbox cannot read its cgroup, so Forfeit cannot be applied; use memoryOverrun: Kill"
        raise InfrastructureError(Cause.SANDBOX_UNUSABLE, message)
    policy, is_shared = record.header.policy, record.header.machine.sharing is Sharing.CONTAINER
    if not record.is_measured and is_shared and policy and policy.kind is PolicyKind.ADAPTIVE:
        message = "the sandbox cannot read its cgroup, so Adaptive has nothing to go by; use another policy"
        raise InfrastructureError(Cause.SANDBOX_UNUSABLE, message)
    if trial.regrades or record.header.reused:
        return
    if model := trial.plan.spec.model:
        check_endpoint(record, model.max_lost_percent, model_has_answered=trial.state.model_has_answered)
        for event in tasks_lost_to_endpoint(record, model.max_lost_percent):
            journal.add(event)
    check_left_out(record, is_last_try=_is_last_try(trial, record), has_ended=has_ended)


def _is_last_try(trial: Trial, record: TrialRecord) -> bool:
    return record.header.earlier.faults >= trial.plan.spec.retries


def _abort(trial: Trial, record: TrialRecord, fault: InfrastructureError) -> Aborted:
    reason = fault.reason
    if reason in FATAL_AT_FIRST and not trial.is_fatal(reason):
        reason = (Cause.MODEL_ERROR if reason == Cause.MODEL_REFUSED else Cause.SANDBOX_UNUSABLE).value
    out_of_tries = reason not in PAUSE_CAUSES and _is_last_try(trial, record)
    return Aborted(
        at=record.latest,
        reason=reason,
        message=str(fault),
        final=out_of_tries or reason in (*FATAL_AT_FIRST, Cause.CANCELLED),
    )


async def _clear_away(trial: Trial, record: TrialRecord) -> None:
    if isinstance(record.ending, Aborted):
        may_keep = trial.plan.spec.keep_sandbox and record.ending.final and not trial.is_quota_stream
        # In any other pod an agent may still be at work.
        await _delete_pods(
            trial, but=[name for name, pod in record.pods.items() if may_keep and (pod.lost or pod.finished)]
        )
    if trial.is_quota_stream:
        await release_machine(trial)


async def _delete_pods(trial: Trial, but: Collection[str] = ()) -> None:
    kube = trial.services.kube
    for pod in await kube.list_all(PODS, trial.key.namespace, f"{TRIAL_LABEL}={trial.key.name}"):
        if key_of(pod).name not in but:
            await kube.delete(PODS, key_of(pod))


async def _suspend_run(trial: Trial, why: str) -> None:
    """The user resumes the run by clearing spec.suspend, once the account has credit again."""
    services = trial.services
    services.caches.runs.put(await services.kube.patch(RUNS, key_of(trial.run), {"spec": {"suspend": True}}))
    await services.kube.announce(trial.run, Cause.OUT_OF_CREDIT.value, why, warning=True)


async def _announce(trial: Trial, ending: Finished | Aborted) -> None:
    if isinstance(ending, Finished):
        log.info("trial finished")
        return
    log.warning("try aborted", reason=ending.reason, message=ending.message, final=ending.final)
    if ending.reason in (*PAUSE_CAUSES, Cause.CANCELLED):
        return
    reason = "TrialLost" if ending.final else "TrialRetried"
    await trial.services.kube.announce(trial.run, reason, f"{trial.key.name}: {ending.message}", warning=True)


async def _show(trial: Trial, phase: Phase, why: Why) -> bool:
    """Writes a status that no journal backs. Returns whether the API server took it."""
    conditions = conditions_for(phase, why, trial.status().conditions, 1, timestamp(time.time()))
    patch = {"phase": phase.value, "message": why.message, "conditions": [it.to_json() for it in conditions]}
    async with trial.writing:
        with suppress(ApiError):
            trial.services.caches.trials.put(await trial.services.kube.patch_status(TRIALS, trial.key, patch))
            return True
    return False
