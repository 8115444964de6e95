"""Read-only access to one run's files, for reports: in the store, or in a folder made by `aosctl fetch`."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec

from aos_operator.store import layout
from aos_operator.store.errors import ArchiveError, StoreError
from aos_operator.store.layout import RunKeys
from aos_operator.store.runs import StoredRun, decode_run
from aos_operator.store.transfer import CHUNK_BYTES
from aos_operator.stream import journal
from aos_operator.stream.events import Event
from aos_operator.suites.suite import Suite

RUN_FILE, SUITE_FILE, JOURNAL_FILE = "run.json", "suite.json", "journal.jsonl"
_REFETCH = "if a fetched file was edited or damaged, fetch the run again"
_JOURNAL = re.compile(r"/(?P<trial>[^/]+)/(?P<retry>[0-9]+)/journal\.jsonl$")


class JournalFile(NamedTuple):
    """A journal that has been read but not decoded, so that another process can decode it."""

    name: str
    content: bytes

    def events(self) -> list[Event]:
        try:
            return journal.decode(self.content)
        except journal.JournalError as error:
            raise ArchiveError(f"{self.name}: {error}; {_REFETCH}") from error


class RunArchive(ABC):
    """One run's files, addressed by their store keys wherever they are."""

    is_live: bool | None = None  # Whether the run is still on the cluster. A fetched folder cannot tell.

    def __init__(self, stored: StoredRun) -> None:
        self.stored = stored
        self.keys = RunKeys.of(stored.resource)

    @abstractmethod
    def sizes(self, ending: str = "") -> dict[str, int]:
        """Returns the sizes of the trials' files whose names end in `ending`, by key."""

    @abstractmethod
    def read_all(self, keys: Sequence[str]) -> Iterator[Iterator[bytes]]:
        """Yields each key's chunks, which must be consumed before the next key's. A missing key has none."""

    def read(self, key: str) -> bytes:
        (content,) = map(b"".join, self.read_all([key]))
        return content

    def read_required(self, key: str) -> bytes:
        """Reads a file that a journal refers to, and raises ArchiveError if it is missing."""
        if not (content := self.read(key)):
            raise self.missing_error(key)
        return content

    def missing_error(self, key: str) -> ArchiveError:
        return ArchiveError(
            f"{self.display_name(key)} is missing; fetch the run again, without --journals-only"
        )

    def latest_tries(self) -> dict[str, int]:
        """Returns the number of each trial's latest try, by trial name."""
        tries: dict[str, int] = {}
        for found in filter(None, map(_JOURNAL.search, self.sizes(JOURNAL_FILE))):
            tries[found["trial"]] = max(tries.get(found["trial"], 0), int(found["retry"]))
        return tries

    def journal_files(self, tries: dict[str, int] | None = None) -> Iterator[JournalFile]:
        """Yields the journals of the given tries one at a time. The default is each trial's latest try."""
        keys = [self.keys.journal(*it) for it in (self.latest_tries() if tries is None else tries).items()]
        for key, chunks in zip(keys, self.read_all(keys), strict=True):
            yield JournalFile(self.display_name(key), b"".join(chunks))

    def journals(self, tries: dict[str, int] | None = None) -> Iterator[list[Event]]:
        return filter(None, (file.events() for file in self.journal_files(tries)))

    def suite(self) -> Suite | None:
        if not (digest := self.stored.suite_digest) or not (content := self.read(layout.suite(digest))):
            return None
        try:
            return msgspec.json.decode(content, type=Suite)
        except msgspec.DecodeError as error:
            raise ArchiveError(
                f"{self.display_name(layout.suite(digest))} is not a suite: {error}; {_REFETCH}"
            ) from error

    def relative_path(self, key: str) -> str:
        """Returns where a key's file is in a fetched folder."""
        return SUITE_FILE if key.startswith(layout.SUITES) else key.removeprefix(f"{self.keys.folder}/")

    def display_name(self, key: str) -> str:
        """Returns how to name a key's file in a message."""
        return key


class FolderArchive(RunArchive):
    """A run in a folder made by `aosctl fetch` or `aosctl simulate`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        try:
            super().__init__(decode_run((folder / RUN_FILE).read_bytes()))
        except OSError as error:
            fix = "give a folder that `aosctl fetch` made, or a run's name"
            raise ArchiveError(f"{folder / RUN_FILE} cannot be read ({error.strerror}); {fix}") from error
        except (StoreError, KeyError, TypeError) as error:
            raise ArchiveError(f"{folder / RUN_FILE}: {error}; {_REFETCH}") from error

    def sizes(self, ending: str = "") -> dict[str, int]:
        top = os.fspath(self.folder / self.relative_path(self.keys.trials))
        paths = (f"{folder}/{it}" for folder, _, names in os.walk(top) for it in names if it.endswith(ending))
        return {
            self.keys.trials + path.removeprefix(top).replace(os.sep, "/"): Path(path).stat().st_size
            for path in sorted(paths)
        }

    def read_all(self, keys: Sequence[str]) -> Iterator[Iterator[bytes]]:
        return (self._chunks(self.display_name(key)) for key in keys)

    def display_name(self, key: str) -> str:
        return f"{self.folder}/{self.relative_path(key)}"

    def _chunks(self, path: str) -> Iterator[bytes]:
        try:
            with Path(path).open("rb") as file:
                while chunk := file.read(CHUNK_BYTES):
                    yield chunk
        except FileNotFoundError:
            return
        except OSError as error:
            raise ArchiveError(f"{path} cannot be read: {error.strerror}") from error
