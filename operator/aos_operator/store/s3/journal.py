"""Reads a journal in S3, which another process may be extending or finishing.

S3 cannot append. So a growing journal is a list of immutable pieces, plus a small head object that names them
and holds the latest bytes (the tail). A finished journal is one plain object under the journal's own key. If
both exist the plain object wins, since the head may be left over.
"""

from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from itertools import accumulate

import msgspec

from aos_operator.store import layout
from aos_operator.store.errors import StoreError
from aos_operator.store.layout import decode_stored
from aos_operator.store.s3.bucket import Bucket, for_each
from aos_operator.store.s3.errors import MissingError
from aos_operator.store.transfer import batches_of

FORMAT = 1
_HEAD, _PIECES = ".head", ".pieces"


class Piece(msgspec.Struct, frozen=True, array_like=True):
    name: str
    size: int


class _Index(msgspec.Struct, frozen=True):
    format: int
    pieces: tuple[Piece, ...]


class Head(msgspec.Struct, frozen=True):
    """A growing journal: its pieces in order, then its tail."""

    pieces: tuple[Piece, ...] = ()
    tail: bytes = b""
    etag: str | None = None  # of the stored head that the next write replaces

    @property
    def tail_start(self) -> int:
        return sum(piece.size for piece in self.pieces)

    @property
    def size(self) -> int:
        return self.tail_start + len(self.tail)

    def encode(self) -> bytes:
        return msgspec.json.encode(_Index(FORMAT, self.pieces)) + b"\n" + self.tail


def decode_head(key: str, content: bytes, etag: str) -> Head:
    line, _, tail = content.partition(b"\n")
    return Head(decode_stored(line, _Index, FORMAT, head_key(key)).pieces, tail, etag)


def head_key(key: str) -> str:
    return _hidden_sibling(key, _HEAD)


def pieces_folder(key: str) -> str:
    return _hidden_sibling(key, _PIECES)


def store_key_of(stored: str) -> str | None:
    """Maps an S3 key to the store key that it stands for: a head's journal, None for a piece, or itself."""
    folder, slash, name = stored.rpartition("/")
    if _is_part_of_journal(name, _HEAD):
        return folder + slash + name[1:].removesuffix(_HEAD)
    if _is_part_of_journal(name, _PIECES) or _is_part_of_journal(folder.rpartition("/")[2], _PIECES):
        return None
    return stored


def _hidden_sibling(key: str, ending: str) -> str:
    folder, slash, name = key.rpartition("/")
    return f"{folder}{slash}.{name}{ending}"


def _is_part_of_journal(name: str, ending: str) -> bool:
    return name.startswith(".") and name.endswith(ending) and layout.is_journal(name.removesuffix(ending))


_READ_AHEAD_BYTES = 4 * 2**20
# A read starts again only after a merge or the journal's end, and merges are minutes apart.
_MAX_READ_ATTEMPTS = 10


class LostPieceError(StoreError):
    """A piece is missing, usually because it was merged after its head was read."""


async def load_head(bucket: Bucket, key: str) -> Head | None:
    found = await bucket.get(head_key(key))
    return None if found is None else decode_head(key, *found)


async def journal_size(bucket: Bucket, key: str) -> int | None:
    if (size := await bucket.size(key)) is not None:
        return size
    return await growing_size(bucket, key)


async def growing_size(bucket: Bucket, key: str) -> int | None:
    """Returns the size of a journal that had no plain object just now.

    With no head, it may have finished since.
    """
    head = await load_head(bucket, key)
    return await bucket.size(key) if head is None else head.size


async def journal_chunks(bucket: Bucket, key: str, offset: int) -> AsyncGenerator[bytes, None]:
    """Yields a journal's bytes from `offset`, whether it is growing or finished."""
    lost, was_headless = None, False
    for _ in range(_MAX_READ_ATTEMPTS):
        with suppress(MissingError):
            async with aclosing(bucket.chunks(key, offset)) as chunks:
                async for chunk in chunks:
                    offset += len(chunk)
                    yield chunk
            return
        if (head := None if was_headless else await load_head(bucket, key)) is None:
            if was_headless:
                raise MissingError(f"{key} is not in the store")
            was_headless = True  # It may have been finished between the two requests.
            continue
        try:
            async with aclosing(head_chunks(bucket, key, head, offset, head.size)) as chunks:
                async for chunk in chunks:
                    offset += len(chunk)
                    yield chunk
            return
        except LostPieceError as error:
            lost = error
    assert lost is not None
    raise lost


async def head_chunks(
    bucket: Bucket, key: str, head: Head, start: int, end: int
) -> AsyncGenerator[bytes, None]:
    """Yields a growing journal's bytes from `start` up to `end`."""

    async def read(placed: tuple[int, Piece]) -> bytes:
        at, piece = placed
        found = await bucket.get(f"{pieces_folder(key)}/{piece.name}")
        if found is None or len(found.content) != piece.size:
            raise LostPieceError(f"{key} has lost its piece {piece.name}; restore it, or prune the run")
        return found.content[max(start - at, 0) : end - at]

    starts = accumulate((piece.size for piece in head.pieces), initial=0)
    wanted = [(at, it) for at, it in zip(starts, head.pieces, strict=False) if start - it.size < at < end]
    for batch in batches_of(wanted, lambda placed: placed[1].size, _READ_AHEAD_BYTES):
        for content in await for_each(batch, read):
            yield content
    if tail := head.tail[max(start - head.tail_start, 0) : max(end - head.tail_start, 0)]:
        yield tail
