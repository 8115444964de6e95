"""Compares numbers as decimals, so that 1.1 is within 0.1 of 1."""

from decimal import MAX_EMAX, MIN_EMIN, Context, Decimal

from aos_operator.api.checks import Tolerance

_ARITHMETIC = Context(prec=100, Emax=MAX_EMAX, Emin=MIN_EMIN, traps=[])


def as_written(number: float) -> Decimal:
    return Decimal(repr(number).removesuffix(".0"))


def is_close(found: Decimal, expected: Decimal, tolerance: Tolerance | None) -> bool:
    return found == expected or (
        tolerance is not None
        and _ARITHMETIC.subtract(found, expected).copy_abs() <= _margin(expected, tolerance)
    )


def wanted(expected: Decimal, tolerance: Tolerance | None) -> str:
    margin = _margin(expected, tolerance) if tolerance else 0
    return f"{expected:.30g} ± {float(margin):g}" if margin else f"{expected:.30g}"


def _margin(expected: Decimal, tolerance: Tolerance) -> Decimal:
    share = _ARITHMETIC.multiply(as_written(tolerance.relative or 0), expected.copy_abs())
    return max(as_written(tolerance.absolute or 0), share)
