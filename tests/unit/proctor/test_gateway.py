"""The gateway between the official clients and a scripted endpoint."""

import asyncio
import json
import socket
import threading
from types import SimpleNamespace

import aiohttp
import anthropic
import openai
import pytest

from aos_operator.proctor.errors import InterruptedTrialError
from aos_operator.proctor.gateway import budget, probe, relay
from aos_operator.proctor.gateway.ledger import Ledger
from aos_operator.proctor.gateway.limits import MAX_TEXT_BYTES
from aos_operator.proctor.gateway.probe import Probe
from aos_operator.proctor.gateway.server import Gateway
from aos_operator.proctor.gateway.upstream import Upstream
from aos_operator.protocol.messages import AgentAllowance, Allowance, ModelSettings, TokenPrices
from aos_operator.store.exchanges import unpack
from aos_operator.stream.events import Turn
from aos_operator.stream.spend import Limits
from tests.stand_ins import timed_model
from tests.stand_ins.timed_model import CACHED, INPUT, MODEL
from tests.unit.proctor.pod import Pod
from tests.waiting import until

pytestmark = pytest.mark.anyio

KEY = "sk-the-real-key-0123456789"
PRICES = TokenPrices(input=2, cached=0.5, cache_write=3, output=10)
HELLO = [{"role": "user", "content": "hello"}]


def allowance(scope, limits):
    return Allowance(AgentAllowance(limits=limits)) if scope == "task" else Allowance(**{scope: limits})


def settings_for(endpoint, name=MODEL, path="/v1"):
    url = f"http://127.0.0.1:{endpoint.server_port}{path}"
    return ModelSettings(name, "OpenAI", url, "Authorization", PRICES, ("chat/completions", "responses"))


@pytest.fixture
async def pod(tmp_path, endpoint):
    pod, settings = Pod(tmp_path), settings_for(endpoint)
    upstream = Upstream(settings, f"\ufeff{KEY}\r\n")
    pod.budgets_used = []
    pod.gateway = Gateway(
        socket.create_server(("127.0.0.1", 0)),
        settings,
        upstream,
        Probe(settings, upstream),
        Ledger(pod.journal),
        pod.assignment,
        pod.clock,
        pod.budgets_used.append,
    )
    async with pod.gateway.serving(), aiohttp.ClientSession() as pod.http:
        with pod.gateway.access("task") as env:
            pod.url = env["AOS_MODEL_URL"]
            yield pod
    await upstream.close()


async def ask(pod, route="chat/completions", stream=False, **script):
    async with pod.http.post(
        f"{pod.url}/{route}", json={"model": MODEL, "stream": stream, "script": script}
    ) as answer:
        return answer.status, await answer.read()


async def by_chat(client, stream, script):
    answer = await client.chat.completions.create(
        model=MODEL, messages=HELLO, stream=stream, extra_body=script
    )
    if not stream:
        yield answer.choices[0].message.content
        return
    async for it in answer:
        if it.choices and it.choices[0].delta.content:
            yield it.choices[0].delta.content


async def by_responses(client, stream, script):
    answer = await client.responses.create(model=MODEL, input="hello", stream=stream, extra_body=script)
    if not stream:
        yield answer.output_text
        return
    async for it in answer:
        if it.type.endswith(".delta"):
            yield it.delta


async def by_messages(client, stream, script):
    answer = await client.messages.create(
        model=MODEL, messages=HELLO, max_tokens=99, stream=stream, extra_body=script
    )
    if not stream:
        yield answer.content[0].text
        return
    async for it in answer:
        if it.type == "content_block_delta":
            yield it.delta.text


