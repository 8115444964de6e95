"""A text file's content."""

import io
from collections.abc import Iterator
from itertools import zip_longest

from aos_operator.api.checks import ExactCheck
from aos_operator.api.problems import invisible_character_hint
from aos_operator.grading.checks.context import CheckContext, CheckOutcome, normalize_text, quote

_LEAD = 20  # characters shown before the first that differs


def check(spec: ExactCheck, case: CheckContext) -> CheckOutcome:
    expected = case.reference(spec.reference).text() if spec.reference else spec.expected or ""
    found = case.output(spec.path).text()
    if spec.ignore_case:
        expected, found = expected.casefold(), found.casefold()
    if difference := first_difference(found, expected):
        return CheckOutcome(0, f"{spec.path} {difference}")
    return CheckOutcome(1, f"{spec.path} has the expected text")


def first_difference(found: str, expected: str) -> str | None:
    pairs = zip_longest(_lines(found), _lines(expected))
    for number, (has, wanted) in enumerate(pairs, start=1):
        if has is None:
            return f"ends before line {number}, {quote(wanted)}"
        if wanted is None:
            return f"has a surplus line {number}, {quote(has)}"
        if has != wanted:
            same = next(n for n, (one, other) in enumerate(zip_longest(has, wanted)) if one != other)
            start = max(same - _LEAD, 0)
            hint = invisible_character_hint(has[same : same + 1])
            if in_expected := invisible_character_hint(wanted[same : same + 1]):
                hint = in_expected.replace("; it ", "; the expected text ")
            return f"has {quote(has[start:])} on line {number}, not {quote(wanted[start:])}{hint}"
    return None


def _lines(text: str) -> Iterator[str]:
    """One at a time, since a list of a million short lines takes 30 times the text's size."""
    return (line[:-1] for line in io.StringIO(normalize_text(text) + "\n"))
