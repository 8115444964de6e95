"""Copies a step's artifacts (its declared outputs) out of the agent's sandbox and into a grader's."""

import asyncio
import hashlib
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from shlex import quote

from aos_operator.proctor.grading import archive
from aos_operator.proctor.grading.child_process import ChildError, run_module
from aos_operator.proctor.sandbox.control import Sandbox, SandboxCommandError
from aos_operator.proctor.sandbox.scripts import mkdir_script
from aos_operator.stream.events import ArtifactsKept
from aos_operator.suites.task import ARTIFACTS_FOLDER, Artifact, find_overlapping_harness_folder

# The limit for all tasks together, because the pod's journal holds their artifacts until the pod is deleted.
MAX_POD_BYTES = 3 * 2**30
_TIMEOUT_SECONDS = 600.0
_MAX_HEADER_BYTES = archive.MAX_ENTRIES * 2048


class ArtifactsError(Exception):
    """The artifacts cannot be stored: they exceed a limit, or the archive is unreadable."""


class ArtifactStore:
    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox
        self._blobs = sandbox.stager.blobs
        self._stored_bytes = 0

    def path_of(self, stored: ArtifactsKept) -> Path:
        return self._blobs / stored.digest

    async def collect(
        self, task: str, step: int, artifacts: Sequence[Artifact], workdir: str, at: float
    ) -> ArtifactsKept:
        """Archive the artifacts on the proctor's volume, and return the event that describes the archive.

        Calls must not overlap, because they share two temporary files. TaskGrader collects tasks in turn,
        and only a task with a pod of its own collects between its steps.
        """
        raw, clean = self._blobs / "raw.tar", self._blobs / "clean.tar"
        script = "cd /\n" + "".join(_tar_command(it, _root(it, workdir)) for it in artifacts) + "exit 0"
        try:
            if not await self._sandbox.save_output(
                script, raw, archive.MAX_BYTES + _MAX_HEADER_BYTES, _TIMEOUT_SECONDS
            ):
                raise ArtifactsError(f"they are larger than {archive.MAX_BYTES // 2**20} MiB")
            files = await _sanitise(raw, clean, [str(_root(it, workdir)) for it in artifacts], self._sandbox)
            size = clean.stat().st_size
            if self._stored_bytes + size > MAX_POD_BYTES:
                raise ArtifactsError(f"with the other tasks' they pass {MAX_POD_BYTES // 2**30} GiB")
            self._stored_bytes += size
            digest = await asyncio.to_thread(_digest, clean)
            clean.replace(self._blobs / digest)
        finally:
            raw.unlink(missing_ok=True)
            clean.unlink(missing_ok=True)
        return ArtifactsKept(
            at=at, task=task, step=step, digest=digest, size=size, files=files, workdir=workdir
        )

    async def restore(self, stored: ArtifactsKept, artifacts: Sequence[Artifact], owner: str | None) -> None:
        """Copy stored artifacts into this sandbox.

        Each artifact's path is emptied first, so that files which the agent deleted are gone here too. A path
        with exclusions is not emptied, because its archive does not show what was deleted.
        """
        roots = [(_root(artifact, stored.workdir), artifact) for artifact in artifacts]

        def stage(folder: Path) -> tuple[str, int]:
            size = archive.extract(self.path_of(stored), folder / "root")
            script = "cd /\n"
            for root, artifact in roots:
                if not artifact.exclude and str(root) != ARTIFACTS_FOLDER:
                    script += f"rm -rf {quote(str(root))}\n"
            for root, _ in roots:
                if (copy := folder / "root" / root.relative_to("/")).exists():
                    script += mkdir_script(str(root.parent))
                    script += f"cp -Rf {quote(str(copy))} {quote(str(root.parent))}\n"
                    script += f"chown -R {quote(owner)} {quote(str(root))}\n" if owner else ""
            return script, size

        await self._sandbox.copy_in(stage)


def _root(artifact: Artifact, workdir: str) -> PurePosixPath:
    root = PurePosixPath(workdir) / artifact.source
    # Validation cannot check this for a task that uses its image's working directory.
    if find_overlapping_harness_folder(root):
        raise SandboxCommandError(
            f"the artifact {root} overlaps a folder of the harness; give the task a workdir"
        )
    return root


def _tar_command(artifact: Artifact, root: PurePosixPath) -> str:
    """Pack one artifact. Following symlinks is safe, because no grader or reference is in the sandbox yet."""
    path, exclusions = quote(f".{root}"), "".join(f" {quote(f'--exclude={it}')}" for it in artifact.exclude)
    pack = f"tar -chf -{exclusions} {path} 2>/dev/null"
    if str(root) == ARTIFACTS_FOLDER:
        # Every Harbor task has this folder, and it is nearly always empty, so skip tar then.
        return f'for entry in {path}/* {path}/.[!.]*; do [ -e "$entry" ] && {{ {pack}; break; }}; done\n'
    return f"[ -e {path} ] && {pack}\n"


async def _sanitise(raw: Path, clean: Path, roots: Sequence[str], sandbox: Sandbox) -> int:
    """Rewrite the sandbox's untrusted tar as a safe one, in a child process. Return its number of files."""
    if not await asyncio.to_thread(lambda: raw.stat().st_size):
        archive.write_empty(clean)
        return 0
    try:
        return int(
            await run_module(
                archive.__name__,
                str(raw),
                str(clean),
                *roots,
                timeout=_TIMEOUT_SECONDS,
                kill_sandbox_processes=sandbox.stop_all,
            )
        )
    except ChildError as error:
        raise ArtifactsError(str(error)) from error


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
