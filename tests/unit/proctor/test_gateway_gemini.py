"""The gateway between Google's client and a scripted endpoint, or prepared replies in Google's formats."""

import json
from contextlib import asynccontextmanager

import pytest
from google import genai
from google.genai import errors, types
from hypothesis import given
from hypothesis import strategies as st

from aos_operator.api.endpoint import ServedModel
from aos_operator.outbound.parsing import ObjectSplitter
from aos_operator.proctor.errors import InterruptedTrialError
from aos_operator.proctor.gateway.probe import require_key_is_demanded
from aos_operator.protocol.messages import TokenPrices
from aos_operator.store.exchanges import unpack
from aos_operator.stream.events import Turn
from aos_operator.trajectory.atif import Origin, Trajectory
from aos_operator.trajectory.messages import Image, parse_request
from tests.stand_ins.canned_model import Reply, streamed, whole
from tests.stand_ins.timed_model import CACHED, INPUT, MODEL
from tests.unit.proctor.gateway_pod import KEY, ask, gateway_pod

pytestmark = [pytest.mark.anyio, pytest.mark.filterwarnings("ignore:Inheritance class:DeprecationWarning")]

PRICES = TokenPrices(input=2, cached=0.5, cache_write=3, output=10, tool_call=0.014)
GEMINI = {"api": "Gemini", "key_header": "x-goog-api-key", "probe_routes": ("generateContent",)}
WHOLE, STREAM = (f"v1beta/models/{MODEL}:{it}" for it in ("generateContent", "streamGenerateContent"))
AGENTS_KEY = "the-agents-own-key"


@pytest.fixture
async def pod(tmp_path, endpoint):
    url = f"http://127.0.0.1:{endpoint.server_port}/v1beta"
    async with gateway_pod(tmp_path, PRICES, MODEL, url=url, **GEMINI) as pod:
        yield pod


@pytest.fixture
async def canned(tmp_path):
    async with gateway_pod(tmp_path, PRICES, MODEL, allows_provider_tools=True, **GEMINI) as pod:
        yield pod


@asynccontextmanager
async def models(pod, **script):
    options = types.HttpOptions(base_url=pod.url, extra_body={"script": script})
    async with genai.Client(api_key=AGENTS_KEY, http_options=options, vertexai=False).aio as client:
        yield client.models


async def turn_for(pod, reply, route=WHOLE):
    pod.model.reply = reply
    await ask(pod, route, model=MODEL)
    return (await pod.journal.until(Turn))[-1]


def chunk(*parts, stop=False, usage=None, **candidate):
    candidate |= {"content": {"role": "model", "parts": parts}} | ({"finishReason": "STOP"} if stop else {})
    counts = {f"{name}TokenCount": count for name, count in (usage or {}).items()}
    return {"candidates": [candidate], "usageMetadata": counts}


@pytest.mark.parametrize("stream", [True, False], ids=["streamed", "whole"])
async def test_the_official_clients_turn_is_metered_as_the_client_sees_it(pod, endpoint, stream):
    async with models(pod, first=0.3, gap=0.05, tokens=6) as client:
        if stream:
            parts = [it async for it in await client.generate_content_stream(model=MODEL, contents="hello")]
        else:
            parts = [await client.generate_content(model=MODEL, contents="hello")]
    assert "".join(it.text for it in parts) == "é" * 6
    (turn,), usage = await pod.journal.until(Turn), parts[-1].usage_metadata
    seen = (usage.prompt_token_count, usage.cached_content_token_count, usage.candidates_token_count)
    assert (turn.input_tokens, turn.cached_tokens, turn.output_tokens) == seen == (INPUT, CACHED, 6)
    assert (turn.error, turn.usd) == ("", pytest.approx((400 * 2 + 600 * 0.5 + 6 * 10) / 1e6))
    assert turn.latency >= 0.55
    assert turn.time_to_first_token >= 0.3 if stream else turn.time_to_first_token is None
    assert endpoint.last_request[0] == (f"/{STREAM}?alt=sse" if stream else f"/{WHOLE}")


