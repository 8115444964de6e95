"""Reads the stored requests and responses of one try's turns, in as many calls as the caller likes."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from aos_operator.store.archive import RunArchive
from aos_operator.store.errors import ArchiveError
from aos_operator.store.exchanges import UNPACK_ERRORS, Exchange, Unpacker, base_of
from aos_operator.stream.events import Opened, Turn


class ExchangeReader:
    def __init__(self, archive: RunArchive, header: Opened) -> None:
        self._archive = archive
        self._header = header
        self._unpackers: defaultdict[str, Unpacker] = defaultdict(Unpacker)  # by pod

    def read(self, turns: Sequence[Turn]) -> Iterator[tuple[Turn, Exchange | None]]:
        """Yield each turn with its exchange, which is None if the proctor did not keep it."""
        stored = self._archive.read_all([self._key(it.pod, it.number) for it in turns if it.size])
        for turn in turns:
            yield turn, self._unpack(turn.pod, turn.number, b"".join(next(stored))) if turn.size else None
        next(stored, None)  # Reaching the end frees a connection to the store for its next request.

    def _key(self, pod: str, number: int) -> str:
        return self._archive.keys.turn(self._header.trial, self._header.retry, pod, number)

    def _unpack(self, pod: str, number: int, content: bytes) -> Exchange:
        if not content:
            raise self._archive.missing_error(self._key(pod, number))
        unpacker, chain = self._unpackers[pod], [(number, content)]
        # A turn's base need not be among the turns that were asked for.
        while (base := base_of(chain[-1][1])) is not None and base not in unpacker and base < chain[-1][0]:
            chain.append((base, self._archive.read_required(self._key(pod, base))))
        try:
            while True:
                exchange = unpacker.unpack(*chain.pop())
                if not chain:
                    return exchange
        except UNPACK_ERRORS as error:
            name = self._archive.display_name(self._key(pod, number))
            raise ArchiveError(f"{name} cannot be unpacked ({error}); fetch the run again") from error
