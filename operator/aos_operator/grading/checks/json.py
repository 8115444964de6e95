"""A JSON file's value."""

import re
import unicodedata
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from aos_operator.api.checks import JsonCheck, parse_strict_json
from aos_operator.grading.checks.context import CheckContext, CheckedFile, CheckOutcome, ContentError, quote
from aos_operator.grading.checks.decimals import format_expected, is_close

_INDEX = re.compile("0|[1-9][0-9]{0,8}")


def check(spec: JsonCheck, case: CheckContext) -> CheckOutcome:
    # Two parsed files of nested lists would not fit in memory, so the expected value is flattened first.
    outline = _outline(
        _part(case.reference(spec.reference), spec.pointer)
        if spec.reference
        else parse_strict_json(spec.expected or "")
    )
    has = _part(case.output(spec.path), spec.pointer)
    parents: list[tuple[Any, Iterator[Any]]] = []  # each open list or object, and its keys that remain
    keys: list[Any] = []  # the way to `has`
    for wants in outline:
        while parents:
            if (key := next(parents[-1][1], None)) is not None:
                has, keys[-1] = parents[-1][0][key], key
                break
            del parents[-1], keys[-1]
        if fault := _fault(has := _composed(has), wants, spec):
            place = (spec.pointer or "") + "".join(f"/{_escaped(it)}" for it in keys)
            return CheckOutcome(0, f"{spec.path}, at {place}, {fault}" if place else f"{spec.path} {fault}")
        if isinstance(has, dict | list):
            parents.append((has, iter(wants if isinstance(has, dict) else range(wants))))
            keys.append(None)
    return CheckOutcome(1, f"{spec.path} has the expected value")


def _outline(value: Any) -> list[Any]:
    """Every value, depth first. An object becomes the tuple of its keys, and a list its length, an int."""
    outline: list[Any] = []
    pending = [value]
    shapes: dict[tuple[str, ...], tuple[str, ...]] = {}
    while pending:
        match value := _composed(pending.pop()):
            case dict():
                outline.append(shapes.setdefault(keys := tuple(value), keys))
                pending += reversed(value.values())
            case list():
                outline.append(len(value))
                pending += reversed(value)
            case _:
                outline.append(value)
    return outline


def _part(source: CheckedFile, pointer: str | None) -> Any:
    with source.blamed():
        try:
            value = parse_strict_json(source.text())
        except ValueError as error:
            raise ContentError(str(error)) from error
        for token in _composed(pointer or "").split("/")[1:]:
            key, value = token.replace("~1", "/").replace("~0", "~"), _composed(value)
            if isinstance(value, dict) and key in value:
                value = value[key]
            elif isinstance(value, list) and _INDEX.fullmatch(key) and int(key) < len(value):
                value = value[int(key)]
            else:
                raise ContentError(f"has nothing at {pointer}")
    return value


def _composed(value: Any) -> Any:
    """Text, or an object's keys, with each accent written in one way."""
    if isinstance(value, dict):
        return {_composed(key): it for key, it in value.items()}
    return unicodedata.normalize("NFC", value) if isinstance(value, str) else value


def _fault(has: Any, wants: Any, spec: JsonCheck) -> str | None:
    """Compares a value, but not what it holds, with an item of an outline."""
    match has, wants:
        case dict(), tuple():
            if missing := [key for key in wants if key not in has]:
                return f"lacks the key {quote(missing[0])}"
            if spec.allow_extra_keys or len(has) == len(wants):
                return None
            known = set(wants)
            return f"has the surplus key {quote(next(key for key in has if key not in known))}"
        case list(), int() if not isinstance(wants, bool):
            return None if len(has) == wants else f"has {len(has)} items, not {wants}"
        case Decimal(), Decimal():
            if is_close(has, wants, spec.tolerance):
                return None
            return f"has {_shown(has)}, not {format_expected(wants, spec.tolerance)}"
    # To Python, true is 1.
    return None if type(has) is type(wants) and has == wants else f"has {_shown(has)}, not {_shown(wants)}"


def _shown(value: Any) -> str:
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


def _escaped(key: str | int) -> str:
    return str(key).replace("~", "~0").replace("/", "~1")
