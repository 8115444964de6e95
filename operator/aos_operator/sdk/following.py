"""Follows one run for the viewer. Every method may be called from several threads at once."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock

from aos_operator.report.following import RunFollower, TryFollower
from aos_operator.report.loading import LoadedRun, load_outline, read_status
from aos_operator.store.archive import RunArchive
from aos_operator.stream.events import Opened
from aos_operator.suites.task import Task

_REFRESH_SECONDS = 1.0
# An ended run can still get a display name or notes, and a folder can be fetched again.
_REFRESH_SECONDS_ONCE_ENDED = 10.0
_MAX_OPEN_TRIES = 8


class FollowedRun:
    def __init__(self, archive: RunArchive) -> None:
        self._archive = archive
        self._reopened_at = time.monotonic()
        self._archive_lock, self._outline_lock, self._load_lock, self._tries_lock = (Lock() for _ in range(4))
        self.unload()

    def unload(self) -> None:
        """Free the memory of what was loaded. It is loaded again when it is next needed."""
        self._follower = RunFollower()
        self._loaded: LoadedRun | None = None
        self._outline: LoadedRun | None = None
        self._next_load_at = 0.0
        self._tries: dict[tuple[str, int], TryFollower] = {}
        self._tasks: tuple[str, dict[str, Task]] = ("", {})  # a suite's digest, and its tasks

    @property
    def is_live(self) -> bool:
        """Whether the run could still change, when its archive was last opened."""
        return bool(self._archive.is_live) and not read_status(self._archive).phase.is_final

    def archive(self) -> RunArchive:
        """Return the archive, with a spec and status that are at most a few seconds old."""
        with self._archive_lock:
            max_age = _REFRESH_SECONDS if self.is_live else _REFRESH_SECONDS_ONCE_ENDED
            if time.monotonic() - self._reopened_at >= max_age:
                self._archive, self._reopened_at = self._archive.reopened(), time.monotonic()
            return self._archive

    def load(self, *, in_full: bool) -> LoadedRun:
        """Without `in_full`, return an outline for as long as the run has not been loaded in full."""
        # The status is read before the journals, so a run that shows as ended has all its results.
        archive = self.archive()
        if not in_full and self._loaded is None:
            with self._outline_lock:
                if (outline := self._outline) is None or outline.stored is not archive.stored:
                    outline = self._outline = load_outline(archive)
                return outline
        with self._load_lock:
            loaded, began = self._loaded, time.monotonic()
            is_due = self.is_live and began >= self._next_load_at
            if loaded is None or is_due or loaded.stored is not archive.stored:
                loaded = self._loaded = self._follower.load(archive)
                self._outline = None
                # The longer the store takes to answer, the less often it is asked.
                self._next_load_at = began + max(_REFRESH_SECONDS, 2 * (time.monotonic() - began))
            return loaded

    @contextmanager
    def open_try(self, header: Opened) -> Iterator[TryFollower]:
        with self._tries_lock:
            place = header.trial, header.retry
            follower = self._tries.pop(place, None) or TryFollower(self.archive(), *place)
            self._tries = dict([*self._tries.items(), (place, follower)][-_MAX_OPEN_TRIES:])
            yield follower

    def task(self, task_id: str) -> Task | None:
        """Return the task as its suite defines it, if the suite is stored."""
        archive, (digest, tasks) = self.archive(), self._tasks
        if digest != archive.stored.suite_digest:
            suite = archive.suite()
            tasks = {it.id: it for it in suite.tasks} if suite else {}
            self._tasks = archive.stored.suite_digest, tasks
        return tasks.get(task_id)
