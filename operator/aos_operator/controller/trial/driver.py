"""The driver: one asyncio task per trial, which takes it through its tries to a final phase.

A try runs the agent (single_pod.py or quota_stream.py), grades what is left (grading.py) and checks that the
result is valid (validity.py). Meanwhile publisher.py stores the journal and shows it as status.
"""

import asyncio
import time
from collections.abc import Collection
from contextlib import suppress

import structlog

from aos_operator.api.names import TRIAL_LABEL
from aos_operator.api.status import Phase
from aos_operator.api.units import parse_duration
from aos_operator.controller.conditions import Reason, conditions_for
from aos_operator.controller.kube.client import ApiError, is_namespace_deleted
from aos_operator.controller.kube.objects import PODS, RUNS, key_of, timestamp
from aos_operator.controller.kube.work_queue import backoff_seconds, log_failure
from aos_operator.controller.trial.context import Trial
from aos_operator.controller.trial.external_arrivals import end_remaining_arrivals, schedule_arrivals
from aos_operator.controller.trial.faults import (
    FATAL_BEFORE_FIRST_SUCCESS,
    OPERATOR_ERROR,
    InfrastructureError,
    is_outage,
    should_give_up,
)
from aos_operator.controller.trial.grading import grade_controls, grade_separately
from aos_operator.controller.trial.journal import TrialJournal
from aos_operator.controller.trial.publisher import Publisher
from aos_operator.controller.trial.quota_machine import release_machine
from aos_operator.controller.trial.quota_stream import QuotaStream
from aos_operator.controller.trial.single_pod import SinglePodTrial
from aos_operator.controller.trial.validity import (
    check_endpoint,
    check_exclusions,
    check_replayed_server,
    check_starvation,
    find_credit_error,
    tasks_lost_to_endpoint,
    tasks_lost_to_starvation,
)
from aos_operator.stream.events import Aborted, Finished
from aos_operator.stream.policies import PolicyKind
from aos_operator.stream.record import TrialRecord
from aos_operator.stream.terms import FREE_CAUSES, PAUSE_CAUSES, Cause, MemoryOverrun, Sharing
from aos_operator.stream.text import one_line
from aos_operator.timing import first_of, unwrap_group

_VALIDITY_CHECK_SECONDS = 1.0
# An error after this long without one resets the count of failures.
_RECOVERED_SECONDS = 120.0
_CANCELLED = "the run was cancelled"

log = structlog.get_logger(__name__)


async def drive(trial: Trial) -> None:
    """Runs a trial to its end.

    After an error of the operator's own it starts over from the stored journal, as after a restart, until
    `should_give_up` says to end the trial.
    """
    structlog.contextvars.bind_contextvars(trial=trial.key.name)
    timeout = parse_duration(trial.services.settings.sandbox.orphan_grace)
    failures, failing_since = 0, 0.0
    final_reason: Reason | None = None
    while True:
        started = time.monotonic()
        try:
            await (_end_early(trial, final_reason) if final_reason else _run_tries(trial))
            return
        except Exception as raised:
            error, now = unwrap_group(raised), time.monotonic()
            if is_namespace_deleted(error):
                log.info("trial stopped, since its namespace is being deleted")
                return
            log_failure("trial interrupted", error)
            trial.services.operator_metrics.interruptions.inc()
        if not (failures or final_reason) or now - started > _RECOVERED_SECONDS:
            failures, failing_since = 0, now
        failures += 1
        reason = Reason(OPERATOR_ERROR, one_line(str(error) or repr(error)))
        is_cancelled = trial.state.controls.is_cancelled
        if is_cancelled or should_give_up(error, failures, now - failing_since, timeout):
            reason = Reason(Cause.CANCELLED.value, _CANCELLED) if is_cancelled else reason
            if final_reason is None:
                final_reason, failures = reason, 0
                continue
            # The ending cannot be stored either, so it is written to the status alone.
            if await _write_status(trial, Phase.CANCELLED if is_cancelled else Phase.FAILED, final_reason):
                return
            await asyncio.sleep(backoff_seconds(failures))
        else:
            await _write_status(trial, trial.status().phase, reason)
            await _sleep_unless_cancelled(trial, backoff_seconds(failures))


