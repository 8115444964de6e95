"""Packs and unpacks the stored request and response of each model turn.

Each request repeats its conversation so far. So a request is stored as its difference from an earlier request
of the same task, its base, and storage grows linearly with a conversation instead of quadratically.
"""

import mmap
import os
import tempfile
import weakref
import zlib
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import msgspec

from aos_operator.outbound.inline_images import Body, find_images

# One part of a difference: new bytes, or the start and length of a range of the base.
Piece = bytes | tuple[int, int]
# A piece whose new bytes have not been copied out of their request yet.
_Draft = memoryview | tuple[int, int]

_ANCHOR_BYTES = 64
# Bounds the work: at most 2**_MAX_DEPTH - 1 searches, in ever smaller parts.
_MAX_DEPTH = 4
_MAX_IMAGES_COMPARED = 16  # with each image, among those of its size


def difference(base: bytes, new: bytes) -> list[Piece]:
    """Returns pieces that rebuild `new` from `base`."""
    return _copied(_drafts(base, new))


def length_of(piece: Piece | _Draft) -> int:
    return piece[1] if isinstance(piece, tuple) else len(piece)


def _drafts(base: bytes, new: Body) -> list[_Draft]:
    drafts = _difference(base, 0, len(base), new, 0, len(new), _MAX_DEPTH)
    return [it for it in _without_known_images(base, new, drafts) if length_of(it)]


def _copied(drafts: Iterable[_Draft]) -> list[Piece]:
    return [it if isinstance(it, tuple) else bytes(it) for it in drafts]


def _new_bytes(drafts: Iterable[_Draft]) -> int:
    return sum(len(it) for it in drafts if not isinstance(it, tuple))


def _without_known_images(base: bytes, new: Body, drafts: list[_Draft]) -> Iterator[_Draft]:
    """Takes from the base every image that it has, however many were dropped around it or are alike."""
    view, images, position = memoryview(new), deque(find_images(new)), 0
    starts_by_size = defaultdict(list)
    for start, end in find_images(base) if images else ():
        starts_by_size[end - start].append(start)
    for draft in drafts:
        done, position = position, position + length_of(draft)
        if isinstance(draft, tuple):
            yield draft
            continue
        while images and images[0][0] < position:
            start, end = images[0]
            first, last = max(start, done), min(end, position)
            alike = starts_by_size[end - start][-_MAX_IMAGES_COMPARED:] if first < last else ()
            if known := next((it for it in alike if base.startswith(view[start:end], it)), 0):
                yield from (view[done:first], (known + first - start, last - first))
                done = last
            if end > position:
                break
            images.popleft()
        yield view[done:position]


def _difference(
    base: bytes, base_start: int, base_end: int, new: Body, start: int, end: int, depth: int
) -> list[_Draft]:
    """Strips the common prefix and suffix, then splits the rest at an anchor: bytes that both contain."""
    view, max_common = memoryview(new), min(base_end - base_start, end - start)
    prefix = suffix = 0
    # Binary search, to avoid a Python loop over bytes.
    steps = [1 << power for power in reversed(range(max_common.bit_length()))]
    for step in steps:
        at = start + prefix
        if prefix + step <= max_common and base.startswith(view[at : at + step], base_start + prefix):
            prefix += step
    for step in steps:
        at = end - suffix
        if prefix + suffix + step <= max_common and base.endswith(view[at - step : at], 0, base_end - suffix):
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
    return [first, view[start:end], last]


def _find_near(content: Body, wanted: bytes, start: int, end: int, near: int) -> int:
    """Returns the match of `wanted` nearest to `near`, or -1. Text repeats, and the nearest is likeliest."""
    near = min(max(near, start), end)
    found = content.find(wanted, near, end), content.rfind(wanted, start, min(end, near + len(wanted)))
    return min((it for it in found if it >= 0), key=lambda it: abs(it - near), default=-1)


# A request in more parts than this is written again in one, so that reading it stays quick. Large parts are
# quick to read and costly to write again, so each allows for one more.
_MAX_PARTS = 512
_LARGE_PART_BYTES = 32 * 1024
_MIN_MAPPED_BYTES = 4 * 2**20


class Span(NamedTuple):
    offset: int
    size: int


