import asyncio
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aos_operator.client.stored_runs import find_prunable
from aos_operator.errors import AosWarning
from aos_operator.kube.errors import RejectedError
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


def stored_with(name, *, retries=None, regrades=None, isolated_from=""):
    """A run whose UID is its name."""
    spec = {"retryOf": {"uid": retries}} if retries else {}
    spec |= {"grading": {"outputsFrom": {"uid": regrades}}} if regrades else {}
    metadata = {"namespace": "team", "name": name, "uid": name, "creationTimestamp": "2027-01-01T00:00:00Z"}
    return StoredRun(
        RUN_FORMAT, "0", "d", {"metadata": metadata, "spec": spec}, Design(), None, isolated_from
    )


def test_each_way_of_resting_on_a_run_is_listed(tmp_path):
    store, run = VolumeStore(tmp_path), stored_with("d", retries="a", regrades="b", isolated_from="c")
    asyncio.run(save_run(store, RunKeys.of(run.resource), run))
    assert [it.sources for it in asyncio.run(pruning.stored_runs(store))] == [("a", "b", "c")]


def entry(uid, *sources, suite="d"):
    return pruning.RunEntry("team", uid, uid, "2020-01-01T00:00:00Z", {}, suite, sources)


@given(st.data(), st.integers(1, 12))
def test_exactly_the_runs_that_nothing_kept_rests_on_go_and_no_step_breaks_a_chain(data, count):
    uids, sources = [f"r{it}" for it in range(count)], {}
    for index, uid in enumerate(uids):
        sources[uid] = data.draw(st.sets(st.sampled_from(uids[:index]), max_size=2)) if index else set()
    some = st.sets(st.sampled_from(uids))
    unwanted, on_cluster, retried = set(uids) - data.draw(some), data.draw(some), data.draw(some)
    live = [stored_with(uid).resource for uid in on_cluster]
    live += [stored_with(f"not-yet-stored-{uid}", retries=uid).resource for uid in retried]
    stored = data.draw(st.permutations([entry(uid, *sources[uid]) for uid in uids]))

    removable, spared, _ = pruning.select_removable(stored, live, unwanted)

    needed = (set(uids) - unwanted) | on_cluster | retried
    for uid in reversed(uids):
        needed |= sources[uid] if uid in needed else set()
    left = set(uids)
    for it in removable:
        left.remove(it.uid)
        assert all(sources[uid] <= left for uid in left)
    assert left == needed
    assert spared.keys() == (unwanted & needed) - on_cluster


def test_a_run_that_cannot_be_read_may_rest_on_any_other():
    stored = [entry("a"), entry("damaged", suite=None), entry("b", "damaged")]
    assert pruning.select_removable(stored, [], {"a"}) == ([], {}, {"a": "damaged"})
    assert pruning.select_removable(stored, [], {"b"}).removable == []
    assert len(pruning.select_removable(stored, [], {"a", "b", "damaged"}).removable) == 3


def test_prune_names_the_unreadable_run_and_the_command_that_removes_it():
    stored = [entry("a"), entry("b"), entry("damaged", suite=None)]
    cluster = SimpleNamespace(namespace="team", list=lambda _: [])
    store = SimpleNamespace(runs=lambda _: stored, list=lambda _: [])
    words = "run damaged is unreadable.*`aosctl prune damaged -n team`"
    with pytest.warns(AosWarning, match=words) as warned:
        assert find_prunable(cluster, store, [], 1) == []
    assert len(warned) == 1
    with pytest.raises(RejectedError, match=words):
        find_prunable(cluster, store, ["a"], None)
    assert find_prunable(cluster, store, ["damaged"], None) == [(stored[2], 0)]
