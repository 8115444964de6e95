"""How far the grading of one task has got, and the Graded event that follows from that."""

import asyncio
from dataclasses import dataclass, field

from msgspec.structs import replace

from aos_operator.grading.verdict import Verdict, allows_next_step, combine_verdicts, total_judge_spend
from aos_operator.proctor.grading.archive import ArtifactsError
from aos_operator.proctor.sandbox.control import SandboxCommandError
from aos_operator.stream.events import ArtifactsKept, Graded
from aos_operator.stream.spend import Spend
from aos_operator.stream.terms import Grade, Outcome
from aos_operator.stream.text import one_line
from aos_operator.suites.task import Task


@dataclass
class Progress:
    step: int = 0  # the last step that an agent began
    stored: dict[int, ArtifactsKept | None] = field(default_factory=dict)  # by step; None if storing failed
    verdicts: list[Verdict] = field(default_factory=list)
    # By step: the verdict in the agent's own sandbox, where it was better than in a pristine container.
    in_place: dict[int, Verdict] = field(default_factory=dict)
    is_unconfirmed: bool = False  # a step needed a pristine container, and the run allows none
    failure: SandboxCommandError | ArtifactsError | None = None
    notes: list[str] = field(default_factory=list)
    step_grading: asyncio.Task[bool] | None = None
    is_done: bool = False

    @property
    def needs_verdict(self) -> bool:
        return self.step >= len(self.verdicts) and self.failure is None

    @property
    def best_verdicts(self) -> list[Verdict]:
        return [self.in_place.get(index, it) for index, it in enumerate(self.verdicts)]

    def add_in_place(self, verdict: Verdict) -> None:
        """Take the latest step's second verdict."""
        first = self.verdicts[-1]
        self.verdicts[-1] = first._replace(judge_spend=first.judge_spend + verdict.judge_spend)
        if (verdict.reward or 0.0) > (first.reward or 0.0):
            self.in_place[self.step] = verdict._replace(judge_spend=Spend())

    def result(self, task: Task, at: float) -> Graded:
        spend = total_judge_spend(self.verdicts)
        if self.failure:
            is_broken = isinstance(self.failure, SandboxCommandError)
            what = "the sandbox is too broken to grade" if is_broken else "its artifacts cannot be graded"
            return Graded(
                at=at,
                task=task.id,
                grade=Grade.NOT_GRADED,
                reward=0.0,
                message=one_line(f"{what}: {self.failure}"),
                outcome=Outcome.SANDBOX_BROKEN if is_broken else None,
                judge_spend=spend,
            )
        # The steps went on by the better verdicts, so the others may stop sooner.
        allowed = [allows_next_step(step, it) for step, it in zip(task.steps, self.verdicts, strict=False)]
        graded = combine_verdicts(task, self.verdicts[: [*allowed, False].index(False) + 1], at)
        best = combine_verdicts(task, self.best_verdicts, at)
        return replace(
            graded,
            message="; ".join([graded.message, *dict.fromkeys(self.notes)]),
            judge_spend=spend,
            unconfirmed=self.is_unconfirmed and bool(graded.reward),
            in_place=best if (best.reward or 0.0) > (graded.reward or 0.0) else None,
        )
