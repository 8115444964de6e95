"""Parses and formats durations and quantities as Kubernetes writes them, and defines their field types.

The parse functions take values that one of those field types has already validated.
"""

import math
import re
from decimal import Decimal
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, WithJsonSchema
from pydantic_core import PydanticCustomError

from aos_operator.api.model import Rule

MIB = 2**20
MAX_DURATION_HOURS = 72
MAX_CORES = 4096
# Below these minimums the kernel rejects a CPU quota, and a container cannot start its shell.
MIN_MILLICORES = 10
MIN_MEMORY_BYTES = 16 * MIB

_NUMBER = "[0-9]{1,15}([.][0-9]{1,9})?"
_DURATION = "^([0-9]{1,9}([.][0-9]{1,9})?(ms|s|m|h))+$"
_CPU = f"^{_NUMBER}m?$"
_BYTES = f"^{_NUMBER}(Ki|Mi|Gi|Ti|k|M|G|T)?$"

_SECONDS_PER_UNIT = {"ms": Decimal("0.001"), "s": Decimal(1), "m": Decimal(60), "h": Decimal(3600)}
_MULTIPLIERS = {"": Decimal(1), "m": Decimal("0.001")}
_MULTIPLIERS |= {unit: Decimal(1000) ** power for power, unit in enumerate(["k", "M", "G", "T"], start=1)}
_MULTIPLIERS |= {unit: Decimal(1024) ** power for power, unit in enumerate(["Ki", "Mi", "Gi", "Ti"], start=1)}


def parse_duration(duration: str) -> float:
    """Return the number of seconds in a duration such as 1h30m."""
    parts = re.findall(r"([0-9.]+)(ms|s|m|h)", duration)
    return float(sum(Decimal(number) * _SECONDS_PER_UNIT[unit] for number, unit in parts))


def parse_millicores(quantity: str | int) -> int:
    return math.ceil(parse_quantity(quantity) * 1000)


def parse_bytes(quantity: str | int) -> int:
    return math.ceil(parse_quantity(quantity))


def format_cpu(count: int) -> str:
    return f"{count}m" if count % 1000 else str(count // 1000)


def format_bytes(count: int) -> str:
    unit = next((unit for unit in ("Gi", "Mi", "G", "M", "Ki") if count % _MULTIPLIERS[unit] == 0), "")
    return f"{count // int(_MULTIPLIERS[unit])}{unit}"


def parse_quantity(quantity: str | int) -> Decimal:
    """Return a quantity such as 500m or 8Gi as a number of cores or bytes."""
    text = str(quantity)
    number = text.rstrip("mkKMGTi")
    return Decimal(number) * _MULTIPLIERS[text[len(number) :]]


def _is_offset(text: str) -> bool:
    return bool(re.fullmatch(_DURATION, text)) and parse_duration(text) <= MAX_DURATION_HOURS * 3600


def _require_unit(value: Any) -> Any:
    """Reject a bare number, with advice. The usual advice, to put it in quotes, would not help here."""
    if isinstance(value, str) and not re.fullmatch(_NUMBER, value):
        return value
    message = _DURATION_HELP
    if _is_offset(f"{value}s"):
        message += f"; if you mean seconds, write {value}s"
    raise PydanticCustomError("rule", "{message}", {"message": message})


_IS_OFFSET = f"self.matches('{_DURATION}') && duration(self) <= duration('{MAX_DURATION_HOURS}h')"
_DURATION_HELP = f"must be a duration such as 90s, 15m or 1h30m, at most {MAX_DURATION_HOURS}h"
_DurationText = Annotated[str, Field(max_length=24), BeforeValidator(_require_unit)]

# An Offset may be 0s, and a Duration may not.
Offset = Annotated[_DurationText, Rule(_DURATION_HELP, _IS_OFFSET, _is_offset)]
Duration = Annotated[
    _DurationText,
    Rule(
        f"{_DURATION_HELP} and more than 0s",
        f"{_IS_OFFSET} && duration(self) > duration('0s')",
        lambda text: _is_offset(text) and parse_duration(text) > 0,
    ),
]
# For the items of long lists, where a CEL rule on each would exceed the API server's cost limit.
ListItemOffset = Annotated[Offset, WithJsonSchema({"type": "string", "maxLength": 24, "pattern": _DURATION})]


def _normalize_quantity(value: Any) -> Any:
    """Turn a fraction such as 0.5 into text, as Kubernetes does with a pod's resources."""
    if isinstance(value, float):
        return int(value) if value.is_integer() else f"{value:.9f}".rstrip("0")
    if type(value) not in (int, str):
        raise PydanticCustomError("rule", "must be a number, or a quantity such as 500m or 8Gi")
    return value


def _quantity_rule(message: str, pattern: str, minimum: str, maximum: str) -> Rule:
    within = f"q.compareTo(quantity('{minimum}')) >= 0 && q.compareTo(quantity('{maximum}')) <= 0"
    return Rule(
        f"{message}, from {minimum} to {maximum}",
        f"string(self).matches('{pattern}') && [quantity(string(self))].all(q, {within})",
        lambda value: (
            re.fullmatch(pattern, str(value))
            and parse_quantity(minimum) <= parse_quantity(value) <= parse_quantity(maximum)
        ),
    )


_Quantity = Annotated[
    int | str,
    BeforeValidator(_normalize_quantity),
    WithJsonSchema({"x-kubernetes-int-or-string": True, "maxLength": 28}),
]
# A CRD has no type for "a fraction or a string", so a CPU field has no type at all, and CEL cannot read it.
# The API server checks a number's range and a string's form. The operator checks the rest when a run starts.
_CPU_SCHEMA = {
    "x-kubernetes-preserve-unknown-fields": True,
    "minimum": MIN_MILLICORES / 1000,
    "maximum": MAX_CORES,
    "pattern": _CPU,
    # To check a whole number the API server rounds the minimum down, which would let 0 through.
    "allOf": [{"minimum": 0, "exclusiveMinimum": True}],
}

Cpu = Annotated[
    _Quantity,
    _quantity_rule(
        "must be a CPU quantity such as 500m, 0.5 or 2", _CPU, format_cpu(MIN_MILLICORES), str(MAX_CORES)
    ),
    WithJsonSchema(_CPU_SCHEMA),
]
_BYTES_HELP = "must be a quantity such as 512Mi or 8Gi"
Bytes = Annotated[_Quantity, _quantity_rule(_BYTES_HELP, _BYTES, format_bytes(MIN_MEMORY_BYTES), "64Ti")]
BytesOrZero = Annotated[_Quantity, _quantity_rule(_BYTES_HELP, _BYTES, "0", "64Ti")]
