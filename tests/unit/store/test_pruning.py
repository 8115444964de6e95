import asyncio

import pytest

from aos_operator.store import layout, pruning
from aos_operator.store.errors import StoreError
from aos_operator.store.layout import RunKeys
from aos_operator.store.runs import RUN_FORMAT, StoredRun, save_run
from aos_operator.store.suites import save_suite
from aos_operator.store.volume import VolumeStore
from aos_operator.stream.design import Design
from aos_operator.suites.folder import read_folder
from tests.task_folders import harbor_task

KEYS = layout.RunKeys("team", "run", "uid")


def test_only_what_no_run_uses_is_unused(tmp_path):
    async def scenario():
        store = VolumeStore(tmp_path / "store")
        suites = {it: read_folder(harbor_task(tmp_path / it, solution=it)) for it in ("ran", "waits", "idle")}
        digests = {name: await save_suite(store, *it) for name, it in suites.items()}
        resource = {"metadata": {"creationTimestamp": "2027-01-01T00:00:00Z"}}
        await save_run(store, KEYS, StoredRun(RUN_FORMAT, "0", digests["ran"], resource, Design()))

        async def unused():
            return [key for key, _ in await pruning.unused_suite_keys(store, [digests["waits"]])]

        # All three share their test, so only the idle suite's solution goes with it.
        (solution,) = suites["idle"][0].tasks[0].steps[0].solution.files
        assert await unused() == [layout.suite(digests["idle"]), layout.blob(solution.digest)]

        await store.put(KEYS.run, b"damaged")
        assert [it.keys for it in await pruning.stored_runs(store)] == [KEYS]
        with pytest.raises(StoreError, match="prune that run first"):
            await unused()
        await pruning.remove_run(store, KEYS)
        assert (await pruning.stored_runs(store), len(await unused())) == ([], 4)

    asyncio.run(scenario())


@pytest.mark.parametrize(
    "spec",
    [{"grading": {"outputsFrom": {"uid": "a"}}}, {"retryOf": {"uid": "a"}}, {"isolated": {"from": "first"}}],
)
def test_a_run_is_needed_until_the_one_that_draws_on_it_has_ended(spec):
    keys, going = RunKeys("ns", "first", "a"), {"metadata": {"namespace": "ns"}, "spec": spec}
    assert pruning.is_used_by(keys, [going])
    others = [going | {"status": {"completionTime": "then"}}, going | {"spec": {}}]
    assert not pruning.is_used_by(keys, [*others, going | {"metadata": {"namespace": "other"}}])
