"""A copy of a sandbox's changed files on the proctor's volume, from which finished tasks are graded if the
sandbox is lost. Each update reads only the files that have changed since the last."""

import errno
import os
import tempfile
import weakref
from collections.abc import AsyncIterator
from pathlib import Path

from aos_operator.proctor.pristine.baseline import Baseline, changed_folders
from aos_operator.proctor.sandbox.files import SandboxFiles
from aos_operator.proctor.sandbox.wire import CHUNK_BYTES, Entry

# Reading takes the machine's CPU from the tasks that still run, so a large file is not saved.
MAX_FILE_BYTES = 64 * 2**20
MAX_BYTES = 2**30  # of all updates together
MAX_ENTRIES = 200_000


class Snapshot:
    def __init__(self, folder: Path, max_bytes: int = MAX_BYTES) -> None:
        self._max_bytes = max_bytes
        self._file = tempfile.TemporaryFile(dir=folder, buffering=0)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._size = 0
        self._listings: dict[str, dict[str, Entry]] = {}
        self._contents: dict[str, tuple[Entry, int, int]] = {}  # the file as it was, its offset and its size
        self._is_listed = True
        self._latest_unsaved = -1

    def may_lack_changes_since(self, unix_time: float) -> bool:
        return not self._is_listed or self._latest_unsaved >= unix_time * 1e9

    async def update(self, files: SandboxFiles, baseline: Baseline) -> None:
        """An update that is interrupted leaves the snapshot as it was."""
        listings, contents, count, is_listed, latest_unsaved = {}, {}, 0, True, -1
        async for path, _, children in changed_folders(files, baseline):
            if children is None or (count := count + len(children)) > MAX_ENTRIES:
                is_listed = False
                continue
            listings[path] = {it.rpartition("/")[2]: entry for it, entry in children.items()}
            for child, entry in children.items():
                if entry.is_file and entry.changed >= baseline.created:
                    try:
                        contents[child] = await self._save(files, child, entry)
                    except FileNotFoundError:
                        del listings[path][child.rpartition("/")[2]]
                    except OSError:
                        latest_unsaved = max(latest_unsaved, entry.changed)
                        # An earlier version may be what a finished task needs.
                        contents |= {child: self._contents[child]} if child in self._contents else {}
        self._listings, self._contents = listings, contents
        self._is_listed, self._latest_unsaved = is_listed, latest_unsaved

    async def _save(self, files: SandboxFiles, path: str, entry: Entry) -> tuple[Entry, int, int]:
        if (saved := self._contents.get(path)) and saved[0] == entry:
            return saved
        if entry.size > MAX_FILE_BYTES or self._size + entry.size > self._max_bytes:
            raise OSError(errno.EFBIG, os.strerror(errno.EFBIG))
        start = self._size
        async for chunk in files.chunks(path, entry.size):
            self._size += os.pwrite(self._file.fileno(), chunk, self._size)
        return entry, start, self._size - start

    async def list(self, folder: str) -> dict[str, Entry]:
        if folder not in self._listings:
            raise FileNotFoundError(folder)
        return self._listings[folder]

    async def chunks(self, path: str, max_bytes: int) -> AsyncIterator[bytes]:
        if path not in self._contents:
            raise FileNotFoundError(path)
        _, start, size = self._contents[path]
        end = start + min(size, max_bytes)
        for offset in range(start, end, CHUNK_BYTES):
            yield os.pread(self._file.fileno(), min(CHUNK_BYTES, end - offset), offset)