@pytest.mark.parametrize("stream", [True, False], ids=["streamed", "whole"])
@pytest.mark.parametrize("call", [by_chat, by_responses, by_messages])
async def test_an_official_clients_turn_is_recorded_with_the_endpoints_delays_and_counts(
    pod, endpoint, call, stream
):
    if call is by_messages:
        client = anthropic.AsyncAnthropic(base_url=pod.url.removesuffix("/v1"), api_key="none")
    else:
        client = openai.AsyncOpenAI(base_url=pod.url, api_key="none")
    async with client:
        # Otherwise a stall could make all the tokens reach the gateway together.
        text, has_text = "", threading.Event()
        endpoint.after_first_token = has_text.wait if stream else None
        async for part in call(client, stream, {"script": {"first": 0.5, "gap": 0.1, "tokens": 6}}):
            text += part
            has_text.set()

    assert text == "é" * 6
    (turn,) = await pod.journal.until(Turn)
    assert (turn.task, turn.status, turn.error) == ("task", 200, "")
    assert (turn.input_tokens, turn.cached_tokens, turn.output_tokens, turn.context_tokens) == (
        INPUT,
        CACHED,
        6,
        1006,
    )
    assert turn.usd == pytest.approx((400 * 2 + 600 * 0.5 + 6 * 10) / 1e6)
    # A busy machine can only make these later, so no bound above is a number of seconds.
    if stream:
        assert 0.5 <= turn.time_to_first_token < turn.latency - 0.1
        assert 0 < 5 * turn.time_per_output_token <= turn.latency - turn.time_to_first_token + 0.01
        assert turn.latency >= 1
    else:
        assert (turn.time_to_first_token, turn.time_per_output_token) == (None, None)
        assert turn.latency >= 0.5


@pytest.mark.parametrize("route", ["chat/completions", "responses", "messages"])
async def test_bytes_pass_unchanged_and_are_stored_and_only_the_key_is_added(pod, endpoint, route):
    body = b'{ "stream":true,\n "model" : "timed", "x": "\\u00e9\xc3\xa9" }'
    headers = {"x-api-key": "none", "Authorization": "Bearer none", "anthropic-beta": "a,b"}
    async with pod.http.post(f"{pod.url}/{route}?beta=true&q=%2F", data=body, headers=headers) as answer:
        received = await answer.read()

    path, seen, sent = endpoint.last_request
    assert (path, sent, received) == (f"/v1/{route}?beta=true&q=/", body, endpoint.last_response)
    assert (seen["Authorization"], seen["x-api-key"], seen["anthropic-beta"]) == (
        f"Bearer {KEY}",
        None,
        "a,b",
    )
    ((turn, packed),) = pod.journal.entries
    assert list(unpack({turn.number: packed})) == [(1, (body, received))]


async def test_a_token_reaches_the_agent_before_the_next_exists_and_leaving_is_not_an_outage(pod):
    body = {"model": MODEL, "stream": True, "script": {"gap": 600}}
    async with pod.http.post(f"{pod.url}/messages", json=body) as answer:
        await answer.content.readuntil("é".encode())
    (turn,) = await pod.journal.until(Turn)
    assert (turn.endpoint_failed, turn.input_tokens, turn.output_tokens) == (False, INPUT, None)
    assert "the agent left" in turn.error


@pytest.mark.parametrize("route", ["chat/completions", "responses", "messages"])
async def test_missing_usage_is_absent_and_not_zero(pod, route):
    await ask(pod, route, stream=True, usage=False)
    (turn,) = await pod.journal.until(Turn)
    assert (turn.input_tokens, turn.output_tokens, turn.usd, turn.time_per_output_token) == (None,) * 4
    assert (turn.spend.turns, turn.spend.turns_without_usage) == (1, 1)

    pod.assignment.apply(Allowance(AgentAllowance(limits=Limits(nanodollars=1000))))  # but it is not free
    assert (await ask(pod))[0] == 402


async def test_tool_time_is_the_gap_between_one_agents_turns(pod):
    await ask(pod)
    await pod.journal.until(Turn)
    await asyncio.sleep(0.3)
    await ask(pod)
    first, second = await pod.journal.until(Turn, 2)
    assert first.tool_time is None
    assert second.tool_time == pytest.approx(second.sent - second.queued - first.at, abs=0.01)
    assert second.tool_time >= 0.29


