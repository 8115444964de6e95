"""Copies a step's artifacts (its declared outputs) out of the agent's sandbox and into a grader's."""

import asyncio
import hashlib
import posixpath
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from aos_operator.proctor.grading import archive
from aos_operator.proctor.grading.archive import ArtifactsError, Root
from aos_operator.proctor.sandbox.control import SandboxCommandError
from aos_operator.proctor.sandbox.files import SandboxFiles
from aos_operator.proctor.sandbox.task_shell import file_errors
from aos_operator.stream.events import ArtifactsKept
from aos_operator.stream.text import one_line
from aos_operator.suites.task import TRAJECTORY_FILE, Task, find_overlapping_harness_folder

# The limit for all tasks together, because the pod's journal holds their artifacts until the pod is deleted.
MAX_POD_BYTES = 3 * 2**30


class ArtifactStore:
    def __init__(self, blobs: Path) -> None:
        self._blobs = blobs
        self._stored_bytes = 0

    def path_of(self, stored: ArtifactsKept) -> Path:
        return self._blobs / stored.digest

    async def collect(
        self, files: SandboxFiles, task: Task, index: int, workdir: str, at: float, notes: Sequence[str]
    ) -> ArtifactsKept:
        """Archive a step's artifacts on the proctor's volume, and return the event that describes them.

        Calls must not overlap, because they share a temporary file. TaskGrader collects tasks in turn,
        and only a task with a pod of its own collects between its steps.
        """
        step, partial = task.steps[index], self._blobs / "artifacts.tar"
        # A check reads a file as any program in the sandbox would. Harbor drops a linked file.
        follows = step.grader.checks is not None or not task.is_graded_separately
        members = await archive.find_members(files, _roots(task, index, workdir), follows_file_links=follows)
        try:
            with partial.open("wb") as file:
                count, dropped = await archive.write(files, members, file)
                size = file.tell()
            if self._stored_bytes + size > MAX_POD_BYTES:
                raise ArtifactsError(f"with the other tasks' they pass {MAX_POD_BYTES // 2**30} GiB")
            self._stored_bytes += size
            digest = await asyncio.to_thread(_digest, partial)
            partial.replace(self._blobs / digest)
        finally:
            partial.unlink(missing_ok=True)
        if dropped:
            example = one_line(dropped[0], 100)
            notes = [
                *notes,
                f"{len(dropped)} link(s) that leave the artifacts were dropped, such as {example}",
            ]
        return ArtifactsKept(
            at=at,
            task=task.id,
            step=index,
            digest=digest,
            size=size,
            files=count,
            workdir=workdir,
            note="; ".join(notes),
        )

    async def restore(self, files: SandboxFiles, stored: ArtifactsKept, task: Task) -> None:
        """Copy stored artifacts into a grader's sandbox.

        Each artifact's path is emptied first, so that files which the agent deleted are gone here too.
        """
        roots = _roots(task, stored.step, stored.workdir)
        with file_errors("the artifacts could not be copied in"):
            for root in roots:
                await files.remove(root.path)
            await archive.restore(self.path_of(stored), files)
            # As in Harbor, a grader that is not root can write beside the artifacts.
            for root in roots:
                if entry := await files.stat(root.path):
                    await _open_to_all(files, root.path if entry.is_folder else posixpath.dirname(root.path))


async def _open_to_all(files: SandboxFiles, folder: str) -> None:
    if (found := await files.resolve(folder)) and found[1].is_folder:
        await files.put(found[0], found[1]._replace(mode=found[1].mode | 0o777))


def _roots(task: Task, index: int, workdir: str) -> list[Root]:
    roots = [Root(str(PurePosixPath(workdir) / it.source), it.exclude) for it in task.steps[index].artifacts]
    if task.needs_trajectory:
        roots.append(Root(TRAJECTORY_FILE))
    # Validation cannot check this for a task that uses its image's working directory.
    for root in roots:
        if find_overlapping_harness_folder(PurePosixPath(root.path)):
            raise SandboxCommandError(
                f"the artifact {root.path} overlaps a folder of the harness; give the task a workdir"
            )
    return roots


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
