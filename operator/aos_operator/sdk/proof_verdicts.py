"""Decides from the results of the proof runs which tasks and workloads are proven."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct

from aos_operator.api.trial import ArrivalStatus
from aos_operator.planning.proof_verdicts import CLASH_ADVICE, describe
from aos_operator.sdk.proof_runs import ProofRun, Purpose, Stream
from aos_operator.stream.proof import Evidence
from aos_operator.stream.terms import Grade, Outcome, TaskPhase
from aos_operator.suites.support import NEEDS_BUILD, SuiteSupport, TaskSupport


class ResultKey(NamedTuple):
    purpose: Purpose
    task: str
    stream: str | None = None


Results = Mapping[ResultKey, ArrivalStatus]


class TaskProof(Struct, frozen=True):
    id: str
    proven: bool
    reason: str
    reference: float | None  # the reference solution's reward
    noop: float | None  # the reward for doing nothing


class StreamFailure(Struct, frozen=True):
    id: str
    reason: str


class StreamProof(Struct, frozen=True):
    name: str
    proven: bool
    reason: str
    failures: tuple[StreamFailure, ...]


class Proof(Struct, frozen=True):
    proven: bool
    tasks: tuple[TaskProof, ...]
    workloads: tuple[StreamProof, ...]


def run_results(run: ProofRun, arrivals: Results, ending: str) -> dict[ResultKey, ArrivalStatus]:
    """Return a result for every task of the run. An unfinished task gets `ending` as its message."""
    results = {}
    for workload in run.spec.workloads or []:
        for task in workload.tasks or []:
            key = ResultKey(run.purpose, task, workload.name if run.purpose is Purpose.STREAM else None)
            status = arrivals.get(key)
            is_finished = status and status.phase is TaskPhase.FINISHED
            results[key] = status if status and is_finished else ArrivalStatus(message=ending)
    return results


def decide_proof(support: SuiteSupport, streams: Sequence[Stream], results: Results) -> Proof:
    tasks = tuple(_task_proof(task, results) for task in support.tasks)
    refusals = {it.name: it.reason for it in support.workloads}
    workloads = tuple(_stream_proof(it, refusals.get(it.name, ""), results) for it in streams)
    return Proof(all(it.proven for it in tasks) and all(it.proven for it in workloads), tasks, workloads)


def _task_proof(task: TaskSupport, results: Results) -> TaskProof:
    if not task.supported or not task.has_solution:
        reason = f"it is refused: {task.reason}" if task.reason else "it has no solution, so it was not run"
        return TaskProof(task.id, False, reason, None, None)
    reference, noop = (
        results[ResultKey(Purpose.REFERENCE, task.id)],
        results[ResultKey(Purpose.NOOP, task.id)],
    )
    if not reference.passed:
        reason = f"reference {_describe_result(reference)}"
        if reference.outcome is Outcome.INFRASTRUCTURE_ERROR and NEEDS_BUILD in task.needs:
            reason += f"; if its image is missing, run `{NEEDS_BUILD}`"
    elif noop.passed:
        reason = "noop scores 1, so the grader passes an agent that does nothing"
    elif noop.outcome is not Outcome.COMPLETED or noop.grade not in (Grade.GRADED, Grade.GRADER_ERROR):
        # A 0 proves nothing unless the grader ran. A grader that crashes on missing work still counts.
        reason = f"noop was not graded as usual: it {_describe_result(noop)}"
    else:
        reason = ""
    return TaskProof(task.id, not reason, reason, reference.reward, noop.reward)


def _stream_proof(stream: Stream, refusal: str, results: Results) -> StreamProof:
    failures = tuple(
        StreamFailure(task, reason)
        for task in stream.tasks
        if (reason := _stream_fault(stream, task, results))
    )
    count = f"{len(failures)} of its {len(stream.tasks)} tasks did not score 1 when solved in order"
    reason = f"it is refused: {refusal}" if refusal else count if failures else ""
    return StreamProof(stream.name, not reason, reason, failures)


def _stream_fault(stream: Stream, task: str, results: Results) -> str:
    status = results.get(ResultKey(Purpose.STREAM, task, stream.name))
    if status is None:
        return "was skipped, because it is refused or has no solution"
    if status.passed:
        return ""
    if status.grade not in (Grade.GRADED, Grade.GRADER_ERROR):
        return _describe_result(status)
    if results[ResultKey(Purpose.REFERENCE, task)].passed:
        return f"scores 1 alone, but here {_describe_result(status)}; {CLASH_ADVICE}"
    return f"{_describe_result(status)}, and does not score 1 alone either"


def _describe_result(status: ArrivalStatus) -> str:
    return describe(Evidence(status.outcome, status.grade, status.reward, status.message or ""))
