"""Implements the `json` check, which compares a JSON file's value with the expected one."""

import re
import unicodedata
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from aos_operator.api.checks import JsonCheck, parse_strict_json
from aos_operator.grading.checks.context import CheckContext, CheckedFile, CheckOutcome, ContentError, quote
from aos_operator.grading.checks.decimals import format_expected, is_close

_INDEX = re.compile("0|[1-9][0-9]{0,8}")


def check(spec: JsonCheck, context: CheckContext) -> CheckOutcome:
    """Walk the output depth first, in step with the outline of the expected value, until they differ."""
    # Two parsed files of nested lists would not fit in memory, so the expected value is flattened first.
    outline = _outline(
        _read_value(context.reference(spec.reference), spec.pointer)
        if spec.reference
        else parse_strict_json(spec.expected or "")
    )
    actual = _read_value(context.output(spec.path), spec.pointer)
    parents: list[tuple[Any, Iterator[Any]]] = []  # each open list or object, with its remaining keys
    keys: list[Any] = []  # the path to `actual`
    for expected in outline:
        while parents:
            if (key := next(parents[-1][1], None)) is not None:
                actual, keys[-1] = parents[-1][0][key], key
                break
            del parents[-1], keys[-1]
        if difference := _difference(actual := _normalize(actual), expected, spec):
            pointer = (spec.pointer or "") + "".join(f"/{_escape_token(it)}" for it in keys)
            return CheckOutcome(
                0, f"{spec.path}, at {pointer}, {difference}" if pointer else f"{spec.path} {difference}"
            )
        if isinstance(actual, dict | list):
            parents.append((actual, iter(expected if isinstance(actual, dict) else range(expected))))
            keys.append(None)
    return CheckOutcome(1, f"{spec.path} has the expected value")


def _outline(value: Any) -> list[Any]:
    """Flatten a value, depth first. An object becomes the tuple of its keys, and a list becomes its
    length.

    JSON numbers are Decimals here, so an int in the outline always stands for a list.
    """
    outline: list[Any] = []
    pending = [value]
    shapes: dict[tuple[str, ...], tuple[str, ...]] = {}
    while pending:
        match value := _normalize(pending.pop()):
            case dict():
                outline.append(shapes.setdefault(keys := tuple(value), keys))
                pending += reversed(value.values())
            case list():
                outline.append(len(value))
                pending += reversed(value)
            case _:
                outline.append(value)
    return outline


def _read_value(source: CheckedFile, pointer: str | None) -> Any:
    """Parse the file, and return the value at the JSON Pointer."""
    with source.attribute_errors():
        try:
            value = parse_strict_json(source.text())
        except ValueError as error:
            raise ContentError(str(error)) from error
        for token in _normalize(pointer or "").split("/")[1:]:
            key, value = token.replace("~1", "/").replace("~0", "~"), _normalize(value)
            if isinstance(value, dict) and key in value:
                value = value[key]
            elif isinstance(value, list) and _INDEX.fullmatch(key) and int(key) < len(value):
                value = value[int(key)]
            else:
                raise ContentError(f"has nothing at {pointer}")
    return value


def _normalize(value: Any) -> Any:
    """Normalize a string, or an object's keys, to Unicode NFC, so that equal accented letters compare
    equal."""
    if isinstance(value, dict):
        return {_normalize(key): it for key, it in value.items()}
    return unicodedata.normalize("NFC", value) if isinstance(value, str) else value


def _difference(actual: Any, expected: Any, spec: JsonCheck) -> str | None:
    """Compare a value with one item of an outline, without looking at its children."""
    match actual, expected:
        case dict(), tuple():
            if missing := [key for key in expected if key not in actual]:
                return f"lacks the key {quote(missing[0])}"
            if spec.allow_extra_keys or len(actual) == len(expected):
                return None
            known = set(expected)
            return f"has the surplus key {quote(next(key for key in actual if key not in known))}"
        case list(), int() if not isinstance(expected, bool):
            return None if len(actual) == expected else f"has {len(actual)} items, not {expected}"
        case Decimal(), Decimal():
            if is_close(actual, expected, spec.tolerance):
                return None
            return f"has {_format_value(actual)}, not {format_expected(expected, spec.tolerance)}"
    # Compare the types too, because True == 1 in Python.
    return (
        None
        if type(actual) is type(expected) and actual == expected
        else f"has {_format_value(actual)}, not {_format_value(expected)}"
    )


def _format_value(value: Any) -> str:
    match value:
        case dict() | tuple():
            return "an object"
        case list() | int() if not isinstance(value, bool):
            return "a list"
        case str():
            return quote(value)
        case Decimal():
            return f"{value:.30g}"
    return "null" if value is None else str(value).lower()


def _escape_token(key: str | int) -> str:
    return str(key).replace("~", "~0").replace("/", "~1")
