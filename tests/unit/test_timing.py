import asyncio

import pytest

from aos_operator.timing import map_concurrently


def test_results_keep_their_order_and_only_so_many_run_at_once():
    running, peaks = set(), []

    async def work(pauses):
        running.add(pauses)
        peaks.append(len(running))
        for _ in range(pauses):
            await asyncio.sleep(0)
        running.remove(pauses)
        return -pauses

    assert asyncio.run(map_concurrently([9, 1, 3, 2], work, 2)) == [-9, -1, -3, -2]
    assert max(peaks) == 2


def test_the_first_failure_ends_the_rest_and_keeps_its_cause():
    begun, cause = [], OSError()

    async def work(item):
        begun.append(item)
        if item == "fails":
            raise KeyError(item) from cause
        await asyncio.Event().wait()

    with pytest.raises(KeyError) as raised:
        asyncio.run(map_concurrently(["waits", "fails", "never"], work, 2))
    assert (begun, raised.value.__cause__) == (["waits", "fails"], cause)
