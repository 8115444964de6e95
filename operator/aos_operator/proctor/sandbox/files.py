"""Reads and writes a sandbox's files through its supervisor. A failure raises OSError.

No method but `resolve` follows a link at the end of a path.
"""

import asyncio
import errno
import posixpath
import stat
from collections.abc import AsyncIterable, AsyncIterator
from contextlib import suppress
from typing import IO

from aos_operator.proctor.sandbox import wire
from aos_operator.proctor.sandbox.connection import Connection, Reply
from aos_operator.proctor.sandbox.wire import CHUNK_BYTES, Entry, Operation

MAX_FOLDER_ENTRIES = 200_000
MAX_LINK_HOPS = 40

FOLDER = Entry(stat.S_IFDIR | 0o755)
OPEN_FOLDER = Entry(stat.S_IFDIR | 0o777)
_ZEROS = bytes(CHUNK_BYTES)


def file_entry(*, executable: bool) -> Entry:
    return Entry(stat.S_IFREG | (0o755 if executable else 0o644))


async def chunks_of(file: IO[bytes]) -> AsyncIterator[bytes]:
    while chunk := file.read(CHUNK_BYTES):
        yield chunk


class SandboxFiles:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    async def stat(self, path: str) -> Entry | None:
        """Return None if there is no such file."""
        reply = await self._connection.ask(Operation.STAT, strings=[path])
        return self._connection.decode(wire.decode_entries, reply).get("")

    async def list(self, folder: str, max_entries: int = MAX_FOLDER_ENTRIES) -> dict[str, Entry]:
        reply = await self._connection.ask(Operation.LIST, max_entries, strings=[folder])
        return self._connection.decode(wire.decode_entries, reply.check(folder))

    async def list_or_empty(self, folder: str) -> dict[str, Entry]:
        """List a folder, which may be reached by a link. One that cannot be listed has no entries."""
        try:
            return await self.list(f"{folder}/.")
        except OSError:
            return {}

    async def mounts(self) -> bytes:
        return (await self._connection.ask(Operation.MOUNTS)).check().payload

    async def resolve(self, path: str) -> tuple[str, Entry] | None:
        """Follow the links at the end of a path. Return None if they lead nowhere."""
        for _ in range(MAX_LINK_HOPS):
            if (entry := await self.stat(path)) is None:
                break
            if not entry.is_link:
                return path, entry
            path = posixpath.join(posixpath.dirname(path), entry.target)
        return None

    async def chunks(self, path: str, max_bytes: int) -> AsyncIterator[bytes]:
        """Yield the start of a regular file."""
        for offset in range(0, max_bytes, CHUNK_BYTES):
            chunk = (await self._connection.ask(Operation.READ, offset, strings=[path])).check(path).payload
            yield chunk[: max_bytes - offset]
            if len(chunk) < CHUNK_BYTES:
                return

    async def read(self, path: str, max_bytes: int) -> bytes | None:
        """Return the start of the regular file to which a path leads, or None if there is none."""
        if (found := await self.resolve(path)) is None or not found[1].is_file:
            return None
        with suppress(OSError):
            return b"".join([chunk async for chunk in self.chunks(found[0], max_bytes)])
        return None

    def send_put(self, path: str, entry: Entry, data: bytes = b"", offset: int = 0) -> asyncio.Future[Reply]:
        """Like `put`, without waiting for the result."""
        numbers = (entry.mode, entry.uid, entry.gid, entry.modified, offset)
        return self._connection.send(Operation.PUT, *numbers, strings=[path, entry.target], data=data)

    async def put(self, path: str, entry: Entry, data: bytes = b"", offset: int = 0) -> None:
        """Make a file of any type, with its parents, in place of anything but a folder.

        An entry whose mode is 0 makes a hard link to its target.
        """
        (await self._connection.result(self.send_put(path, entry, data, offset))).check(path)

    async def write(self, path: str, entry: Entry, chunks: AsyncIterable[bytes]) -> None:
        """Make a regular file. Runs of zeros become holes, so that a sparse file stays small."""
        offset, skipped = 0, False
        async for chunk in chunks:
            if not (skipped := bool(offset) and chunk == _ZEROS):
                await self.put(path, entry, chunk, offset)
            offset += len(chunk)
        if skipped:
            await self.put(path, entry, b"\0", offset - 1)
        elif not offset:
            await self.put(path, entry)

    async def make_folder(self, path: str) -> None:
        """Like `mkdir -p`."""
        (await self._connection.ask(Operation.MAKE_FOLDER, strings=[path])).check(path)

    async def remove(self, path: str) -> None:
        """Like `rm -rf`. A mounted folder is only emptied."""
        reply = await self._connection.ask(Operation.REMOVE, strings=[path])
        if reply.value != -errno.EBUSY:
            reply.check(path)

    async def make_log_folder(self, path: str, *, empty: bool = False) -> None:
        """Make a folder under /logs that every user can write, since agents and graders may not be root."""
        try:
            await self.make_folder("/logs")
        except OSError:
            await self.put("/logs", FOLDER)
        if empty:
            await self.remove(path)
        await self.put(path, OPEN_FOLDER)
