"""The request and response of a model turn, as they are kept.

Each request repeats its conversation so far. So only its difference from an earlier request of the same task
is kept, and what is stored grows with each conversation and not with its square.
"""

import zlib
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import msgspec

from aos_operator.store.deltas import Piece, difference, length_of
from aos_operator.store.request_log import RequestLog, Span

FORMAT = 2

# How many of a pod's latest turns can be a base. Each takes under 1 KiB of memory.
MAX_BASES = 16384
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
    # Of what was new in the request, by offset. A request that has them too continues its conversation.
    samples: tuple[tuple[int, bytes], ...]


class Packer:
    def __init__(self) -> None:
        self._log = RequestLog()
        self._bases: deque[_Base] = deque(maxlen=MAX_BASES)

    @property
    def disk_bytes(self) -> int:
        """The size of its temporary file."""
        return self._log.size

    def pack(self, turn: int, exchange: Exchange, task: str = "") -> bytes:
        request = exchange.request
        whole: list[Piece] = [request]
        base, pieces = min(
            ((it, difference(self._log.read(it.request), request)) for it in self._candidates(task, request)),
            key=lambda it: sum(len(piece) for piece in it[1] if isinstance(piece, bytes)),
            default=(None, whole),
        )
        logged = self._log.add(base.request if base else None, pieces)
        self._bases.appendleft(_Base(task, turn, logged, _samples(request, pieces)))
        packed = _Packed(FORMAT, base.turn if base else None, exchange.response, pieces)
        return _compress(msgspec.msgpack.encode(packed))

    def _candidates(self, task: str, request: bytes) -> list[_Base]:
        """Of the task's requests: the latest, the latest with a matching sample, and with all matching."""
        found: dict[str, _Base] = {}
        for base in (it for it in self._bases if it.task == task):
            found.setdefault("latest", base)
            matches = [request.startswith(sample, offset) for offset, sample in base.samples]
            if any(matches):
                found.setdefault("some", base)
                if all(matches):
                    found["all"] = base
                    break
        return list(dict.fromkeys(found.values()))


def _compress(content: bytes) -> bytes:
    """The gateway relays nothing meanwhile, so large content gets the fastest level."""
    return zlib.compress(content, level=6 if len(content) < 2**20 else 1)


def _samples(request: bytes, pieces: Sequence[Piece]) -> tuple[tuple[int, bytes], ...]:
    """Spread over the longest new piece."""
    start = size = position = 0
    for piece in pieces:
        if isinstance(piece, bytes) and len(piece) > size:
            start, size = position, len(piece)
        position += length_of(piece)
    end = start + size
    offsets = range(start, end, max(_SAMPLE_BYTES, size // _SAMPLES + 1))
    return tuple((it, request[it : min(end, it + _SAMPLE_BYTES)]) for it in offsets)


def unpack(turns: Mapping[int, bytes]) -> Iterator[tuple[int, Exchange]]:
    """All of one pod's kept turns, by number. Only one request is in memory at a time."""
    log = RequestLog()
    requests: dict[int, Span] = {}
    for turn in sorted(turns):
        packed = msgspec.msgpack.decode(zlib.decompress(turns[turn]), type=_Packed)
        if packed.format > FORMAT:
            raise ValueError(f"turn {turn} has format {packed.format}: upgrade aos-operator")
        base, pieces = None if packed.base is None else requests[packed.base], packed.pieces
        if packed.format == 1:
            base_size = log.length_of(base) if base else 0
            pieces = [(0, packed.prefix), packed.middle, (base_size - packed.suffix, packed.suffix)]
        requests[turn] = log.add(base, pieces)
        yield turn, Exchange(log.read(requests[turn]), packed.response)
