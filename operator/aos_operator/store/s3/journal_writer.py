"""Extends and finishes journals in S3. Each journal has one writer at a time.

New pieces are stored first, then the head, and only then is anything deleted, so a crash leaves at worst
pieces that nothing names. The head is replaced by its ETag, so a request that timed out and arrives late
cannot undo a newer one.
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
TAIL = 16 * 1024
# Small pieces are merged to this size, and no further: 50 MiB is then at most 114 pieces to name and read.
FULL_PIECE = 2**20
# Up to 20 MiB in all. One that is forgotten costs two more requests.
_MOST_HEADS_KEPT = 1024
# Each reads up to 5 MiB ahead, and all of a run's trials may end together.
_FINISHING_AT_ONCE = 8


class JournalWriter:
    def __init__(self, bucket: Bucket) -> None:
        self._bucket = bucket
        self._heads: dict[str, Head] = {}  # only after a write that is known to have worked
        self._finishing = asyncio.Semaphore(_FINISHING_AT_ONCE)

    async def extend(self, key: str, offset: int, content: bytes) -> None:
        try:
            await self._extend(key, offset, content)
        except ChangedError:
            # Also the answer to obstore's own retry of a request that had worked.
            await self._extend(key, offset, content)

    async def finish(self, key: str, offset: int, content: bytes) -> None:
        self._heads.pop(key, None)
        if content or await self._bucket.size(key) != offset:
            async with self._finishing, aclosing(self._continued(key, offset, content)) as whole:
                await self._bucket.put_stream(key, whole)
        await self.discard_helpers(key)

    async def discard_helpers(self, key: str) -> None:
        """The head goes first, so that no head outlasts its pieces."""
        self._heads.pop(key, None)
        await self._bucket.delete([head_key(key)])
        await self._bucket.delete([piece async for piece, _ in self._bucket.under(pieces_folder(key))])

    def forget(self, folder: str) -> None:
        self._heads = {key: head for key, head in self._heads.items() if not key.startswith(f"{folder}/")}

    async def _extend(self, key: str, offset: int, content: bytes) -> None:
        old, plain = self._heads.pop(key, None), None
        if old is None or old.size != offset:
            old, plain = await load_head(self._bucket, key) or Head(), await self._bucket.get(key)
        # A plain journal that goes on is one that was copied from a volume in mid-trial.
        start = old if plain is None else Head(tail=plain.content, etag=old.etag)
        _check_reaches(key, start.size, offset)
        kept = await self._cut(key, start, offset)
        new = await self._sealed(key, replace(kept, tail=kept.tail + content))
        new = replace(new, etag=await self._bucket.swap(head_key(key), new.encode(), old.etag))
        unused = [f"{pieces_folder(key)}/{it.name}" for it in set(old.pieces) - set(new.pieces)]
        await self._bucket.delete(unused if plain is None else [key, *unused])
        self._heads[key] = new
        if len(self._heads) > _MOST_HEADS_KEPT:
            del self._heads[next(iter(self._heads))]

    async def _cut(self, key: str, head: Head, size: int) -> Head:
        """The first `size` bytes. What is left of a piece that is cut becomes the tail."""
        kept = Head(head.pieces)
        while kept.size > size:
            kept = Head(kept.pieces[:-1])
        return await self._with_tail(key, head, kept.pieces, size)

    async def _sealed(self, key: str, head: Head) -> Head:
        """The same bytes with a short tail."""
        if len(head.tail) < TAIL:
            return head
        full = tuple(piece for piece in head.pieces if piece.size >= FULL_PIECE)
        if head.size - Head(full).size >= FULL_PIECE:
            head = await self._with_tail(key, head, head.pieces[: len(full)], head.size)

        async def store(start: int) -> Piece:
            name, content = secrets.token_hex(8), head.tail[start : start + FULL_PIECE]
            await self._bucket.put(f"{pieces_folder(key)}/{name}", content)
            return Piece(name, len(content))

        return Head((*head.pieces, *await for_each(range(0, len(head.tail), FULL_PIECE), store)))

    async def _with_tail(self, key: str, head: Head, pieces: tuple[Piece, ...], end: int) -> Head:
        """The first pieces of `head`, and as a tail all that follows them up to `end`."""
        chunks = head_chunks(self._bucket, key, head, Head(pieces).size, end)
        return Head(pieces, b"".join([chunk async for chunk in chunks]))

    async def _continued(self, key: str, offset: int, content: bytes) -> AsyncGenerator[bytes, None]:
        left = offset
        if left:
            async with aclosing(journal_chunks(self._bucket, key, 0)) as chunks:
                async for chunk in chunks:
                    yield chunk[:left]
                    if not (left := max(left - len(chunk), 0)):
                        break
        _check_reaches(key, offset - left, offset)
        yield content


def _check_reaches(key: str, size: int, offset: int) -> None:
    if size < offset:
        raise StoreError(f"{key} has {size} bytes where {offset} were written; was it changed by hand?")
