"""Finds the error in an endpoint's response, and decides whether the request or the endpoint caused it.

The same rules apply to an HTTP error status, to an error inside a 200 and to an event of a stream.
"""

import re
from dataclasses import dataclass, replace
from enum import Enum, auto
from http import HTTPStatus
from typing import Any

from aos_operator.outbound.parsing import list_at, parse_json, text_at, value_at
from aos_operator.stream.text import one_line

MAX_DESCRIPTION_CHARS = 300
_MAX_MESSAGE_CHARS = 4096


class Fault(Enum):
    """What caused an error. A REQUEST fault is the agent's own, and the others are not held against it."""

    REQUEST = auto()
    ENDPOINT = auto()
    OUT_OF_CREDIT = auto()
    # A bad request and a broken endpoint can both cause this error, so a probe must decide.
    UNCLEAR = auto()


@dataclass(frozen=True)
class ProviderError:
    message: str = ""
    codes: tuple[str, ...] = ()  # such as rate_limit_error, the most specific first
    body_status: int | None = None  # a numeric code in the body
    http_status: int | None = None  # None if the error came inside a successful response

    @property
    def status(self) -> int | None:
        return self.body_status or self.http_status

    def describe(self) -> str:
        name = self.codes[0] if self.codes else self.body_status or "error"
        label = f"HTTP {self.http_status}" if self.http_status else name
        return one_line(f"{label}: {self.message or 'the endpoint gave no reason'}", MAX_DESCRIPTION_CHARS)


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


_CREDIT_CODES = _any_of(
    "insufficient_quota|credit_balance_exhausted|billing_hard_limit_reached|billing_not_active",  # OpenAI
    r"\w*spend_limit_(exceeded|reached)",
    "billing_error",  # Anthropic
    r"payment_required|openrouter_(credits|key_limit|workspace_budget|guardrail_budget)",
    "exceeded_current_quota_error",  # Moonshot
    "budget_exceeded",  # LiteLLM
    r"BILLING_DISABLED|\w+PerDay[\w-]*",  # Gemini, whose daily quota does not come back within a trial
)
_CREDIT_WORDS = _any_of(
    "credit balance is too low|reached your (specified )?(workspace )?API usage limits",  # Anthropic
    "(key|budget) limit exceeded|insufficient credits",  # OpenRouter
    "insufficient balance|usage limit for this billing cycle",  # DeepSeek, Moonshot
    "used all available credits|spend(ing)? limit",  # xAI
    "budget has been exceeded|ExceededBudget",  # LiteLLM
    "prepayment credits are depleted|exceeded its monthly spending cap",  # Gemini
)
# OpenRouter's 402 for credit that other requests have reserved. It clears when they end.
_CREDIT_RESERVED = "openrouter_in_flight_budget"

# These blame the request whatever the status is. Routers and llama.cpp send some of them with a 5xx.
_REQUEST_CODES = _any_of(
    "context_length_exceeded|exceed_context_size_error|max_tokens_exceeded|token_limit_exceeded",
    "request_too_large|string_too_long|string_above_max_length",
    r"content_filter|refusal|\w+_policy(_violation)?|ResponsibleAIPolicyViolation|invalid_prompt",
    r"(\w+_)?image(_\w+)?",
    "not_supported_error|tool_use_failed|prompt_blocked",
)
_REQUEST_WORDS = _any_of(
    "maximum context length|prompt is too long|exceeds? the context window|maximum prompt length",
    "exceeded model token limit",  # Moonshot
    "longer than the maximum model length",  # vLLM
    "ContextWindowExceededError|ContentPolicyViolationError",  # LiteLLM
    "content (filtering|management) policy",  # Anthropic, Azure
    # llama.cpp answers 500 to a full context, to a request that it cannot read or that the chat template
    # rejects, and to model output that it cannot parse.
    "exceeds the available context size|context size has been exceeded|too large to process",
    "failed to parse (tool|input|messages|grammar)|does not match the expected .{0,40}format|invalid diff",
    r"\[json\.exception\.|jinja|image input is not supported",
)
_THROTTLING_CODES = _any_of(
    r"rate_limit\w*|too_many_requests|slow_down|throttling_error|no_capacity|insufficient_system_resource",
    r"\w*(overloaded|unavailable)(_error)?|timeout(_error)?",
    _CREDIT_RESERVED,
)
_INTERNAL_CODES = _any_of("api_error|server_error")
_ACCESS_CODES = _any_of("authentication_error|invalid_api_key|permission_error|not_found_error")
# Google sends these with a 400, though no request is at fault: a bad key, or a region that it does not serve.
_ACCOUNT_CODES = _any_of(r"API_KEY_\w+|FAILED_PRECONDITION")
_MALFORMED_CODES = _any_of(r"(invalid|unsupported|unknown_parameter|missing)\w*|bad_?request(_?error)?")

_MALFORMED_STATUSES = (400, 413, 422)
_THROTTLING_STATUSES = (408, 429)
# Chat Completions can report a failure as the reason why the model stopped.
_FAILED_FINISH_REASONS = ("error", "abort", "insufficient_system_resource")


