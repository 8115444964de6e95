"""Token counts in each provider's format. The numbers are made up."""

import pytest

from aos_operator.proctor.gateway.meter import Meter
from aos_operator.protocol.messages import TokenPrices
from tests.stand_ins.canned_model import streamed, whole

PRICES = TokenPrices(input=2e6, cached=1e6, cache_write=3e6, output=10e6)
CHAT, RESPONSES, MESSAGES = "chat/completions", "responses", "messages"
TEXT = {"choices": [{"delta": {"content": "yes"}}]}
STOP = {"delta": {}, "finish_reason": "stop"}


def measure(route, reply):
    meter = Meter(route, sent=0, request_bytes=400)
    meter.begin(reply.status, reply.content_type)
    for chunk in reply.chunks:
        meter.feed(chunk, 1)
    meter.end_of_body()
    return meter.turn(1, PRICES)


def counts(tokens_in=800, tokens_out=50, **more):
    return {"prompt_tokens": tokens_in, "completion_tokens": tokens_out, **more}


def chat(usage, content="yes"):
    return CHAT, whole({"choices": [{"message": {"content": content}}], "usage": usage})


def chat_stream(*usages):
    return CHAT, streamed(
        TEXT, {"choices": [STOP]}, *({"choices": [], "usage": it} for it in usages), "[DONE]"
    )


def responses(**usage):
    response = {"output": [{"type": "message"}], "usage": {"input_tokens": 800, "output_tokens": 50} | usage}
    return RESPONSES, streamed({"type": "response.completed", "response": response})


def messages(start, end):
    return MESSAGES, streamed(
        {"type": "message_start", "message": {"usage": start}},
        {"type": "content_block_delta", "delta": {"text": "yes"}},
        {"type": "message_delta", "usage": {"output_tokens": 50} | end},
        {"type": "message_stop"},
    )


CACHED, REASONING = {"cached_tokens": 600}, {"reasoning_tokens": 30}
READ = {"input_tokens": 200, "cache_read_input_tokens": 600}
OPENAI = counts(total_tokens=850, prompt_tokens_details=CACHED, completion_tokens_details=REASONING)
TIMINGS = {"cache_n": 600, "prompt_n": 200, "predicted_n": 50}

# Each of these means 800 tokens in, of which 600 were cached, and 50 out.
SAME_TURN = {
    "openai chat": chat(OPENAI),
    "openai responses": responses(
        total_tokens=850, input_tokens_details=CACHED, output_tokens_details=REASONING
    ),
    "azure": (
        CHAT,
        streamed({"choices": [], "prompt_filter_results": []}, {"choices": [STOP], "usage": OPENAI}),
    ),
    "openrouter": chat_stream(OPENAI | {"cost": 0.5, "is_byok": False}),
    "anthropic": messages(READ | {"output_tokens": 1}, READ),
    "anthropic whole": (MESSAGES, whole({"content": [{}], "usage": READ | {"output_tokens": 50}})),
    "moonshot": chat(counts(**CACHED)),
    "moonshot stream": (CHAT, streamed(TEXT, {"choices": [STOP | {"usage": counts(**CACHED)}]}, "[DONE]")),
    "deepseek": chat(counts(prompt_cache_hit_tokens=600, prompt_cache_miss_tokens=200)),
    "xai": chat(OPENAI | {"completion_tokens": 20}),
    "xai brief reasoning": chat(
        OPENAI | {"completion_tokens": 45, "completion_tokens_details": {"reasoning_tokens": 5}}
    ),
    "litellm": chat(counts(cache_read_input_tokens=600)),
    "litellm messages": messages({"input_tokens": 0, "output_tokens": 0}, READ),
    "vllm running counts": chat_stream(counts(800, 0), counts(800, 20), counts(prompt_tokens_details=CACHED)),
    "llama.cpp chat": (CHAT, streamed(TEXT, {"choices": [], "usage": OPENAI, "timings": TIMINGS}, "[DONE]")),
    "llama.cpp unasked": (CHAT, streamed(TEXT, {"choices": [STOP], "timings": TIMINGS}, "[DONE]")),
    "llama.cpp responses": responses(total_tokens=850, input_tokens_details=CACHED),
    "llama.cpp messages": messages(READ | {"output_tokens": 0}, {}),
    "cache told late": messages({"input_tokens": 800}, READ),
    "zeros after the counts": chat_stream(OPENAI, counts(0, 0, prompt_tokens_details={"cached_tokens": 0})),
    "zeros in the last event": messages(READ, {"input_tokens": 0, "cache_read_input_tokens": 0}),
}


@pytest.mark.parametrize("name", SAME_TURN)
def test_each_providers_usage_is_read(name):
    turn = measure(*SAME_TURN[name])
    assert (turn.input_tokens, turn.cached_tokens, turn.output_tokens) == (800, 600, 50)
    assert (turn.usd, turn.estimated_tokens, turn.error) == (400 + 600 + 500, 0, "")


@pytest.mark.parametrize(
    "written",
    [
        {"cache_creation_input_tokens": 100},
        {"prompt_tokens_details": {"cache_creation_tokens": 100}},
        {"prompt_tokens_details": {"created_cache_tokens": 100}},
    ],
)
def test_litellms_and_vllms_cache_writes_have_their_own_price(written):
    assert measure(*chat(counts(**written))).usd == 1400 + 300 + 500


def test_anthropics_compaction_is_charged_but_is_not_context():
    iterations = [
        {"type": "compaction", "input_tokens": 5000, "output_tokens": 300},
        {"type": "message", "output_tokens": 50} | READ,
    ]
    turn = measure(*messages(READ, {"iterations": iterations}))
    assert (turn.input_tokens, turn.output_tokens, turn.context_tokens) == (5800, 350, 850)


@pytest.mark.parametrize(
    ("exchange", "plausible", "least_charged"),
    [
        (chat(counts(0, 0)), (None, None), 101),
        (chat(counts(0, 0), content=""), (None, None), 101),
        (chat(counts(800, 0)), (800, None), 801),
        (responses(output_tokens=0), (800, None), 801),
        (messages({"input_tokens": 0}, {}), (None, 50), 150),
        (chat_stream(counts(), counts(800, 7)), (800, None), 850),
        (messages({"input_tokens": 800}, {"input_tokens": 3}), (None, 50), 850),
        (chat(counts(200, prompt_tokens_details=CACHED)), (None, 50), 250),
        (chat_stream(), (None, None), 101),
    ],
)
def test_a_count_that_cannot_be_true_gives_way_to_the_estimate(exchange, plausible, least_charged):
    turn = measure(*exchange)
    assert (turn.input_tokens, turn.output_tokens) == plausible
    assert turn.spend.turns_without_usage == 1
    assert turn.spend.charged_tokens >= least_charged


def test_an_empty_answer_can_have_no_output_tokens():
    turn = measure(*chat(counts(800, 0), content=""))
    assert (turn.output_tokens, turn.spend.turns_without_usage) == (0, 0)


def test_output_before_the_requests_own_error_is_charged():
    turn = measure(CHAT, streamed(TEXT, {"error": {"code": "content_filter", "message": "no"}}))
    assert (turn.is_answered, turn.estimated_tokens) == (False, 102)
