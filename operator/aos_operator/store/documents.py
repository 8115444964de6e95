"""Checks a suite's document that comes from outside the operator."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Any, NamedTuple

import msgspec

from aos_operator.store.transfer import LARGEST_FILE, MOST_FILES, TransferError
from aos_operator.suites.suite import FORMAT, Suite

_DIGEST = re.compile("[0-9a-f]{64}")
_SAME_VERSION = "use aosctl of the operator's version"


class Document(NamedTuple):
    content: bytes
    sizes: dict[str, int]  # what it claims for each blob


class _Versioned(msgspec.Struct):
    format: int


def checked_document(content: bytes) -> Document:
    suite = _decoded(content)
    ids = [task.id for task in suite.tasks] + [refusal.id for refusal in suite.refusals]
    if len(set(ids)) != len(ids):
        raise TransferError("two tasks have the same id")
    for task in suite.tasks:
        if not task.steps:
            raise TransferError(f"task {task.id!r} has no step")
        for upload in task.uploads():
            if not _stays_within(upload.data):
                raise TransferError(f"task {task.id!r}: {upload.data!r} is not a folder within suite.data")
    sizes: dict[str, int] = {}
    for file in suite.files():
        if not _stays_within(file.path) or not PurePosixPath(file.path).name:
            raise TransferError(f"{file.path!r} is not a relative path without '..'")
        if not _DIGEST.fullmatch(file.digest):
            raise TransferError(f"{file.path!r} has no SHA-256 digest")
        if not 0 <= file.size <= LARGEST_FILE:
            raise TransferError(f"{file.path!r} has {file.size} bytes; the limit is {LARGEST_FILE >> 30} GiB")
        if sizes.setdefault(file.digest, file.size) != file.size:
            raise TransferError(f"blob {file.digest} is given two sizes")
    if len(sizes) > MOST_FILES:
        raise TransferError(f"a suite may hold {MOST_FILES} different files, and this one has {len(sizes)}")
    return Document(content, sizes)


def _decoded(content: bytes) -> Suite:
    try:
        if (written := msgspec.json.decode(content, type=_Versioned).format) != FORMAT:
            raise TransferError(f"the suite has format {written}, not {FORMAT}; {_SAME_VERSION}")
        suite = msgspec.json.decode(content, type=Suite)
        # Decoding drops a field that it does not know, and the task would then run without it.
        if msgspec.json.encode(suite) != content:
            for name in _unknown_fields(msgspec.json.decode(content), suite):
                raise TransferError(f"the suite has an unknown field {name!r}; {_SAME_VERSION}")
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise TransferError(f"the suite cannot be read: {error}") from error
    return suite


def _unknown_fields(written: Any, decoded: Any) -> Iterator[str]:
    if isinstance(decoded, tuple):
        for pair in zip(written, decoded, strict=True):
            yield from _unknown_fields(*pair)
    elif isinstance(decoded, msgspec.Struct):
        names = dict(zip(decoded.__struct_encode_fields__, decoded.__struct_fields__, strict=True))
        for name, value in written.items():
            yield from _unknown_fields(value, getattr(decoded, names[name])) if name in names else [name]


def _stays_within(path: str) -> bool:
    return "\0" not in path and not path.startswith("/") and ".." not in path.split("/")
