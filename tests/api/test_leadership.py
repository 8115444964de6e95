"""Lease election on a real API server, with its times shortened."""

import asyncio
import uuid
from contextlib import asynccontextmanager

import pytest
from kubernetes.aio.config import new_client_from_config
from prometheus_client import CollectorRegistry

from aos_operator.controller import leadership
from aos_operator.controller.kube.client import Kube
from aos_operator.controller.kube.objects import LEASES, Key
from aos_operator.controller.leadership import Leadership
from aos_operator.controller.metrics.operator import OperatorMetrics


@pytest.fixture
def candidates(control_plane, monkeypatch):
    monkeypatch.setattr(leadership, "_PERIOD", 0.05)
    monkeypatch.setattr(leadership, "_CALL_TIMEOUT_SECONDS", 60)
    monkeypatch.setattr(leadership, "RENEWAL_LIMIT", 3600)

    @asynccontextmanager
    async def connected(count):
        key = Key("default", uuid.uuid4().hex)
        async with await new_client_from_config(str(control_plane.kubeconfig)) as client:
            kube = Kube(client, OperatorMetrics(CollectorRegistry()))
            async with asyncio.timeout(60):
                yield kube, key, [Leadership(kube, key, str(number)) for number in range(count)]

    return connected


def test_one_leads_at_a_time_and_hands_over_when_it_stops(candidates, monkeypatch):
    monkeypatch.setattr(leadership, "LEASE_SECONDS", 3600)
    leading, most = set(), []

    async def take_a_turn(candidate):
        await candidate.acquire()
        leading.add(candidate)
        keeping = asyncio.create_task(candidate.keep())
        await asyncio.sleep(0.3)
        most.append((len(leading), keeping.done()))
        keeping.cancel()
        await asyncio.wait([keeping])
        leading.remove(candidate)
        await candidate.release()

    async def play():
        async with candidates(5) as (_, _, five):
            await asyncio.gather(*map(take_a_turn, five))

    asyncio.run(play())
    assert most == [(1, False)] * 5


def test_a_silent_leader_is_replaced_and_finds_that_out(candidates, monkeypatch):
    monkeypatch.setattr(leadership, "LEASE_SECONDS", 1)

    async def play():
        async with candidates(2) as (kube, key, (old, new)):
            await old.acquire()
            await new.acquire()
            monkeypatch.setattr(leadership, "LEASE_SECONDS", 3600)
            await old.keep()
            await old.release()
            return (await kube.get(LEASES, key))["spec"]["holderIdentity"]

    assert asyncio.run(play()) == "1"


def test_a_leader_whose_calls_hang_gives_up(candidates, monkeypatch):
    monkeypatch.setattr(leadership, "RENEWAL_LIMIT", 0.5)

    async def play():
        async with candidates(1) as (kube, _, (only,)):
            await only.acquire()
            monkeypatch.setattr(kube, "get", lambda *_: asyncio.Event().wait())
            return await asyncio.wait([asyncio.create_task(only.keep())], timeout=30)

    gave_up, still_leading = asyncio.run(play())
    assert (len(gave_up), still_leading) == (1, set())