async def test_a_stream_that_is_one_array_is_timed_too(pod, endpoint):
    status, body = await ask(pod, STREAM, model=MODEL, script={"first": 0.2, "gap": 0.05})
    (turn,) = await pod.journal.until(Turn)
    assert (status, len(json.loads(body)), body) == (200, 6, endpoint.last_response)
    assert (turn.error, turn.output_tokens) == ("", 5)
    assert 0.2 <= turn.time_to_first_token <= turn.latency


async def test_counting_and_listing_are_passed_on_and_are_no_turns(pod, endpoint):
    async with models(pod) as client:
        assert (await client.count_tokens(model=MODEL, contents="hello")).total_tokens == INPUT
        await client.list(config={"page_size": 7})
        assert endpoint.last_request[0] == "/v1beta/models?pageSize=7"
        await client.get(model=MODEL)
    assert (endpoint.last_request[0], pod.journal.entries) == (f"/v1beta/models/{MODEL}", [])


async def test_only_the_runs_key_goes_upstream_and_no_key_is_stored(pod, endpoint):
    headers = {"x-goog-api-key": AGENTS_KEY, "X-Goog-User-Project": "other", "X-Goog-FieldMask": "candidates"}
    url = f"{pod.url}/{STREAM}?key={AGENTS_KEY}&alt=sse&fields=candidates&access_token={AGENTS_KEY}"
    async with pod.http.post(url, json={}, headers=headers) as answer:
        await answer.read()
    path, seen, _ = endpoint.last_request
    assert (path, [seen.get_all(it) for it in headers]) == (f"/{STREAM}?alt=sse", [[KEY], None, None])

    endpoint.key = "rotated"
    _, quoted = await ask(pod, WHOLE, model=MODEL)
    stored = list(unpack({turn.number: packed for turn, packed in pod.journal.entries}))
    assert b"provided: ****" in quoted
    assert not any(it in repr((stored, pod.journal.entries)) for it in (KEY, AGENTS_KEY))


FILE = {"fileData": {"fileUri": "https://example.invalid/a.pdf"}}


@pytest.mark.parametrize(
    ("path", "body", "words"),
    [
        ("v1beta/models/dearer:generateContent", {}, "measures the model timed alone"),
        (f"v1beta/models/dearer/%2E%2E/{MODEL}%2F:generateContent", {}, "alone"),
        (WHOLE, {"model": "models/dearer"}, "alone"),
        (f"models/{MODEL}:countTokens", {"generate_content_request": {"model": "models/dearer"}}, "alone"),
        (f"v1beta/models/{MODEL}:batchGenerateContent", {}, "only POST to models/NAME:generateContent"),
        ("v1beta/cachedContents", {}, "only POST"),
        ("v1beta/chat/completions", {"model": MODEL}, "only POST"),
        (WHOLE, [], "must be uncompressed JSON"),
        (WHOLE, {"tools": [{"functionDeclarations": [], "googleSearch": {}}]}, "the tool googleSearch is"),
        (WHOLE, {"tools": {"url_context": {}}}, "the tool url_context is"),
        (WHOLE, {"tools": [[{"notYetInvented": {}}]]}, "the tool notYetInvented is"),
        (WHOLE, '{"tools": [{"googleSearch": {}}], "tools": []}', "the same key twice"),
        (WHOLE, {"cachedContent": "cachedContents/1"}, "cachedContent"),
        (WHOLE, {"contents": [{"parts": [FILE]}]}, "given by URL"),
        (WHOLE, {"system_instruction": {"parts": {"file_data": {}}}}, "given by URL"),
        (WHOLE, {"contents": [{"parts": [{"functionResponse": {"parts": [FILE]}}]}]}, "given by URL"),
        (f"models/{MODEL}:countTokens", {"generateContentRequest": {"contents": {"parts": FILE}}}, "by URL"),
    ],
)
async def test_nothing_else_reaches_the_endpoint(pod, endpoint, path, body, words):
    async with pod.http.post(
        f"{pod.url}/{path}", data=body if isinstance(body, str) else json.dumps(body)
    ) as it:
        assert words in (await it.json())["error"]["message"]
    assert endpoint.last_request is None


