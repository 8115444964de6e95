"""The request and response of a model turn, as they are kept.

Each request repeats the conversation so far. So only the part that differs from a recent request is kept,
and what is stored grows with the conversation and not with its square.
"""

import zlib
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import msgspec

FORMAT = 1

# Enough for an agent that interleaves several conversations, within a bound on memory.
_MOST_BASES = 16
_BASE_BYTES = 8 * 2**20


class Exchange(NamedTuple):
    request: bytes
    response: bytes


class _Packed(msgspec.Struct):
    format: int
    base: int | None  # the turn whose request this one starts and ends like
    prefix: int
    suffix: int
    middle: bytes
    response: bytes


class Packer:
    def __init__(self) -> None:
        self._bases: dict[int, bytes] = {}

    def pack(self, turn: int, exchange: Exchange) -> bytes:
        request = exchange.request
        overlaps = ((_overlap(base, request), number) for number, base in self._bases.items())
        (prefix, suffix), base = max(overlaps, key=lambda it: sum(it[0]), default=((0, 0), None))
        packed = _Packed(
            FORMAT, base, prefix, suffix, request[prefix : len(request) - suffix], exchange.response
        )
        self._bases[turn] = request
        while len(self._bases) > _MOST_BASES or sum(map(len, self._bases.values())) > _BASE_BYTES:
            del self._bases[next(iter(self._bases))]
        return zlib.compress(msgspec.msgpack.encode(packed), level=1)


def unpack(turns: Mapping[int, bytes]) -> Iterator[tuple[int, Exchange]]:
    """All of one pod's kept turns, by number."""
    requests: dict[int | None, bytes] = {None: b""}
    for turn in sorted(turns):
        packed = msgspec.msgpack.decode(zlib.decompress(turns[turn]), type=_Packed)
        if packed.format > FORMAT:
            raise ValueError(f"turn {turn} has format {packed.format}: upgrade aos-operator")
        base = requests[packed.base]
        requests[turn] = base[: packed.prefix] + packed.middle + base[len(base) - packed.suffix :]
        if len(requests) > _MOST_BASES + 2:
            del requests[next(number for number in requests if number is not None)]
        yield turn, Exchange(requests[turn], packed.response)


def _overlap(base: bytes, new: bytes) -> tuple[int, int]:
    """How many bytes they share at the start, and how many more at the end. Halving keeps the work in C."""
    view, most = memoryview(new), min(len(base), len(new))
    prefix = suffix = 0
    for step in (1 << power for power in reversed(range(most.bit_length()))):
        if prefix + step <= most and base.startswith(view[prefix : prefix + step], prefix):
            prefix += step
    for step in (1 << power for power in reversed(range(most.bit_length()))):
        end = len(new) - suffix
        if prefix + suffix + step <= most and base.endswith(view[end - step : end], 0, len(base) - suffix):
            suffix += step
    return prefix, suffix
