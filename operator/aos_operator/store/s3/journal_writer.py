"""Extends and finishes journals in S3, in the layout that journal.py describes.

Each journal has one writer at a time. New pieces are stored first, then the head, and only then is anything
deleted, so a crash leaves at worst unreferenced pieces. The head is replaced only if its ETag matches, so a
request that timed out and arrives late cannot undo a newer one.
"""

import asyncio
import secrets
from collections.abc import AsyncGenerator
from contextlib import aclosing

from msgspec.structs import replace

from aos_operator.store.errors import StoreError
from aos_operator.store.s3.bucket import Bucket, for_each
from aos_operator.store.s3.errors import ChangedError
from aos_operator.store.s3.journal import (
    Head,
    Piece,
    head_chunks,
    head_key,
    journal_chunks,
    load_head,
    pieces_folder,
)

# Every write sends the tail again, so at this size it becomes a piece.
MAX_TAIL_BYTES = 16 * 1024
# Small pieces are merged to this size, and no further: 50 MiB is then at most 114 pieces to name and read.
FULL_PIECE_BYTES = 2**20
# The cache takes up to 20 MiB. A miss costs two more requests.
_MAX_CACHED_HEADS = 1024
# Finishing a journal reads up to 5 MiB ahead, and all of a run's trials may end together.
_FINISHING_AT_ONCE = 8


class JournalWriter:
    def __init__(self, bucket: Bucket) -> None:
        self._bucket = bucket
        self._heads: dict[str, Head] = {}  # cached only after a write that is known to have worked
        self._finishing = asyncio.Semaphore(_FINISHING_AT_ONCE)

    async def extend(self, key: str, offset: int, content: bytes) -> None:
        try:
            await self._extend(key, offset, content)
        except ChangedError:
            # obstore's own retry of a request that had succeeded fails this way too, so reload and try again.
            await self._extend(key, offset, content)

    async def finish(self, key: str, offset: int, content: bytes) -> None:
        """Writes the whole journal as one plain object, and deletes its head and pieces."""
        self._heads.pop(key, None)
        if content or await self._bucket.size(key) != offset:
            async with self._finishing, aclosing(self._full_content(key, offset, content)) as whole:
                await self._bucket.put_stream(key, whole)
        await self.delete_head_and_pieces(key)

    async def delete_head_and_pieces(self, key: str) -> None:
        """Deletes a journal's head and then its pieces, so that no head outlives its pieces."""
        self._heads.pop(key, None)
        await self._bucket.delete([head_key(key)])
        await self._bucket.delete(
            [piece async for piece, _ in self._bucket.list_recursive(pieces_folder(key))]
        )

    def forget(self, folder: str) -> None:
        """Drops the cached heads under a folder that is being deleted."""
        self._heads = {key: head for key, head in self._heads.items() if not key.startswith(f"{folder}/")}

    async def _extend(self, key: str, offset: int, content: bytes) -> None:
        old, plain = self._heads.pop(key, None), None
        if old is None or old.size != offset:
            old, plain = await load_head(self._bucket, key) or Head(), await self._bucket.get(key)
        # A plain object that is being extended was copied from a volume in the middle of its trial.
        start = old if plain is None else Head(tail=plain.content, etag=old.etag)
        _require_size(key, start.size, offset)
        truncated = await self._truncate(key, start, offset)
        new = await self._flush_tail(key, replace(truncated, tail=truncated.tail + content))
        new = replace(new, etag=await self._bucket.put_if_match(head_key(key), new.encode(), old.etag))
        unused = [f"{pieces_folder(key)}/{it.name}" for it in set(old.pieces) - set(new.pieces)]
        await self._bucket.delete(unused if plain is None else [key, *unused])
        self._heads[key] = new
        if len(self._heads) > _MAX_CACHED_HEADS:
            del self._heads[next(iter(self._heads))]

    async def _truncate(self, key: str, head: Head, size: int) -> Head:
        """Returns a head for the first `size` bytes. The rest of a piece that is cut becomes the tail."""
        truncated = Head(head.pieces)
        while truncated.size > size:
            truncated = Head(truncated.pieces[:-1])
        return await self._with_tail(key, head, truncated.pieces, size)

    async def _flush_tail(self, key: str, head: Head) -> Head:
        """Stores a long tail as pieces, merging small ones, and returns a head for the same bytes."""
        if len(head.tail) < MAX_TAIL_BYTES:
            return head
        full = tuple(piece for piece in head.pieces if piece.size >= FULL_PIECE_BYTES)
        if head.size - Head(full).size >= FULL_PIECE_BYTES:
            head = await self._with_tail(key, head, head.pieces[: len(full)], head.size)

        async def store(start: int) -> Piece:
            name, content = secrets.token_hex(8), head.tail[start : start + FULL_PIECE_BYTES]
            await self._bucket.put(f"{pieces_folder(key)}/{name}", content)
            return Piece(name, len(content))

        return Head((*head.pieces, *await for_each(range(0, len(head.tail), FULL_PIECE_BYTES), store)))

    async def _with_tail(self, key: str, head: Head, pieces: tuple[Piece, ...], end: int) -> Head:
        """Returns a head with only `pieces`, whose tail is all that follows them up to `end`."""
        chunks = head_chunks(self._bucket, key, head, Head(pieces).size, end)
        return Head(pieces, b"".join([chunk async for chunk in chunks]))

    async def _full_content(self, key: str, offset: int, content: bytes) -> AsyncGenerator[bytes, None]:
        remaining = offset
        if remaining:
            async with aclosing(journal_chunks(self._bucket, key, 0)) as chunks:
                async for chunk in chunks:
                    yield chunk[:remaining]
                    if not (remaining := max(remaining - len(chunk), 0)):
                        break
        _require_size(key, offset - remaining, offset)
        yield content


def _require_size(key: str, size: int, offset: int) -> None:
    if size < offset:
        raise StoreError(f"{key} has {size} bytes where {offset} were written; was it changed by hand?")
