"""Parses a model's response, or one streamed event of it: OpenAI's Chat Completions and Responses,
Anthropic's Messages, and Google's Gemini.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from aos_operator.outbound.parsing import count_at, list_at, text_at, value_at
from aos_operator.proctor.gateway.usage import (
    Usage,
    UsageReports,
    anthropic_compaction_usage,
    anthropic_usage,
    gemini_usage,
    llama_cpp_usage,
    openai_usage,
)


@dataclass
class ParsedResponse:
    """What is known about a response so far. The parser updates it for each event."""

    usage: UsageReports = field(default_factory=UsageReports)
    side_usage: Usage = field(default_factory=Usage)  # billed, but not part of the turn's context
    has_answer: bool = False  # any text or tool call
    has_reasoning: bool = False
    has_stopped: bool = False  # the model has finished, though its usage may still follow
    is_complete: bool = False
    has_searched: bool = False  # Gemini's own search
    has_read_urls: bool = False

    @property
    def has_output(self) -> bool:
        return self.has_answer or self.has_reasoning


def _parse_chat_completions(body: Any, parsed: ParsedResponse) -> None:
    usage = value_at(body, "usage")
    for choice in list_at(body, "choices"):
        message = value_at(choice, "delta") or value_at(choice, "message")
        parsed.has_reasoning |= any(value_at(message, part) for part in ("reasoning_content", "reasoning"))
        parsed.has_answer |= any(
            value_at(message, part) for part in ("content", "refusal", "tool_calls", "function_call")
        )
        parsed.has_stopped |= bool(value_at(choice, "finish_reason"))
        usage = usage or value_at(choice, "usage")  # Moonshot
    if usage:
        parsed.usage.add(openai_usage(usage, "prompt_tokens", "completion_tokens"))
    elif timings := value_at(body, "timings"):
        parsed.usage.add(llama_cpp_usage(timings))


def _parse_responses(body: Any, parsed: ParsedResponse) -> None:
    kind = text_at(body, "type")
    if kind.endswith(".delta") and value_at(body, "delta"):
        parsed.has_reasoning |= "reasoning" in kind
        parsed.has_answer |= "reasoning" not in kind
    # A tool call's item comes before its arguments, and some servers send a whole item with no deltas.
    item = text_at(body, "item", "type")
    parsed.has_answer |= item.endswith("_call") or (item == "message" and kind.endswith(".done"))
    response = value_at(body, "response") or body
    parsed.has_answer |= bool(list_at(response, "output"))
    if usage := value_at(response, "usage"):
        parsed.usage.add(openai_usage(usage, "input_tokens", "output_tokens"))
    parsed.is_complete |= kind in ("response.completed", "response.incomplete")


def _parse_messages(body: Any, parsed: ParsedResponse) -> None:
    kind = text_at(body, "type")
    parsed.has_reasoning |= bool(value_at(body, "delta", "thinking"))
    parsed.has_answer |= any(
        value_at(body, *path)
        for path in (
            ("delta", "text"),
            ("delta", "partial_json"),
            ("content_block", "name"),
            ("content_block", "text"),
            ("content",),
        )
    )
    if usage := value_at(body, "message", "usage") or value_at(body, "usage"):
        report = anthropic_usage(usage, parsed.usage.highest)
        # message_start has a placeholder for the output, and the real count comes at the end.
        parsed.usage.add(report._replace(output=None, reasoning=None) if kind == "message_start" else report)
        if list_at(usage, "iterations"):
            parsed.side_usage = anthropic_compaction_usage(usage)
    parsed.is_complete |= kind == "message_stop"


def _parse_gemini(body: Any, parsed: ParsedResponse) -> None:
    for candidate in list_at(body, "candidates"):
        for part in list_at(candidate, "content", "parts"):
            has_content = any(
                value_at(part, it) for it in ("text", "functionCall", "inlineData", "executableCode")
            )
            parsed.has_reasoning |= has_content and bool(value_at(part, "thought"))
            parsed.has_answer |= has_content and not value_at(part, "thought")
        parsed.has_stopped |= bool(value_at(candidate, "finishReason"))
        parsed.has_searched |= bool(value_at(candidate, "groundingMetadata"))
        parsed.has_read_urls |= bool(value_at(candidate, "urlContextMetadata"))
    if count_at(usage := value_at(body, "usageMetadata"), "promptTokenCount"):
        # The last report holds. Earlier ones can have a provisional count of the input, which may be higher.
        parsed.usage = UsageReports(gemini_usage(usage))
        # What the provider's tools read is billed as input, except for a search's results, which have a fee.
        is_free = parsed.has_searched and not parsed.has_read_urls
        parsed.side_usage = Usage(input=None if is_free else count_at(usage, "toolUsePromptTokenCount"))


# The parser for each route. A request to one of these routes counts as a turn.
PARSERS: dict[str, Callable[[Any, ParsedResponse], None]] = {
    "chat/completions": _parse_chat_completions,
    "responses": _parse_responses,
    "responses/compact": _parse_responses,
    "messages": _parse_messages,
    "generateContent": _parse_gemini,
    "streamGenerateContent": _parse_gemini,
}
