"""The wire format and limits for sending a suite to the store, from `aosctl suite push` or a git fetch.

Blobs are sent one after another, each as its SHA-256, its size in eight bytes, and its content.
"""

import struct
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from aos_operator.errors import AosError
from aos_operator.suites.suite import Suite, SuiteContents
from aos_operator.suites.task import File

T = TypeVar("T")


def batches_of(files: Iterable[T], size_of: Callable[[T], int], batch_bytes: int) -> Iterator[list[T]]:
    """Groups files into batches. Each batch ends with the file that brings it to `batch_bytes`."""
    batch: list[T] = []
    size = 0
    for file in files:
        batch.append(file)
        size += size_of(file)
        if size >= batch_bytes:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


API_PORT = 8471
BLOB_HEADER = struct.Struct(">32sQ")
SIZE_PREFIX = struct.Struct(">q")  # before each file in a batched read; -1 if it is missing
MAX_KEYS_PER_REQUEST = 500
CHUNK_BYTES = 256 * 1024

MAX_FILES = 200_000  # files with the same content count once
MAX_FILE_BYTES = 8 * 2**30
MAX_DOCUMENT_BYTES = 32 * 2**20


class TransferError(AosError):
    """An upload, or another request to the store's API, is invalid."""


def distinct_files(suite: Suite) -> dict[str, File]:
    return {file.digest: file for file in suite.files()}


def frame_blobs(files: Iterable[File], contents: SuiteContents) -> Iterator[bytes]:
    """Yields the files in the wire format. Small files are joined into pieces of about CHUNK_BYTES."""
    buffer = bytearray()
    for file in files:
        buffer += BLOB_HEADER.pack(bytes.fromhex(file.digest), file.size)
        with contents.open(file.digest) as source:
            remaining = file.size
            while remaining:
                if not (chunk := source.read(min(remaining, CHUNK_BYTES))):
                    raise TransferError(f"{file.path} changed while it was being sent; try again")
                remaining -= len(chunk)
                buffer += chunk
                if len(buffer) >= CHUNK_BYTES:
                    yield bytes(buffer)
                    buffer.clear()
    if buffer:
        yield bytes(buffer)
