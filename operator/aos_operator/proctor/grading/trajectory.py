"""Gives a grader the trajectory of its own task's agent, where Harbor puts it.

A trajectory is made from the turns that went through the gateway. An agent that made none may write its own.
Tasks in one container share the file's path, so each trajectory waits on the proctor's volume until its
grader runs.
"""

import asyncio
import uuid
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec

from aos_operator.proctor.grading.archive import ArtifactsError
from aos_operator.proctor.grading.child_process import ChildError, run_module
from aos_operator.proctor.link.journal import PodJournal
from aos_operator.proctor.sandbox.control import Sandbox
from aos_operator.proctor.sandbox.files import SandboxFiles, chunks_of, file_entry
from aos_operator.proctor.sandbox.task_shell import file_errors
from aos_operator.protocol.messages import GradingSettings
from aos_operator.suites.task import AGENT_LOG_FOLDER, TRAJECTORY_FILE, Task
from aos_operator.timing import Clock

MAX_BYTES = 64 * 2**20
_TIMEOUT_SECONDS = 600.0


class Request(msgspec.Struct, frozen=True):
    """What trajectory_writer.py is to write."""

    journal: str
    journal_size: int
    task: str
    since: float  # the turns that were sent earlier belong to earlier steps
    agent: str
    model: str
    clock_origin: float
    target: str  # left as it is if there is no turn


@dataclass
class _Held:
    step: int
    path: Path  # there is no such file if the step has no trajectory
    since: float
    until: float
    is_final: bool = False


class Trajectories:
    """Each method does nothing for a task whose grader reads no trajectory."""

    def __init__(self, journal: PodJournal, clock: Clock, folder: Path, settings: GradingSettings) -> None:
        self._journal = journal
        self._clock = clock
        self._folder = folder
        self._agent = settings.agent
        self._model = settings.model
        self._latest: dict[str, _Held] = {}  # by task

    async def take_agents_own(self, files: SandboxFiles, task: Task, step: int) -> None:
        """Move what an agent that has ended wrote out of the sandbox, before another task's replaces it."""
        before = self._latest.get(task.id)
        if not task.needs_trajectory or (before and before.step == step):
            return
        path = before.path if before else self._folder / f"trajectory-{uuid.uuid4().hex}"
        path.unlink(missing_ok=True)
        with suppress(OSError):
            if (found := await files.resolve(TRAJECTORY_FILE)) and found[1].is_file:
                with path.open("wb") as file:
                    async for chunk in files.chunks(found[0], MAX_BYTES + 1):
                        file.write(chunk)
        self._latest[task.id] = _Held(step, path, before.until if before else 0.0, self._clock.now())
        with suppress(OSError):
            await files.remove(TRAJECTORY_FILE)

    async def place(self, sandbox: Sandbox, task: Task) -> None:
        """Put the trajectory of the step last given to `take_agents_own` in a sandbox, in place of any other.

        Raises ArtifactsError if it is too large, and SandboxCommandError if it cannot be written. A
        ChildStartError is the proctor's own failure.
        """
        if (held := self._latest.get(task.id)) is None:
            return
        if not held.is_final:
            await self._write_from_turns(sandbox, task, held)
            held.is_final = True
        size = await asyncio.to_thread(_size_of, held.path)
        if size is not None and size > MAX_BYTES:
            raise ArtifactsError(f"its trajectory is larger than {MAX_BYTES // 2**20} MiB")
        with file_errors("the trajectory could not be copied in"):
            await sandbox.files.make_log_folder(AGENT_LOG_FOLDER)
            await sandbox.files.remove(TRAJECTORY_FILE)
            if size is not None:
                with held.path.open("rb") as file:
                    await sandbox.files.write(TRAJECTORY_FILE, file_entry(executable=False), chunks_of(file))

    async def _write_from_turns(self, sandbox: Sandbox, task: Task, held: _Held) -> None:
        if self._model is None:
            return
        request = Request(
            journal=str(self._journal.path),
            journal_size=self._journal.size,
            task=task.id,
            since=held.since,
            agent=self._agent,
            model=self._model,
            clock_origin=self._clock.unix_origin,
            target=str(held.path),
        )
        try:
            await run_module(
                "aos_operator.proctor.grading.trajectory_writer",
                msgspec.json.encode(request).decode(),
                timeout=_TIMEOUT_SECONDS,
                kill_sandbox_processes=sandbox.stop_all,
            )
        except ChildError as error:
            raise ArtifactsError(f"its trajectory could not be made: {error}") from error


def _size_of(path: Path) -> int | None:
    return path.stat().st_size if path.exists() else None
