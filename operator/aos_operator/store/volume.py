"""The store backend for a persistent volume. Each key is a file, and writes are synced to disk."""

import asyncio
import errno
import os
import shutil
import tempfile
from collections.abc import AsyncGenerator, AsyncIterable, Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO, Any, TypeVar

from aos_operator.store.errors import StoreError, StoreFullError
from aos_operator.store.suite_guard import SuiteGuard

ENLARGE_HINT = "enlarge its volume (store.size in the chart)"
_CHUNK_BYTES = 256 * 1024
_PARTIAL_PREFIX = ".partial-"

T = TypeVar("T")


class VolumeStore:
    def __init__(self, root: Path) -> None:
        self._root = root
        self.suite_guard = SuiteGuard()

    async def check_compatibility(self) -> None:
        """Any file system that a pod can mount will do."""

    async def get(self, key: str) -> bytes | None:
        return await _in_thread(_read, self._root / key)

    async def chunks(self, key: str, offset: int = 0) -> AsyncGenerator[bytes, None]:
        with await _in_thread(lambda: (self._root / key).open("rb")) as file:
            file.seek(offset)
            while chunk := await _in_thread(file.read, _CHUNK_BYTES):
                yield chunk

    async def has(self, key: str) -> bool:
        return await _in_thread((self._root / key).exists)

    async def sizes(self, keys: list[str]) -> list[int | None]:
        return await _in_thread(lambda: [_size(self._root / key) for key in keys])

    async def put(self, key: str, content: bytes, *, private: bool = False) -> None:
        await _in_thread(_write_atomically, {self._root / key: content}, 0o600 if private else 0o644)

    async def put_all(self, contents: Mapping[str, bytes]) -> None:
        await _in_thread(_write_atomically, {self._root / key: content for key, content in contents.items()})

    async def put_stream(self, key: str, chunks: AsyncIterable[bytes]) -> None:
        path = self._root / key
        file = await _in_thread(_open_partial, path)
        try:
            async for chunk in chunks:
                await _in_thread(file.write, chunk)
            await _in_thread(_commit, {path: file}, 0o644)
        finally:
            await _in_thread(_discard, file)

    async def write_at(self, key: str, offset: int, content: bytes, *, last: bool = False) -> None:
        await _in_thread(_write_at, self._root / key, offset, content)

    async def copy(self, source_key: str, target_key: str) -> None:
        await self.put_stream(target_key, self.chunks(source_key))

    async def delete(self, prefix: str) -> None:
        await _in_thread(_delete, self._root / prefix)

    async def free_bytes(self) -> int:
        return (await _in_thread(shutil.disk_usage, self._root)).free

    async def discard_unfinished(self, prefix: str) -> None:
        await _in_thread(_discard_unfinished, self._root / prefix)

    async def children(self, prefix: str) -> Sequence[str]:
        return await _in_thread(lambda: sorted(it.name for it in (self._root / prefix).glob("[!.]*")))

    async def list(self, prefix: str, ending: str = "") -> list[tuple[str, int]]:
        return await _in_thread(sorted, _walk(self._root, prefix.rstrip("/"), ending))


async def _in_thread(function: Callable[..., T], *arguments: Any) -> T:
    """Runs blocking file I/O in a thread, and turns an OSError into a StoreError."""
    try:
        return await asyncio.to_thread(function, *arguments)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise StoreFullError(f"the store is full; {ENLARGE_HINT}") from error
        raise StoreError(f"the store failed: {error}") from error


def _read(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return None


def _size(path: Path) -> int | None:
    try:
        return path.stat().st_size if path.is_file() else None
    except FileNotFoundError:
        return None


def _walk(root: Path, key: str, ending: str) -> Iterator[tuple[str, int]]:
    """Reads the size of only the files that have the ending, since a run can have millions of others."""
    try:
        entries = list(os.scandir(root / key))
    except (FileNotFoundError, NotADirectoryError):
        if key.endswith(ending) and (size := _size(root / key)) is not None:
            yield key, size
        return
    for entry in entries:
        if not entry.name.startswith(_PARTIAL_PREFIX) and (entry.is_dir() or entry.path.endswith(ending)):
            yield from _walk(root, f"{key}/{entry.name}", ending)


def _delete(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def _write_atomically(contents: Mapping[Path, bytes], mode: int = 0o644) -> None:
    with ExitStack() as cleanup:
        files = {}
        for path, content in contents.items():
            files[path] = file = _open_partial(path)
            cleanup.callback(_discard, file)
            file.write(content)
        _commit(files, mode)


def _open_partial(path: Path) -> IO[bytes]:
    _make_folder(path.parent)
    return tempfile.NamedTemporaryFile(dir=path.parent, prefix=_PARTIAL_PREFIX, delete=False)


def _commit(files: Mapping[Path, IO[bytes]], mode: int) -> None:
    """Syncs partial files and renames them into place.

    All are flushed before any is synced, so that the file system can write them together.
    """
    for file in files.values():
        file.flush()
        os.fchmod(file.fileno(), mode)
    for file in files.values():
        os.fsync(file.fileno())
    for path, file in files.items():
        Path(file.name).replace(path)
    for folder in {path.parent for path in files}:
        _sync_folder(folder)


def _discard(file: IO[bytes]) -> None:
    Path(file.name).unlink(missing_ok=True)
    with suppress(OSError):  # closing flushes, which fails again on a full disk
        file.close()


def _discard_unfinished(folder: Path) -> None:
    for path in folder.rglob(f"{_PARTIAL_PREFIX}*"):
        path.unlink()


def _write_at(path: Path, offset: int, content: bytes) -> None:
    if offset == 0:
        _write_atomically({path: content})
        return
    with path.open("r+b") as file:
        if (size := file.seek(0, os.SEEK_END)) < offset:
            raise StoreError(f"{path} has {size} bytes where {offset} were written; was it changed by hand?")
        file.seek(offset)
        file.write(content)
        file.truncate()
        os.fsync(file.fileno())


def _make_folder(folder: Path) -> None:
    if not folder.is_dir():
        _make_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        _sync_folder(folder.parent)


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
