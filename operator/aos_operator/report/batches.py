"""Works through a large run's journals on several cores, in order, with few of them in memory at once."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from itertools import chain, islice
from typing import TypeVar

from aos_operator.store.archive import JournalFile
from aos_operator.store.transfer import batches_of

BATCH_BYTES = 4 * 2**20
_MOST_WORKERS = 4
# With fewer batches than this, starting processes costs more than it saves.
_WORTH_SHARING = 6

T = TypeVar("T")


def in_batches(work: Callable[[list[JournalFile]], T], files: Iterable[JournalFile]) -> Iterator[T]:
    batches = batches_of(files, lambda it: len(it.content), BATCH_BYTES)
    first, workers = deque(islice(batches, _WORTH_SHARING)), min(os.cpu_count() or 1, _MOST_WORKERS)
    if len(first) < _WORTH_SHARING or workers == 1:
        yield from map(work, chain(first, batches))
        return
    with ProcessPoolExecutor(workers) as pool:
        pending: deque[Future[T]] = deque(pool.submit(work, first.popleft()) for _ in range(len(first)))
        for batch in batches:
            yield pending.popleft().result()
            pending.append(pool.submit(work, batch))
        yield from (it.result() for it in pending)
