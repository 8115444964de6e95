"""File contents, gathered by digest while a suite is read."""

import hashlib
from pathlib import Path

import msgspec

from aos_operator.suites.task import File, Suite


class Contents:
    def __init__(self) -> None:
        self.by_digest: dict[str, bytes] = {}

    def add(self, path: str, content: bytes, *, executable: bool = False) -> File:
        digest = hashlib.sha256(content).hexdigest()
        self.by_digest[digest] = content
        return File(path, digest, len(content), executable)

    def add_folder(self, folder: Path, *, entry_point: str = "") -> tuple[File, ...]:
        """`entry_point` is run directly, so it is executable however the folder was unpacked."""
        files = []
        for path in sorted(folder.rglob("*")):
            relative = path.relative_to(folder)
            # Installers compile any Python that they find, and that must not change a suite's digest.
            if path.is_file() and "__pycache__" not in relative.parts:
                executable = relative.as_posix() == entry_point or bool(path.stat().st_mode & 0o100)
                files.append(self.add(relative.as_posix(), path.read_bytes(), executable=executable))
        return tuple(files)


def digest_of(suite: Suite) -> str:
    return "sha256:" + hashlib.sha256(msgspec.json.encode(suite)).hexdigest()