class RequestLog:
    """Holds requests in a temporary file: new bytes once, and for each request the list of its parts."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self.size = 0

    def add(self, base: Span | None, pieces: Sequence[Piece]) -> Span:
        """Adds a request and returns its handle. Raises ValueError if a piece lies outside the base."""
        base_parts = self._parts(base) if base else []
        parts: list[Span] = []
        for piece in pieces:
            for part in [self._append(piece)] if isinstance(piece, bytes) else _slice(base_parts, *piece):
                if parts and parts[-1].offset + parts[-1].size == part.offset:
                    parts[-1] = Span(parts[-1].offset, parts[-1].size + part.size)
                else:
                    parts.append(part)
        if len(parts) > _MAX_PARTS + sum(it.size for it in parts) // _LARGE_PART_BYTES:
            parts = [self._append(self._joined(parts))]
        return self._append(msgspec.msgpack.encode(parts))

    def read(self, request: Span) -> bytes:
        return self._joined(self._parts(request))

    def length_of(self, request: Span) -> int:
        return sum(part.size for part in self._parts(request))

    def _parts(self, request: Span) -> list[Span]:
        return msgspec.msgpack.decode(self._read(request), type=list[Span])

    def _append(self, content: bytes) -> Span:
        span = Span(self.size, len(content))
        self.size += self._file.write(content)
        self._file.flush()
        return span

    def _read(self, span: Span) -> bytes:
        return os.pread(self._file.fileno(), span.size, span.offset)

    def _joined(self, parts: Sequence[Span]) -> bytes:
        if sum(it.size for it in parts) < _MIN_MAPPED_BYTES:
            return b"".join(map(self._read, parts))
        # Reading the parts and then joining them would hold the request twice.
        whole = memoryview(mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ))
        return b"".join(whole[it.offset : it.offset + it.size] for it in parts)


def _slice(parts: Sequence[Span], start: int, length: int) -> Iterator[Span]:
    position, end = 0, start + length
    for part in parts:
        if start <= position < position + part.size <= end:
            yield part
        elif (first := max(start, position)) < (last := min(end, position + part.size)):
            yield Span(part.offset + first - position, last - first)
        position += part.size
    if not 0 <= start <= end <= position:
        raise ValueError("a piece lies outside its base")


FORMAT = 2

# How many of a pod's latest turns can be a base. Each takes under 1 KiB of memory.
MAX_BASES = 16384
# Packing holds a request's new bytes in memory several times over.
MAX_NEW_BYTES = 32 * 2**20
_SAMPLES = 4
_SAMPLE_BYTES = 48


class Exchange(NamedTuple):
    request: bytes
    response: bytes


class _Packed(msgspec.Struct, omit_defaults=True):
    format: int
    base: int | None  # the turn whose request the pieces refer to
    response: bytes
    pieces: list[Piece] = []
    # In format 1: the base's first `prefix` bytes, then `middle`, then its last `suffix` bytes.
    prefix: int = 0
    middle: bytes = b""
    suffix: int = 0


class _Base(NamedTuple):
    task: str
    turn: int
    request: Span
    # Samples of the request's new bytes, by offset. A later request that matches them continues its
    # conversation.
    samples: tuple[tuple[int, bytes], ...]


class Packer:
    """Packs one pod's turns, in order."""

    def __init__(self) -> None:
        self._log = RequestLog()
        self._bases: deque[_Base] = deque(maxlen=MAX_BASES)

    @property
    def disk_bytes(self) -> int:
        """The size of its temporary file."""
        return self._log.size

    def pack(self, turn: int, exchange: tuple[Body, bytes], task: str = "") -> bytes:
        """Returns the bytes to store for a turn, using the base that gives the smallest difference.

        Returns nothing if even that has more than MAX_NEW_BYTES.
        """
        request, response = exchange
        whole: list[_Draft] = [memoryview(request)]
        base, drafts = min(
            ((it, _drafts(self._log.read(it.request), request)) for it in self._candidates(task, request)),
            key=lambda it: _new_bytes(it[1]),
            default=(None, whole),
        )
        if _new_bytes(drafts) > MAX_NEW_BYTES:
            return b""
        pieces = _copied(drafts)
        logged = self._log.add(base.request if base else None, pieces)
        self._bases.appendleft(_Base(task, turn, logged, _samples(request, pieces)))
        packed = _Packed(FORMAT, base.turn if base else None, response, pieces)
        return _compress(msgspec.msgpack.encode(packed))

    def _candidates(self, task: str, request: Body) -> list[_Base]:
        """Picks up to three possible bases among the task's requests.

        They are the latest, the latest with any matching sample, and the latest with all samples matching.
        """
        found: dict[str, _Base] = {}
        for base in (it for it in self._bases if it.task == task):
            found.setdefault("latest", base)
            matches = [request[offset : offset + len(sample)] == sample for offset, sample in base.samples]
            if any(matches):
                found.setdefault("some", base)
                if all(matches):
                    found["all"] = base
                    break
        return list(dict.fromkeys(found.values()))


