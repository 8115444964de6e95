import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aos_operator.outbound.parsing import EventSplitter
from aos_operator.proctor.gateway.meter import Meter
from aos_operator.proctor.gateway.response_parsers import PARSERS
from aos_operator.proctor.run.set_up import parse_version
from aos_operator.protocol.messages import TokenPrices
from aos_operator.scripted.apis.common import server_sent_event as event
from tests.stand_ins.timed_model import MODEL, respond


def measure(route, timed_events, prices=None):
    meter = Meter(route, sent=10, request_bytes=400)
    meter.begin(200, "text/event-stream")
    for at, data in timed_events:
        meter.feed(event(data), at)
    return meter.turn(timed_events[-1][0], prices)


@pytest.mark.parametrize("route", ["chat/completions", "responses", "messages", "streamGenerateContent"])
def test_timings_are_exact(route):
    request = {"model": MODEL, "stream": True, "script": {"first": 2, "gap": 0.25, "tokens": 5}}
    response, meter = respond(route, request), Meter(route, sent=10, request_bytes=400)
    meter.begin(200, response.content_type)
    for due, piece in response.pieces:
        meter.feed(piece, 10 + due)
    meter.end_of_body()
    turn = meter.turn(10 + response.pieces[-1][0], None)
    assert (turn.time_to_first_token, turn.time_per_output_token, turn.latency, turn.usd) == (
        2,
        0.25,
        3,
        None,
    )


@pytest.mark.parametrize(
    ("route", "first"),
    [
        ("chat/completions", {"choices": [{"delta": {"tool_calls": [{"index": 0}]}}]}),
        ("chat/completions", {"choices": [{"delta": {"reasoning_content": "hm"}}]}),
        (
            "responses",
            {"type": "response.output_item.added", "item": {"type": "function_call", "name": "sh"}},
        ),
        ("responses", {"type": "response.output_item.added", "item": {"type": "local_shell_call"}}),
        ("messages", {"type": "content_block_start", "content_block": {"type": "tool_use", "name": "sh"}}),
        ("messages", {"type": "content_block_delta", "delta": {"thinking": "hm"}}),
    ],
)
def test_a_tool_call_or_reasoning_is_a_first_token_too(route, first):
    assert (
        measure(route, [(11, {"type": "ping"}), (12, first), (13, {"type": "ping"})]).time_to_first_token == 2
    )


def test_summarised_reasoning_does_not_make_streaming_look_faster():
    usage = {"input_tokens": 1, "output_tokens": 111, "output_tokens_details": {"reasoning_tokens": 100}}
    events = [
        (15, {"type": "response.reasoning_summary_text.delta", "delta": "hm"}),
        (20, {"type": "response.output_text.delta", "delta": "a"}),
        (21, {"type": "response.completed", "response": {"usage": usage}}),
    ]
    assert measure("responses", events).time_per_output_token == 0.1


def test_nor_does_anthropics_summarised_thinking():
    usage = {"output_tokens": 111, "output_tokens_details": {"thinking_tokens": 100}}
    events = [
        (15, {"type": "content_block_delta", "delta": {"thinking": "hm"}}),
        (20, {"type": "content_block_delta", "delta": {"text": "a"}}),
        (21, {"type": "message_delta", "usage": usage}),
        (21, {"type": "message_stop"}),
    ]
    assert measure("messages", events).time_per_output_token == 0.1


def test_anthropics_cache_reads_and_writes_are_input_at_their_own_prices():
    usage = {
        "input_tokens": 10,
        "cache_read_input_tokens": 200,
        "cache_creation_input_tokens": 3000,
        "output_tokens": 1,
    }
    events = [
        (11, {"type": "message_start", "message": {"usage": usage}}),
        (12, {"type": "message_delta", "usage": {"input_tokens": 10, "output_tokens": 7}}),
    ]
    turn = measure("messages", events, TokenPrices(input=1e6, cached=2e6, cache_write=3e6, output=4e6))
    assert (turn.input_tokens, turn.output_tokens, turn.usd) == (3210, 7, 10 + 400 + 9000 + 28)


