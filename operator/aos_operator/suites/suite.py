"""Defines Suite, which is stored as one JSON document, and SuiteContents, which holds its files' bytes.

A suite is identified by the digest of that document. The document lists each file's digest, so the suite's
digest covers the files too.
"""

import hashlib
import io
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

import msgspec

from aos_operator.stream.terms import Size
from aos_operator.suites.task import File, StoredStruct, Task

SUITE_FORMAT = 1


class BuildFolder(NamedTuple):
    """The context of an image's build."""

    path: Path
    dockerfile: str = ""  # the text to build, if that is not the folder's own Dockerfile


class SuiteContents:
    """The contents of a suite's files, by digest. Files on disk are not loaded until they are opened."""

    def __init__(self) -> None:
        self._by_digest: dict[str, bytes | Path] = {}
        # By Environment.build. They are for `suite build`, and are not stored.
        self.build_folders: dict[str, BuildFolder] = {}

    def open(self, digest: str) -> BinaryIO:
        source = self._by_digest[digest]
        return io.BytesIO(source) if isinstance(source, bytes) else source.open("rb")

    def add(self, path: str, content: bytes, *, executable: bool = False) -> File:
        digest = hashlib.sha256(content).hexdigest()
        self._by_digest[digest] = content
        return File(path, digest, len(content), executable)

    def add_file(self, path: str, source: Path, *, executable: bool = False) -> File:
        with source.open("rb") as file:
            digest, size = hashlib.file_digest(file, "sha256").hexdigest(), file.tell()
        self._by_digest[digest] = source
        return File(path, digest, size, executable)


class UnsupportedTask(StoredStruct, frozen=True):
    """A task that cannot be run. It stays in the suite, so that a run has to exclude it explicitly.

    `reason` is part of the suite's digest. Rewording a reason makes earlier runs of such suites incomparable.
    """

    id: str
    reason: str
    tags: tuple[str, ...] = ()


class Release(StoredStruct, frozen=True):
    """A task's id and its release time, in seconds from the start of the trial's clock."""

    task: str
    due: float


class SuiteWorkload(StoredStruct, frozen=True):
    """A workload that the suite itself defines. By default its tasks share one container."""

    name: str
    tier: str
    releases: tuple[Release, ...] = ()  # of supported and unsupported tasks alike
    time_limit: float | None = None
    machine: Size | None = None
    notes: tuple[str, ...] = ()
    # Why the workload itself cannot be run. Empty if it can, even when some of its tasks cannot.
    unsupported_reason: str = msgspec.field(default="", name="refusal")


class Suite(StoredStruct, frozen=True):
    format: int  # the version of the stored format, SUITE_FORMAT
    tasks: tuple[Task, ...]
    unsupported_tasks: tuple[UnsupportedTask, ...] = msgspec.field(default=(), name="refusals")
    workloads: tuple[SuiteWorkload, ...] = ()

    def files(self) -> Iterator[File]:
        """Yield the files of every task, including those of solutions."""
        for task in self.tasks:
            yield from task.files()
            for step in task.steps:
                yield from step.solution.files if step.solution else ()


def compute_suite_digest(suite: Suite) -> str:
    return compute_document_digest(msgspec.json.encode(suite))


def compute_document_digest(document: bytes) -> str:
    return "sha256:" + hashlib.sha256(document).hexdigest()
