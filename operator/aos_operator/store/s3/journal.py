"""Reads a journal in S3, which another process may be extending or finishing.

S3 cannot append, and Cloudflare R2 allows one write a second to a key. So each write to a growing journal is
a new, numbered piece: a line that names the earlier pieces that it follows, and then its own bytes. The
highest number is the journal. A finished journal is one plain object under the journal's own key, which wins
over any pieces that are left.

Version 0.1.0 kept replacing one object, the head. It has a piece's format, and counts as piece 0.
"""

import re
from collections.abc import AsyncGenerator, Iterable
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
_NUMBERED = re.compile("[0-9]{10}")  # Other pieces have longer, random names.
_READ_AHEAD_BYTES = 4 * 2**20


class Piece(msgspec.Struct, frozen=True, array_like=True):
    name: str
    size: int  # of the journal's bytes, with which its object ends


class _Index(msgspec.Struct, frozen=True):
    format: int
    pieces: tuple[Piece, ...]


def size_of(pieces: Iterable[Piece]) -> int:
    return sum(piece.size for piece in pieces)


class Growing(msgspec.Struct, frozen=True):
    """A growing journal as of one write: its pieces in order, then its tail."""

    number: int = 0
    pieces: tuple[Piece, ...] = ()
    tail: bytes = b""

    @property
    def name(self) -> str:
        return f"{self.number:010}"

    @property
    def size(self) -> int:
        return size_of(self.pieces) + len(self.tail)

    def encode(self) -> bytes:
        return msgspec.json.encode(_Index(FORMAT, self.pieces)) + b"\n" + self.tail

    def without_tail(self) -> "Growing":
        """Returns the same journal, with the piece that stores the tail named in the tail's place."""
        if not (self.number and self.tail):
            return self
        return Growing(self.number, (*self.pieces, Piece(self.name, len(self.tail))))


def head_key(key: str) -> str:
    return _hidden_sibling(key, _HEAD)


def pieces_folder(key: str) -> str:
    return _hidden_sibling(key, _PIECES)


def store_key_of(stored: str) -> str:
    """Maps an S3 key or folder to the store key that it stands for: a piece's journal, or itself."""
    for path, ending in ((stored, _HEAD), (stored, _PIECES), (stored.rpartition("/")[0], _PIECES)):
        folder, slash, name = path.rpartition("/")
        if name.startswith(".") and name.endswith(ending) and layout.is_journal(name.removesuffix(ending)):
            return folder + slash + name[1:].removesuffix(ending)
    return stored


def _hidden_sibling(key: str, ending: str) -> str:
    folder, slash, name = key.rpartition("/")
    return f"{folder}{slash}.{name}{ending}"


class LostPieceError(StoreError):
    """A piece is missing, usually because its journal was finished during the read."""


async def load_growing(bucket: Bucket, key: str) -> Growing | None:
    """Returns the latest write. Trust it only if there is no plain object afterwards.

    Otherwise the later pieces may have been deleted during the listing.
    """
    names = [stored.rpartition("/")[2] async for stored, _ in bucket.list_recursive(pieces_folder(key))]
    latest = max(filter(_NUMBERED.fullmatch, names), default="")
    stored = f"{pieces_folder(key)}/{latest}" if latest else head_key(key)
    if (content := await bucket.get(stored)) is None:
        return None
    line, _, tail = content.partition(b"\n")
    return Growing(int(latest or 0), decode_stored(line, _Index, FORMAT, stored).pieces, tail)


async def journal_size(bucket: Bucket, key: str) -> int | None:
    if (size := await bucket.size(key)) is not None:
        return size
    return await growing_size(bucket, key)


async def growing_size(bucket: Bucket, key: str) -> int | None:
    """Returns the size of a journal that had no plain object just now. It may have finished since."""
    growing, finished_size = await load_growing(bucket, key), await bucket.size(key)
    return growing.size if growing and finished_size is None else finished_size


async def journal_chunks(bucket: Bucket, key: str, offset: int) -> AsyncGenerator[bytes, None]:
    """Yields a journal's bytes from `offset`, whether it is growing or finished."""
    with suppress(MissingError):
        async with aclosing(bucket.chunks(key, offset)) as chunks:
            async for chunk in chunks:
                offset += len(chunk)
                yield chunk
        return
    growing = await load_growing(bucket, key)
    if growing and await bucket.size(key) is None:
        try:
            async with aclosing(growing_chunks(bucket, key, growing, offset, growing.size)) as chunks:
                async for chunk in chunks:
                    offset += len(chunk)
                    yield chunk
            return
        except LostPieceError:
            if await bucket.size(key) is None:
                raise
    async with aclosing(bucket.chunks(key, offset)) as chunks:
        async for chunk in chunks:
            yield chunk


async def growing_chunks(
    bucket: Bucket, key: str, growing: Growing, start: int, end: int
) -> AsyncGenerator[bytes, None]:
    """Yields a growing journal's bytes from `start` up to `end`."""

    async def read(placed: tuple[int, Piece]) -> bytes:
        at, piece = placed
        content = await bucket.get(f"{pieces_folder(key)}/{piece.name}")
        if content is None or len(content) < piece.size:
            raise LostPieceError(f"{key} has lost its piece {piece.name}; restore it, or prune the run")
        return content[-piece.size :][max(start - at, 0) : end - at]

    *starts, tail_start = accumulate((piece.size for piece in growing.pieces), initial=0)
    wanted = [(at, it) for at, it in zip(starts, growing.pieces, strict=True) if start - it.size < at < end]
    for batch in batches_of(wanted, lambda placed: placed[1].size, _READ_AHEAD_BYTES):
        for content in await for_each(batch, read):
            yield content
    if tail := growing.tail[max(start - tail_start, 0) : max(end - tail_start, 0)]:
        yield tail
