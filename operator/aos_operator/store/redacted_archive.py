"""A view of a run's files without its secrets. Every fetch, export and report reads through it."""

import mmap
import re
import tarfile
import tempfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import groupby
from typing import IO

import msgspec

from aos_operator.store import layout
from aos_operator.store.archive import RunArchive
from aos_operator.store.errors import ArchiveError
from aos_operator.store.exchanges import UNPACK_ERRORS, Exchange, Rewriter, base_of
from aos_operator.store.redaction import Mask, redact_run, redact_suite
from aos_operator.store.transfer import CHUNK_BYTES

_TURN = re.compile(r"(?P<pod>.*/turns/[^/]+)/(?P<number>[0-9]+)\.bin")


class RedactedArchive(RunArchive):
    def __init__(self, source: RunArchive) -> None:
        super().__init__(redact_run(source.stored))
        self.source = source
        self.is_live = source.is_live
        self._mask = Mask(source.stored.resource.get("spec", {}))
        self.masked: set[str] = set()  # the keys read so far in which something was masked
        self._noted(self.keys.run, run := msgspec.json.encode(source.stored), self._mask.free_text(run))

    def sizes(self, ending: str = "") -> dict[str, int]:
        return self.source.sizes(ending)

    def latest_journals(self) -> dict[str, tuple[int, int]]:
        return self.source.latest_journals()

    def display_name(self, key: str) -> str:
        return self.source.display_name(key)

    def read_all(self, keys: Sequence[str]) -> Iterator[Iterator[bytes]]:
        for pod, group in groupby(keys, lambda key: self._mask.in_text and _pod_of(key)):
            its_keys = list(group)
            if pod:
                turns = self._masked_turns(its_keys)
                yield from (iter([turns[key]]) for key in its_keys)
            else:
                for key, chunks in zip(its_keys, self.source.read_all(its_keys), strict=True):
                    yield self._redacted(key, chunks)

    def reopened(self) -> RunArchive:
        return self if (fresh := self.source.reopened()) is self.source else RedactedArchive(fresh)

    def read_lines(self, key: str, offset: int) -> bytes:
        return self._mask.free_text(self.source.read_lines(key, offset))

    def read_outlines(self, keys: Sequence[str]) -> Iterator[bytes]:
        return map(self._mask.free_text, self.source.read_outlines(keys))

    def turn_source(self) -> tuple[RunArchive, Callable[[Exchange], Exchange]]:
        """Masking a packed turn takes all the turns before it, which a reader has unpacked already."""
        return (self.source, self._masked_exchange) if self._mask.in_text else self.source.turn_source()

    def running_outputs(self, pod: str, task: str) -> dict[tuple[str, str], bytes]:
        return {name: self._mask.text(it) for name, it in self.source.running_outputs(pod, task).items()}

    def _noted(self, key: str, content: bytes, masked: bytes) -> bytes:
        if masked != content:
            self.masked.add(key)
        return masked

    def _redacted(self, key: str, chunks: Iterator[bytes]) -> Iterator[bytes]:
        mask = self._mask
        if key.startswith(layout.SUITES):
            try:
                yield (document := b"".join(chunks)) and redact_suite(document)
            except ValueError as error:
                name = self.display_name(key)
                raise ArchiveError(f"{name} is not a suite: {error}; fetch the run again") from error
        elif not mask.in_text:
            yield from chunks
        elif layout.is_journal(key):
            yield self._noted(key, content := b"".join(chunks), mask.free_text(content))
        elif key.endswith(".tar"):
            yield from self._masked_tar(key, chunks)
        else:
            yield self._noted(key, content := b"".join(chunks), mask.text(content))

    def _masked_turns(self, keys: list[str]) -> dict[str, bytes]:
        """Masks turns of one pod. A credential may lie partly in a turn's base, so that is read too."""
        mask, turns = self._mask, self._read_whole(keys)
        if not {base_of(it) for it in turns.values()} <= {None, *map(_number_of, keys)}:
            others = (it for it in self.source.sizes(".bin") if it not in turns)
            turns |= self._read_whole([it for it in others if _pod_of(it) == _pod_of(keys[0])])
        rewriter = Rewriter(self._masked_exchange)
        for key in sorted(turns, key=_number_of):
            try:
                masked = rewriter.rewrite(_number_of(key), turns[key])
            except UNPACK_ERRORS:
                masked = _masked_damaged_turn(turns[key], mask)
            turns[key] = self._noted(key, turns[key], masked)
        return turns

    def _masked_exchange(self, exchange: Exchange) -> Exchange:
        return Exchange(self._mask.json(exchange.request), self._mask.response(exchange.response))

    def _read_whole(self, keys: list[str]) -> dict[str, bytes]:
        return dict(zip(keys, map(b"".join, self.source.read_all(keys)), strict=True))

    def _masked_tar(self, key: str, chunks: Iterator[bytes]) -> Iterator[bytes]:
        with tempfile.TemporaryFile() as copy:
            copy.writelines(chunks)
            copy.flush()
            if not copy.tell():
                return
            with mmap.mmap(copy.fileno(), 0) as view:
                for start, end in _contents_of_tar(copy, len(view)):
                    for secret in self._mask.in_text:
                        at = start
                        while (at := view.find(secret, at, end)) >= 0:
                            view[at : at + len(secret)] = b"*" * len(secret)
                            at += len(secret)
                            self.masked.add(key)
                yield from (view[at : at + CHUNK_BYTES] for at in range(0, len(view), CHUNK_BYTES))


def _pod_of(key: str) -> str:
    """Returns the folder of a turn's key, and "" for any other key."""
    return found["pod"] if (found := _TURN.fullmatch(key)) else ""


def _number_of(turn_key: str) -> int:
    return int(turn_key.rpartition("/")[2].removesuffix(".bin"))


def _masked_damaged_turn(packed: bytes, mask: Mask) -> bytes:
    """Masks what can still be read. Whoever unpacks the turn reports the damage."""
    with suppress(zlib.error):
        if (masked := mask.json(content := zlib.decompress(packed))) != content:
            return zlib.compress(masked)
    return packed


def _contents_of_tar(file: IO[bytes], size: int) -> list[tuple[int, int]]:
    """Returns where each member's content starts and ends. Headers have checksums, and must not change."""
    file.seek(0)
    try:
        with tarfile.open(fileobj=file, mode="r:") as tar:
            return [(it.offset_data, it.offset_data + it.size) for it in tar]
    except tarfile.TarError:
        return [(0, size)]
