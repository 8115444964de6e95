"""From what became of each task in the proving runs to what is proven."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct

from aos_operator.api.trial import ArrivalStatus
from aos_operator.sdk.proof_runs import ProofRun, Purpose, Stream
from aos_operator.stream.terms import Grade, Outcome, TaskPhase
from aos_operator.stream.text import one_line
from aos_operator.suites.support import NEEDS_BUILD, SuiteSupport, TaskSupport

LONGEST_LINE = 1000
_INDENT = " " * len("unproven   ")


class Place(NamedTuple):
    purpose: Purpose
    task: str
    stream: str | None = None


Results = Mapping[Place, ArrivalStatus]


class TaskProof(Struct, frozen=True):
    id: str
    proven: bool
    reason: str
    reference: float | None  # the rewards
    noop: float | None


class Spoiled(Struct, frozen=True):
    id: str
    reason: str


class StreamProof(Struct, frozen=True):
    name: str
    proven: bool
    reason: str
    failures: tuple[Spoiled, ...]


class Proof(Struct, frozen=True):
    proven: bool
    tasks: tuple[TaskProof, ...]
    workloads: tuple[StreamProof, ...]


def results_of(run: ProofRun, arrivals: Results, ending: str) -> dict[Place, ArrivalStatus]:
    """One for every task of the run. `ending` says why any has not finished."""
    results = {}
    for workload in run.spec.workloads or []:
        for task in workload.tasks or []:
            place = Place(run.purpose, task, workload.name if run.purpose is Purpose.STREAM else None)
            status = arrivals.get(place)
            is_finished = status and status.phase is TaskPhase.FINISHED
            results[place] = status if status and is_finished else ArrivalStatus(message=ending)
    return results


def proof_of(support: SuiteSupport, streams: Sequence[Stream], results: Results) -> Proof:
    tasks = tuple(_task_proof(task, results) for task in support.tasks)
    refusals = {it.name: it.reason for it in support.workloads}
    workloads = tuple(_stream_proof(it, refusals.get(it.name, ""), results) for it in streams)
    return Proof(all(it.proven for it in tasks) and all(it.proven for it in workloads), tasks, workloads)


def proof_lines(proof: Proof) -> Iterator[str]:
    for task in proof.tasks:
        noop = "no reward" if task.noop is None else f"{task.noop:g}"
        yield _line(task.proven, f"{task.id}: {task.reason or f'reference 1, noop {noop}'}")
    for stream in proof.workloads:
        yield _line(stream.proven, f"workload {stream.name}: {stream.reason or 'in order, each scores 1'}")
        yield from (_INDENT + one_line(f"{it.id}: {it.reason}", LONGEST_LINE) for it in stream.failures)
    yield ""
    for title, verdicts in (
        ("Tasks", [it.proven for it in proof.tasks]),
        ("Workloads", [it.proven for it in proof.workloads]),
    ):
        if verdicts:
            yield f"{title}: {sum(verdicts):,} proven, {verdicts.count(False):,} unproven."


def _task_proof(task: TaskSupport, results: Results) -> TaskProof:
    if not task.supported or not task.has_solution:
        reason = f"it is refused: {task.reason}" if task.reason else "it has no solution, so it was not run"
        return TaskProof(task.id, False, reason, None, None)
    reference, noop = results[Place(Purpose.REFERENCE, task.id)], results[Place(Purpose.NOOP, task.id)]
    if not reference.passed:
        reason = f"reference {_told(reference)}"
        if reference.outcome is Outcome.INFRASTRUCTURE_ERROR and NEEDS_BUILD in task.needs:
            reason += f"; if its image is missing, run `{NEEDS_BUILD}`"
    elif noop.passed:
        reason = "noop scores 1, so the grader passes an agent that does nothing"
    elif noop.outcome is not Outcome.COMPLETED or noop.grade not in (Grade.GRADED, Grade.GRADER_ERROR):
        # A 0 that the grader had no part in shows nothing. One that crashes on no work does score less.
        reason = f"noop was not graded as usual: it {_told(noop)}"
    else:
        reason = ""
    return TaskProof(task.id, not reason, reason, reference.reward, noop.reward)


def _stream_proof(stream: Stream, refusal: str, results: Results) -> StreamProof:
    failures = tuple(
        Spoiled(task, reason) for task in stream.tasks if (reason := _stream_fault(stream, task, results))
    )
    count = f"{len(failures)} of its {len(stream.tasks)} tasks did not score 1 when solved in order"
    reason = f"it is refused: {refusal}" if refusal else count if failures else ""
    return StreamProof(stream.name, not reason, reason, failures)


def _stream_fault(stream: Stream, task: str, results: Results) -> str:
    status = results.get(Place(Purpose.STREAM, task, stream.name))
    if status is None:
        return "was left out, being refused or without a solution"
    if status.passed:
        return ""
    if status.grade not in (Grade.GRADED, Grade.GRADER_ERROR):
        return _told(status)
    if results[Place(Purpose.REFERENCE, task)].passed:
        return f"scores 1 alone, but here {_told(status)}; look for another task that writes the same file"
    return f"{_told(status)}, and does not score 1 alone either"


def _told(status: ArrivalStatus) -> str:
    what = "has no reward" if status.reward is None else f"scores {status.reward:g}"
    remarks = [
        status.outcome if status.outcome is not Outcome.COMPLETED else None,
        status.grade if status.grade is Grade.GRADER_ERROR else None,
        status.message,
    ]
    return f"{what} ({', '.join(filter(None, remarks))})" if any(remarks) else what


def _line(is_proven: bool, text: str) -> str:
    return ("proven" if is_proven else "unproven").ljust(len(_INDENT)) + one_line(text, LONGEST_LINE)
