"""What follows an agent's work on a step: its artifacts are kept, and it is graded here or later."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from aos_operator.grading.verdict import (
    Verdict,
    allows_next_step,
    combine_verdicts,
    total_judge_spend,
    verdict_from_run,
)
from aos_operator.proctor.grading.artifacts import Artifacts, UnkeptError
from aos_operator.proctor.grading.child_process import ChildStartError
from aos_operator.proctor.grading.graders import clearing, run_checks, run_grader
from aos_operator.proctor.link.journal import PodJournal
from aos_operator.proctor.sandbox.control import ChoreError
from aos_operator.proctor.sandbox.task_shell import TaskShell, await_health
from aos_operator.protocol.messages import GradingSettings, Offer
from aos_operator.stream.events import ArtifactsKept, Graded, GradingStarted, name_for_step
from aos_operator.stream.terms import Grade, Outcome
from aos_operator.suites.task import Environment, Task
from aos_operator.timing import Clock


@dataclass
class _Progress:
    step: int = 0  # the last on which an agent began
    kept: dict[int, ArtifactsKept | None] = field(default_factory=dict)
    verdicts: list[Verdict] = field(default_factory=list)
    failure: ChoreError | UnkeptError | ChildStartError | None = None
    remark: str = ""
    between_steps: asyncio.Task[bool] | None = None


class Examiner:
    def __init__(
        self, shell: TaskShell, journal: PodJournal, clock: Clock, settings: GradingSettings
    ) -> None:
        self._shell = shell
        self._sandbox = shell.sandbox
        self._journal = journal
        self._clock = clock
        self._settings = settings
        self._artifacts = Artifacts(shell.sandbox)
        self._progress: defaultdict[str, _Progress] = defaultdict(_Progress)

    def step_begins(self, task: str, step: int) -> None:
        self._progress[task].step = step

    async def allows_next_step(self, task: Task) -> bool:
        """If the stream closes meanwhile the work goes on, and `conclude` waits for it."""
        progress = self._progress[task.id]
        progress.between_steps = asyncio.create_task(self._end_step(task, progress))
        return await asyncio.shield(progress.between_steps)

    async def conclude(self, offers: Sequence[Offer]) -> None:
        """For when the agents have stopped. All is kept first, since a grader may alter any task's files."""
        tasks = sorted((offer.definition for offer in offers), key=lambda task: not task.keeps_processes)
        for task in tasks:
            if pending := self._progress[task.id].between_steps:
                await pending
            await self._keep(task, self._progress[task.id])
        for task in tasks:
            progress = self._progress[task.id]
            if not task.is_graded_separately:
                if not task.keeps_processes:
                    await self._sandbox.stop_all()
                await self._grade(task, task.environment, progress)
            if progress.failure or not task.is_graded_separately:
                self._journal.add(self._result(task, progress))

    async def grade_kept(self, offer: Offer) -> None:
        """In a fresh sandbox. Raises ChoreError if that is unfit before any of the agent's files is in it."""
        task, progress = offer.definition, self._progress[offer.task]
        environment = task.grader_environment or task.environment
        await self._sandbox.deliver(environment.inputs, environment.workdir)
        await await_health(self._shell, environment, environment.health_check)
        for kept in offer.kept:
            progress.step, progress.kept[kept.step] = kept.step, kept
            await self._grade(task, environment, progress, restore=kept)
            if progress.failure or not allows_next_step(task.steps[kept.step], progress.verdicts[-1]):
                break
        self._journal.add(self._result(task, progress))

    async def _end_step(self, task: Task, progress: _Progress) -> bool:
        await self._keep(task, progress)
        if task.is_graded_separately:
            return progress.failure is None
        await self._grade(task, task.environment, progress)
        step = task.steps[progress.step]
        try:
            await self._sandbox.chore(clearing(step.grader))
        except ChoreError as error:
            progress.failure = progress.failure or error
        return progress.failure is None and allows_next_step(step, progress.verdicts[-1])

    async def _keep(self, task: Task, progress: _Progress) -> None:
        index, step = progress.step, task.steps[progress.step]
        is_needed = task.is_graded_separately or step.grader.checks is not None
        if index in progress.kept or progress.failure or not (is_needed or step.artifacts):
            return
        progress.kept[index] = None
        for hook in step.collect:
            # As in Harbor, the grader then finds out what is missing.
            with suppress(ChoreError):
                await self._shell.require(hook, task.environment, "a collect hook")
        workdir = task.environment.workdir or self._sandbox.image_workdir
        try:
            kept = await self._artifacts.collect(task.id, index, step.artifacts, workdir, self._clock.now())
        except (ChoreError, UnkeptError, ChildStartError) as error:
            progress.failure = error if is_needed else None
            progress.remark = f"; its artifacts were not kept: {error}"
            return
        progress.kept[index] = kept
        if is_needed or step.declares_outputs or kept.files:
            self._journal.add_with_file(kept, self._artifacts.path_of(kept))

    async def _grade(
        self, task: Task, environment: Environment, progress: _Progress, restore: ArtifactsKept | None = None
    ) -> None:
        index, step = progress.step, task.steps[progress.step]
        if index < len(progress.verdicts) or progress.failure:
            return
        self._journal.add(GradingStarted(at=self._clock.now(), task=task.id))
        try:
            if restore:
                await self._artifacts.restore(restore, step.artifacts, step.grader.user)
            if step.grader.checks:
                kept = progress.kept[index]
                assert kept is not None
                result = await run_checks(self._shell, step.grader, environment, kept, self._settings.judge)
            else:
                source = name_for_step("grader", index)
                show = partial(self._journal.show_output, task.id, source)
                run, output = await run_grader(self._shell, task, step.grader, environment, show)
                self._journal.keep_output(self._clock.now(), task.id, source, output)
                result = verdict_from_run(step.grader, run, self._settings.reward_key)
            progress.verdicts.append(result)
        except ChoreError as error:
            progress.failure = error
            await self._sandbox.stop_all()

    def _result(self, task: Task, progress: _Progress) -> Graded:
        now, failure = self._clock.now(), progress.failure
        if failure is None:
            *earlier, last = progress.verdicts
            return combine_verdicts(
                task, [*earlier, last._replace(message=last.message + progress.remark)], now
            )
        spend = total_judge_spend(progress.verdicts)
        if isinstance(failure, ChildStartError):
            return Graded(
                at=now,
                task=task.id,
                grade=Grade.GRADER_ERROR,
                reward=None,
                message=f"its artifacts were not kept: {failure}",
                excused=True,
                judge_spend=spend,
            )
        is_broken = isinstance(failure, ChoreError)
        what = "the sandbox is too broken to grade" if is_broken else "its artifacts cannot be graded"
        return Graded(
            at=now,
            task=task.id,
            grade=Grade.NOT_GRADED,
            reward=0.0,
            message=f"{what}: {failure}",
            outcome=Outcome.SANDBOX_BROKEN if is_broken else None,
            judge_spend=spend,
        )