def classify(error: ProviderError) -> Fault:
    """Decides what caused an error, from its codes, then its message, then its status."""
    is_unpaid = error.status == HTTPStatus.PAYMENT_REQUIRED and _CREDIT_RESERVED not in error.codes
    if is_unpaid or _has_code(error, _CREDIT_CODES):
        return Fault.OUT_OF_CREDIT
    if _has_code(error, _REQUEST_CODES) or _REQUEST_WORDS.search(error.message):
        return Fault.REQUEST
    if mentions_credit(error) and _CREDIT_RESERVED not in error.codes:
        # A validation error can quote the request, so an agent could have written these words.
        return Fault.OUT_OF_CREDIT if error.status == HTTPStatus.TOO_MANY_REQUESTS else Fault.UNCLEAR
    if _has_code(error, _THROTTLING_CODES):
        return Fault.ENDPOINT
    return Fault.UNCLEAR if _has_code(error, _ACCOUNT_CODES) else _classify_by_status(error)


def mentions_credit(error: ProviderError) -> bool:
    return bool(_CREDIT_WORDS.search(error.message))


def _classify_by_status(error: ProviderError) -> Fault:
    status = error.status
    if status in _MALFORMED_STATUSES:
        return Fault.REQUEST
    if status is not None and (status in _THROTTLING_STATUSES or status >= HTTPStatus.BAD_GATEWAY):
        return Fault.ENDPOINT
    if status not in (None, HTTPStatus.INTERNAL_SERVER_ERROR) or _has_code(error, _ACCESS_CODES):
        return Fault.UNCLEAR
    if _has_code(error, _MALFORMED_CODES):
        return Fault.REQUEST
    # Hosted providers give their own failures a named code. llama.cpp and vLLM put the number 500 on any
    # exception, including those that a request causes.
    is_named = (_has_code(error, _INTERNAL_CODES) and error.body_status is None) or "INTERNAL" in error.codes
    return Fault.ENDPOINT if status is None or is_named else Fault.UNCLEAR


def _has_code(error: ProviderError, pattern: re.Pattern[str]) -> bool:
    return any(pattern.fullmatch(code) for code in error.codes)


def error_in_response(status: int, content_type: str, content: bytes) -> ProviderError | None:
    """Returns the error, if any, in a response that is not an event stream."""
    body = parse_json(content)
    body = body[0] if isinstance(body, list) and body else body  # Gemini's stream without alt=sse
    if status >= HTTPStatus.MULTIPLE_CHOICES:
        error = _read_error(body)
        message = error.message or content[:_MAX_MESSAGE_CHARS].decode(errors="replace")
        return replace(error, message=message, http_status=status)
    if content_type == "text/html":
        return ProviderError("a web page came in place of an answer", http_status=status)
    if not content.strip():
        return ProviderError("the answer was empty")
    return error_in_body(body)


def error_in_body(body: Any) -> ProviderError | None:
    """Returns the error, if any, in the JSON of a successful response or of one event of a stream."""
    choices = list_at(body, "choices")
    for holder in (body, value_at(body, "response"), *choices):
        if value_at(holder, "error"):
            return _read_error(holder)
    if reason := text_at(body, "promptFeedback", "blockReason"):
        return ProviderError(f"the provider blocked the prompt for {reason[:80]}", ("prompt_blocked",))
    # llama.cpp's Messages stream sends the bare error object, with a code and a message.
    if text_at(body, "type") == "error" or (value_at(body, "code") and text_at(body, "message")):
        return _read_error(body)
    if text_at(body, "type") == "response.failed" or text_at(body, "status") == "failed":
        return ProviderError()
    reasons = (text_at(choice, "finish_reason") for choice in choices)
    return next((ProviderError(codes=(it,)) for it in reasons if it in _FAILED_FINISH_REASONS), None)


def _read_error(holder: Any) -> ProviderError:
    inner = value_at(holder, "error")
    fields = inner if isinstance(inner, dict) else holder
    message = text_at(fields, "message") or text_at(holder, "error") or text_at(holder, "detail")
    # OpenRouter puts the upstream provider's message in metadata.raw.
    message = ": ".join(filter(None, (message, text_at(fields, "metadata", "raw"))))
    code = value_at(fields, "code")
    is_status = isinstance(code, int | str) and re.fullmatch("[45][0-9][0-9]", str(code))
    names = (
        text_at(fields, "metadata", "limit_source"),
        text_at(fields, "metadata", "error_type"),
        text_at(fields, "details", "error_code"),
        "" if is_status else text_at(fields, "code"),
        text_at(fields, "type"),
        *_google_codes(fields),
    )
    codes = tuple(name[:MAX_DESCRIPTION_CHARS] for name in names if name not in ("", "error"))
    return ProviderError(message[:_MAX_MESSAGE_CHARS], codes, int(code) if is_status else None)


def _google_codes(error: Any) -> list[str]:
    details, status = list_at(error, "details")[:16], text_at(error, "status")
    quotas = (text_at(it, "quotaId") for detail in details for it in list_at(detail, "violations")[:16])
    return [*(text_at(it, "reason") for it in details), *quotas, status if status.isupper() else ""]
