"""Receives a suite from outside the operator, and validates all of it before storing it.

An upload has three steps: `blobs_to_send`, `receive_blobs`, then `commit_suite`, which rejects a suite whose
blobs are not all there.
"""

import asyncio
import hashlib
import re
from collections.abc import AsyncIterator, Iterable, Iterator
from pathlib import PurePosixPath
from typing import Any, NamedTuple, Protocol

import msgspec

from aos_operator.store import layout
from aos_operator.store.errors import StoreFullError
from aos_operator.store.interface import Store
from aos_operator.store.space import RESERVED_BYTES
from aos_operator.store.suites import claim_suite, save_document, suite_keys
from aos_operator.store.transfer import (
    BLOB_HEADER,
    CHUNK_BYTES,
    MAX_DOCUMENT_BYTES,
    MAX_FILE_BYTES,
    MAX_FILES,
    TransferError,
)
from aos_operator.store.volume import ENLARGE_HINT
from aos_operator.suites.suite import SUITE_FORMAT, Suite, compute_document_digest

_DIGEST = re.compile("[0-9a-f]{64}")
_SAME_VERSION = "use aosctl of the operator's version"


class Document(NamedTuple):
    """A suite's JSON document that has passed validation."""

    content: bytes
    sizes: dict[str, int]  # the size that it declares for each blob, by digest


class _Versioned(msgspec.Struct):
    format: int


def validate_document(content: bytes) -> Document:
    """Raises TransferError for a malformed suite, an unsafe path or a size over the limits."""
    suite = _decode_suite(content)
    ids = [task.id for task in suite.tasks] + [task.id for task in suite.unsupported_tasks]
    if len(set(ids)) != len(ids):
        raise TransferError("two tasks have the same id")
    for task in suite.tasks:
        if not task.steps:
            raise TransferError(f"task {task.id!r} has no step")
        for upload in task.uploads():
            if not _is_safe_path(upload.data):
                raise TransferError(f"task {task.id!r}: {upload.data!r} is not a folder within suite.data")
    sizes: dict[str, int] = {}
    for file in suite.files():
        if not _is_safe_path(file.path) or not PurePosixPath(file.path).name:
            raise TransferError(f"{file.path!r} is not a relative path without '..'")
        if not _DIGEST.fullmatch(file.digest):
            raise TransferError(f"{file.path!r} has no SHA-256 digest")
        if not 0 <= file.size <= MAX_FILE_BYTES:
            raise TransferError(
                f"{file.path!r} has {file.size} bytes; the limit is {MAX_FILE_BYTES >> 30} GiB"
            )
        if sizes.setdefault(file.digest, file.size) != file.size:
            raise TransferError(f"blob {file.digest} is given two sizes")
    if len(sizes) > MAX_FILES:
        raise TransferError(f"a suite may hold {MAX_FILES} different files, and this one has {len(sizes)}")
    return Document(content, sizes)


def _decode_suite(content: bytes) -> Suite:
    try:
        if (written := msgspec.json.decode(content, type=_Versioned).format) != SUITE_FORMAT:
            raise TransferError(f"the suite has format {written}, not {SUITE_FORMAT}; {_SAME_VERSION}")
        suite = msgspec.json.decode(content, type=Suite)
        # Decoding drops unknown fields, and the task would then silently run without them.
        if msgspec.json.encode(suite) != content:
            for name in _unknown_fields(msgspec.json.decode(content), suite):
                raise TransferError(f"the suite has an unknown field {name!r}; {_SAME_VERSION}")
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise TransferError(f"the suite cannot be read: {error}") from error
    return suite


def _unknown_fields(written: Any, decoded: Any) -> Iterator[str]:
    if isinstance(decoded, tuple):
        for pair in zip(written, decoded, strict=True):
            yield from _unknown_fields(*pair)
    elif isinstance(decoded, msgspec.Struct):
        names = dict(zip(decoded.__struct_encode_fields__, decoded.__struct_fields__, strict=True))
        for name, value in written.items():
            yield from _unknown_fields(value, getattr(decoded, names[name])) if name in names else [name]


def _is_safe_path(path: str) -> bool:
    return "\0" not in path and not path.startswith("/") and ".." not in path.split("/")


IDLE_TIMEOUT_SECONDS = 60.0
_BLOCK_BYTES = 4096
_BATCH_FILES = 256
_BATCH_BYTES = 4 * 2**20


