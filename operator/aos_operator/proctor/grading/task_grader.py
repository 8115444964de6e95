"""Stores a task's artifacts and grades it, after each step and when the stream ends.

A task with a separate grader only has its artifacts stored here. The operator then starts a grader's pod,
whose proctor calls `grade_stored`.
"""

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
from aos_operator.proctor.grading.artifacts import ArtifactsError, ArtifactStore
from aos_operator.proctor.grading.child_process import ChildStartError
from aos_operator.proctor.grading.graders import cleanup_script, run_checks, run_grader
from aos_operator.proctor.link.journal import PodJournal
from aos_operator.proctor.sandbox.control import SandboxCommandError
from aos_operator.proctor.sandbox.task_shell import TaskShell, wait_until_healthy
from aos_operator.protocol.messages import GradingSettings, Offer
from aos_operator.stream.events import ArtifactsKept, Graded, GradingStarted, name_for_step
from aos_operator.stream.terms import Grade, Outcome
from aos_operator.suites.task import Environment, Task
from aos_operator.timing import Clock


@dataclass
class _Progress:
    """How far the grading of one task has got."""

    step: int = 0  # the last step that an agent began
    stored: dict[int, ArtifactsKept | None] = field(default_factory=dict)  # by step; None if storing failed
    verdicts: list[Verdict] = field(default_factory=list)
    failure: SandboxCommandError | ArtifactsError | ChildStartError | None = None
    message_suffix: str = ""
    step_grading: asyncio.Task[bool] | None = None


class TaskGrader:
    def __init__(
        self, shell: TaskShell, journal: PodJournal, clock: Clock, settings: GradingSettings
    ) -> None:
        self._shell = shell
        self._sandbox = shell.sandbox
        self._journal = journal
        self._clock = clock
        self._settings = settings
        self._artifacts = ArtifactStore(shell.sandbox)
        self._progress: defaultdict[str, _Progress] = defaultdict(_Progress)

    def begin_step(self, task: str, step: int) -> None:
        self._progress[task].step = step

    async def finish_step(self, task: Task) -> bool:
        """Store and grade a step that is not the last. Return whether the next step may run.

        If the stream closes meanwhile, the grading continues and `grade_all` waits for it.
        """
        progress = self._progress[task.id]
        progress.step_grading = asyncio.create_task(self._end_step(task, progress))
        return await asyncio.shield(progress.step_grading)

    async def grade_all(self, offers: Sequence[Offer]) -> None:
        """Grade the tasks once all agents have stopped.

        All artifacts are stored before any grader runs, because a grader may change any task's files. Tasks
        whose processes must stay alive are graded first, because grading another task stops every process.
        """
        tasks = sorted((offer.definition for offer in offers), key=lambda task: not task.keeps_processes)
        for task in tasks:
            if pending := self._progress[task.id].step_grading:
                await pending
            await self._store_artifacts(task, self._progress[task.id])
        for task in tasks:
            progress = self._progress[task.id]
            if not task.is_graded_separately:
                if not task.keeps_processes:
                    await self._sandbox.stop_all()
                await self._grade(task, task.environment, progress)
            if progress.failure or not task.is_graded_separately:
                self._journal.add(self._result(task, progress))

    async def grade_stored(self, offer: Offer) -> None:
        """Grade a task's stored artifacts in a fresh sandbox.

        Raises SandboxCommandError if that sandbox is unusable before any of the agent's files are in it.
        """
        task, progress = offer.definition, self._progress[offer.task]
        environment = task.grader_environment or task.environment
        await self._sandbox.upload(environment.inputs, environment.workdir)
        await wait_until_healthy(self._shell, environment, environment.health_check)
        for stored in offer.kept:
            progress.step, progress.stored[stored.step] = stored.step, stored
            await self._grade(task, environment, progress, restore=stored)
            if progress.failure or not allows_next_step(task.steps[stored.step], progress.verdicts[-1]):
                break
        self._journal.add(self._result(task, progress))

    async def _end_step(self, task: Task, progress: _Progress) -> bool:
        await self._store_artifacts(task, progress)
        if task.is_graded_separately:
            return progress.failure is None
        await self._grade(task, task.environment, progress)
        step = task.steps[progress.step]
        try:
            await self._sandbox.run_internal(cleanup_script(step.grader))
        except SandboxCommandError as error:
            progress.failure = progress.failure or error
        return progress.failure is None and allows_next_step(step, progress.verdicts[-1])

    async def _store_artifacts(self, task: Task, progress: _Progress) -> None:
        index, step = progress.step, task.steps[progress.step]
        is_needed = task.is_graded_separately or step.grader.checks is not None
        if index in progress.stored or progress.failure or not (is_needed or step.artifacts):
            return
        progress.stored[index] = None
        for hook in step.collect:
            # As in Harbor, a failed hook is ignored, and the grader finds what is missing.
            with suppress(SandboxCommandError):
                await self._shell.run_checked(hook, task.environment, "a collect hook")
        workdir = task.environment.workdir or self._sandbox.image_workdir
        try:
            stored = await self._artifacts.collect(task.id, index, step.artifacts, workdir, self._clock.now())
        except (SandboxCommandError, ArtifactsError, ChildStartError) as error:
            progress.failure = error if is_needed else None
            progress.message_suffix = f"; its artifacts were not stored: {error}"
            return
        progress.stored[index] = stored
        if is_needed or step.declares_outputs or stored.files:
            self._journal.add_with_file(stored, self._artifacts.path_of(stored))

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
                stored = progress.stored[index]
                assert stored is not None
                result = await run_checks(self._shell, step.grader, environment, stored, self._settings.judge)
            else:
                source = name_for_step("grader", index)
                show = partial(self._journal.register_output, task.id, source)
                run, output = await run_grader(self._shell, task, step.grader, environment, show)
                self._journal.store_output(self._clock.now(), task.id, source, output)
                result = verdict_from_run(step.grader, run, self._settings.reward_key)
            progress.verdicts.append(result)
        except SandboxCommandError as error:
            progress.failure = error
            await self._sandbox.stop_all()

    def _result(self, task: Task, progress: _Progress) -> Graded:
        now, failure = self._clock.now(), progress.failure
        if failure is None:
            *earlier, last = progress.verdicts
            return combine_verdicts(
                task, [*earlier, last._replace(message=last.message + progress.message_suffix)], now
            )
        spend = total_judge_spend(progress.verdicts)
        if isinstance(failure, ChildStartError):
            return Graded(
                at=now,
                task=task.id,
                grade=Grade.GRADER_ERROR,
                reward=None,
                message=f"its artifacts were not stored: {failure}",
                excused=True,
                judge_spend=spend,
            )
        is_sandbox_broken = isinstance(failure, SandboxCommandError)
        what = "the sandbox is too broken to grade" if is_sandbox_broken else "its artifacts cannot be graded"
        return Graded(
            at=now,
            task=task.id,
            grade=Grade.NOT_GRADED,
            reward=0.0,
            message=f"{what}: {failure}",
            outcome=Outcome.SANDBOX_BROKEN if is_sandbox_broken else None,
            judge_spend=spend,
        )
