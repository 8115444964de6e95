"""A suite on its way to the store, from `aosctl suite push` or from a fetch.

Blobs travel one after another, each as its SHA-256, its size in eight bytes, and its content.
"""

import struct
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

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
HEADER = struct.Struct(">32sQ")
SIZE = struct.Struct(">q")  # before each of several contents that are read together; -1 if it is gone
MOST_KEYS_AT_ONCE = 500
CHUNK = 256 * 1024

MOST_FILES = 200_000  # of different content
LARGEST_FILE = 8 * 2**30
LARGEST_DOCUMENT = 32 * 2**20


class TransferError(Exception):
    """What was sent is not a suite that may be stored."""


def distinct_files(suite: Suite) -> dict[str, File]:
    return {file.digest: file for file in suite.files()}


def framed(files: Iterable[File], contents: SuiteContents) -> Iterator[bytes]:
    """Small files are sent together, in pieces of about one chunk."""
    piece = bytearray()
    for file in files:
        piece += HEADER.pack(bytes.fromhex(file.digest), file.size)
        with contents.open(file.digest) as source:
            left = file.size
            while left:
                if not (chunk := source.read(min(left, CHUNK))):
                    raise TransferError(f"{file.path} changed while it was being sent; try again")
                left -= len(chunk)
                piece += chunk
                if len(piece) >= CHUNK:
                    yield bytes(piece)
                    piece.clear()
    if piece:
        yield bytes(piece)
