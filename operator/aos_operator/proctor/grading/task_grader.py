"""Stores a task's artifacts and grades it, after each step and when the stream ends.

Where the agent could sway a grader, the grader runs first in a pristine container, so that nothing of the
agent's has seen the tests. Short of a full reward, it then runs in the agent's sandbox too, and the operator
finds out whether the task needs that (controller/trial/grading.py).

A task with a separate grader only has its artifacts stored here. The operator then starts a grader's pod,
whose proctor calls `grade_stored`.
"""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial

from msgspec.structs import replace

from aos_operator.grading.verdict import Verdict, allows_next_step, verdict_from_run
from aos_operator.proctor.errors import InterruptedTrialError
from aos_operator.proctor.grading.archive import ArtifactsError
from aos_operator.proctor.grading.artifacts import ArtifactStore
from aos_operator.proctor.grading.graders import clean_up_after_step, run_checks, run_grader
from aos_operator.proctor.grading.progress import Progress
from aos_operator.proctor.grading.trajectory import Trajectories
from aos_operator.proctor.link.journal import PodJournal
from aos_operator.proctor.pristine.container import Pristine, PristineContainers
from aos_operator.proctor.sandbox.control import SandboxCommandError
from aos_operator.proctor.sandbox.hook_log import HookLog
from aos_operator.proctor.sandbox.starvation import measuring_starvation
from aos_operator.proctor.sandbox.task_shell import TaskShell, keeping_failure
from aos_operator.protocol.messages import Begin, BeginGrading, Offer
from aos_operator.stream.events import Graded, GradingStarted, LeftOut, name_for_step
from aos_operator.stream.hooks import HookKind
from aos_operator.stream.starvation import CPU_STARVED, starvation_message
from aos_operator.stream.text import one_line
from aos_operator.suites.task import MAIN_SERVICE, Environment, Task
from aos_operator.timing import Clock


