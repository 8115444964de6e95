"""Extends and finishes journals in S3, in the layout that journal.py describes.

A piece is written only if its number is free, and none is deleted until the journal is finished. So neither a
second writer, nor a request that timed out and arrives late, can replace what a write has stored.
"""

import asyncio
import secrets
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress

from aos_operator.store.errors import StoreError
from aos_operator.store.s3.bucket import Bucket, for_each
from aos_operator.store.s3.errors import ChangedError, MissingError, changed_error
from aos_operator.store.s3.journal import (
    Growing,
    Piece,
    growing_chunks,
    head_key,
    journal_chunks,
    load_growing,
    pieces_folder,
    size_of,
)

# Once the last, smaller pieces add up to one of these sizes, the next piece repeats them and takes their
# place. Each byte is thus sent up to three times, and 50 MiB in writes of 500 bytes is at most 147 pieces.
MERGED_BYTES = (2**20, 16 * 1024)
# A request has a time limit, so the start of a longer write goes ahead of it, in pieces with no number.
MAX_REQUEST_BYTES = 2 * 2**20
# A miss costs three more requests.
_MAX_REMEMBERED_JOURNALS = 4096
# Finishing a journal reads up to 5 MiB ahead, and all of a run's trials may end together.
_FINISHING_AT_ONCE = 8


def pieces_to_follow(pieces: tuple[Piece, ...], offset: int, end: int) -> tuple[Piece, ...]:
    """Returns the pieces that a write from `offset` to `end` names. It repeats the bytes after those."""
    while size_of(pieces) > offset:
        pieces = pieces[:-1]
    for limit in MERGED_BYTES:
        large = pieces[: sum(piece.size >= limit for piece in pieces)]
        if end - size_of(large) >= limit:
            return large
    return pieces


class JournalWriter:
    def __init__(self, bucket: Bucket) -> None:
        self._bucket = bucket
        self._written: dict[str, Growing] = {}  # by key: the last write that is known to have worked
        self._finishing = asyncio.Semaphore(_FINISHING_AT_ONCE)

    async def extend(self, key: str, offset: int, content: bytes) -> None:
        try:
            if known := self._written_up_to(key, offset):
                self._remember(key, await self._add_piece(key, known, offset, content))
            else:
                await self._extend_stored(key, offset, content, may_replace=True)
        except ChangedError:
            # The number may have been taken by an earlier request for this same write, whose answer was lost.
            await self._extend_stored(key, offset, content, may_replace=False)

    async def finish(self, key: str, offset: int, content: bytes) -> None:
        """Writes the whole journal as one plain object, and deletes its pieces."""
        if content or await self._bucket.size(key) != offset:
            async with self._finishing, aclosing(self._full_content(key, offset, content)) as whole:
                await self._bucket.put_stream(key, whole)
        await self.delete_pieces(key)

    async def delete_pieces(self, key: str) -> None:
        self._written.pop(key, None)
        pieces = [piece async for piece, _ in self._bucket.list_recursive(pieces_folder(key))]
        await self._bucket.delete([head_key(key), *pieces])

    def forget(self, folder: str) -> None:
        """Forgets the journals under a folder that is being deleted."""
        self._written = {key: it for key, it in self._written.items() if not key.startswith(f"{folder}/")}

    def _written_up_to(self, key: str, offset: int) -> Growing | None:
        known = self._written.get(key)
        return known if known and known.size == offset else None

    def _remember(self, key: str, written: Growing) -> None:
        self._written.pop(key, None)
        self._written[key] = written.without_tail()
        if len(self._written) > _MAX_REMEMBERED_JOURNALS:
            del self._written[next(iter(self._written))]

    async def _extend_stored(self, key: str, offset: int, content: bytes, *, may_replace: bool) -> None:
        old = (await load_growing(self._bucket, key) or Growing()).without_tail()
        # A plain object that is being extended was copied from a volume in the middle of its trial.
        if (plain := await self._bucket.get(key)) is not None:
            old = Growing(old.number, tail=plain)
        _require_size(key, old.size, offset)
        if not (may_replace or content.startswith(await self._read(key, old, offset, old.size))):
            raise changed_error(key)
        new = await self._add_piece(key, old, offset, content)
        if plain is not None:
            await self._bucket.delete([key])
        self._remember(key, new)

    async def _add_piece(self, key: str, old: Growing, offset: int, content: bytes) -> Growing:
        pieces = pieces_to_follow(old.pieces, offset, offset + len(content))
        tail = await self._read(key, old, size_of(pieces), offset) + content

        async def store_ahead(start: int) -> Piece:
            piece = Piece(secrets.token_hex(8), MAX_REQUEST_BYTES)
            await self._bucket.put(f"{pieces_folder(key)}/{piece.name}", tail[start : start + piece.size])
            return piece

        ahead = await for_each(range(0, len(tail) - MAX_REQUEST_BYTES, MAX_REQUEST_BYTES), store_ahead)
        new = Growing(old.number + 1, (*pieces, *ahead), tail[size_of(ahead) :])
        await self._bucket.create(f"{pieces_folder(key)}/{new.name}", new.encode())
        return new

    async def _read(self, key: str, growing: Growing, start: int, end: int) -> bytes:
        return b"".join([chunk async for chunk in growing_chunks(self._bucket, key, growing, start, end)])

    async def _full_content(self, key: str, offset: int, content: bytes) -> AsyncGenerator[bytes, None]:
        size, replaced = 0, bytearray()
        with suppress(MissingError):
            async with aclosing(journal_chunks(self._bucket, key, 0)) as chunks:
                async for chunk in chunks:
                    kept = max(offset - size, 0)
                    size += len(chunk)
                    replaced += chunk[kept:]
                    yield chunk[:kept]
        _require_size(key, size, offset)
        if self._written_up_to(key, offset) and not content.startswith(replaced):
            raise changed_error(key)
        yield content


def _require_size(key: str, size: int, offset: int) -> None:
    if size < offset:
        raise StoreError(f"{key} has {size} bytes where {offset} were written; was it changed by hand?")