@pytest.mark.parametrize(
    ("status", "endpoint_failed"),
    [(429, True), (529, True), (400, False), (307, False), (401, False), (500, False)],
)
async def test_a_rejection_passes_through_and_is_attributed_correctly(pod, status, endpoint_failed):
    assert await ask(pod, status=status) == (status, b'{"error": {"message": "Slow down"}}')
    (turn,) = await pod.journal.until(Turn)
    assert (turn.endpoint_failed, turn.error, turn.spend.turns) == (
        endpoint_failed,
        f"HTTP {status}: Slow down",
        0,
    )


async def test_a_stream_that_breaks_off_breaks_for_the_agent_too(pod):
    with pytest.raises(aiohttp.ClientPayloadError):
        await ask(pod, stream=True, break_off=True)
    assert (await pod.journal.until(Turn))[0].endpoint_failed


async def test_a_key_that_the_endpoint_quotes_reaches_neither_the_agent_nor_the_journal(pod, endpoint):
    endpoint.key = "rotated"
    status, body = await ask(pod)
    ((turn, packed),) = pod.journal.entries
    assert (status, turn.endpoint_failed) == (401, True)
    assert "Incorrect API key provided: ****" in turn.error
    assert KEY.encode() not in body + next(unpack({1: packed}))[1].response


@pytest.mark.parametrize(
    ("path", "body", "status"),
    [
        ("files", {"model": MODEL}, 404),
        ("chat/completions/%2E%2E/%2E%2E/files", {"model": MODEL}, 404),
        ("chat/completions", {"model": "a-dearer-one"}, 400),
        ("chat/completions", {"model": MODEL, "models": ["a-fallback"]}, 400),
        ("chat/completions", [], 400),
        ("responses", {"model": MODEL, "background": True}, 400),
        ("chat/completions", {"model": MODEL, "x": "x" * MAX_TEXT_BYTES}, 413),
    ],
    ids=["route", "dots", "model", "fallback", "no model", "background", "size"],
)
@pytest.mark.filterwarnings("ignore::ResourceWarning")
async def test_nothing_else_reaches_the_endpoint(pod, endpoint, path, body, status):
    async with pod.http.post(f"{pod.url}/{path}", data=json.dumps(body)) as answer:
        assert answer.status == status
    assert endpoint.last_request is None


@pytest.mark.parametrize("route", ["messages/count_tokens", "responses/input_tokens"])
async def test_token_counting_is_passed_on_and_is_no_turn(pod, endpoint, route):
    await ask(pod, route)
    assert (endpoint.last_request[0], pod.journal.entries) == (f"/v1/{route}", [])


async def test_access_ends_with_its_agent(pod):
    with pod.gateway.access("other") as env:
        pod.url = env["AOS_MODEL_URL"]
        assert (await ask(pod))[0] == 200
    assert (await ask(pod))[0] == 403


async def test_requests_wait_their_turn_within_the_allowance(pod, endpoint, results_of):
    pod.assignment.apply(Allowance(AgentAllowance(2)))
    arrived = results_of(budget.BudgetGate, "slot")
    endpoint.may_answer.clear()
    asked = asyncio.gather(*(ask(pod, first=0.05) for _ in range(6)))
    await until(lambda: len(arrived) == 6 and endpoint.at_once >= 2)
    await asyncio.sleep(0.3)
    endpoint.may_answer.set()
    await asked
    assert (endpoint.count, endpoint.most_at_once) == (6, 2)
    assert max(turn.queued for turn in await pod.journal.until(Turn, 6)) > 0.3


@pytest.mark.parametrize("scope", ["task", "trial"])
@pytest.mark.parametrize(
    ("limits", "part"),
    [(Limits(turns=2), "turns"), (Limits(tokens=2010), "tokens"), (Limits(nanodollars=2_000_000), "usd")],
)
async def test_the_request_after_a_budget_is_used_up_is_rejected(pod, scope, limits, part):
    pod.assignment.apply(allowance(scope, limits))
    assert [(await ask(pod, status=status))[0] for status in (200, 429, 200)] == [200, 429, 200]
    assert pod.budgets_used == []
    assert (await ask(pod))[0] == 402
    assert [it.message for it in pod.budgets_used] == [f"budget.per{scope.title()}.{part} was used up"]