async def _sleep_unless_cancelled(trial: Trial, delay: float) -> None:
    until = time.monotonic() + delay
    while not trial.state.controls.is_cancelled and (remaining := until - time.monotonic()) > 0:
        await trial.state.changed.wait(remaining)


async def _end_early(trial: Trial, reason: Reason) -> None:
    """Deletes the trial's pods, and journals its abort in a new try, unless it already has its result."""
    await _delete_pods(trial)
    try:
        journal = await TrialJournal.resume(trial)
    except Exception as error:
        if is_outage(error):
            raise
        journal = None
    if journal is None or not journal.record.has_finished:
        journal = await TrialJournal.after_unusable_try(trial)
        journal.add(ending := Aborted(at=0, reason=reason.code, message=reason.message, final=True))
        await journal.commit()
        await _report_ending(trial, ending)
    await _run_try(trial, journal)


async def _run_tries(trial: Trial) -> None:
    journal = await TrialJournal.resume(trial)
    while isinstance(ending := await _run_try(trial, journal), Aborted) and not ending.final:
        await _await_next_try(trial, journal, ending)
        journal = journal.next_try(ending)


async def _await_next_try(trial: Trial, journal: TrialJournal, ending: Aborted) -> None:
    """Waits out the retry delay, or for a paused try waits until the run can pay again."""
    state, is_paused = trial.state, ending.reason in PAUSE_CAUSES
    if ending.reason not in FREE_CAUSES:
        await _sleep_unless_cancelled(trial, trial.services.settings.retry_delay(journal.faults))
    while not state.controls.is_cancelled and (
        state.decisions.is_out_of_money
        or (is_paused and (trial.key.name, journal.retry) not in state.decisions.resumed)
    ):
        await state.changed.wait()


async def _run_try(trial: Trial, journal: TrialJournal) -> Finished | Aborted:
    """Runs or resumes one try, stores its ending, cleans up, and writes its last status."""
    publisher, ending = Publisher(trial, journal), journal.record.ending
    if ending is None:
        log.info("try running", retry=journal.retry)
        try:
            ending = await _execute_try(trial, journal, publisher)
            if credit_error := find_credit_error(journal.record, ending):
                await _suspend_run(trial, credit_error)
            journal.add(ending)
        finally:
            # Commit even if the run is deleted or the operator stops, since results outlive both.
            await journal.commit()
        await _report_ending(trial, ending)
    trial.totals.add_ended(journal.record.header, journal.tally.counts())
    await _clean_up(trial, journal.record)
    await publisher.publish()
    return ending


async def _execute_try(trial: Trial, journal: TrialJournal, publisher: Publisher) -> Finished | Aborted:
    """Runs the agent and the graders, and returns the event that ends the try."""
    record = journal.record
    runner = QuotaStream(trial, journal) if trial.is_quota_stream else SinglePodTrial(trial, journal)
    intake = [schedule_arrivals(trial, journal, runner.add_event)] if trial.has_external_arrivals else []

    async def run_to_the_end() -> None:
        if not trial.regrades and not record.header.reused:
            await runner.run()
        if trial.has_external_arrivals:
            await end_remaining_arrivals(journal)
        _check_validity(trial, journal, has_ended=True)
        if any(task.grade is None for task in record.tasks.values()):
            await trial.state.await_turn(trial.key.name)
        await grade_separately(trial, journal)
        await grade_controls(trial, journal)

    async def watch_validity() -> None:
        while True:
            if trial.state.controls.is_cancelled:
                raise InfrastructureError(Cause.CANCELLED, _CANCELLED)
            _check_validity(trial, journal, has_ended=False)
            await asyncio.sleep(_VALIDITY_CHECK_SECONDS)

    try:
        await first_of(*intake, run_to_the_end(), publisher.keep_current(), watch_validity())
    except Exception as error:
        if not isinstance(fault := unwrap_group(error), InfrastructureError):
            raise
        return _abort(trial, record, fault)
    return Finished(at=record.latest)


