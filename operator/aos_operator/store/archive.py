"""Read-only access to one run's files, for reports: in the store, or in a folder made by `aosctl fetch`."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from aos_operator.store import layout
from aos_operator.store.errors import ArchiveError, StoreError
from aos_operator.store.exchanges import Exchange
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

    def events(self, *, is_outline: bool = False) -> list[Event]:
        try:
            return journal.decode(self.content, is_outline=is_outline)
        except journal.JournalError as error:
            raise ArchiveError(f"{self.name}: {error}; {_REFETCH}") from error


class RunArchive(ABC):
    """One run's files, addressed by their store keys wherever they are."""

    is_live: bool | None = None  # Whether the run is still on the cluster. A fetched folder cannot tell.
    hides_answers = False  # Whether its reader must not see what the agent's work is checked against.

    def __init__(self, stored: StoredRun) -> None:
        self.stored = stored
        self.keys = RunKeys.of(stored.resource)

    @abstractmethod
    def sizes(self, ending: str = "") -> dict[str, int]:
        """Returns the sizes of the trials' files whose names end in `ending`, by key."""

    @abstractmethod
    def read_all(self, keys: Sequence[str]) -> Iterator[Iterator[bytes]]:
        """Yields each key's chunks, which must be consumed before the next key's. A missing key has none."""

    @abstractmethod
    def reopened(self) -> "RunArchive":
        """Returns the archive with the run's current spec and status. It is itself if nothing has changed."""

    @abstractmethod
    def read_lines(self, key: str, offset: int) -> bytes:
        """Returns the complete lines of a journal from `offset` on."""

    def read_outlines(self, keys: Sequence[str]) -> Iterator[bytes]:
        """Yields each journal without its samples and turns."""
        return (journal.outline(b"".join(chunks)) for chunks in self.read_all(keys))

    def turn_source(self) -> tuple["RunArchive", Callable[[Exchange], Exchange]]:
        """Returns where to read packed turns, and what to apply to each once it is unpacked."""
        return self, lambda exchange: exchange

    def running_outputs(self, pod: str, task: str) -> dict[tuple[str, str], bytes]:
        """Returns what the task's running agent or grader has printed so far, by task and source."""
        return {}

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

    def latest_journals(self) -> dict[str, tuple[int, int]]:
        """Returns the number of each trial's latest try and the size of its journal, by trial name."""
        latest: dict[str, tuple[int, int]] = {}
        for key, size in self.sizes(JOURNAL_FILE).items():
            if found := _JOURNAL.search(key):
                latest[found["trial"]] = max(latest.get(found["trial"], (0, 0)), (int(found["retry"]), size))
        return latest

    def latest_tries(self) -> dict[str, int]:
        """Returns the number of each trial's latest try, by trial name."""
        return {trial: retry for trial, (retry, _) in self.latest_journals().items()}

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
        # Making a Path for each file would cost more than the system calls do.
        sizes = ((path, os.stat(path).st_size) for path in sorted(paths))  # noqa: PTH116
        return {self.keys.trials + path.removeprefix(top).replace(os.sep, "/"): size for path, size in sizes}

    def latest_journals(self) -> dict[str, tuple[int, int]]:
        """Lists only each trial's tries, and not their turns."""
        top, latest = os.fspath(self.folder / self.relative_path(self.keys.trials)), {}
        for trial in sorted(_names_in(top)):
            for retry in sorted(int(it) for it in _names_in(f"{top}/{trial}") if it.isdecimal()):
                with suppress(FileNotFoundError, NotADirectoryError):
                    latest[trial] = retry, os.stat(f"{top}/{trial}/{retry}/{JOURNAL_FILE}").st_size  # noqa: PTH116
        return latest

    def read_all(self, keys: Sequence[str]) -> Iterator[Iterator[bytes]]:
        return (self._chunks(self.display_name(key)) for key in keys)

    def reopened(self) -> RunArchive:
        fresh = FolderArchive(self.folder)
        return fresh if fresh.keys == self.keys and fresh.stored != self.stored else self

    def read_lines(self, key: str, offset: int) -> bytes:
        return journal.complete_lines(b"".join(self._chunks(self.display_name(key), offset)))

    def display_name(self, key: str) -> str:
        return f"{self.folder}/{self.relative_path(key)}"

    def _chunks(self, path: str, offset: int = 0) -> Iterator[bytes]:
        try:
            with open(path, "rb", buffering=0) as file:  # noqa: PTH123
                file.seek(offset)
                while chunk := file.read(CHUNK_BYTES):
                    yield chunk
        except FileNotFoundError:
            return
        except OSError as error:
            raise ArchiveError(f"{path} cannot be read: {error.strerror}") from error


def _names_in(folder: str) -> list[str]:
    try:
        return os.listdir(folder)  # noqa: PTH208
    except OSError:  # As in os.walk, what cannot be listed has nothing.
        return []
