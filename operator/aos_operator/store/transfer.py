"""A suite on its way to the store, from `aosctl suite push` or from a fetch.

Blobs travel one after another, each as its SHA-256, its size in eight bytes, and its content.
"""

import struct
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from aos_operator.errors import AosError
from aos_operator.suites.suite import Suite, SuiteContents
from aos_operator.suites.task import File

T = TypeVar("T")


def batches_of(files: Iterable[T], size_of: Callable[[T], int], enough: int) -> Iterator[list[T]]:
    """Each batch ends with the file that brings it to `enough` bytes."""
    batch: list[T] = []
    size = 0
    for file in files:
        batch.append(file)
        size += size_of(file)
        if size >= enough:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


API_PORT = 8471
BLOB_HEADER = struct.Struct(">32sQ")
SIZE_PREFIX = struct.Struct(">q")  # before each of several contents that are read together; -1 if it is gone
MAX_KEYS_PER_REQUEST = 500
CHUNK_BYTES = 256 * 1024

MAX_FILES = 200_000  # of different content
MAX_FILE_BYTES = 8 * 2**30
MAX_DOCUMENT_BYTES = 32 * 2**20


class TransferError(AosError):
    """What was sent is not a suite that may be stored."""


def distinct_files(suite: Suite) -> dict[str, File]:
    return {file.digest: file for file in suite.files()}


def frame_blobs(files: Iterable[File], contents: SuiteContents) -> Iterator[bytes]:
    """Small files are sent together, in pieces of about one chunk."""
    piece = bytearray()
    for file in files:
        piece += BLOB_HEADER.pack(bytes.fromhex(file.digest), file.size)
        with contents.open(file.digest) as source:
            left = file.size
            while left:
                if not (chunk := source.read(min(left, CHUNK_BYTES))):
                    raise TransferError(f"{file.path} changed while it was being sent; try again")
                left -= len(chunk)
                piece += chunk
                if len(piece) >= CHUNK_BYTES:
                    yield bytes(piece)
                    piece.clear()
    if piece:
        yield bytes(piece)
