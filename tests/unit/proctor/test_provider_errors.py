"""Whose fault each provider's errors are. The bodies follow the providers' formats; the data is made up."""

import json

import pytest

from aos_operator.outbound.provider_errors import Fault, classify, error_in_body, error_in_response

REQUEST, ENDPOINT, CREDIT, UNCLEAR = Fault.REQUEST, Fault.ENDPOINT, Fault.OUT_OF_CREDIT, Fault.UNCLEAR


def openai(kind, code=None, message="no"):
    return {"error": {"message": message, "type": kind, "param": None, "code": code}}


def anthropic(kind, message="no"):
    return {"type": "error", "error": {"type": kind, "message": message}}


def openrouter(code, message="no", **metadata):
    return {"error": {"code": code, "message": message, "metadata": metadata}}


def llama(message):
    return openai("server_error", 500, message)


ERRORS = {
    "openai throttled": (429, openai("tokens", "rate_limit_exceeded"), ENDPOINT),
    "openai slow down": (503, openai(None, "slow_down"), ENDPOINT),
    "openai overloaded": (503, openai("service_unavailable_error", "server_is_overloaded"), ENDPOINT),
    "openai internal": (500, openai("server_error"), ENDPOINT),
    "openai unlisted outage": (503, openai(None, "melted_rack"), ENDPOINT),
    "openai quota": (429, openai("insufficient_quota", "insufficient_quota"), CREDIT),
    "openai balance": (429, openai(None, "credit_balance_exhausted"), CREDIT),
    "openai project limit": (429, openai(None, "project_spend_limit_exceeded"), CREDIT),
    "openai context": (400, openai("invalid_request_error", "context_length_exceeded"), REQUEST),
    "openai policy": (400, openai(None, "cyber_policy"), REQUEST),
    "openai image": (400, openai(None, "failed_to_download_image"), REQUEST),
    "openai key": (401, openai("invalid_request_error", "invalid_api_key"), UNCLEAR),
    "azure capacity": (429, openai("too_many_requests", "no_capacity"), ENDPOINT),
    "azure throttled": (429, openai(None, "429"), ENDPOINT),
    "azure filter": (400, openai(None, "content_filter"), REQUEST),
    "anthropic overloaded": (529, anthropic("overloaded_error"), ENDPOINT),
    "anthropic internal": (500, anthropic("api_error"), ENDPOINT),
    "anthropic billing": (402, anthropic("billing_error"), CREDIT),
    "anthropic balance": (400, anthropic("invalid_request_error", "Your credit balance is too low"), UNCLEAR),
    "anthropic malformed": (400, anthropic("invalid_request_error", "timeout: overloaded"), REQUEST),
    "anthropic size": (413, anthropic("request_too_large"), REQUEST),
    "anthropic permission": (403, anthropic("permission_error"), UNCLEAR),
    "openrouter throttled": (429, openrouter(429), ENDPOINT),
    "openrouter down": (502, openrouter(502), ENDPOINT),
    "openrouter timeout": (408, openrouter(408), ENDPOINT),
    "openrouter credit": (402, openrouter(402), CREDIT),
    "openrouter reserved": (402, openrouter(402, limit_source="openrouter_in_flight_budget"), ENDPOINT),
    "openrouter key limit": (403, openrouter(403, limit_source="openrouter_key_limit"), CREDIT),
    "openrouter moderation": (403, openrouter(403, error_type="content_policy_violation"), REQUEST),
    "openrouter context": (502, openrouter(502, raw="prompt is too long: 9 > 8"), REQUEST),
    "deepseek balance": (
        402,
        openai("unknown_error", "invalid_request_error", "Insufficient Balance"),
        CREDIT,
    ),
    "moonshot quota": (429, openai("exceeded_current_quota_error"), CREDIT),
    "moonshot overloaded": (429, openai("engine_overloaded_error"), ENDPOINT),
    "xai credit": (429, {"code": "Exhausted", "error": "Team t has used all available credits"}, CREDIT),
    "litellm budget": (400, openai("budget_exceeded", "400"), CREDIT),
    "litellm context": (500, openai(None, "500", "litellm.ContextWindowExceededError: no"), REQUEST),
    "vllm malformed": (400, openai("BadRequestError", 400), REQUEST),
    "vllm flat": (400, {"object": "error", "message": "no", "type": "BadRequestError", "code": 400}, REQUEST),
    "vllm exception": (500, openai("InternalServerError", 500), UNCLEAR),
    "llama.cpp loading": (503, openai("unavailable_error", 503), ENDPOINT),
    "llama.cpp prompt": (500, openai("exceed_context_size_error", 500), REQUEST),
    "llama.cpp context": (500, llama("Context size has been exceeded."), REQUEST),
    "llama.cpp tool call": (500, llama("Failed to parse tool call arguments as JSON: rate limit"), REQUEST),
    "llama.cpp output": (500, llama("Failed to parse input at pos 12: <tool"), REQUEST),
    "llama.cpp bare": (500, llama("Failed to parse input at pos 12: <tool")["error"], REQUEST),
    "llama.cpp exception": (500, llama("something else"), UNCLEAR),
}
# These two name the lack of credit only in words, which count for less without their status.
NEED_THEIR_STATUS = {"deepseek balance", "xai credit"}


@pytest.mark.parametrize("name", ERRORS)
def test_an_error_has_the_same_fault_as_a_status_and_inside_a_200(name):
    status, body, fault = ERRORS[name]
    content = json.dumps(body).encode()
    assert classify(error_in_response(status, "application/json", content)) is fault
    inside = UNCLEAR if name in NEED_THEIR_STATUS else fault
    assert classify(error_in_response(200, "application/json", content)) is inside
    assert classify(error_in_body(body)) is inside


@pytest.mark.parametrize(
    ("event", "words"),
    [
        ({"choices": [{"error": {"code": 502, "message": "gone"}}]}, "502: gone"),
        ({"choices": [{"finish_reason": "error"}]}, "error: the endpoint gave no reason"),
        ({"choices": [{"finish_reason": "insufficient_system_resource"}]}, "insufficient_system_resource: "),
        ({"type": "response.failed", "response": {"error": None}}, "error: the endpoint gave no reason"),
        (openrouter(429, "Provider returned error", raw="busy"), "429: Provider returned error: busy"),
    ],
)
def test_a_failure_is_found_wherever_an_event_puts_it(event, words):
    error = error_in_body(event)
    assert classify(error) is ENDPOINT
    assert error.describe().startswith(words)


@pytest.mark.parametrize(
    "event",
    [
        {"choices": [{"delta": {"content": "rate_limit_error"}, "finish_reason": "length"}], "error": None},
        {"type": "response.code_interpreter_call_code.done", "code": "print(1)"},
        {
            "type": "response.output_item.done",
            "item": {"type": "mcp_call", "error": "no", "status": "failed"},
        },
    ],
)
def test_an_answer_that_speaks_of_errors_is_no_error(event):
    assert error_in_body(event) is None
