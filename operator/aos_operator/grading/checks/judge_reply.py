"""Parses the judge's HTTP response into its answer or the kind of failure, and works out what it cost."""

from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

from aos_operator.api.endpoint import ModelApi
from aos_operator.grading.scorecard import JudgeSettings
from aos_operator.outbound.parsing import count_at, list_at, parse_json, value_at
from aos_operator.outbound.provider_errors import (
    Fault,
    ProviderError,
    classify,
    error_in_response,
    mentions_credit,
)
from aos_operator.stream.spend import Spend
from aos_operator.stream.text import one_line

Part = str | bytes  # a text or a PNG image

# Estimates for a response without usage. At Anthropic's 750 pixels a token, this covers the largest image.
_TOKENS_PER_IMAGE = 1400
_CHARACTERS_PER_TOKEN = 4

_DENIED_STATUSES = (401, 404)  # not 403, which OpenRouter also gives to input that it flags
_WITHHELD_REASONS = ("length", "content_filter", "max_tokens", "refusal")


class Failure(Enum):
    UNAVAILABLE = auto()  # throttled or unreachable
    DENIED = auto()  # a wrong key or model name
    OUT_OF_CREDIT = auto()
    WITHHELD = auto()  # the model saw the image, then refused, was filtered or ran out of tokens
    UNCLEAR = auto()  # either the endpoint or the image may be the cause


class Reply(NamedTuple):
    text: str  # the answer, or a description of the failure
    failure: Failure | None = None
    spend: Spend = Spend()
    retry_after: float = 0.0  # seconds


def read_reply(judge: JudgeSettings, parts: Sequence[Part], status: int, content: bytes) -> Reply:
    excerpt = one_line(content.decode(errors="replace"), 160)
    body = parse_json(content) if status == 200 else None
    text, stop_reason = (
        _read_anthropic_body(body) if judge.api == ModelApi.ANTHROPIC else _read_openai_body(body)
    )
    usage = value_at(body, "usage")
    spend = request_spend(judge, parts, text, usage) if text or stop_reason or usage else Spend()
    if error := error_in_response(status, "application/json", content):
        return Reply(f"the judge {judge.name} answered {error.describe()}", _classify_failure(error), spend)
    if text.strip():
        return Reply(text, None, spend)
    if stop_reason in _WITHHELD_REASONS:
        return Reply(
            f"the judge {judge.name} stopped without an answer: {stop_reason}", Failure.WITHHELD, spend
        )
    return Reply(
        f"the judge {judge.name} gave no text in {judge.api}'s form: {excerpt}", Failure.UNCLEAR, spend
    )


def _classify_failure(error: ProviderError) -> Failure:
    fault = classify(error)
    # The harness wrote the request's text, so an error that mentions credit is not quoting an agent.
    if fault is Fault.OUT_OF_CREDIT or (fault is Fault.UNCLEAR and mentions_credit(error)):
        return Failure.OUT_OF_CREDIT
    if fault is Fault.ENDPOINT:
        return Failure.UNAVAILABLE
    return Failure.DENIED if error.status in _DENIED_STATUSES else Failure.UNCLEAR


def request_spend(
    judge: JudgeSettings, parts: Sequence[Part], answer: str = "", usage: object = None
) -> Spend:
    """Return the cost of one request. A token count that is missing or zero is estimated."""

    def count(*keys: str) -> int:
        return sum(count_at(usage, key) or 0 for key in keys)

    def usd(input_tokens: int, output_tokens: int) -> float:
        return (input_tokens * judge.input_price + output_tokens * judge.output_price) / 1e6

    if judge.api == ModelApi.ANTHROPIC:
        read = count("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
        written = count("output_tokens")
    else:
        read = count("prompt_tokens")
        # Some providers count reasoning in the total only.
        written = max(count("completion_tokens"), count("total_tokens") - read if read else 0)
    sizes = (len(it) // _CHARACTERS_PER_TOKEN if isinstance(it, str) else _TOKENS_PER_IMAGE for it in parts)
    estimates = (0 if read else sum(sizes), 0 if written else len(answer) // _CHARACTERS_PER_TOKEN + 1)
    return Spend(
        turns=1,
        turns_without_usage=int(not (read and written)),
        input_tokens=read,
        output_tokens=written,
        usd=usd(read, written),
        estimated_tokens=sum(estimates),
        estimated_usd=usd(*estimates),
    )


def _read_openai_body(body: object) -> tuple[str, object]:
    choice = next(iter(list_at(body, "choices")), None)
    reason = "refusal" if value_at(choice, "message", "refusal") else value_at(choice, "finish_reason")
    return _content_text(value_at(choice, "message", "content")), reason


def _read_anthropic_body(body: object) -> tuple[str, object]:
    return _content_text(value_at(body, "content")), value_at(body, "stop_reason")


def _content_text(content: object) -> str:
    if isinstance(content, list):
        return "".join(
            str(value_at(block, "text") or "") for block in content if value_at(block, "type") == "text"
        )
    return content if isinstance(content, str) else ""
