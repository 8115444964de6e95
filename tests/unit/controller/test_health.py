import asyncio

from prometheus_client import CollectorRegistry

from aos_operator.controller import health
from aos_operator.controller.kube.cache import Caches
from aos_operator.controller.kube.objects import Key
from aos_operator.controller.kube.work_queue import WORKERS, WorkQueue
from aos_operator.controller.metrics.operator import OperatorMetrics
from tests.waiting import settle


def probed():
    caches, queue = Caches([]), WorkQueue(OperatorMetrics(CollectorRegistry()))
    return caches, queue, health.Health(caches, queue)


def test_an_api_server_that_is_down_makes_it_unready_and_only_a_list_that_hangs_makes_it_stuck():
    caches, _, it = probed()
    assert it.readiness_problem() == "starting"
    it.started.set()
    assert it.readiness_problem() is None
    caches.listed_at -= health.STUCK_SECONDS + 1
    assert (
        "no LIST call to the API server has succeeded" in it.readiness_problem(),
        it.liveness_problem(),
    ) == (True, None)
    caches.tried_at -= health.STUCK_SECONDS + 1
    assert "no LIST call" in it.liveness_problem()


def test_it_is_stuck_only_while_runs_wait_for_workers_that_hang(monkeypatch):
    async def answers():
        _, queue, it = probed()
        working = asyncio.create_task(queue.run(lambda _: asyncio.Event().wait()))
        for number in range(WORKERS + 1):
            yield it.liveness_problem()
            queue.add(Key("ns", str(number)))
            await settle()
        yield it.liveness_problem()
        working.cancel()

    async def are_stuck():
        return [bool(it) async for it in answers()]

    monkeypatch.setattr(health, "STUCK_SECONDS", 0)
    assert asyncio.run(are_stuck()) == [False] * (WORKERS + 1) + [True]
