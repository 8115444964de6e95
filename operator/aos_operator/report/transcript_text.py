"""Lays transcripts out for a terminal, and searches them."""

import re
from collections.abc import Iterator, Sequence

from aos_operator.report.transcript import Part, TranscriptTurn

_LABELS = {"system": "system prompt", "assistant": "model"}
_MATCH_CONTEXT_CHARS = 100


def part_label(part: Part) -> str:
    return _LABELS.get(part.role, part.role) + f" of {part.tool}" * bool(part.tool)


def turn_lines(turn: TranscriptTurn) -> Iterator[str]:
    figures = [f"at {turn.sent:,.1f}s", f"took {turn.latency:,.2f}s"]
    if turn.input_tokens is not None:
        cached = f" ({turn.cached_tokens:,} cached)" if turn.cached_tokens else ""
        figures.append(f"{turn.input_tokens:,} tokens in{cached}, {turn.output_tokens or 0:,} out")
    if turn.cost_usd is not None:
        figures.append(f"{turn.cost_usd:,.4f} USD")
    yield f"turn {turn.number}: {', '.join(figures)}"
    for part in turn.parts:
        yield from indented(labelled_lines(part_label(part), part.text))
        yield from (f"  image: {name}" for name in part.images)
    if turn.error:
        yield from indented(labelled_lines("the request failed", turn.error))
    if not turn.is_stored:
        yield "  its text is not stored here"


def labelled_lines(label: str, text: str) -> list[str]:
    """The text is set off by a bar, so that none of its lines can pass for one of ours."""
    lines = text.rstrip().splitlines()
    return [f"{' '.join(label.split())}:", *(f"  | {line}".rstrip() for line in lines)]


def indented(lines: Sequence[str]) -> list[str]:
    return [f"  {line}" for line in lines]


def matching_lines(pattern: re.Pattern[str], text: str) -> Iterator[str]:
    """Yield each line that matches. Of a long line, only what surrounds its first match."""
    for line in text.splitlines():
        if found := pattern.search(line):
            start = max(0, found.start() - _MATCH_CONTEXT_CHARS)
            end = min(found.end(), found.start() + _MATCH_CONTEXT_CHARS) + _MATCH_CONTEXT_CHARS
            yield "…" * (start > 0) + line[start:end].strip() + "…" * (end < len(line))
