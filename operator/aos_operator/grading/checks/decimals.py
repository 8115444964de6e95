"""Parses numbers as people and spreadsheets write them, and compares them within a tolerance.

Numbers are Decimals, because with floats 1.1 would not be within 0.1 of 1.
"""

import re
from decimal import MAX_EMAX, MIN_EMIN, Context, Decimal

from aos_operator.api.checks import DecimalMark, Tolerance

_ARITHMETIC = Context(prec=100, Emax=MAX_EMAX, Emin=MIN_EMIN, traps=[])


_MAX_NUMBER_LENGTH = 400
_PLAIN_FRACTION = re.compile(r"-?\d+\.(?:\d\d?|\d{4,})", re.ASCII)


def to_decimal(number: float) -> Decimal:
    """Return the number as the user wrote it, not the float's exact binary value."""
    return Decimal(repr(number).removesuffix(".0"))


def is_close(found: Decimal, expected: Decimal, tolerance: Tolerance | None) -> bool:
    return found == expected or (
        tolerance is not None
        and _ARITHMETIC.subtract(found, expected).copy_abs() <= _margin(expected, tolerance)
    )


def format_expected(expected: Decimal, tolerance: Tolerance | None) -> str:
    """Format the expected number with its tolerance, such as "5 ± 0.1"."""
    margin = _margin(expected, tolerance) if tolerance else 0
    return f"{expected:.30g} ± {float(margin):g}" if margin else f"{expected:.30g}"


def _margin(expected: Decimal, tolerance: Tolerance) -> Decimal:
    share = _ARITHMETIC.multiply(to_decimal(tolerance.relative or 0), expected.copy_abs())
    return max(to_decimal(tolerance.absolute or 0), share)


def _number_pattern(mark: str, other: str) -> re.Pattern[str]:
    """Match a number with this decimal mark. The `other` mark, a space or an apostrophe may group digits."""
    spaces = " '\u2019\u00a0\u202f"
    grouped = rf"[1-9]\d{{0,2}}(?P<gap>[{other}{spaces}])\d{{3}}(?:(?P=gap)\d{{3}})*"
    return re.compile(
        rf"(?P<sign>[-+\u2212]?)(?=[{mark}]?\d)(?P<whole>{grouped}|\d*)(?:[{mark}](?P<fraction>\d*))?"
        rf"(?:[eE](?P<exponent>[-+]?\d{{1,4}}))?(?P<percent>[ \u00a0\u202f]?%)?",
        re.ASCII,
    )


_PATTERNS = {DecimalMark.POINT: _number_pattern(".", ","), DecimalMark.COMMA: _number_pattern(",", ".")}


def number_readings(text: str) -> dict[DecimalMark, Decimal]:
    """Return the text's value under each decimal mark for which it is a valid number.

    "1,234" has two readings, "1.5" has one, and "abc" has none.
    """
    if len(text) > _MAX_NUMBER_LENGTH:
        return {}
    if _PLAIN_FRACTION.fullmatch(text):  # a fast path for most cells of a large table
        return {DecimalMark.POINT: Decimal(text)}
    return {
        mark: _match_to_decimal(found)
        for mark, pattern in _PATTERNS.items()
        if (found := pattern.fullmatch(text))
    }


def _match_to_decimal(found: re.Match[str]) -> Decimal:
    sign = "" if found["sign"] in ("", "+") else "-"
    whole = found["whole"].replace(found["gap"] or " ", "")
    exponent = int(found["exponent"] or 0) - (2 if found["percent"] else 0)
    return Decimal(f"{sign}{whole or 0}.{found['fraction'] or ''}e{exponent}")
