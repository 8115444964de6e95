"""A server that is slow, as a real model on a CPU is, must not be taken for one that has hung."""

import asyncio
from contextlib import asynccontextmanager

import pytest
from aiohttp import web

from aos_operator.proctor.gateway import probe, relay
from aos_operator.stream.events import Turn
from tests.stand_ins.canned_model import OK, CannedModel
from tests.unit.proctor.gateway_pod import ask, gateway_pod
from tests.waiting import until

pytestmark = pytest.mark.anyio


@pytest.fixture
def slow_pod(tmp_path, monkeypatch):
    """A gateway before a server that answers a request when `work(is_probe, body)` has returned."""

    @asynccontextmanager
    async def start(work):
        probes = asyncio.Queue()

        async def handle(_, request):
            if is_probe := request.headers.get("User-Agent") == "aos-operator":
                probes.put_nowait(None)
            await work(is_probe, await request.json())
            return web.Response(body=b"".join(OK.chunks), content_type=OK.content_type)

        monkeypatch.setattr(CannedModel, "_handle", handle)
        async with gateway_pod(tmp_path) as pod:
            pod.next_probe = probes.get
            yield pod

    return start


@pytest.mark.parametrize("ending", ["agent leaves", "trial ends", "both"])
@pytest.mark.parametrize("has_hung", [False, True], ids=["busy", "hung"])
async def test_a_probe_that_waits_behind_the_agents_own_request_shows_no_outage(
    slow_pod, monkeypatch, has_hung, ending
):
    monkeypatch.setattr(relay, "PROBE_AFTER_SILENCE_SECONDS", 0.05)
    monkeypatch.setattr(probe, "RESPONSE_TIMEOUT_SECONDS", 0.5)
    monkeypatch.setattr(probe, "_MIN_INTERVAL_SECONDS", 0.01)
    slot = asyncio.Lock()

    async def one_at_a_time(is_probe, _):
        async with slot:
            await asyncio.sleep(0.1 if is_probe and not has_hung else 600)

    async with slow_pod(one_at_a_time) as pod:
        asking = asyncio.create_task(ask(pod))
        await pod.next_probe()
        await pod.next_probe()  # so the first has timed out
        if not has_hung:
            monkeypatch.setattr(probe, "RESPONSE_TIMEOUT_SECONDS", 30)
        if ending != "trial ends":
            asking.cancel()
            await (pod.journal.until(Turn) if ending == "agent leaves" else pod.next_probe())
    await asyncio.gather(asking, return_exceptions=True)
    assert [turn.endpoint_failed for turn in pod.journal.of_kind(Turn)] == [has_hung]


async def test_a_probe_that_waits_while_other_turns_are_answered_shows_no_outage(
    slow_pod, skip_time, results_of
):
    is_silent, probed = asyncio.Event(), results_of(probe.Probe, "check")

    async def long_queue(is_probe, body):
        if is_probe or "long" in body:
            is_silent.set()
            await asyncio.sleep(600)

    async with slow_pod(long_queue) as pod:
        asking = asyncio.create_task(ask(pod, long=True))
        await is_silent.wait()
        skip_time(relay.PROBE_AFTER_SILENCE_SECONDS)
        await pod.next_probe()
        await ask(pod)
        skip_time(probe.RESPONSE_TIMEOUT_SECONDS)
        await until(lambda: probed)
        asking.cancel()
        turns = await pod.journal.until(Turn, 2)
    assert probed[0].timed_out
    assert [(turn.is_answered, turn.endpoint_failed) for turn in turns] == [(True, False), (False, False)]
