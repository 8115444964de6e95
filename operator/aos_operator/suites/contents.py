"""Where a suite's file contents are, by digest. Files on disk stay there."""

import hashlib
import io
from pathlib import Path
from typing import BinaryIO

from aos_operator.suites.task import File


class SuiteContents:
    def __init__(self) -> None:
        self._by_digest: dict[str, bytes | Path] = {}
        # Folders with a Dockerfile, by Environment.build. They are for `suite build`, and are not stored.
        self.build_folders: dict[str, Path] = {}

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
