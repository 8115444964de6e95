import asyncio
from itertools import islice

from hypothesis import given
from hypothesis import strategies as st
from prometheus_client import CollectorRegistry

from aos_operator.controller.kube.cache import Cache, Caches, kopf_settings
from aos_operator.controller.kube.objects import PODS, Key
from aos_operator.controller.kube.work_queue import WorkQueue
from aos_operator.controller.metrics.operator import OperatorMetrics

KEY, RUN = Key("team", "a"), Key("team", "run")


def obj(version, uid="first", name="a"):
    return {"metadata": {"namespace": "team", "name": name, "uid": uid, "resourceVersion": str(version)}}


def new_cache():
    return Cache(PODS, lambda _: "run")


@given(
    st.permutations(
        [
            ("put", obj(9)),
            ("put", obj(10)),
            ("remove", obj(11)),
            ("put", obj(12, "second")),
            ("put", obj(13, "second")),
        ]
    )
)
def test_news_in_any_order_ends_in_the_latest_state(news):
    cache = new_cache()
    for verb, item in news:
        getattr(cache, verb)(item)
    assert cache.of_run(RUN) == [cache.get(KEY)] == [obj(13, "second")]


def test_a_late_answer_does_not_bring_back_a_deleted_object():
    cache = new_cache()
    cache.remove(obj(2))
    cache.put(obj(1))
    assert cache.get(KEY) is None


def test_a_list_prunes_what_vanished_but_not_what_was_made_since():
    cache = new_cache()
    cache.put(obj(1, "vanished", "a"))
    cache.put(obj(7, "newer", "b"))
    cache.prune([], listed_at=5)
    assert cache.of_run(RUN) == [obj(7, "newer", "b")]


def test_a_key_is_reconciled_by_one_worker_at_a_time_and_again_after_a_change_or_a_failure():
    steps = []

    async def play():
        queue, done = WorkQueue(OperatorMetrics(CollectorRegistry())), asyncio.Event()

        async def reconcile(key):
            steps.append("begin")
            if len(steps) == 1:
                queue.add(key)
                queue.add(key)
            await asyncio.sleep(0.01)
            steps.append("end")
            if len(steps) == 4:
                raise RuntimeError
            if len(steps) == 6:
                done.set()

        queue.add(KEY)
        workers = asyncio.create_task(queue.run(reconcile))
        await done.wait()
        workers.cancel()

    asyncio.run(play())
    assert steps == ["begin", "end"] * 3


def test_the_watch_of_a_listed_namespace_is_retried_for_ever_since_it_may_have_been_deleted():
    backoffs = kopf_settings(Caches(["team"])).networking.error_backoffs
    assert sum(islice(backoffs, 10_000)) > 24 * 3600
