"""Runs one trial of a proof with the usual driver, and reads its journal as evidence.

Such a trial has a journal, so it survives a restart. It has no BenchmarkTrial and no TaskArrivals, so nothing
can mistake it for the agent's work. Its pods belong to the run itself.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from msgspec.structs import replace

from aos_operator.api import names
from aos_operator.api.trial import TrialStatus
from aos_operator.controller.kube.objects import Key, Object, key_of, uid_of
from aos_operator.controller.trial.context import Trial
from aos_operator.controller.trial.faults import PERMANENT_TASK_FAULTS, may_pull_later
from aos_operator.planning.proofs import Proof
from aos_operator.scoring.replay import replay
from aos_operator.store.errors import CorruptDataError
from aos_operator.store.interface import Store
from aos_operator.store.layout import RunKeys
from aos_operator.store.runs import load_latest_try
from aos_operator.stream.events import Aborted
from aos_operator.stream.hooks import HookOutput, is_hook
from aos_operator.stream.proof import Evidence, Fault, TrialEvidence
from aos_operator.stream.record import TrialRecord
from aos_operator.stream.task_record import TaskRecord
from aos_operator.stream.terms import Cause, Outcome
from aos_operator.stream.text import last_line

PROOF_SETTING = "proof"  # in the setting label of a proof's pods


def proof_trial_name(run: Object, proof: Proof, number: int) -> str:
    unique = names.fingerprint(uid_of(run), proof.key, length=10)
    return f"{names.sanitize_name(key_of(run).name, 21)}-proof-{unique}-{number}"


@dataclass(frozen=True)
class ProofTrial(Trial):
    """Its `object` is the BenchmarkRun, and its status stays in memory."""

    name: str = ""
    shown: Object = field(default_factory=dict)

    has_arrivals = False

    @cached_property
    def key(self) -> Key:
        return Key(key_of(self.run).namespace, self.name)

    def status(self) -> TrialStatus:
        return TrialStatus.model_validate(self.shown)

    async def write_status(self, patch: Object) -> None:
        self.shown.update(patch)

    def labels(self, task: str | None = None) -> dict[str, str]:
        return super().labels(task) | {names.SETTING_LABEL: PROOF_SETTING}


def evidence_of(record: TrialRecord) -> TrialEvidence:
    def of_task(task: TaskRecord) -> Evidence:
        fault = _fault_of(task, record)
        return Evidence(task.outcome, task.grade, None if fault else task.reward, task.message, fault)

    return {task.id: of_task(task) for task in record.tasks.values()}


def _fault_of(task: TaskRecord, record: TrialRecord) -> Fault | None:
    if isinstance(abort := record.ending, Aborted):
        if abort.reason == Cause.INPUT_MISSING:
            return Fault.MISSING_INPUT
        # A stream that does not start shows nothing about any one of its tasks.
        is_own = len(record.tasks) == 1 and abort.reason in PERMANENT_TASK_FAULTS
        return (
            Fault.BROKEN_TASK if is_own and not may_pull_later(abort.reason, abort.message) else Fault.OUTAGE
        )
    if task.exclusion:
        return Fault.BROKEN_TASK if task.exclusion.permanent else Fault.OUTAGE
    if task.outcome is Outcome.INFRASTRUCTURE_ERROR or (task.graded and task.graded.excused):
        return Fault.OUTAGE
    has_failed_set_up = task.outcome is Outcome.SANDBOX_BROKEN and task.started is None
    return Fault.BROKEN_TASK if has_failed_set_up else None


class EndedTrial(NamedTuple):
    evidence: TrialEvidence
    judge_usd: float = 0.0
    is_out_of_credit: bool = False  # the judge's account could not pay, so the trial does not count


def lost_trial(proof: Proof, message: str) -> EndedTrial:
    return EndedTrial(dict.fromkeys(proof.tasks, Evidence(message=message, fault=Fault.OUTAGE)))


async def load_ended_trial(store: Store, keys: RunKeys, proof: Proof, name: str) -> EndedTrial | None:
    """Returns None if the trial has not ended."""
    try:
        events, _ = await load_latest_try(store, keys, name)
    except CorruptDataError as error:
        return lost_trial(proof, str(error))
    if not events or not (record := replay(events).record).has_finished:
        return None
    evidence = evidence_of(record)
    for task, result in evidence.items():
        # A plain 0 has no message, and the grader's last words often name the cause.
        if result.reward == 0 and not result.message:
            output = await store.get(keys.output(name, record.header.retry, task, "grader"))
            if line := last_line(output or b""):
                evidence[task] = replace(result, message=f"its grader's output ends: {line}")
        hooks = [it for it in record.outputs if it[0] in (task, "") and is_hook(it[1])]
        if hooks and result.reward != 1:
            owner, source = hooks[-1]
            output = await store.get(keys.output(name, record.header.retry, owner, source))
            evidence[task] = replace(evidence[task], failed_hook=HookOutput.of(source, output or b""))
    spend = record.spend_in_all_tries
    is_out_of_credit = any(it.graded and it.graded.out_of_credit for it in record.tasks.values())
    return EndedTrial(evidence, spend.usd + spend.estimated_usd, is_out_of_credit)
