"""Tools that the provider runs: which requests are refused, and how allowed calls are counted."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from aos_operator.proctor.gateway.limits import MAX_COMMAS
from aos_operator.proctor.gateway.provider_tools import count_automatic_calls, rejection_reason
from aos_operator.protocol.messages import AgentAllowance, Allowance, ModelSettings, TokenPrices
from aos_operator.stream.spend import Limits
from tests.stand_ins.canned_model import OK, streamed, whole
from tests.unit.proctor.gateway_pod import ask, gateway_pod, turn_for

CLOSED = ModelSettings("m", "OpenAI", "http://model/v1", "Authorization", None, ())
UNPRICED = replace(CLOSED, has_internet=True)
ALLOWED = replace(UNPRICED, allows_provider_tools=True)
FREE_TOKENS = TokenPrices(0, 0, 0, 0, tool_call=0.25)
URL = "https://answers.example/1"


def reason(request, settings):
    return rejection_reason(json.dumps({"model": "m"} | request).encode(), settings)


def tools(*kinds, **fields):
    return {"tools": [{"type": kind, **fields} for kind in kinds]}


def conversation_of(*blocks):
    return {"messages": [{"role": "user", "content": ["look", *blocks]}]}


@pytest.mark.parametrize(
    ("request_", "name"),
    [
        (tools("function", "web_search_20250305"), "web_search_20250305"),
        *((tools(it), it) for it in ("web_fetch_20260209", "code_execution_20250825", "web_search", "mcp")),
        *((tools(it), it) for it in ("x_search", "openrouter:web_search", "builtin_function", "yet_unknown")),
        (tools("shell", environment={"type": "container_auto"}), "shell"),
        (tools("namespace", **tools("code_interpreter")), "code_interpreter"),
        ({"tools": [{"googleSearch": {}}]}, "without a type"),
        ({"input": [{"type": "additional_tools"} | tools("web_search")]}, "web_search"),
        (
            conversation_of({"type": "tool_addition", "tool": {"definition": {"type": "mcp_toolset"}}}),
            "mcp_toolset",
        ),
        ({"mcp_servers": [{"type": "url", "url": URL}]}, "mcp_servers"),
        ({"web_search_options": {}}, "web_search_options"),
        ({"search_parameters": {}}, "search_parameters"),
        ({"enable_search": True}, "enable_search"),
        ({"plugins": [{"id": "web"}]}, "plugin web"),
        ({"models": ["m:online"]}, ":online"),
    ],
)
def test_a_provider_tool_needs_the_internet_and_a_price(request_, name):
    assert name in reason(request_, CLOSED)
    assert "network.mode: Public" in reason(request_, CLOSED)
    assert "model.prices.providerToolCall" in reason(request_, UNPRICED)
    assert reason(request_, ALLOWED) is None


@pytest.mark.parametrize(
    "request_",
    [
        conversation_of({"type": "image_url", "image_url": {"url": URL}}),
        conversation_of(
            {"type": "tool_result", "content": [{"type": "document", "source": {"type": "url", "url": URL}}]}
        ),
        conversation_of({"type": "file", "file": {"file_data": URL}}),
        {"input": [{"type": "function_call_output", "output": [{"type": "input_file", "file_url": URL}]}]},
    ],
)
def test_a_url_for_the_provider_to_fetch_needs_the_internet_but_no_price(request_):
    assert "given by URL" in reason(request_, CLOSED)
    assert reason(request_, UNPRICED) is None


@pytest.mark.parametrize(
    "request_",
    [
        tools("function", "custom", "local_shell", "apply_patch", "tool_search", "computer_use_preview"),
        tools("bash_20250124", "text_editor_20250728", "memory_20250818", "tool_search_tool_regex_20251119"),
        tools("shell", environment={"type": "local"}),
        {"tools": [{"name": "web_search", "input_schema": {"type": "object"}}]},
        {"tools": None, "mcp_servers": [], "web_search_options": None, "search_parameters": {"mode": "off"}},
        {"plugins": [{"id": "web", "enabled": False}, {"id": "response-healing"}]},
        conversation_of({"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}),
        conversation_of({"type": "file", "file": {"file_data": "AAAA"}}, {"type": "text", "text": URL}),
        conversation_of(
            {"type": "tool_use", "name": "fetch", "input": {"image_url": URL} | tools("web_search")}
        ),
        conversation_of({"type": "search_result", "source": URL, "content": []}),
    ],
)
def test_what_the_client_runs_is_always_passed(request_):
    assert reason(request_, CLOSED) is None


FIELDS = st.sampled_from(["tools", "type", "messages", "content", "source", "plugins", "id", "file", "url"])
ANY_JSON = st.recursive(
    st.none() | st.integers() | st.text(max_size=3),
    lambda it: st.lists(it) | st.dictionaries(FIELDS, it),
    max_leaves=8,
)


@given(st.dictionaries(FIELDS, ANY_JSON))
def test_a_request_of_any_shape_is_judged(request_):
    is_refused = reason(request_, CLOSED) is not None
    assert is_refused or count_automatic_calls(json.dumps(request_).encode()) == 0


@pytest.mark.anyio
@pytest.mark.filterwarnings("ignore::ResourceWarning")
async def test_a_request_with_too_many_values_is_rejected_unread(tmp_path):
    async with gateway_pod(tmp_path, allows_provider_tools=True) as pod:
        assert b"at most 1,000,000" in (await ask(pod, messages=[0] * (MAX_COMMAS + 1)))[1]


@pytest.mark.anyio
async def test_a_rejected_tool_never_reaches_the_endpoint(tmp_path):
    async with gateway_pod(tmp_path) as pod:
        status, body = await ask(pod, "messages", **tools("web_search_20250305"))
    assert (status, pod.model.requests) == (400, [])
    assert b"no internet access" in body


def started(kind, name):
    return {"type": "content_block_start", "content_block": {"type": kind, "name": name}}


def added(kind):
    return {"type": "response.output_item.added", "item": {"type": kind}}


SEARCH, OWN = {"type": "web_search_call"}, {"type": "function_call"}
TWO_CALLS = {
    "anthropic": ("messages", whole({"usage": {"server_tool_use": {"web_search_requests": 2}}})),
    "anthropic stream": (
        "messages",
        streamed(
            *(started("server_tool_use", it) for it in ("web_search", "tool_search_tool_regex")),
            *(started(it, "read") for it in ("mcp_tool_use", "tool_use")),
            {"type": "message_delta", "usage": {"server_tool_use": {"web_search_requests": 1}}},
            {"type": "message_stop"},
        ),
    ),
    "openai": ("responses", whole({"output": [SEARCH, OWN, {"type": "code_interpreter_call"}]})),
    "openai stream": (
        "responses",
        streamed(
            *map(added, ("web_search_call", "web_search_call", "function_call")),
            {"type": "response.completed", "response": {"output": [SEARCH, SEARCH, OWN]}},
        ),
    ),
    "xai": ("responses", whole({"usage": {"num_server_side_tools_used": 2}})),
    "openrouter": (
        "chat/completions",
        whole({"usage": {"server_tool_use_details": {"tool_calls_executed": 2}}}),
    ),
    "moonshot": (
        "chat/completions",
        whole({"choices": [{"message": {"tool_calls": [{"function": {"name": "$web_search"}}] * 2}}]}),
    ),
}


@pytest.mark.anyio
@pytest.mark.parametrize("name", TWO_CALLS)
async def test_allowed_calls_are_counted_and_priced(tmp_path, name):
    route, reply = TWO_CALLS[name]
    async with gateway_pod(tmp_path, FREE_TOKENS, allows_provider_tools=True) as pod:
        spend = (await turn_for(pod, reply, route)).spend
    assert (spend.provider_tool_calls, spend.usd) == (2, 0.5)


@pytest.mark.anyio
async def test_a_search_that_the_answer_does_not_report_still_uses_the_budget(tmp_path):
    async with gateway_pod(tmp_path, FREE_TOKENS, allows_provider_tools=True) as pod:
        assert (await turn_for(pod, OK)).usd == 0
        assert (await turn_for(pod, whole({}, 429), web_search_options={})).provider_tool_calls == 0
        pod.model.reply = OK
        pod.assignment.apply(Allowance(AgentAllowance(limits=Limits(nanodollars=500_000_000))))
        assert [(await ask(pod, web_search_options={}))[0] for _ in range(3)] == [200, 200, 402]