def _compress(content: bytes) -> bytes:
    """Compresses large content at the fastest level, since this blocks the gateway."""
    return zlib.compress(content, level=6 if len(content) < 2**20 else 1)


def _samples(request: Body, pieces: Sequence[Piece]) -> tuple[tuple[int, bytes], ...]:
    """Takes samples that are spread over the request's longest new piece."""
    start = size = position = 0
    for piece in pieces:
        if isinstance(piece, bytes) and len(piece) > size:
            start, size = position, len(piece)
        position += length_of(piece)
    end = start + size
    offsets = range(start, end, max(_SAMPLE_BYTES, size // _SAMPLES + 1))
    return tuple((it, request[it : min(end, it + _SAMPLE_BYTES)]) for it in offsets)


def unpack(turns: Mapping[int, bytes]) -> Iterator[tuple[int, Exchange]]:
    """Unpacks all of one pod's stored turns, in order. Only one request is in memory at a time."""
    return unpack_in_order((turn, turns[turn]) for turn in sorted(turns))


def unpack_in_order(turns: Iterable[tuple[int, bytes]]) -> Iterator[tuple[int, Exchange]]:
    """Since format 2 a turn's base is of its own task, so the turns of other tasks may be left out."""
    unpacker = Unpacker()
    for turn, content in turns:
        yield turn, unpacker.unpack(turn, content)


# What a damaged turn raises, or one whose base is missing.
UNPACK_ERRORS = (zlib.error, msgspec.DecodeError, KeyError, ValueError)


def _decode(content: bytes) -> _Packed:
    return msgspec.msgpack.decode(zlib.decompress(content), type=_Packed)


def base_of(content: bytes) -> int | None:
    """Returns the turn that is needed to unpack this one, if that can be read."""
    with suppress(*UNPACK_ERRORS):
        return _decode(content).base
    return None


class Unpacker:
    def __init__(self) -> None:
        self._log = RequestLog()
        self._requests: dict[int, Span] = {}
        self._latest: tuple[int | None, bytes] = (None, b"")  # a turn and its request, the likeliest base

    def __contains__(self, turn: int) -> bool:
        return turn in self._requests

    def unpack(self, turn: int, content: bytes) -> Exchange:
        """Raises KeyError if the turn's base has not been unpacked."""
        packed = _decode(content)
        return Exchange(self.add(turn, packed), packed.response)

    def add(self, turn: int, packed: _Packed) -> bytes:
        """Returns the turn's request."""
        if packed.format > FORMAT:
            raise ValueError(f"turn {turn} has format {packed.format}: upgrade aos-operator")
        base, pieces = None if packed.base is None else self._requests[packed.base], packed.pieces
        if packed.format == 1:
            base_size = self._log.length_of(base) if base else 0
            pieces = [(0, packed.prefix), packed.middle, (base_size - packed.suffix, packed.suffix)]
        self._requests[turn] = self._log.add(base, pieces)
        if packed.base == self._latest[0]:
            source = memoryview(self._latest[1])
            request = b"".join(it if isinstance(it, bytes) else source[it[0] : sum(it)] for it in pieces)
        else:
            request = self._log.read(self._requests[turn])
        self._latest = turn, request
        return request

    def request(self, turn: int) -> bytes:
        return self._latest[1] if turn == self._latest[0] else self._log.read(self._requests[turn])


class Rewriter:
    """Edits one pod's stored turns, in order. An edit sees the whole request, and not its difference."""

    def __init__(self, edit: Callable[[Exchange], Exchange]) -> None:
        self._edit = edit
        self._original, self._edited = Unpacker(), Unpacker()

    def rewrite(self, turn: int, content: bytes) -> bytes:
        """Returns `content` itself if, after the edited turns before it, it unpacks as it should."""
        packed = _decode(content)
        wanted = self._edit(Exchange(self._original.add(turn, packed), packed.response))
        if wanted == (self._edited.add(turn, packed), packed.response):
            return content
        base = b"" if packed.base is None else self._edited.request(packed.base)
        packed = _Packed(FORMAT, packed.base, wanted.response, difference(base, wanted.request))
        self._edited.add(turn, packed)
        return _compress(msgspec.msgpack.encode(packed))
