"""The gateway's own limits treat an agent alike alone and among others, and leave a trace."""

import asyncio
import json
import socket
import tracemalloc
from contextlib import AsyncExitStack, asynccontextmanager
from random import Random

import aiohttp
import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from yarl import URL

from aos_operator.proctor.gateway import ledger, limits
from aos_operator.proctor.gateway.ledger import Ledger
from aos_operator.proctor.gateway.probe import Probe
from aos_operator.proctor.gateway.server import Gateway
from aos_operator.proctor.gateway.upstream import Upstream
from aos_operator.protocol.messages import STORAGE_VARIABLE, AgentAllowance, Allowance, ModelSettings
from aos_operator.store.exchanges import Exchange
from aos_operator.stream.events import RequestDelayed, RequestRefused, Turn
from aos_operator.stream.spend import Limits
from tests.unit.proctor.pod import Pod
from tests.waiting import until

pytestmark = pytest.mark.anyio

SMALL = b'{"model": "m"}'
DELAY = 1000


class HeldEndpoint:
    """A scripted model that sends `opening` and then holds every answer until it is released."""

    def __init__(self):
        self.arrived, self.released, self.opening = 0, asyncio.Event(), b""

    async def answer(self, request):
        async for _ in request.content.iter_any():
            pass
        reply = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await reply.prepare(request)
        await reply.write(self.opening)
        self.arrived += 1
        await self.released.wait()
        await reply.write(b"data: [DONE]\n\n")
        return reply


async def chunked(content):
    for start in range(0, len(content), 2**16):
        yield content[start : start + 2**16]


@pytest.fixture
def delay(results_of):
    """Waits until `count` requests are waiting for capacity, and then moves the pod's clock on by DELAY."""
    would_wait = results_of(limits.Capacity, "would_wait")

    async def delay(pod, count):
        await until(lambda: sum(would_wait) == count)
        pod.clock.restart(pod.clock.now() + DELAY)

    return delay


@asynccontextmanager
async def serving(folder):
    pod = Pod(folder)
    pod.endpoint = HeldEndpoint()
    async with AsyncExitStack() as stack:
        server = await stack.enter_async_context(RawTestServer(pod.endpoint.answer))
        settings = ModelSettings("m", "OpenAI", str(server.make_url("/v1")), "Authorization", None, ())
        upstream = Upstream(settings, "")
        stack.push_async_callback(upstream.close)
        parts = Probe(settings, upstream), Ledger(pod.journal), pod.assignment, pod.clock
        gateway = Gateway(socket.create_server(("127.0.0.1", 0)), settings, upstream, *parts, lambda _: None)
        pod.serving = await stack.enter_async_context(AsyncExitStack())
        await pod.serving.enter_async_context(gateway.serving())
        http = await stack.enter_async_context(aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)))
        stack.callback(pod.endpoint.released.set)
        pod.agent = lambda task: stack.enter_context(gateway.access(task))["AOS_MODEL_URL"]

        async def ask(url, body=SMALL, route="chat/completions", **options):
            async with http.post(f"{url}/{route}", data=body, **options) as answer:
                await answer.read()
                return answer.status

        pod.ask = lambda *arguments, **options: asyncio.create_task(ask(*arguments, **options))
        yield pod


async def test_hundreds_of_agents_are_all_served_at_once(tmp_path):
    async with serving(tmp_path) as pod:
        asked = [pod.ask(pod.agent(f"task-{it}")) for it in range(200)]
        await until(lambda: pod.endpoint.arrived == 200)
        pod.endpoint.released.set()
        assert await asyncio.gather(*asked) == [200] * 200
    assert len({it.task for it in pod.journal.of_kind(Turn)}) == len(pod.journal.entries) == 200


async def test_large_requests_of_many_agents_are_neither_rejected_nor_held_in_memory(tmp_path):
    body = json.dumps({"model": "m", "text": "x" * 4 * 2**20}).encode()
    length = {"Content-Length": str(len(body))}
    async with serving(tmp_path) as pod:
        tracemalloc.start()
        try:
            asked = [pod.ask(pod.agent(f"task-{it}"), chunked(body), headers=length) for it in range(20)]
            await until(lambda: pod.endpoint.arrived == 20)
            assert tracemalloc.get_traced_memory()[0] < 20 * len(body) / 4
        finally:
            tracemalloc.stop()
        pod.endpoint.released.set()
        assert await asyncio.gather(*asked) == [200] * 20


async def test_large_answers_in_flight_together_are_all_stored(tmp_path):
    async with serving(tmp_path) as pod:
        pod.endpoint.opening = (b": " + b"x" * 2**16 + b"\n\n") * 100
        asked = [pod.ask(pod.agent(f"task-{it}")) for it in range(8)]
        await until(lambda: pod.endpoint.arrived == 8)
        pod.endpoint.released.set()
        await asyncio.gather(*asked)
    assert [it.size > 0 for it in pod.journal.of_kind(Turn)] == [True] * 8


@pytest.mark.parametrize(
    ("limit", "value"), [("MAX_POD_OPEN_REQUESTS", 1), ("MAX_POD_BODY_BYTES", len(SMALL))]
)
async def test_a_pods_limit_makes_a_request_wait_and_the_wait_is_journalled(
    tmp_path, monkeypatch, delay, limit, value
):
    monkeypatch.setattr(limits, limit, value)
    async with serving(tmp_path) as pod:
        asked = [pod.ask(pod.agent("first"))]
        await until(lambda: pod.endpoint.arrived)
        asked += [pod.ask(pod.agent("turn")), pod.ask(pod.agent("count"), route="messages/count_tokens")]
        await delay(pod, 2)
        await asyncio.sleep(0.1)
        assert pod.endpoint.arrived == 1
        pod.endpoint.released.set()
        assert await asyncio.gather(*asked) == [200] * 3
    waits = {it.task: it.queued for it in pod.journal.of_kind(Turn | RequestDelayed)}
    assert waits["first"] < DELAY <= min(waits["turn"], waits["count"])
    assert [it.task for it in pod.journal.of_kind(RequestDelayed)] == ["count"]


