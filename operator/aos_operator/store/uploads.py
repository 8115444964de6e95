"""Takes in a suite that comes from outside the operator. Nothing is stored unchecked."""

import asyncio
import hashlib
import re
from collections.abc import AsyncIterator
from typing import Protocol

import msgspec

from aos_operator.store import layout
from aos_operator.store.suites import save_document
from aos_operator.store.transfer import (
    CHUNK,
    HEADER,
    LARGEST_DOCUMENT,
    LARGEST_FILE,
    MOST_FILES,
    TransferError,
)
from aos_operator.store.volume import VolumeStore
from aos_operator.suites.suite import FORMAT, Suite, digest_of

IDLE_LIMIT = 60.0
DIGEST = re.compile("[0-9a-f]{64}")
_BATCH_FILES = 256
_BATCH_BYTES = 4 * 2**20


class Reader(Protocol):
    async def readexactly(self, n: int) -> bytes: ...


async def receive_blobs(store: VolumeStore, reader: Reader, count: int) -> None:
    """Those that arrived whole before a failure stay, so a second try sends only the rest."""
    if count > MOST_FILES:
        raise TransferError(f"a suite may hold {MOST_FILES} different files, and this one has {count}")
    batch: dict[str, bytes] = {}
    batch_bytes = 0
    for _ in range(count):
        raw_digest, size = HEADER.unpack(await read_exactly(reader, HEADER.size))
        digest = raw_digest.hex()
        if size > LARGEST_FILE:
            raise TransferError(f"a file of {size} bytes is over the limit of {LARGEST_FILE // 2**30} GiB")
        if size > CHUNK:
            await store.put_stream(layout.blob(digest), _verified(reader, digest, size))
            continue
        batch[layout.blob(digest)] = b"".join([chunk async for chunk in _verified(reader, digest, size)])
        batch_bytes += size
        if len(batch) >= _BATCH_FILES or batch_bytes >= _BATCH_BYTES:
            await store.put_all(batch)
            batch, batch_bytes = {}, 0
    await store.put_all(batch)


async def receive_document(store: VolumeStore, reader: Reader, size: int) -> str:
    if size > LARGEST_DOCUMENT:
        raise TransferError(
            f"instructions and file lists are over {LARGEST_DOCUMENT // 2**20} MiB; split the suite"
        )
    suite, sizes = await asyncio.to_thread(_checked, await read_exactly(reader, size))
    stored = await store.sizes([layout.blob(digest) for digest in sizes])
    for (digest, claimed), actual in zip(sizes.items(), stored, strict=True):
        if actual != claimed:
            found = "was not uploaded" if actual is None else f"has {actual} bytes, not {claimed}"
            raise TransferError(f"blob {digest} {found}")
    return await save_document(store, suite)


async def read_exactly(reader: Reader, size: int) -> bytes:
    pieces = []
    try:
        for start in range(0, size, CHUNK):
            async with asyncio.timeout(IDLE_LIMIT):
                pieces.append(await reader.readexactly(min(CHUNK, size - start)))
    except asyncio.IncompleteReadError as error:
        raise TransferError("the upload ended early") from error
    except TimeoutError as error:
        raise TransferError(f"nothing arrived for {IDLE_LIMIT:g} s") from error
    return b"".join(pieces)


def is_inner_path(path: str) -> bool:
    return "\0" not in path and not {"", ".", ".."} & set(path.split("/"))


async def _verified(reader: Reader, digest: str, size: int) -> AsyncIterator[bytes]:
    seen = hashlib.sha256()
    for start in range(0, size, CHUNK):
        chunk = await read_exactly(reader, min(CHUNK, size - start))
        seen.update(chunk)
        yield chunk
    if seen.hexdigest() != digest:
        raise TransferError(f"blob {digest} does not match its digest; did a file change during the upload?")


class _Versioned(msgspec.Struct):
    format: int


def _checked(document: bytes) -> tuple[Suite, dict[str, int]]:
    """The suite, and the size that it claims for each blob."""
    try:
        if (written := msgspec.json.decode(document, type=_Versioned).format) != FORMAT:
            raise TransferError(f"the suite has format {written}, and this operator reads format {FORMAT}")
        suite = msgspec.json.decode(document, type=Suite)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise TransferError(f"the suite cannot be read: {error}") from error
    # Decoding drops a field that it does not know, and the task would then run without it.
    if digest_of(suite) != "sha256:" + hashlib.sha256(document).hexdigest():
        raise TransferError("the suite is not as this operator writes one; use aosctl of the same version")
    ids = [task.id for task in suite.tasks] + [refusal.id for refusal in suite.refusals]
    if len(set(ids)) != len(ids):
        raise TransferError("two tasks have the same id")
    for task in suite.tasks:
        if not task.steps:
            raise TransferError(f"task {task.id!r} has no step")
        for upload in task.uploads():
            if upload.data and not is_inner_path(upload.data):
                raise TransferError(f"task {task.id!r}: {upload.data!r} is not a folder within suite.data")
    sizes: dict[str, int] = {}
    for file in suite.files():
        if not is_inner_path(file.path):
            raise TransferError(f"{file.path!r} is not a relative path without '..'")
        if not DIGEST.fullmatch(file.digest):
            raise TransferError(f"{file.path!r} has no SHA-256 digest")
        if sizes.setdefault(file.digest, file.size) != file.size:
            raise TransferError(f"blob {file.digest} is given two sizes")
    if len(sizes) > MOST_FILES:
        raise TransferError(f"a suite may hold {MOST_FILES} different files, and this one has {len(sizes)}")
    return suite, sizes
