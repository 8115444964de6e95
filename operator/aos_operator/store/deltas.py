"""Describes one byte string as pieces of another, with the bytes that are new in between."""

# New bytes, or the start and length of a part of the base.
Piece = bytes | tuple[int, int]

_ANCHOR_BYTES = 64
# Bounds the work: at most 2**_MAX_DEPTH - 1 searches, in ever smaller parts.
_MAX_DEPTH = 4


def difference(base: bytes, new: bytes) -> list[Piece]:
    pieces = _difference(base, 0, len(base), new, 0, len(new), _MAX_DEPTH)
    return [it for it in pieces if length_of(it)]


def length_of(piece: Piece) -> int:
    return len(piece) if isinstance(piece, bytes) else piece[1]


def _difference(
    base: bytes, base_start: int, base_end: int, new: bytes, start: int, end: int, depth: int
) -> list[Piece]:
    """Takes off the common start and end. What is left is split where both have the same anchor."""
    view, most = memoryview(new), min(base_end - base_start, end - start)
    prefix = suffix = 0
    # Binary search, to avoid a Python loop over bytes.
    steps = [1 << power for power in reversed(range(most.bit_length()))]
    for step in steps:
        at = start + prefix
        if prefix + step <= most and base.startswith(view[at : at + step], base_start + prefix):
            prefix += step
    for step in steps:
        at = end - suffix
        if prefix + suffix + step <= most and base.endswith(view[at - step : at], 0, base_end - suffix):
            suffix += step
    first, last = (base_start, prefix), (base_end - suffix, suffix)
    base_start, base_end, start, end = base_start + prefix, base_end - suffix, start + prefix, end - suffix
    if depth and base_end - base_start >= 4 * _ANCHOR_BYTES:
        for quarter in (2, 1, 3):
            anchor = base_start + (base_end - base_start) * quarter // 4
            if (found := _find_near(new, base[anchor : anchor + _ANCHOR_BYTES], start, end, anchor)) >= 0:
                before = _difference(base, base_start, anchor, new, start, found, depth - 1)
                after = _difference(base, anchor, base_end, new, found, end, depth - 1)
                return [first, *before, *after, last]
    return [first, new[start:end], last]


def _find_near(content: bytes, wanted: bytes, start: int, end: int, near: int) -> int:
    """Text can repeat, and the nearest match is the most likely to be the same place. -1 for none."""
    near = min(max(near, start), end)
    found = content.find(wanted, near, end), content.rfind(wanted, start, min(end, near + len(wanted)))
    return min((it for it in found if it >= 0), key=lambda it: abs(it - near), default=-1)
