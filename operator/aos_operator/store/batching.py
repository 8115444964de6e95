"""Groups files by their size."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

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
