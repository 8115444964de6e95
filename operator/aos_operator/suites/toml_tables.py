"""Validates task.toml, stream.toml and similar files with pydantic, and words the errors for their
authors.

A bad value makes the task unsupported. An unknown key only adds a note, because other projects own these
formats and may add keys.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError
from pydantic_core import ErrorDetails

from aos_operator.api.problems import did_you_mean, invisible_character_hint
from aos_operator.stream.text import one_line
from aos_operator.suites.paths import UnsupportedError

MAX_ERRORS_SHOWN = 3
MAX_UNKNOWN_KEYS_SHOWN = 20

_MESSAGES_BY_ERROR_TYPE = {
    "missing": "is missing; add it",
    "model_type": "must be a table",
    "dict_type": "must be a table",
    "list_type": "must be a list, in square brackets",
    "string_type": "must be text, in quotes",
    "string_too_short": "must not be empty",
    "float_parsing": "must be a number",
    "float_type": "must be a number",
    "int_parsing": "must be a whole number",
    "int_from_float": "must be a whole number",
    "too_short": "must not be empty",
    "bool_parsing": "must be true or false",
}


class Table(BaseModel):
    """The base class for a TOML table. Unknown keys are collected in `model_extra`."""

    model_config = ConfigDict(extra="allow", allow_inf_nan=False, frozen=True)


T = TypeVar("T", bound=Table)


def _reject_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("must be a number")
    return value


def _reject_nul(text: Any) -> Any:
    if isinstance(text, str) and "\0" in text:
        raise ValueError("must not hold a NUL character")
    return text


def _lower_case(word: Any) -> Any:
    return word.strip().lower() if isinstance(word, str) else word


NUMERIC = BeforeValidator(_reject_boolean)
ANY_CASE = BeforeValidator(_lower_case)
Text = Annotated[str, BeforeValidator(_reject_nul)]
NonEmptyText = Annotated[str, Field(min_length=1), BeforeValidator(_reject_nul)]
Seconds = Annotated[float, Field(ge=0, le=10**9), NUMERIC]
Timeout = Annotated[float, Field(gt=0, le=10**9), NUMERIC]


def matching(pattern: str, message: str) -> AfterValidator:
    """Return a validator that rejects, with `message`, any text that does not match the pattern."""
    compiled = re.compile(pattern)

    def check(text: str) -> str:
        if not compiled.fullmatch(text):
            raise ValueError(message)
        return text

    return AfterValidator(check)


def parse_table(model: type[T], data: Mapping[str, Any], file: str) -> T:
    """Validate `data` as `model`, or raise UnsupportedError. `file` is the name to show in the message."""
    try:
        return model.model_validate(data)
    except ValidationError as error:
        errors = [_format_error(it) for it in error.errors()[:MAX_ERRORS_SHOWN]]
        more = f"; and {error.error_count() - MAX_ERRORS_SHOWN} more" * (
            error.error_count() > MAX_ERRORS_SHOWN
        )
        raise UnsupportedError(f"{file}: {'; '.join(errors)}{more}") from error


def unknown_key_notes(table: Table) -> list[str]:
    unknown = list(_unknown_keys(table, ""))
    notes = [
        f"{one_line(prefix + key, 100)} is not a known key and has no effect{_advice(key, owner, table)}"
        for prefix, key, owner in unknown[:MAX_UNKNOWN_KEYS_SHOWN]
    ]
    more = len(unknown) - MAX_UNKNOWN_KEYS_SHOWN
    return [*notes, f"{more} more keys are not known either"] if more > 0 else notes


def _unknown_keys(table: Table, prefix: str) -> Iterator[tuple[str, str, Table]]:
    for key in table.model_extra or ():
        yield prefix, key, table
    for key, value in vars(table).items():
        if type(value) is list:
            for index, item in enumerate(value):
                if isinstance(item, Table):
                    yield from _unknown_keys(item, f"{prefix}{key}[{index}].")
        elif key in table.model_fields_set and isinstance(value, Table):
            yield from _unknown_keys(value, f"{prefix}{key}.")


def _advice(key: str, owner: Table, top: Table) -> str:
    """Suggest the table in which an unknown key belongs, or else a similar key."""
    if key in type(top).model_fields:
        return "; did you mean it to stand before the first table?"
    for name, table in vars(top).items():
        if isinstance(table, Table) and key in type(table).model_fields:
            return f"; did you mean it to stand under [{name}]?"
    return did_you_mean(key[:100], type(owner).model_fields)


def _format_error(error: ErrorDetails) -> str:
    parts = (f"[{it}]" if isinstance(it, int) else f".{it}" for it in error["loc"] if it != "[key]")
    message = error["msg"].removeprefix("Value error, ").replace("Input should", "must")
    field = one_line("".join(parts).removeprefix("."), 100)
    hint = invisible_character_hint(error["input"]) if isinstance(error["input"], str) else ""
    return f"{field} {_MESSAGES_BY_ERROR_TYPE.get(error['type'], message)}{hint}".strip()
