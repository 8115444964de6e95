"""JSON with exact numbers, and with nothing that could be read in two ways."""

import json
from decimal import Decimal, InvalidOperation
from functools import cache
from typing import Any, NoReturn


def parse_json(text: str) -> Any:
    """Numbers become Decimals. Raises ValueError, in words that follow the file's name."""
    try:
        return json.loads(
            text, parse_float=_number, parse_int=_number, parse_constant=_refuse, object_pairs_hook=_object
        )
    except json.JSONDecodeError as error:
        raise ValueError(f"is not JSON: {error}") from error
    except InvalidOperation as error:
        raise ValueError("holds a number whose exponent is too large") from error
    except RecursionError as error:
        raise ValueError("is nested too deeply") from error


_short_number = cache(Decimal)


def _number(text: str) -> Decimal:
    """Short numbers share one object, since a Decimal takes 100 bytes and a digit two."""
    return _short_number(text) if len(text) <= 4 else Decimal(text)


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"holds {constant}, which is not a JSON number")


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members: dict[str, Any] = {}
    for key, value in pairs:
        if key in members:
            raise ValueError(f"gives the key {key[:40]!r} twice in one object")
        members[key] = value
    return members
