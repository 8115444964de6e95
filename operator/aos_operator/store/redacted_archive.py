"""A view of a run's files without its secrets. Every fetch, export and report reads through it."""

import mmap
import tarfile
import tempfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import IO

from aos_operator.store import layout
from aos_operator.store.archive import RunArchive
from aos_operator.store.errors import ArchiveError
from aos_operator.store.redaction import Mask, redact_run, redact_suite
from aos_operator.store.transfer import CHUNK_BYTES


class RedactedArchive(RunArchive):
    def __init__(self, source: RunArchive) -> None:
        super().__init__(redact_run(source.stored))
        self.source = source
        self.is_live = source.is_live
        self._mask = Mask(source.stored.resource.get("spec", {}))

    def sizes(self, ending: str = "") -> dict[str, int]:
        return self.source.sizes(ending)

    def display_name(self, key: str) -> str:
        return self.source.display_name(key)

    def read_all(self, keys: Sequence[str]) -> Iterator[Iterator[bytes]]:
        for key, chunks in zip(keys, self.source.read_all(keys), strict=True):
            yield self._redacted(key, chunks)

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
            yield mask.free_text(b"".join(chunks))
        elif key.endswith(".tar"):
            yield from _masked_tar(chunks, mask)
        elif key.endswith(".bin"):
            yield _masked_turn(b"".join(chunks), mask)
        else:
            yield mask.text(b"".join(chunks))


def _masked_turn(packed: bytes, mask: Mask) -> bytes:
    """Whoever unpacks a damaged turn reports it."""
    with suppress(zlib.error):
        if (masked := mask.json(content := zlib.decompress(packed))) != content:
            return zlib.compress(masked)
    return packed


def _masked_tar(chunks: Iterator[bytes], mask: Mask) -> Iterator[bytes]:
    with tempfile.TemporaryFile() as copy:
        copy.writelines(chunks)
        copy.flush()
        if copy.tell():
            with mmap.mmap(copy.fileno(), 0) as view:
                for start, end in _contents_of_tar(copy, len(view)):
                    for secret in mask.in_text:
                        at = start
                        while (at := view.find(secret, at, end)) >= 0:
                            view[at : at + len(secret)] = b"*" * len(secret)
                            at += len(secret)
                yield from (view[at : at + CHUNK_BYTES] for at in range(0, len(view), CHUNK_BYTES))


def _contents_of_tar(file: IO[bytes], size: int) -> list[tuple[int, int]]:
    """Returns where each member's content starts and ends. Headers have checksums, and must not change."""
    file.seek(0)
    try:
        with tarfile.open(fileobj=file, mode="r:") as tar:
            return [(it.offset_data, it.offset_data + it.size) for it in tar]
    except tarfile.TarError:
        return [(0, size)]