async def test_each_task_has_its_own_budget_and_request_slots(pod, endpoint):
    pod.assignment.apply(Allowance(AgentAllowance(1, Limits(turns=2))))
    with pod.gateway.access("neighbour") as env:
        neighbour = SimpleNamespace(http=pod.http, url=env["AOS_MODEL_URL"])
        endpoint.may_answer.clear()
        asked = asyncio.gather(*(ask(it, first=0.2) for it in (pod, neighbour) for _ in range(3)))
        await until(lambda: endpoint.at_once >= 2)
        endpoint.may_answer.set()
        answers = await asked
    assert sorted(status for status, _ in answers) == [200] * 4 + [402] * 2
    assert (sorted(it.task for it in pod.budgets_used), endpoint.most_at_once) == (["neighbour", "task"], 2)


@pytest.mark.parametrize(
    ("next_slice", "status"),
    [(Allowance(run=Limits(nanodollars=10**9)), 200), (Allowance(is_run_used_up=True), 402), (None, 402)],
)
async def test_a_pod_that_has_spent_its_slice_waits_for_the_next(pod, monkeypatch, next_slice, status):
    monkeypatch.setattr(budget, "MAX_SLICE_WAIT_SECONDS", 60 if next_slice else 0.1)
    pod.assignment.apply(Allowance(run=Limits(nanodollars=1)))
    assert (await ask(pod))[0] == 200
    if next_slice:
        asyncio.get_running_loop().call_later(0.1, pod.assignment.apply, next_slice)
    assert (await ask(pod))[0] == status
    assert [it.scope for it in pod.budgets_used] == ["usd"] * (status == 402)


@pytest.mark.parametrize("scope", ["task", "trial"])
async def test_parallel_requests_cannot_pass_the_turn_budget(pod, endpoint, scope):
    pod.assignment.apply(allowance(scope, Limits(turns=3)))
    await asyncio.gather(*(ask(pod, first=0.2) for _ in range(8)))
    assert endpoint.count == 3


@pytest.mark.parametrize(
    ("key", "changes", "words"),
    [
        ("sk-a-wrong-key-0123456789", {}, r"HTTP 401: Incorrect API key provided: \*+$"),
        (KEY, {"name": "timid"}, "HTTP 404: the scripted model: it answers only to the name timed"),
        (KEY, {"path": ""}, "HTTP 404: no route /chat/completions"),
    ],
)
async def test_the_probe_gives_the_endpoints_own_message(endpoint, key, changes, words):
    settings = settings_for(endpoint, **changes)
    upstream = Upstream(settings, key)
    with pytest.raises(InterruptedTrialError, match=words) as refusal:
        await Probe(settings, upstream).require_healthy()
    await upstream.close()
    assert refusal.value.cause == "ModelRefused"


async def test_an_endpoint_must_demand_its_key(endpoint):
    await probe.require_key_is_demanded(settings_for(endpoint))
    endpoint.key = ""
    with pytest.raises(InterruptedTrialError, match=r"answers without a key.*remove its keySecretRef"):
        await probe.require_key_is_demanded(settings_for(endpoint))


@pytest.mark.parametrize("has_hung", [True, False], ids=["hung", "thinking"])
async def test_an_agent_that_leaves_a_silent_endpoint_is_excused_only_if_it_had_hung(
    pod, monkeypatch, results_of, has_hung
):
    monkeypatch.setattr(relay, "PROBE_AFTER_SILENCE_SECONDS", 0.1)
    monkeypatch.setattr(probe, "RESPONSE_TIMEOUT_SECONDS", 0.1 if has_hung else 30)
    monkeypatch.setitem(timed_model.DEFAULTS, "first", 600 if has_hung else 0)
    monkeypatch.setattr(probe, "_MIN_INTERVAL_SECONDS", 0.1)
    probed = results_of(Probe, "check")
    asking = asyncio.create_task(ask(pod, first=600))
    await until(lambda: probed)
    assert asking.cancel()
    assert (await pod.journal.until(Turn))[0].endpoint_failed == has_hung
