"""Saves and loads suites. Each file is a blob under its digest, and one JSON document lists them."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Mapping

import msgspec

from aos_operator.store import layout
from aos_operator.store.errors import StoreError
from aos_operator.store.interface import Store
from aos_operator.store.layout import decode_stored
from aos_operator.suites.suite import SUITE_FORMAT, Suite, SuiteContents, compute_document_digest

_CHUNK_BYTES = 256 * 1024


async def save_suite(store: Store, suite: Suite, contents: SuiteContents) -> str:
    document, sizes = msgspec.json.encode(suite), blob_sizes(suite)
    missing = await claim_suite(store, compute_document_digest(document), sizes)
    with store.suite_guard.uploading():
        for digest in missing:
            await store.put_stream(layout.blob(digest), _chunks(contents, digest))
        return await save_document(store, document)


async def save_document(store: Store, document: bytes) -> str:
    """Stores a suite's document, replacing a corrupt copy, and returns the suite's digest.

    Call it after the blobs are stored, so that a suite which exists is always complete.
    """
    digest = compute_document_digest(document)
    if await store.get(layout.suite(digest)) != document:
        await store.put(layout.suite(digest), document)
    return digest


async def load_suite(store: Store, digest: str) -> Suite:
    content = await store.get(layout.suite(digest))
    if content is None:
        raise StoreError(f"suite {digest} is not in the store")
    return decode_stored(content, Suite, SUITE_FORMAT, f"suite {digest}")


def blob_sizes(suite: Suite) -> dict[str, int]:
    return {file.digest: file.size for file in suite.files()}


def suite_keys(digest: str, blobs: Iterable[str]) -> list[str]:
    return [layout.suite(digest), *map(layout.blob, blobs)]


async def claim_suite(store: Store, digest: str, sizes: Mapping[str, int]) -> list[str]:
    """Protects a suite from pruning for a while. Returns its blobs that are missing or the wrong size."""
    async with store.suite_guard.claiming(suite_keys(digest, sizes)):
        stored = await store.sizes([layout.blob(blob) for blob in sizes])
    return [blob for (blob, size), actual in zip(sizes.items(), stored, strict=True) if actual != size]


async def _chunks(contents: SuiteContents, digest: str) -> AsyncIterator[bytes]:
    with contents.open(digest) as file:
        while chunk := await asyncio.to_thread(file.read, _CHUNK_BYTES):
            yield chunk