async def test_a_wait_that_outlasts_the_trial_is_journalled(tmp_path, monkeypatch, delay):
    monkeypatch.setattr(limits, "MAX_POD_OPEN_REQUESTS", 1)
    async with serving(tmp_path) as pod:
        asked = [pod.ask(pod.agent("first"))]
        await until(lambda: pod.endpoint.arrived)
        asked.append(pod.ask(pod.agent("second")))
        await delay(pod, 1)
        await pod.serving.aclose()
        ends = await asyncio.gather(*asked, return_exceptions=True)
    assert [isinstance(it, aiohttp.ClientError) for it in ends] == [True, True]
    assert [it.task for it in pod.journal.of_kind(Turn)] == ["first"]
    assert [(it.task, it.queued >= DELAY) for it in pod.journal.of_kind(RequestDelayed)] == [("second", True)]


async def test_an_agent_over_its_own_limits_waits_or_is_rejected_and_its_neighbour_is_not(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(limits, "MAX_AGENT_OPEN_REQUESTS", 2)
    monkeypatch.setattr(limits, "MAX_AGENT_CONNECTIONS", 5)
    async with serving(tmp_path) as pod:
        busy = pod.agent("busy")
        asked = [pod.ask(busy) for _ in range(8)]
        await pod.journal.until(RequestRefused, 3)
        neighbour = pod.ask(pod.agent("calm"))
        await until(lambda: pod.endpoint.arrived == 3)
        pod.endpoint.released.set()
        assert sorted(await asyncio.gather(*asked)) == [200] * 5 + [429] * 3
        assert await neighbour == 200
    assert {(it.task, it.status) for it in pod.journal.of_kind(RequestRefused)} == {("busy", 429)}


async def test_silent_connections_use_no_capacity(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_POD_OPEN_REQUESTS", 1)
    async with serving(tmp_path) as pod:
        pod.endpoint.released.set()
        url = pod.agent("a")
        silent = [await asyncio.open_connection("127.0.0.1", URL(url).port) for _ in range(140)]
        assert [await pod.ask(url), await pod.ask(url)] == [200, 200]
        for _, writer in silent:
            writer.close()


async def test_a_body_of_unknown_length_holds_only_its_own_size_and_has_the_same_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_REQUEST_BYTES", 1000)
    monkeypatch.setattr(limits, "MAX_AGENT_BODY_BYTES", 1500)
    async with serving(tmp_path) as pod:
        url = pod.agent("a")
        asked = [pod.ask(url, chunked(SMALL)) for _ in range(4)]
        await until(lambda: pod.endpoint.arrived == 4)
        assert await pod.ask(url, chunked(SMALL + b" " * 1000)) == 413
        pod.endpoint.released.set()
        assert await asyncio.gather(*asked) == [200] * 4


@pytest.mark.parametrize(
    ("options", "status"),
    [
        ({"route": "files"}, 404),
        ({"body": b'{"model": "another"}'}, 400),
        ({"headers": {f"x-{it}": "1" for it in range(100)}}, 400),
        ({"headers": {f"x-{it}": "1" * 8000 for it in range(5)}}, 431),
    ],
    ids=["route", "model", "many headers", "long headers"],
)
async def test_rejections_are_journalled_up_to_a_number_for_each_agent(
    tmp_path, monkeypatch, options, status
):
    monkeypatch.setattr(ledger, "MAX_REQUEST_EVENTS", 2)
    async with serving(tmp_path) as pod:
        for url in (pod.agent("a"), pod.agent("b")):
            assert [await pod.ask(url, **options) for _ in range(3)] == [status] * 3
    refusals = [(it.task, it.status) for it in pod.journal.of_kind(RequestRefused)]
    assert refusals == [("a", status)] * 2 + [("b", status)] * 2


async def test_a_rejection_for_a_spent_budget_is_journalled(tmp_path):
    async with serving(tmp_path) as pod:
        pod.assignment.apply(Allowance(AgentAllowance(limits=Limits(turns=0))))
        assert await pod.ask(pod.agent("a")) == 402
    assert [(it.task, it.status) for it in pod.journal.of_kind(RequestRefused)] == [("a", 402)]


def stored_sizes(folder, tasks):
    folder.mkdir()
    journal = Pod(folder).journal
    books = Ledger(journal)
    for number in range(10):
        for task in tasks:
            exchange = Exchange(b"{}", Random(number).randbytes(10_000))
            books.record(Turn(at=0, route="messages", sent=0, latency=0, task=task), exchange)
    return {task: [it.size for it in journal.of_kind(Turn) if it.task == task] for task in tasks}


def test_a_task_keeps_as_many_bodies_in_a_stream_as_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(ledger, "MAX_TASK_STORED_BYTES", 35_000)
    kept = [
        *stored_sizes(tmp_path / "alone", "a").values(),
        *stored_sizes(tmp_path / "stream", "abcdef").values(),
    ]
    assert [list(map(bool, it)) for it in kept] == [[True] * 4 + [False] * 6] * 7
    assert all(stored_sizes(tmp_path / "managed", [""])[""])


def test_bodies_never_take_more_than_half_of_the_proctors_storage(tmp_path, monkeypatch):
    monkeypatch.setenv(STORAGE_VARIABLE, "200000")
    assert 90_000 < sum(map(sum, stored_sizes(tmp_path / "stream", "abcdef").values())) < 111_000
