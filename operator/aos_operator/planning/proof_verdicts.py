"""Decides what the results of a task's reference solution show. These functions have no I/O.

Only a failure that repeats counts against a task, and an outage counts neither way.
"""

from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

from aos_operator.stream.proof import Evidence, Fault
from aos_operator.stream.terms import Grade, Outcome, Sharing

MAX_TRIALS_PER_PROOF = 2
CLASH_ADVICE = "look for another task that writes the same file"

_BROKEN_TASK_FIX = "build or correct its image and its set-up"
_GRADER_FIX = (
    "if its solution or grader downloads anything, put that in its image, or open network.mode"
    " (on the embedded cluster, also run `aosctl cluster up --internet`)"
)
_FIXES: dict[Outcome | None, str] = {
    Outcome.TIMED_OUT: "give it more CPU, or raise its timeout or isolated.timeLimit",
    Outcome.OUT_OF_MEMORY: "give it more memory, in machine.memory or suite.overrides",
    Outcome.OUT_OF_DISK: "raise machine.storage",
}


class Standing(Enum):
    PROVEN = auto()
    UNPROVEN = auto()  # nothing shows that it cannot be passed, so it runs
    INTERRUPTED = auto()  # likewise, but only because faults prevented the proof
    FAILED = auto()


class Verdict(NamedTuple):
    standing: Standing
    reason: str = ""
    fix: str = ""


def describe(result: Evidence) -> str:
    """Say how a task ended, worded to follow its subject."""
    what = "has no reward" if result.reward is None else f"scores {result.reward:g}"
    remarks = [
        result.outcome if result.outcome is not Outcome.COMPLETED else None,
        result.grade if result.grade is Grade.GRADER_ERROR else None,
        result.message,
    ]
    return f"{what} ({', '.join(filter(None, remarks))})" if any(remarks) else what


def best_reward(results: Sequence[Evidence]) -> float:
    return max((it.reward or 0.0 for it in results), default=0.0)


def was_graded(result: Evidence) -> bool:
    """Whether the solution ended by itself and its grader ran, even if that crashed."""
    has_ended = result.outcome in (Outcome.COMPLETED, Outcome.GAVE_UP)
    return has_ended and not result.fault and result.grade in (Grade.GRADED, Grade.GRADER_ERROR)


def judge_alone(results: Sequence[Evidence], *, needs_trajectory: bool = False) -> Verdict:
    """A partial reward shows that the grader gives credit here, so the task runs."""
    best, last = best_reward(results), results[-1]
    if best == 1:
        return Verdict(Standing.PROVEN)
    if best > 0:
        return Verdict(Standing.UNPROVEN, f"its solution scores only {best:g}")
    if last.fault is Fault.MISSING_INPUT:
        return Verdict(Standing.UNPROVEN, f"its solution could not be run: {last.message}")
    if last.fault is Fault.BROKEN_TASK:
        return Verdict(Standing.FAILED, f"it does not start: {last.message}", _BROKEN_TASK_FIX)
    if fault := next((it for it in results if it.fault), None):
        return Verdict(Standing.INTERRUPTED, f"a fault prevented its proof: {fault.message}")
    if needs_trajectory and was_graded(last):
        return Verdict(Standing.UNPROVEN, "its grader reads a trajectory, and its solution calls no model")
    return Verdict(Standing.FAILED, f"its solution {describe(last)}", _FIXES.get(last.outcome, _GRADER_FIX))


def holds_up(result: Evidence, alone: float) -> bool:
    """Whether a task does as well beside others as alone. A partial reward may be noisy, so half will do."""
    return (result.reward or 0.0) >= (alone if alone == 1 else alone / 2)


def judge_together(results: Sequence[Evidence], alone: float, workload: str, sharing: Sharing) -> Verdict:
    """Running short of time or memory beside others is no failure: that is what a run measures."""
    if any(holds_up(it, alone) for it in results):
        return Verdict(Standing.PROVEN)
    where = f"with the other tasks of workload {workload}"
    if fault := next((it for it in results if it.fault and it.fault is not Fault.BROKEN_TASK), None):
        standing = Standing.INTERRUPTED if fault.fault is Fault.OUTAGE else Standing.UNPROVEN
        return Verdict(standing, f"a fault prevented its proof {where}: {fault.message}")
    reason = f"its solution scores {alone:g} alone, but {where} it {describe(results[-1])}"
    if not all(was_graded(it) or it.fault for it in results):
        return Verdict(Standing.UNPROVEN, reason)
    if sharing is Sharing.CONTAINER:
        return Verdict(Standing.FAILED, reason, f"set machine.sharing to Pod, or {CLASH_ADVICE}")
    fix = "set machine.sharing to Quota, or look for another task that listens on the same port"
    return Verdict(Standing.FAILED, reason, fix)
