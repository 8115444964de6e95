"""Reads token counts in each provider's format, and discards counts that cannot be true."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from aos_operator.outbound.parsing import count_at, list_at, text_at
from aos_operator.protocol.messages import TokenPrices


class Usage(NamedTuple):
    """The token counts of one turn. A count that the endpoint did not report is None."""

    input: int | None = None  # includes cached and cache_write
    cached: int | None = None
    cache_write: int | None = None
    output: int | None = None  # includes reasoning
    reasoning: int | None = None

    def plus(self, other: "Usage") -> "Usage":
        return Usage(*((a or 0) + b if b else a for a, b in zip(self, other, strict=True)))

    def cost(self, prices: TokenPrices | None) -> float | None:
        """Return the cost in dollars, or None without prices or counts."""
        if prices is None or (self.input is None and self.output is None):
            return None
        cached, written = self.cached or 0, self.cache_write or 0
        fresh = max(0, (self.input or 0) - cached - written)
        input_cost = fresh * prices.input + cached * prices.cached + written * prices.cache_write
        return (input_cost + (self.output or 0) * prices.output) / 1e6


@dataclass
class UsageReports:
    """The counts that one response has reported so far. A streamed response can report them several times."""

    highest: Usage = field(default_factory=Usage)
    input_decreased: bool = False
    output_decreased: bool = False

    def add(self, report: Usage) -> None:
        # Proxies fill the counts that they lack with 0, so a 0 does not contradict an earlier count.
        self.input_decreased |= 0 < (report.input or 0) < (self.highest.input or 0)
        self.output_decreased |= 0 < (report.output or 0) < (self.highest.output or 0)
        self.highest = Usage(
            *(a if b is None else max(a or 0, b) for a, b in zip(self.highest, report, strict=True))
        )

    def plausible(self, *, has_output: bool) -> Usage:
        """Return the counts, with None for any that decreased, contradict each other or are wrongly 0."""
        usage = self.highest
        if (
            self.input_decreased
            or not usage.input
            or (usage.cached or 0) + (usage.cache_write or 0) > usage.input
        ):
            usage = usage._replace(input=None, cached=None, cache_write=None)
        if self.output_decreased or (not usage.output and (has_output or not self.highest.input)):
            usage = usage._replace(output=None, reasoning=None)
        return usage


def openai_usage(usage: Any, input_name: str, output_name: str) -> Usage:
    """Read the usage of Chat Completions (prompt_tokens, ...) or Responses (input_tokens, ...)."""
    tokens_in, tokens_out = count_at(usage, input_name), count_at(usage, output_name)
    reasoning = count_at(usage, f"{output_name}_details", "reasoning_tokens")
    if tokens_out is not None and reasoning:
        # OpenAI includes reasoning in the output count, and xAI does not. The total shows which applies.
        sum_if_beside = (tokens_in or 0) + tokens_out + reasoning
        if count_at(usage, "total_tokens") == sum_if_beside or reasoning > tokens_out:
            tokens_out += reasoning
    cached = _highest(
        count_at(usage, f"{input_name}_details", "cached_tokens"),
        count_at(usage, "cached_tokens"),  # Moonshot
        count_at(usage, "prompt_cache_hit_tokens"),  # DeepSeek
        count_at(usage, "cache_read_input_tokens"),  # LiteLLM
    )
    written = _highest(
        count_at(usage, f"{input_name}_details", "cache_write_tokens"),
        count_at(usage, f"{input_name}_details", "cache_creation_tokens"),  # LiteLLM
        count_at(usage, "cache_creation_input_tokens"),  # LiteLLM
        count_at(usage, f"{input_name}_details", "created_cache_tokens"),  # vLLM
    )
    return Usage(tokens_in, cached, written, tokens_out, reasoning)


def llama_cpp_usage(timings: Any) -> Usage:
    """llama.cpp ends a chat stream with `timings` even if the request did not ask for usage."""
    fresh, cached = count_at(timings, "prompt_n"), count_at(timings, "cache_n")
    tokens_in = None if fresh is None or cached is None else fresh + cached
    return Usage(input=tokens_in, cached=cached, output=count_at(timings, "predicted_n"))


def anthropic_usage(usage: Any, earlier: Usage) -> Usage:
    """Read Anthropic's usage, whose input_tokens excludes cache reads and writes.

    An event may omit any count, and `earlier` fills the gaps.
    """
    output = Usage(
        output=count_at(usage, "output_tokens"),
        reasoning=count_at(usage, "output_tokens_details", "thinking_tokens"),
    )
    fresh = count_at(usage, "input_tokens")
    cached = count_at(usage, "cache_read_input_tokens")
    written = count_at(usage, "cache_creation_input_tokens")
    if not (fresh or cached or written):
        return output
    if fresh is None and earlier.input is not None:
        fresh = earlier.input - (earlier.cached or 0) - (earlier.cache_write or 0)
    cached, written = _highest(cached, earlier.cached), _highest(written, earlier.cache_write)
    tokens_in = None if fresh is None else fresh + (cached or 0) + (written or 0)
    return output._replace(input=tokens_in, cached=cached, cache_write=written)


def anthropic_compaction_usage(usage: Any) -> Usage:
    """Anthropic bills server-side compaction, but lists it only under `iterations`."""
    total = Usage()
    for iteration in list_at(usage, "iterations"):
        if text_at(iteration, "type") == "compaction":
            total = total.plus(anthropic_usage(iteration, Usage()))
    return total


def gemini_usage(usage: Any) -> Usage:
    """Read Gemini's usageMetadata, which lists thoughts beside the answer, and omits a count of 0."""
    tokens_in, thoughts = count_at(usage, "promptTokenCount") or 0, count_at(usage, "thoughtsTokenCount") or 0
    answer, from_tools = (
        count_at(usage, it) or 0 for it in ("candidatesTokenCount", "toolUsePromptTokenCount")
    )
    # Some models have counted their thoughts in the answer too. The total shows it.
    has_thoughts = (
        thoughts <= answer and count_at(usage, "totalTokenCount") == tokens_in + from_tools + answer
    )
    tokens_out = answer if has_thoughts else answer + thoughts
    return Usage(tokens_in, count_at(usage, "cachedContentTokenCount") or 0, None, tokens_out, thoughts)


def _highest(*counts: int | None) -> int | None:
    return max((count for count in counts if count is not None), default=None)
