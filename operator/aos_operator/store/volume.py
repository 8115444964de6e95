"""The store on a volume. A write is on disk when its call returns."""

import asyncio
import os
import tempfile
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import Any, TypeVar

_CHUNK = 256 * 1024


T = TypeVar("T")


class StoreError(Exception):
    pass


class VolumeStore:
    def __init__(self, root: Path) -> None:
        self._root = root

    async def get(self, key: str) -> bytes | None:
        return await _off_loop(_read, self._root / key)

    async def chunks(self, key: str) -> AsyncIterator[bytes]:
        with await _off_loop(lambda: (self._root / key).open("rb")) as file:
            while chunk := await _off_loop(file.read, _CHUNK):
                yield chunk

    async def has(self, key: str) -> bool:
        return await _off_loop((self._root / key).exists)

    async def put(self, key: str, content: bytes, *, private: bool = False) -> None:
        """A reader sees the old content or the new, never a part."""
        await _off_loop(_replace, self._root / key, content, 0o600 if private else 0o644)

    async def write_at(self, key: str, offset: int, content: bytes) -> None:
        """Extends the first `offset` bytes. Unlike an append, it is safe to repeat after a failure."""
        await _off_loop(_write_at, self._root / key, offset, content)


async def _off_loop(function: Callable[..., T], *arguments: Any) -> T:
    try:
        return await asyncio.to_thread(function, *arguments)
    except OSError as error:
        raise StoreError(f"the store failed: {error}") from error


def _read(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return None


def _replace(path: Path, content: bytes, mode: int) -> None:
    _make_folder(path.parent)
    with tempfile.NamedTemporaryFile(dir=path.parent, prefix=".partial-", delete=False) as file:
        partial = Path(file.name)
        try:
            file.write(content)
            file.flush()
            os.fchmod(file.fileno(), mode)
            os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    _sync(path.parent)


def _write_at(path: Path, offset: int, content: bytes) -> None:
    if offset == 0:
        _replace(path, content, 0o644)
        return
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(content)
        file.truncate()
        os.fsync(file.fileno())


def _make_folder(folder: Path) -> None:
    if not folder.is_dir():
        _make_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        _sync(folder.parent)


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