class Reader(Protocol):
    async def readexactly(self, n: int) -> bytes: ...


async def read_document(reader: Reader, size: int) -> Document:
    if size > MAX_DOCUMENT_BYTES:
        raise TransferError(
            f"instructions and file lists are over {MAX_DOCUMENT_BYTES >> 20} MiB; split the suite"
        )
    content = b"".join([chunk async for chunk in _chunks(reader, size)])
    return await asyncio.to_thread(validate_document, content)


async def blobs_to_send(store: Store, document: Document) -> list[str]:
    """Returns the digests that the store lacks.

    Rejects a suite that does not fit, before storing any of it.
    """
    missing = await claim_suite(store, compute_document_digest(document.content), document.sizes)
    await _require_space(store, [len(document.content), *(document.sizes[digest] for digest in missing)])
    return missing


async def receive_blobs(store: Store, reader: Reader, count: int) -> None:
    """Stores `count` blobs. Complete ones survive a failure, so that a retry need not send them again."""
    if count > MAX_FILES:
        raise TransferError(f"a suite may hold {MAX_FILES} different files, and this one has {count}")
    with store.suite_guard.uploading():
        await _store_blobs(store, reader, count)


async def _store_blobs(store: Store, reader: Reader, count: int) -> None:
    batch: dict[str, bytes] = {}
    for remaining in reversed(range(count)):
        raw_digest, size = BLOB_HEADER.unpack(await _read(reader, BLOB_HEADER.size))
        key, chunks = layout.blob(raw_digest.hex()), _verified_chunks(reader, raw_digest.hex(), size)
        if size > MAX_FILE_BYTES:
            raise TransferError(f"a file has {size} bytes; the limit is {MAX_FILE_BYTES >> 30} GiB")
        if size > CHUNK_BYTES:
            await _require_space(store, [size])
            await store.put_stream(key, chunks)
        else:
            batch[key] = b"".join([chunk async for chunk in chunks])
        if not remaining or len(batch) >= _BATCH_FILES or sum(map(len, batch.values())) >= _BATCH_BYTES:
            await _require_space(store, map(len, batch.values()))
            await store.put_all(batch)
            batch = {}


async def commit_suite(store: Store, document: Document) -> str:
    """Stores the document if all its blobs are stored, and returns the suite's digest."""
    async with store.suite_guard.claiming(
        suite_keys(compute_document_digest(document.content), document.sizes)
    ):
        stored = await store.sizes([layout.blob(digest) for digest in document.sizes])
        for (digest, claimed), actual in zip(document.sizes.items(), stored, strict=True):
            if actual != claimed:
                found = "was not uploaded" if actual is None else f"has {actual} bytes, not {claimed}"
                raise TransferError(f"blob {digest} {found}")
        return await save_document(store, document.content)


async def _require_space(store: Store, sizes: Iterable[int]) -> None:
    if (free := await store.free_bytes()) is None:
        return
    needed, available = sum(size + -size % _BLOCK_BYTES for size in sizes), free - RESERVED_BYTES
    if needed > max(available, 0):
        raise StoreFullError(
            f"the store has space for {max(available, 0) / 2**20:.1f} MiB more, and the suite needs"
            f" {needed / 2**20:.1f} MiB; {ENLARGE_HINT}"
        )


async def _verified_chunks(reader: Reader, digest: str, size: int) -> AsyncIterator[bytes]:
    hasher = hashlib.sha256()
    async for chunk in _chunks(reader, size):
        hasher.update(chunk)
        yield chunk
    if hasher.hexdigest() != digest:
        raise TransferError(f"blob {digest} does not match its digest; did a file change during the upload?")


async def _chunks(reader: Reader, size: int) -> AsyncIterator[bytes]:
    for start in range(0, size, CHUNK_BYTES):
        yield await _read(reader, min(CHUNK_BYTES, size - start))


async def _read(reader: Reader, size: int) -> bytes:
    try:
        async with asyncio.timeout(IDLE_TIMEOUT_SECONDS):
            return await reader.readexactly(size)
    except asyncio.IncompleteReadError as error:
        raise TransferError("the upload ended early") from error
    except TimeoutError as error:
        raise TransferError(f"nothing arrived for {IDLE_TIMEOUT_SECONDS:g} s") from error