@pytest.mark.parametrize(("route", "field"), [("chat/completions", "prompt"), ("responses", "input")])
def test_openais_cache_writes_are_part_of_its_input_at_their_own_price(route, field):
    details = {"cached_tokens": 200, "cache_write_tokens": 3000}
    usage = {f"{field}_tokens": 3210, f"{field}_tokens_details": details}
    prices = TokenPrices(input=1e6, cached=2e6, cache_write=3e6, output=4e6)
    turn = measure(route, [(11, {"usage": usage})], prices)
    assert (turn.input_tokens, turn.cache_write_tokens, turn.usd) == (3210, 3000, 10 + 400 + 9000)


@pytest.mark.parametrize(
    ("route", "error", "endpoint_failed"),
    [
        ("chat/completions", {"error": {"type": "server_error", "code": None, "message": "no"}}, True),
        (
            "responses",
            {
                "type": "response.failed",
                "response": {"error": {"code": "rate_limit_exceeded", "message": "no"}},
            },
            True,
        ),
        ("responses", {"type": "error", "code": "context_length_exceeded", "message": "no"}, False),
        ("messages", {"type": "error", "error": {"type": "overloaded_error", "message": "no"}}, True),
        ("messages", {"type": "error", "error": {"type": "invalid_request_error", "message": "no"}}, False),
    ],
)
def test_an_error_inside_a_stream_is_blamed_by_its_code(route, error, endpoint_failed):
    turn = measure(route, [(11, error)])
    assert turn.error.endswith(": no")
    assert turn.endpoint_failed == endpoint_failed


@pytest.mark.parametrize("error", [None, {"code": "server_error", "message": "no"}])
def test_a_response_that_is_not_streamed_can_fail_with_status_200(error):
    meter = Meter("responses", sent=0, request_bytes=400)
    meter.begin(200, "application/json")
    meter.feed(json.dumps({"object": "response", "error": error}).encode(), 1)
    meter.end_of_body()
    turn = meter.turn(1, None)
    assert (turn.error, turn.endpoint_failed) == (("server_error: no", True) if error else ("", False))


@pytest.mark.parametrize(("finish_reason", "endpoint_failed"), [(None, True), ("stop", False)])
def test_a_stream_that_closes_before_the_model_has_stopped_is_broken(finish_reason, endpoint_failed):
    meter = Meter("chat/completions", sent=0, request_bytes=400)
    meter.begin(200, "text/event-stream")
    meter.feed(
        event({"choices": [{"delta": {"content": "a"}, "finish_reason": finish_reason}]}),
        1,
    )
    meter.end_of_body()
    turn = meter.turn(1, None)
    assert (turn.endpoint_failed, turn.estimated_tokens) == (endpoint_failed, 0 if endpoint_failed else 101)


KEYS = st.sampled_from(
    ["usage", "choices", "delta", "type", "error", "message", "response", "input_tokens", "item"]
)
ANY_JSON = st.recursive(
    st.none() | st.integers() | st.text(max_size=3),
    lambda it: st.lists(it) | st.dictionaries(KEYS, it),
    max_leaves=8,
)


@given(st.sampled_from(list(PARSERS)), ANY_JSON)
def test_no_answer_can_crash_the_meter(route, body):
    meter = Meter(route, sent=0, request_bytes=400)
    meter.begin(200, "application/json")
    meter.feed(json.dumps(body).encode(), 1)
    meter.end_of_body()
    assert meter.turn(1, TokenPrices(1, 1, 1, 1)).spend.usd >= 0


@given(
    st.lists(st.lists(st.text("ab:é ", max_size=4), min_size=1, max_size=3), max_size=4),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.data(),
)
def test_events_are_found_wherever_the_stream_is_cut(events, line_end, data):
    lines = [
        line for parts in events for line in (": ping", "event: x", *(f"data: {part}" for part in parts), "")
    ]
    stream, splitter, found = "".join(line + line_end for line in lines).encode(), EventSplitter(), []
    while stream:
        cut = data.draw(st.integers(1, 12))
        found += splitter.feed(stream[:cut])
        stream = stream[cut:]
    assert found == ["\n".join(parts).encode() for parts in events]


@pytest.mark.parametrize(
    ("printed", "version"),
    [
        (b"2.1.358 (Claude Code)\n", "2.1.358"),
        (b"warning: node 22.1.0\ncodex-cli 0.17.3-alpha.2\n", "0.17.3-alpha.2"),
        (b"", ""),
    ],
)
def test_an_agents_version_is_found_in_what_it_prints(printed, version):
    assert parse_version(printed) == version