def _check_validity(trial: Trial, journal: TrialJournal, *, has_ended: bool) -> None:
    """Raises InfrastructureError if the try has become invalid, and excludes the tasks that were lost."""
    record = journal.record
    if not record.is_measured and record.header.machine.memory_overrun is MemoryOverrun.FORFEIT:
        message = "the sandbox cannot read its cgroup, so Forfeit cannot be applied; use memoryOverrun: Kill"
        raise InfrastructureError(Cause.SANDBOX_UNUSABLE, message)
    policy, is_shared = record.header.policy, record.header.machine.sharing is not Sharing.QUOTA
    if not record.is_measured and is_shared and policy and policy.kind is PolicyKind.ADAPTIVE:
        message = "the sandbox cannot read its cgroup, so Adaptive has nothing to go by; use another policy"
        raise InfrastructureError(Cause.SANDBOX_UNUSABLE, message)
    if trial.regrades or record.header.reused:
        return
    if trial.plan.is_replay:
        check_replayed_server(record, has_ended=has_ended, model_has_answered=trial.state.model_has_answered)
    elif model := trial.plan.spec.model:
        check_endpoint(record, model.max_lost_percent, model_has_answered=trial.state.model_has_answered)
        for event in tasks_lost_to_endpoint(record, model.max_lost_percent):
            journal.add(event)
    check_starvation(record, trial.plan.sizes.max_tasks_at_once(trial.spec.workload, trial.spec.policy))
    for event in tasks_lost_to_starvation(record):
        journal.add(event)
    check_exclusions(record, is_last_try=trial.is_last_try(record.header), has_ended=has_ended)


def _abort(trial: Trial, record: TrialRecord, fault: InfrastructureError) -> Aborted:
    """Returns the event that aborts a try, which is final if no retry is left or none would help."""
    reason = fault.reason
    if reason in FATAL_BEFORE_FIRST_SUCCESS and not trial.is_fatal(reason):
        reason = (Cause.MODEL_ERROR if reason == Cause.MODEL_REFUSED else Cause.SANDBOX_UNUSABLE).value
    out_of_tries = reason not in FREE_CAUSES and trial.is_last_try(record.header)
    return Aborted(
        at=record.latest,
        reason=reason,
        message=str(fault),
        final=out_of_tries or reason in (*FATAL_BEFORE_FIRST_SUCCESS, Cause.CANCELLED),
    )


async def _clean_up(trial: Trial, record: TrialRecord) -> None:
    if isinstance(record.ending, Aborted):
        may_keep = trial.plan.spec.keep_sandbox and record.ending.final and not trial.is_quota_stream
        # Keep only pods that have ended, since an agent may still be running in any other.
        await _delete_pods(
            trial, keep=[name for name, pod in record.pods.items() if may_keep and (pod.lost or pod.finished)]
        )
    if trial.is_quota_stream:
        await release_machine(trial)


async def _delete_pods(trial: Trial, keep: Collection[str] = ()) -> None:
    kube = trial.services.kube
    for pod in await kube.list_all(PODS, trial.key.namespace, f"{TRIAL_LABEL}={trial.key.name}"):
        owners = (it["name"] for it in pod["metadata"].get("ownerReferences", []) if it["kind"] == "Pod")
        if next(owners, key_of(pod).name) not in keep:
            await kube.delete(PODS, key_of(pod))


async def _suspend_run(trial: Trial, reason: str) -> None:
    """Suspends a run whose account is out of credit. The user resumes it by clearing spec.suspend."""
    services = trial.services
    services.caches.runs.put(await services.kube.patch(RUNS, key_of(trial.run), {"spec": {"suspend": True}}))
    await services.kube.emit_event(trial.run, Cause.OUT_OF_CREDIT.value, reason, warning=True)


async def _report_ending(trial: Trial, ending: Finished | Aborted) -> None:
    if isinstance(ending, Finished):
        log.info("trial finished")
        return
    log.warning("try aborted", reason=ending.reason, message=ending.message, final=ending.final)
    if ending.reason in (*PAUSE_CAUSES, Cause.CANCELLED):
        return
    reason = "TrialLost" if ending.final else "TrialRetried"
    await trial.services.kube.emit_event(
        trial.run, reason, f"{trial.key.name}: {ending.message}", warning=True
    )


async def _write_status(trial: Trial, phase: Phase, reason: Reason) -> bool:
    """Writes a status that is not derived from a journal. Returns whether the API server accepted it."""
    conditions = conditions_for(phase, reason, trial.status().conditions, 1, timestamp(time.time()))
    patch = {
        "phase": phase.value,
        "message": reason.message,
        "conditions": [it.to_json() for it in conditions],
    }
    async with trial.status_lock:
        with suppress(ApiError):
            await trial.write_status(patch)
            return True
    return False
