"""Finds a task's files on the proctor's volumes, and copies them into a sandbox or a local folder.

The files come from the blobs that the operator sent, or from the suite.data volume.
"""

import asyncio
import posixpath
import shutil
import stat
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from aos_operator.proctor.errors import InterruptedTrialError
from aos_operator.proctor.sandbox.files import FOLDER, SandboxFiles, chunks_of, file_entry
from aos_operator.proctor.sandbox.wire import Entry
from aos_operator.stream.terms import Cause
from aos_operator.suites.task import File, Upload
from aos_operator.timing import map_concurrently

_FILES_AT_ONCE = 8


class _Item(NamedTuple):
    path: str  # in the sandbox
    entry: Entry
    source: Path


class FileStager:
    def __init__(self, blobs: Path, data: Path) -> None:
        self.blobs = blobs
        self._data = data

    def stage_files(self, files: Iterable[File], folder: Path) -> None:
        """Copy the files into a local folder."""
        folder.mkdir(exist_ok=True)
        for file in files:
            (folder / file.path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(self.blobs / file.digest, folder / file.path)

    async def upload(self, target: SandboxFiles, uploads: Sequence[Upload], workdir: str) -> None:
        """Copy files over what the sandbox has. They belong to root. Raises OSError."""
        for upload in uploads:
            folder = posixpath.join(workdir, upload.folder)
            items = [
                _Item(f"{folder}/{it.path}", file_entry(executable=it.executable), self.blobs / it.digest)
                for it in upload.files
            ]
            if self.has_data(upload):
                try:
                    items += await asyncio.to_thread(list, _walk(self._data / upload.data, folder))
                except PermissionError as error:
                    raise _unreadable(upload, error) from error
            if not items:
                await target.make_folder(folder)
            await map_concurrently(items, lambda it: _copy(target, it), _FILES_AT_ONCE)

    def has_data(self, upload: Upload) -> bool:
        """Return whether suite.data has a folder for the upload. Raises if a required folder is missing."""
        try:
            found = bool(upload.data) and (self._data / upload.data).is_dir()
        except PermissionError as error:
            raise _unreadable(upload, error) from error
        if upload.data and not found and not upload.data_is_optional:
            message = f"suite.data has no folder {upload.data}; check its claimName and path"
            raise InterruptedTrialError(Cause.INPUT_MISSING, message)
        return found


def _unreadable(upload: Upload, error: PermissionError) -> InterruptedTrialError:
    message = f"{upload.data} in suite.data must be readable by all users (chmod -R a+rX): {error.strerror}"
    return InterruptedTrialError(Cause.INPUT_MISSING, message)


def _walk(source: Path, folder: str) -> Iterator[_Item]:
    for path in source.iterdir():
        target = f"{folder}/{path.name}"
        if path.is_symlink():
            yield _Item(target, Entry(stat.S_IFLNK, target=str(path.readlink())), path)
        elif path.is_dir():
            yield _Item(target, FOLDER, path)
            yield from _walk(path, target)
        elif path.is_file():
            path.open("rb").close()
            yield _Item(target, file_entry(executable=bool(path.stat().st_mode & 0o111)), path)


async def _copy(target: SandboxFiles, item: _Item) -> None:
    if item.entry.is_folder:
        await target.make_folder(item.path)
    elif item.entry.is_link:
        await target.put(item.path, item.entry)
    else:
        with item.source.open("rb") as file:
            await target.write(item.path, item.entry, chunks_of(file))
