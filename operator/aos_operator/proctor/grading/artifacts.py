"""Takes a step's declared outputs out of the agent's sandbox, and puts them into a grader's."""

import asyncio
import hashlib
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from shlex import quote

from aos_operator.proctor.grading import archive
from aos_operator.proctor.grading.child_process import ChildError, output_of
from aos_operator.proctor.sandbox.control import ChoreError, Sandbox
from aos_operator.proctor.sandbox.scripts import ensure
from aos_operator.stream.events import ArtifactsKept
from aos_operator.suites.task import ARTIFACTS_FOLDER, Artifact, find_overlapping_harness_folder

# The pod's journal holds them until the pod is deleted.
MOST_BYTES_IN_POD = 3 * 2**30
_TIME_LIMIT = 600.0
_ROOM_FOR_HEADERS = archive.MOST_ENTRIES * 2048


class UnkeptError(Exception):
    """The artifacts are beyond the limits, or are no archive."""


class Artifacts:
    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox
        self._blobs = sandbox.sources.blobs
        self._kept_bytes = 0

    def path_of(self, kept: ArtifactsKept) -> Path:
        return self._blobs / kept.digest

    async def collect(
        self, task: str, step: int, artifacts: Sequence[Artifact], workdir: str, at: float
    ) -> ArtifactsKept:
        raw, clean = self._blobs / "raw.tar", self._blobs / "clean.tar"
        script = "cd /\n" + "".join(_pack(it, _root(it, workdir)) for it in artifacts) + "exit 0"
        try:
            if not await self._sandbox.save_output(
                script, raw, archive.MOST_BYTES + _ROOM_FOR_HEADERS, _TIME_LIMIT
            ):
                raise UnkeptError(f"they are larger than {archive.MOST_BYTES // 2**20} MiB")
            files = await _rewrite(raw, clean, [str(_root(it, workdir)) for it in artifacts], self._sandbox)
            size = clean.stat().st_size
            if self._kept_bytes + size > MOST_BYTES_IN_POD:
                raise UnkeptError(f"with the other tasks' they pass {MOST_BYTES_IN_POD // 2**30} GiB")
            self._kept_bytes += size
            digest = await asyncio.to_thread(_digest, clean)
            clean.replace(self._blobs / digest)
        finally:
            raw.unlink(missing_ok=True)
            clean.unlink(missing_ok=True)
        return ArtifactsKept(
            at=at, task=task, step=step, digest=digest, size=size, files=files, workdir=workdir
        )

    async def restore(self, kept: ArtifactsKept, artifacts: Sequence[Artifact], owner: str | None) -> None:
        """What the agent deleted goes too, unless exclusions mean that the archive does not tell."""
        roots = [(_root(artifact, kept.workdir), artifact) for artifact in artifacts]

        def stage(folder: Path) -> tuple[str, int]:
            size = archive.extract(self.path_of(kept), folder / "root")
            script = "cd /\n"
            for root, artifact in roots:
                if not artifact.exclude and str(root) != ARTIFACTS_FOLDER:
                    script += f"rm -rf {quote(str(root))}\n"
            for root, _ in roots:
                if (copy := folder / "root" / root.relative_to("/")).exists():
                    script += (
                        f"{ensure(str(root.parent))}cp -Rf {quote(str(copy))} {quote(str(root.parent))}\n"
                    )
                    script += f"chown -R {quote(owner)} {quote(str(root))}\n" if owner else ""
            return script, size

        await self._sandbox.copy_in(stage)


def _root(artifact: Artifact, workdir: str) -> PurePosixPath:
    root = PurePosixPath(workdir) / artifact.source
    # With the image's own working directory, planning could not know this.
    if find_overlapping_harness_folder(root):
        raise ChoreError(f"the artifact {root} overlaps a folder of the harness; give the task a workdir")
    return root


def _pack(artifact: Artifact, root: PurePosixPath) -> str:
    """Links are followed now, while there is no grader or reference for one to point at."""
    path, exclusions = quote(f".{root}"), "".join(f" {quote(f'--exclude={it}')}" for it in artifact.exclude)
    pack = f"tar -chf -{exclusions} {path} 2>/dev/null"
    if str(root) == ARTIFACTS_FOLDER:
        # Every Harbor task has it, and it is nearly always empty.
        return f'for entry in {path}/* {path}/.[!.]*; do [ -e "$entry" ] && {{ {pack}; break; }}; done\n'
    return f"[ -e {path} ] && {pack}\n"


async def _rewrite(raw: Path, clean: Path, roots: Sequence[str], sandbox: Sandbox) -> int:
    if not await asyncio.to_thread(lambda: raw.stat().st_size):
        archive.write_empty(clean)
        return 0
    try:
        return int(
            await output_of(
                archive.__name__,
                str(raw),
                str(clean),
                *roots,
                timeout=_TIME_LIMIT,
                make_room=sandbox.stop_all,
            )
        )
    except ChildError as error:
        raise UnkeptError(str(error)) from error


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