class TaskGrader:
    def __init__(
        self,
        shell: TaskShell,
        services: Mapping[str, TaskShell],
        artifacts: ArtifactStore,
        containers: PristineContainers,
        journal: PodJournal,
        clock: Clock,
        settings: Begin | BeginGrading,
    ) -> None:
        self._shell = shell
        self._services = services
        self._containers = containers
        self._journal = journal
        self._clock = clock
        self._settings = settings.grading
        self._is_graders_pod = isinstance(settings, BeginGrading)
        self._services_share_limit = settings.pod_limits is not None
        self._artifacts = artifacts
        self._trajectories = Trajectories(journal, clock, shell.stager.blobs, settings.grading)
        self._progress: defaultdict[str, Progress] = defaultdict(Progress)
        self.running_grader: str | None = None  # its task; it stays set if the sandbox is lost meanwhile

    def begin_step(self, task: str, step: int) -> None:
        self._progress[task].step = step

    async def agent_has_ended(self, task: Task) -> None:
        """Where tasks share a container, call this before the next task can start."""
        step = self._progress[task.id].step
        await self._trajectories.take_agents_own(self._shell.sandbox.files, task, step)

    def has_result(self, task: str) -> bool:
        """Whether the task is graded, or all that its grader's pod needs is stored."""
        return self._progress[task].is_done

    async def finish_step(self, task: Task) -> bool:
        """Store and grade a step that is not the last. Return whether the next step may run.

        If the stream closes meanwhile, the grading continues and `grade_all` waits for it.
        """
        progress = self._progress[task.id]
        progress.step_grading = asyncio.create_task(self._end_step(task, progress))
        return await asyncio.shield(progress.step_grading)

    async def await_step(self, task: str) -> None:
        """Wait for a grading that `finish_step` has begun."""
        if pending := self._progress[task].step_grading:
            await pending

    async def grade_all(self, offers: Sequence[Offer]) -> None:
        """Grade the tasks once all agents have stopped.

        All artifacts are stored before any grader runs, because a grader may change any task's files.
        """
        tasks = [offer.definition for offer in offers]
        for task in tasks:
            await self.await_step(task.id)
            await self.agent_has_ended(task)
        for task in tasks:
            await self._store_artifacts(self._shell, task)
        async for task in self._grade_latest_steps(tasks):
            if self._progress[task.id].failure or not task.is_graded_separately:
                self._journal.add(self._result(task))
            self._progress[task.id].is_done = True

    async def grade_recovered(self, pristine: Pristine, tasks: Sequence[Task]) -> AsyncIterator[Graded]:
        """Grade tasks whose sandbox was lost, and yield the results instead of journalling them."""
        for task in tasks:
            await self._store_artifacts(pristine.shell, task)
        for task in tasks:
            progress = self._progress[task.id]
            if progress.needs_verdict and not task.is_graded_separately:
                progress.notes.append(pristine.note)
                await self._grade(pristine.shell, task, task.environment)
            if progress.failure or not task.is_graded_separately:
                yield self._result(task)
            progress.is_done = True

    async def grade_stored(self, offer: Offer) -> None:
        """Grade a task's stored artifacts in a fresh sandbox.

        Raises SandboxCommandError if that sandbox is unusable before any of the agent's files are in it.
        """
        task, progress = offer.definition, self._progress[offer.task]
        environment = task.grader_environment or task.environment
        await self._shell.upload(environment.inputs, environment)
        await self._shell.sandbox.end_set_up()
        for stored in offer.kept:
            progress.step, progress.stored[stored.step] = stored.step, stored
            await self._grade(self._shell, task, environment, restores=True)
            if progress.failure or not allows_next_step(task.steps[stored.step], progress.verdicts[-1]):
                break
        self._journal.add(self._result(task))

    async def _end_step(self, task: Task, progress: Progress) -> bool:
        await self.agent_has_ended(task)
        await self._store_artifacts(self._shell, task)
        async for _ in self._grade_latest_steps([task]):
            pass
        step = task.steps[progress.step]
        try:
            await clean_up_after_step(self._shell.sandbox.files, step.grader)
        except SandboxCommandError as error:
            progress.failure = progress.failure or error
        if progress.failure or task.is_graded_separately:
            return progress.failure is None
        return allows_next_step(step, progress.best_verdicts[-1])

    async def _grade_latest_steps(self, tasks: Sequence[Task]) -> AsyncIterator[Task]:
        """Yield each task as soon as it needs no more grading here.

        Tasks whose processes must stay alive are graded first, because the others' graders run with none.
        """
        waiting = [it for it in tasks if self._progress[it.id].needs_verdict and not it.is_graded_separately]
        waiting_ids = {it.id for it in waiting}
        for task in tasks:
            if task.id not in waiting_ids:
                yield task
        with_servers = [it for it in waiting if it.keeps_processes]
        if waiting and not with_servers:
            await self._shell.sandbox.stop_all()
        exposed = {
            it.id: replace(it, steps=it.steps[: self._progress[it.id].step + 1])
            for it in waiting
            if self._runs_commands(it)
        }
        place = await self._containers.open_if_needed(list(exposed.values())) if exposed else ""
        shell = place.shell if isinstance(place, Pristine) else self._shell
        for group in (with_servers, [it for it in waiting if not it.keeps_processes]):
            if group and with_servers and group is not with_servers:
                await asyncio.gather(self._shell.sandbox.stop_all(), shell.sandbox.stop_all())
            doubtful = []
            for task in group:
                await self._grade(shell, task, task.environment)
                if task.id in exposed and self._note_place(task, place):
                    doubtful.append(task)
                else:
                    yield task
            for task in doubtful:
                await self._grade_again_in_place(task)
                yield task
        if isinstance(place, Pristine):
            place.shell.sandbox.close()

    def _runs_commands(self, task: Task) -> bool:
        checks = task.steps[self._progress[task.id].step].grader.checks
        return checks is None or bool(checks.probes)

    def _note_place(self, task: Task, place: Pristine | str) -> bool:
        """Record where the task was just graded. Return whether it might do better in place."""
        progress = self._progress[task.id]
        if isinstance(place, Pristine):
            progress.notes.append(place.note)
            return not (
                progress.failure or progress.verdicts[-1].reward == 1 or progress.verdicts[-1].excused
            )
        if place:
            progress.is_unconfirmed = True
            progress.notes.append(f"graded in place although {place}")
        return False

    async def _grade_again_in_place(self, task: Task) -> None:
        shell = TaskShell(self._shell.sandbox, self._shell.stager, self._settings, hides_secrets=True)
        with suppress(SandboxCommandError):
            verdict = await self._run(shell, task, task.environment, "grader-in-place")
            self._progress[task.id].add_in_place(verdict)

    async def _store_artifacts(self, shell: TaskShell, task: Task) -> None:
        progress = self._progress[task.id]
        index, step = progress.step, task.steps[progress.step]
        is_needed = task.is_graded_separately or step.grader.checks is not None
        if index in progress.stored or progress.failure:
            return
        try:
            await self._trajectories.place(shell.sandbox, task)
        except (SandboxCommandError, ArtifactsError) as error:
            progress.failure = error
        if progress.failure or not (is_needed or step.artifacts):
            return
        services = {name: it for name, it in self._services.items() if not it.sandbox.lost.done()}
        notes = [f"service {name} had lost its container" for name in self._services.keys() - services.keys()]
        shells, environments = services | {"": shell}, task.service_environments
        keep = HookLog(self._journal, self._clock.now).of(task.id)
        for number, hook in enumerate(step.collect, start=1):
            if hook.service not in shells:
                continue
            # As in Harbor, a failed hook does not stop the grading, and the grader finds what is missing.
            environment = environments[hook.service or MAIN_SERVICE]
            try:
                with keeping_failure(keep, HookKind.COLLECT.source(str(number), index)):
                    await shells[hook.service].run_checked(hook, environment, "a collect hook", in_bash=True)
            except SandboxCommandError as error:
                notes.append(one_line(str(error)))
        files = {name: it.sandbox.files for name, it in shells.items()}
        workdir = shell.sandbox.full_path(task.environment.workdir)
        try:
            stored = await self._artifacts.collect(files, task, index, workdir, self._clock.now(), notes)
        except (SandboxCommandError, ArtifactsError) as error:
            progress.stored[index], progress.failure = None, error if is_needed else None
            progress.notes.append(one_line(f"its artifacts were not stored: {error}"))
            return
        progress.stored[index] = stored
        if is_needed or step.declares_outputs or stored.files or stored.note:
            self._journal.add_with_file(stored, self._artifacts.path_of(stored))

    async def _grade(
        self, shell: TaskShell, task: Task, environment: Environment, *, restores: bool = False
    ) -> None:
        progress = self._progress[task.id]
        self._journal.add(GradingStarted(at=self._clock.now(), task=task.id))
        try:
            if restores and (stored := progress.stored[progress.step]):
                await self._artifacts.restore(shell.sandbox.files, stored, task)
            progress.verdicts.append(await self._run(shell, task, environment, "grader"))
        except SandboxCommandError as error:
            progress.failure = error

    async def _run(self, shell: TaskShell, task: Task, environment: Environment, name: str) -> Verdict:
        progress, self.running_grader = self._progress[task.id], task.id
        grader, source = task.steps[progress.step].grader, name_for_step(name, progress.step)
        async with self._leaving_out_if_starved(shell, task):
            if grader.checks:
                stored = progress.stored[progress.step]
                assert stored is not None
                verdict = await run_checks(shell, grader, environment, stored, self._settings.judge)
            else:
                await self._trajectories.place(shell.sandbox, task)
                show = partial(self._journal.register_output, task.id, source)
                run, output = await run_grader(shell, task, grader, environment, show)
                self._journal.store_output(self._clock.now(), task.id, source, output)
                verdict = verdict_from_run(grader, run, self._settings.reward_key)
        self.running_grader = None
        return verdict

    @asynccontextmanager
    async def _leaving_out_if_starved(self, shell: TaskShell, task: Task) -> AsyncIterator[None]:
        """A grader that got too little CPU may have failed a right answer. Its verdict plays no part."""
        shells = [shell, self._shell, *(self._services.values() if self._services_share_limit else ())]
        sandboxes = list(dict.fromkeys(it.sandbox for it in shells if not it.sandbox.lost.done()))
        # Between two steps the stream's own samples tell, and other tasks are running.
        is_between_steps = asyncio.current_task() is self._progress[task.id].step_grading
        started = self._clock.now()
        async with measuring_starvation([] if is_between_steps else sandboxes) as meter:
            yield
        if not (cause := starvation_message(meter.seconds, self._clock.now() - started)):
            return
        if self._is_graders_pod:
            raise InterruptedTrialError(CPU_STARVED, f"in grading, {cause}")
        self._journal.add(
            LeftOut(at=self._clock.now(), task=task.id, reason=CPU_STARVED, message=f"in grading, {cause}")
        )

    def _result(self, task: Task) -> Graded:
        progress = self._progress[task.id]
        progress.is_done = True
        return progress.result(task, self._clock.now())
