"""Normalises the arguments of the Python API, which callers write in many equivalent ways."""

import json
from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Any

from aos_operator.api.image_names import parse_image_name
from aos_operator.api.problems import InvalidInputError, Problem

_ARCHIVE_SUFFIXES = (".tar", ".tar.gz", ".tgz", ".tar.xz", ".tar.bz2")


def as_list(values: object) -> list[Any]:
    """Accept one value, None, or any iterable. A string is one value, and a generator is read only once."""
    if isinstance(values, Iterable) and not isinstance(values, str):
        return list(values)
    return [] if values is None else [values]


def as_path(path: str | PathLike[str]) -> Path:
    """Expand a leading ~, as a shell would."""
    return Path(path).expanduser()


def as_base(base: str | PathLike[str] | None) -> str | None:
    """Return a base image's name, or the absolute path of its archive."""
    if base is None:
        return None
    if not isinstance(base, str) or base.startswith(("/", ".", "~")) or base.endswith(_ARCHIVE_SUFFIXES):
        return str(as_path(base).absolute())
    if parse_image_name(base) is None:
        message = "give an image such as python:3.12-slim, or a path such as ./base.tar"
        raise InvalidInputError([Problem("--base", message)])
    return base


def as_json(value: object, name: str) -> Any:
    """Copy a value as plain JSON types. `name` says in an error what the value is."""

    def to_builtin(item: Any) -> Any:
        if hasattr(item, "tolist"):  # a NumPy or pandas number or array
            return item.tolist()
        message = f"holds a {type(item).__name__}; use only dicts, lists, strings, numbers and booleans"
        raise InvalidInputError([Problem(name, message)])

    return json.loads(json.dumps(value, default=to_builtin))


def wrong_type(value: object, expected: str) -> InvalidInputError:
    return InvalidInputError([Problem("", f"expected {expected}, but got {type(value).__name__}")])
