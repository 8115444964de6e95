"""What a proof found: the results of reference solutions, and what a run's preflight made of them."""

from enum import StrEnum

from msgspec import Struct

from aos_operator.stream.hooks import HookOutput
from aos_operator.stream.terms import Grade, Outcome


class Fault(StrEnum):
    """Why a reference solution has no grade that says anything about its task's grader."""

    OUTAGE = "outage"  # of the cluster, a registry or the judge
    MISSING_INPUT = "missingInput"  # a variable, a Secret or data that the run does not supply
    BROKEN_TASK = "brokenTask"  # the task's own image or set-up


class Evidence(Struct, frozen=True, rename="camel", omit_defaults=True):
    """How one task's reference solution fared in one trial."""

    outcome: Outcome | None = None
    grade: Grade | None = None
    reward: float | None = None
    message: str = ""
    fault: Fault | None = None
    failed_hook: HookOutput | None = None


# Of one trial, by task.
TrialEvidence = dict[str, Evidence]


class Finding(Struct, frozen=True, omit_defaults=True):
    task: str
    reason: str
    fix: str = ""
    hook: HookOutput | None = None  # one that failed in its proof, whose journal does not outlast the run


class PreflightRecord(Struct, frozen=True, rename="camel", omit_defaults=True):
    """A preflight's findings so far. It covers the tasks that count towards the scores."""

    tasks: int
    proven: int = 0
    left_out: tuple[Finding, ...] = ()
    unproven: tuple[Finding, ...] = ()
    trials_run: int = 0  # by this run, as opposed to taken from the store
    judge_usd: float = 0.0
    has_passed: bool = False  # it has ended, and the run's own trials may start

    @property
    def left_out_ids(self) -> frozenset[str]:
        """The tasks that the run does not run."""
        return frozenset(it.task for it in self.left_out if self.has_passed)