async def test_the_official_client_shows_a_refusal_and_its_own_tools_pass(pod):
    def read(path: str, fileData: str) -> str:  # noqa: N803
        """Reads, a file."""

    result = types.Part.from_function_response(name="read", response=FILE | {"tools": [{"a,b": 1}]})
    image = types.Part.from_bytes(data=b"\xff\xff", mime_type="image/png")
    async with models(pod) as client:
        await client.generate_content(model=MODEL, contents=[result, image], config={"tools": [read]})
        with pytest.raises(errors.ClientError, match="this task has no internet access"):
            await client.generate_content(
                model=MODEL, contents="a", config={"tools": [{"google_search": {}}]}
            )
    assert [it.status for it, _ in pod.journal.entries] == [200, 400]


USAGE = {"prompt": 1000, "cachedContent": 600, "candidates": 20, "thoughts": 30}
SEARCHED = {"groundingMetadata": {"webSearchQueries": ["a", "b", "a", ""]}}


@pytest.mark.parametrize(
    ("usage", "candidate", "expected", "fee"),
    [
        ({"total": 1050}, {}, (1000, 50, 1050), 0),
        ({"total": 1050, "candidates": 50}, {}, (1000, 50, 1050), 0),
        (
            {"toolUsePrompt": 5000, "total": 6050},
            {"urlContextMetadata": {"urlMetadata": [{}]}},
            (6000, 50, 1050),
            0,
        ),
        ({"toolUsePrompt": 5000, "total": 6050}, SEARCHED, (1000, 50, 1050), 2 * 0.014),
    ],
    ids=["thoughts", "thoughts in the answer's count", "a page's tokens", "searches"],
)
async def test_usage_is_priced_as_google_bills_it(canned, usage, candidate, expected, fee):
    events = (
        chunk({"text": "Hm.", "thought": True}, usage={"prompt": 1200}),
        chunk({"text": "Yes"}, **candidate),
        chunk({"text": "."}, stop=True, usage=USAGE | usage),
    )
    turn = await turn_for(canned, streamed(*events), f"{STREAM}?alt=sse")
    assert (turn.input_tokens, turn.output_tokens, turn.context_tokens) == expected
    assert turn.usd == pytest.approx(((expected[0] - 600) * 2 + 600 * 0.5 + 50 * 10) / 1e6 + fee)


def error(code, status, message="No.", **detail):
    return {"error": {"code": code, "message": message, "status": status, "details": [detail]}}


def over_quota(quota):
    return error(
        429, "RESOURCE_EXHAUSTED", "Check your plan and billing details.", violations=[{"quotaId": quota}]
    )


BAD_KEY = error(400, "INVALID_ARGUMENT", "API key not valid.", reason="API_KEY_INVALID")


@pytest.mark.parametrize("form", ["whole", "array", "mid-stream"])
@pytest.mark.parametrize(
    ("body", "whose"),
    [
        (over_quota("GenerateRequestsPerMinutePerProjectPerModel"), "endpoint"),
        (over_quota("GenerateRequestsPerDayPerProjectPerModel-FreeTier"), "credit"),
        (error(429, "RESOURCE_EXHAUSTED", "Your prepayment credits are depleted."), "credit"),
        (error(429, "RESOURCE_EXHAUSTED", "Your project has exceeded its monthly spending cap."), "credit"),
        (error(503, "UNAVAILABLE", "The model is overloaded."), "endpoint"),
        (error(500, "INTERNAL"), "endpoint"),
        (BAD_KEY, "endpoint"),
        (error(400, "INVALID_ARGUMENT", "The input token count exceeds the maximum."), "agent"),
        ({"promptFeedback": {"blockReason": "PROHIBITED_CONTENT"}}, "agent"),
    ],
)
async def test_an_error_is_attributed(canned, body, whose, form):
    status, text = body.get("error", {}).get("code", 200), json.dumps(body, indent=2).encode()
    canned.model.probe_reply = whole(BAD_KEY, 400) if body is BAD_KEY else canned.model.probe_reply
    reply, route = {
        "whole": (whole(body, status), WHOLE),
        "array": (whole([body], status), STREAM),
        "mid-stream": (
            Reply(200, "text/event-stream", [*streamed(chunk({"text": "a"})).chunks, text]),
            STREAM,
        ),
    }[form]
    turn = await turn_for(canned, reply, route)
    assert (turn.endpoint_failed, turn.out_of_credit) == (whose != "agent", whose == "credit")
    assert body.get("error", {}).get("message", "blocked the prompt") in turn.error


