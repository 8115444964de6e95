"""Implements the `exact` check, which compares a text file with the expected text."""

import io
from collections.abc import Iterator
from itertools import zip_longest

from aos_operator.api.checks import ExactCheck
from aos_operator.api.problems import invisible_character_hint
from aos_operator.grading.checks.context import CheckContext, CheckOutcome, normalize_text, quote

_CONTEXT_CHARACTERS = 20  # how many characters to show before the first difference


def check(spec: ExactCheck, context: CheckContext) -> CheckOutcome:
    expected = context.reference(spec.reference).text() if spec.reference else spec.expected or ""
    found = context.output(spec.path).text()
    if spec.ignore_case:
        expected, found = expected.casefold(), found.casefold()
    if difference := first_difference(found, expected):
        return CheckOutcome(0, f"{spec.path} {difference}")
    return CheckOutcome(1, f"{spec.path} has the expected text")


def first_difference(found: str, expected: str) -> str | None:
    """Describe the first line that differs, as a phrase without a subject, or return None."""
    pairs = zip_longest(_lines(found), _lines(expected))
    for number, (actual, wanted) in enumerate(pairs, start=1):
        if actual is None:
            return f"ends before line {number}, {quote(wanted)}"
        if wanted is None:
            return f"has a surplus line {number}, {quote(actual)}"
        if actual != wanted:
            column = next(n for n, (one, other) in enumerate(zip_longest(actual, wanted)) if one != other)
            start = max(column - _CONTEXT_CHARACTERS, 0)
            hint = invisible_character_hint(actual[column : column + 1])
            if in_expected := invisible_character_hint(wanted[column : column + 1]):
                hint = in_expected.replace("; it ", "; the expected text ")
            return f"has {quote(actual[start:])} on line {number}, not {quote(wanted[start:])}{hint}"
    return None


def _lines(text: str) -> Iterator[str]:
    """Yield the lines lazily, because a list of a million short lines takes 30 times the text's memory."""
    return (line[:-1] for line in io.StringIO(normalize_text(text) + "\n"))
