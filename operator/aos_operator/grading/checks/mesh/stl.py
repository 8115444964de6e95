"""STL files, binary or text."""

import re

import numpy as np
from numpy.typing import NDArray

from aos_operator.grading.checks.case import MIB, CheckedFile, ContentError

Floats = NDArray[np.float64]

MAX_TRIANGLES = 200_000
MAX_STL_BYTES = 64 * MIB

_HEADER_BYTES = 84
_RECORD = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attribute", "<u2")])
_VERTEX = re.compile(rb"^[ \t]*vertex[ \t]+(\S+)[ \t]+(\S+)[ \t]+(\S+)", re.IGNORECASE | re.MULTILINE)
_LARGEST = float(np.finfo(np.float32).max)


def read_triangles(source: CheckedFile) -> Floats:
    """By triangle, corner and axis."""
    with source.blamed():
        triangles = _parsed(source.content(MAX_STL_BYTES))
        if len(triangles) > MAX_TRIANGLES:
            raise ContentError(f"has more than {MAX_TRIANGLES:,} triangles")
        if not (np.abs(triangles) <= _LARGEST).all():
            raise ContentError("has a coordinate that is NaN or infinite")
        if not areas(triangles).any():
            raise ContentError("has no triangle with an area")
    return triangles


def areas(triangles: Floats) -> Floats:
    a, b, c = triangles.swapaxes(0, 1)
    doubled: Floats = np.linalg.norm(np.cross(b - a, c - a), axis=1)
    return doubled / 2


def _parsed(content: bytes) -> Floats:
    # Binary files may begin with "solid" too, so the size decides.
    count = int.from_bytes(content[_HEADER_BYTES - 4 : _HEADER_BYTES], "little")
    if count and len(content) >= _HEADER_BYTES + count * _RECORD.itemsize:
        records = np.frombuffer(content, _RECORD, min(count, MAX_TRIANGLES + 1), _HEADER_BYTES)
        with np.errstate(invalid="ignore"):
            return records["corners"].astype(np.float64)
    if b"solid" not in content[:_HEADER_BYTES].lower() or b"endsolid" not in content[-1024:].lower():
        raise ContentError("is not a whole STL file")
    try:
        numbers = (float(it) for vertex in _VERTEX.finditer(content) for it in vertex.groups())
        return np.fromiter(numbers, np.float64).reshape(-1, 3, 3)
    except ValueError as error:
        raise ContentError("has a facet that is not three vertices of three numbers") from error
