"""Reads a vision model's response: its text or the kind of failure, and what it cost."""

from collections.abc import Sequence
from enum import Enum, auto
from typing import Any, NamedTuple

import msgspec

from aos_operator.api.endpoint import ModelApi
from aos_operator.grading.scorecard import Judge
from aos_operator.stream.spend import Spend
from aos_operator.stream.text import one_line

Part = str | bytes  # a text or a PNG image

# For a response without usage. Anthropic counts a token for 750 pixels, so this is the largest image sent.
_TOKENS_PER_IMAGE = 1400
_CHARACTERS_PER_TOKEN = 4

_UNAVAILABLE_STATUSES = (429, 503, 529)
_DENIED_STATUSES = (401, 402, 404)  # not 403, which OpenRouter also gives to input that it flags
_WITHHELD_REASONS = ("length", "content_filter", "max_tokens", "refusal")


class Failure(Enum):
    UNAVAILABLE = auto()  # throttled or unreachable
    DENIED = auto()  # a wrong key or model name, or no credit
    WITHHELD = auto()  # the model saw the image, then refused, was filtered or ran out of tokens
    UNCLEAR = auto()  # either the endpoint or the image may be the cause


class Reply(NamedTuple):
    text: str  # the answer, or a description of the failure
    failure: Failure | None = None
    spend: Spend = Spend()
    retry_after: float = 0.0  # seconds


def read_reply(judge: Judge, parts: Sequence[Part], status: int, content: bytes) -> Reply:
    excerpt = one_line(content.decode(errors="replace"), 160)
    if status != 200:
        failure = Failure.DENIED if status in _DENIED_STATUSES else Failure.UNCLEAR
        failure = Failure.UNAVAILABLE if status in _UNAVAILABLE_STATUSES else failure
        return Reply(f"the judge {judge.name} answered {status}: {excerpt}", failure)
    try:
        body = msgspec.json.decode(content)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        body = None
    text, stop_reason = _messages(body) if judge.api == ModelApi.ANTHROPIC else _chat_completions(body)
    has_run = bool(text or stop_reason or _at(body, "usage"))
    spend = spend_of(judge, parts, text, _at(body, "usage")) if has_run else Spend()
    if _at(body, "error") or _at(body, "choices", 0, "error") or stop_reason == "error":
        is_throttled = _at(body, "error", "code") in _UNAVAILABLE_STATUSES
        failure = Failure.UNAVAILABLE if is_throttled else Failure.UNCLEAR
        return Reply(f"the judge {judge.name} answered with an error: {excerpt}", failure, spend)
    if text.strip():
        return Reply(text, None, spend)
    if stop_reason in _WITHHELD_REASONS:
        return Reply(
            f"the judge {judge.name} stopped without an answer: {stop_reason}", Failure.WITHHELD, spend
        )
    return Reply(
        f"the judge {judge.name} gave no text in {judge.api}'s form: {excerpt}", Failure.UNCLEAR, spend
    )


def spend_of(judge: Judge, parts: Sequence[Part], answer: str = "", usage: object = None) -> Spend:
    """The cost of one request. A count that is missing or zero is estimated."""

    def count(*keys: str) -> int:
        found = (_at(usage, key) for key in keys)
        return sum(it for it in found if type(it) is int and 0 < it < 2**40)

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


def _chat_completions(body: object) -> tuple[str, object]:
    choice = _at(body, "choices", 0)
    reason = "refusal" if _at(choice, "message", "refusal") else _at(choice, "finish_reason")
    return _text(_at(choice, "message", "content")), reason


def _messages(body: object) -> tuple[str, object]:
    return _text(_at(body, "content")), _at(body, "stop_reason")


def _text(content: object) -> str:
    if isinstance(content, list):
        return "".join(str(_at(block, "text") or "") for block in content if _at(block, "type") == "text")
    return content if isinstance(content, str) else ""


def _at(value: Any, *path: str | int) -> Any:
    try:
        for key in path:
            value = value[key]
    except (LookupError, TypeError):
        return None
    return value
