"""Takes in a suite that comes from outside the operator. Nothing is stored unchecked."""

import asyncio
import hashlib
from collections.abc import AsyncIterator, Iterable
from typing import Protocol

from aos_operator.store import layout
from aos_operator.store.documents import Document, checked_document
from aos_operator.store.errors import StoreFullError
from aos_operator.store.store import Store
from aos_operator.store.suites import claim_suite, save_document, suite_keys
from aos_operator.store.transfer import (
    CHUNK,
    HEADER,
    LARGEST_DOCUMENT,
    LARGEST_FILE,
    MOST_FILES,
    TransferError,
)
from aos_operator.store.volume import ENLARGE
from aos_operator.suites.suite import digest_of_document

IDLE_LIMIT = 60.0
# No upload may take this much of the store, so that running trials can still write their journals.
RESERVE = 64 * 2**20
_BLOCK = 4096
_BATCH_FILES = 256
_BATCH_BYTES = 4 * 2**20


class Reader(Protocol):
    async def readexactly(self, n: int) -> bytes: ...


async def read_document(reader: Reader, size: int) -> Document:
    if size > LARGEST_DOCUMENT:
        raise TransferError(
            f"instructions and file lists are over {LARGEST_DOCUMENT >> 20} MiB; split the suite"
        )
    content = b"".join([chunk async for chunk in _chunks(reader, size)])
    return await asyncio.to_thread(checked_document, content)


async def blobs_to_send(store: Store, document: Document) -> list[str]:
    """A suite that does not fit is refused here, before any of it is stored."""
    missing = await claim_suite(store, digest_of_document(document.content), document.sizes)
    await _need_room(store, [len(document.content), *(document.sizes[digest] for digest in missing)])
    return missing


async def receive_blobs(store: Store, reader: Reader, count: int) -> None:
    """Whole blobs outlast a failure, so that a second try need not send them."""
    if count > MOST_FILES:
        raise TransferError(f"a suite may hold {MOST_FILES} different files, and this one has {count}")
    with store.suite_guard.uploading():
        await _store_blobs(store, reader, count)


async def _store_blobs(store: Store, reader: Reader, count: int) -> None:
    batch: dict[str, bytes] = {}
    for left in reversed(range(count)):
        raw_digest, size = HEADER.unpack(await _read(reader, HEADER.size))
        key, chunks = layout.blob(raw_digest.hex()), _verified(reader, raw_digest.hex(), size)
        if size > LARGEST_FILE:
            raise TransferError(f"a file has {size} bytes; the limit is {LARGEST_FILE >> 30} GiB")
        if size > CHUNK:
            await _need_room(store, [size])
            await store.put_stream(key, chunks)
        else:
            batch[key] = b"".join([chunk async for chunk in chunks])
        if not left or len(batch) >= _BATCH_FILES or sum(map(len, batch.values())) >= _BATCH_BYTES:
            await _need_room(store, map(len, batch.values()))
            await store.put_all(batch)
            batch = {}


async def accept(store: Store, document: Document) -> str:
    """Stores the document if its blobs are there, and returns the suite's digest."""
    async with store.suite_guard.claiming(suite_keys(digest_of_document(document.content), document.sizes)):
        stored = await store.sizes([layout.blob(digest) for digest in document.sizes])
        for (digest, claimed), actual in zip(document.sizes.items(), stored, strict=True):
            if actual != claimed:
                found = "was not uploaded" if actual is None else f"has {actual} bytes, not {claimed}"
                raise TransferError(f"blob {digest} {found}")
        return await save_document(store, document.content)


async def _need_room(store: Store, sizes: Iterable[int]) -> None:
    if (free := await store.free_bytes()) is None:
        return
    needed, room = sum(size + -size % _BLOCK for size in sizes), free - RESERVE
    if needed > max(room, 0):
        raise StoreFullError(
            f"the store has room for {max(room, 0) / 2**20:.1f} MiB more, and the suite needs"
            f" {needed / 2**20:.1f} MiB; {ENLARGE}"
        )


async def _verified(reader: Reader, digest: str, size: int) -> AsyncIterator[bytes]:
    seen = hashlib.sha256()
    async for chunk in _chunks(reader, size):
        seen.update(chunk)
        yield chunk
    if seen.hexdigest() != digest:
        raise TransferError(f"blob {digest} does not match its digest; did a file change during the upload?")


async def _chunks(reader: Reader, size: int) -> AsyncIterator[bytes]:
    for start in range(0, size, CHUNK):
        yield await _read(reader, min(CHUNK, size - start))


async def _read(reader: Reader, size: int) -> bytes:
    try:
        async with asyncio.timeout(IDLE_LIMIT):
            return await reader.readexactly(size)
    except asyncio.IncompleteReadError as error:
        raise TransferError("the upload ended early") from error
    except TimeoutError as error:
        raise TransferError(f"nothing arrived for {IDLE_LIMIT:g} s") from error