async def test_a_stream_without_its_last_event_is_the_endpoints_fault(canned):
    assert (await turn_for(canned, streamed(chunk({"text": "a"})), STREAM)).endpoint_failed


async def test_the_probe_and_the_key_check_speak_gemini(pod, endpoint):
    await pod.probe.require_healthy()
    await require_key_is_demanded(pod.model_settings)
    endpoint.key = ""
    with pytest.raises(InterruptedTrialError, match="answers without a key"):
        await require_key_is_demanded(pod.model_settings)
    with pytest.raises(InterruptedTrialError, match=f"{WHOLE} answered HTTP 401"):
        await pod.probe.require_healthy()


@pytest.mark.parametrize(
    ("url", "routes_url"),
    [
        ("https://v1.a/", "https://v1.a/v1beta"),
        ("https://a/v1", "https://a/v1"),
        ("http://a/b", "http://a/b/v1beta"),
    ],
)
def test_a_url_without_a_version_gets_one(url, routes_url):
    assert ServedModel(name="m", api="Gemini", url=url).routes_url == routes_url


@given(st.lists(st.dictionaries(st.text('{}"\\a'), st.text('{}"\\é,]') | st.just({}))), st.integers(1, 9))
def test_objects_are_found_however_the_stream_is_cut(objects, size):
    content, splitter = json.dumps(objects).encode(), ObjectSplitter()
    pieces = (content[at : at + size] for at in range(0, len(content), size))
    assert [json.loads(it) for piece in pieces for it in splitter.feed(piece)] == objects


async def test_a_trajectory_has_thoughts_images_and_results_of_calls_without_ids(canned):
    calls = [{"functionCall": {"name": "look", "args": {"at": it}}} for it in "ab"]
    canned.model.reply = streamed(
        chunk({"text": "Hm.", "thought": True}), chunk({"text": "So:"}, *calls, stop=True)
    )
    results = [types.Part.from_function_response(name="look", response={"output": it}) for it in "AB"]
    image = types.Part.from_bytes(data=b"\xff\xff\xfe", mime_type="image/png")
    history = [types.UserContent("Look."), types.ModelContent(calls), types.UserContent([*results, image])]
    async with models(canned) as client:
        for contents in (history[:1], history):
            config = {"system_instruction": "Be brief."}
            async for _ in await client.generate_content_stream(
                model=MODEL, contents=contents, config=config
            ):
                pass
    turns, trajectory = await canned.journal.until(Turn, 2), Trajectory(Origin("a", "", MODEL, None))
    exchanges = dict(unpack({turn.number: packed for turn, packed in canned.journal.entries}))
    for turn in turns:
        trajectory.add(turn, exchanges[turn.number])
    steps = trajectory.document("s")["steps"]
    assert [it["message"] for it in steps] == ["Be brief.", "Look.", "So:", "[image]", "So:"]
    assert steps[2]["reasoning_content"] == "Hm."
    answers = {it["source_call_id"]: it["content"] for it in steps[2]["observation"]["results"]}
    assert [(it["arguments"]["at"], answers[it["tool_call_id"]]) for it in steps[2]["tool_calls"]] == [
        ("a", "A"),
        ("b", "B"),
    ]
    assert parse_request(exchanges[2].request)[-1].images == (Image("image/png", "///+"),)
