"""Reads fields of an endpoint's JSON, which can have any shape. A missing or mistyped field is empty."""

from typing import Any

import msgspec

_MAX_COUNT = 2**40


def parse_json(data: bytes) -> Any:
    try:
        return msgspec.json.decode(data)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None


def value_at(value: Any, *path: str) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def text_at(value: Any, *path: str) -> str:
    found = value_at(value, *path)
    return found if isinstance(found, str) else ""


def list_at(value: Any, *path: str) -> list[Any]:
    found = value_at(value, *path)
    return found if isinstance(found, list) else []


def count_at(value: Any, *path: str) -> int | None:
    found = value_at(value, *path)
    return found if type(found) is int and 0 <= found < _MAX_COUNT else None
