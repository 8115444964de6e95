"""Copies a step's artifacts (its declared outputs) out of the agent's sandbox and into a grader's."""

import asyncio
import hashlib
import posixpath
import secrets
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath

from aos_operator.proctor.grading import archive
from aos_operator.proctor.grading.archive import ArtifactsError, Root
from aos_operator.proctor.sandbox.control import SandboxCommandError
from aos_operator.proctor.sandbox.files import SandboxFiles
from aos_operator.proctor.sandbox.task_shell import file_errors
from aos_operator.stream.events import ArtifactsKept
from aos_operator.stream.text import one_line
from aos_operator.suites.task import TRAJECTORY_FILE, Artifact, Task, find_overlapping_harness_folder

# The limit for all tasks together, because the pod's journal holds their artifacts until the pod is deleted.
MAX_POD_BYTES = 3 * 2**30


class ArtifactStore:
    def __init__(self, blobs: Path) -> None:
        self._blobs = blobs
        self._stored_bytes = 0

    def path_of(self, stored: ArtifactsKept) -> Path:
        return self._blobs / stored.digest

    async def collect(
        self,
        containers: Mapping[str, SandboxFiles],
        task: Task,
        index: int,
        workdir: str,
        at: float,
        notes: Sequence[str],
    ) -> ArtifactsKept:
        """Archive a step's artifacts on the proctor's volume, and return the event that describes them.

        `containers` are by the service's name, which is empty for the agent's own. None is lost.
        """
        step, partial = task.steps[index], self._blobs / f"artifacts-{secrets.token_hex(8)}.tar"
        # A check reads a file as any program in the sandbox would. Harbor drops a linked file.
        follows = step.grader.checks is not None or not task.is_graded_separately
        roots = [
            Root(containers[it.service], _path_of(it, workdir), it.exclude)
            for it in _artifacts_of(task, index)
            if it.service in containers
        ]
        members = await archive.find_members(roots, follows_file_links=follows)
        try:
            with partial.open("wb") as file:
                count, dropped = await archive.write(members, file)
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
        paths = [_path_of(it, stored.workdir) for it in _artifacts_of(task, stored.step)]
        with file_errors("the artifacts could not be copied in"):
            for path in paths:
                await files.remove(path)
            await archive.restore(self.path_of(stored), files)
            # As in Harbor, a grader that is not root can write beside the artifacts.
            for path in paths:
                if entry := await files.stat(path):
                    await _open_to_all(files, path if entry.is_folder else posixpath.dirname(path))


async def _open_to_all(files: SandboxFiles, folder: str) -> None:
    if (found := await files.resolve(folder)) and found[1].is_folder:
        await files.put(found[0], found[1]._replace(mode=found[1].mode | 0o777))


def _artifacts_of(task: Task, index: int) -> tuple[Artifact, ...]:
    return task.steps[index].artifacts + (Artifact(TRAJECTORY_FILE),) * task.needs_trajectory


def _path_of(artifact: Artifact, workdir: str) -> str:
    path = PurePosixPath(workdir) / artifact.source
    # Validation cannot check this for a task that uses its image's working directory.
    if find_overlapping_harness_folder(path):
        raise SandboxCommandError(
            f"the artifact {path} overlaps a folder of the harness; give the task a workdir"
        )
    return str(path)


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
