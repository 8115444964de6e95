"""Keeps what was loaded of a run current, by reading only what its journals have gained."""

from collections import defaultdict
from copy import deepcopy

from aos_operator.report.loading import (
    LoadedRun,
    LoadedTrial,
    Tallies,
    load_trial,
    read_status,
    trial_sort_key,
)
from aos_operator.report.transcript import Transcript
from aos_operator.scoring.replay import Replay, replay
from aos_operator.scoring.turns import TurnTally
from aos_operator.store.archive import JournalFile, RunArchive
from aos_operator.store.errors import ArchiveError
from aos_operator.stream.design import Design
from aos_operator.stream.journal import complete_lines

# Each transcript holds temporary files open.
_MAX_TRANSCRIPTS = 4


class RunFollower:
    def __init__(self) -> None:
        self._loaded: LoadedRun | None = None
        self._trials: dict[str, LoadedTrial] = {}
        self._seen: dict[str, tuple[int, int]] = {}  # the try and its journal's size, by trial
        self._open: dict[str, bytes] = {}  # the journals of the tries that have not ended, by trial
        self._turns: Tallies = defaultdict(TurnTally)

    def load(self, archive: RunArchive) -> LoadedRun:
        """Return the same object as last time if nothing has changed."""
        latest, design = archive.latest_journals(), archive.stored.design
        changed = {name: it for name, it in latest.items() if it != self._seen.get(name)}
        grown = [name for name in changed if name in self._open and changed[name][0] == self._seen[name][0]]
        for name in grown:
            key = archive.keys.journal(name, changed[name][0])
            content = self._open[name] + archive.read_lines(key, len(self._open[name]))
            self._add(name, changed.pop(name), design, JournalFile(archive.display_name(key), content))
        files = archive.journal_files({name: retry for name, (retry, _) in changed.items()})
        for (name, place), file in zip(changed.items(), files, strict=True):
            self._add(name, place, design, file)
        if self._loaded is None or self._loaded.stored is not archive.stored:
            trials = sorted(self._trials.values(), key=lambda it: trial_sort_key(it.record))
            stored, turns = archive.stored, deepcopy(self._turns)
            self._loaded = LoadedRun(
                stored, read_status(archive), stored.design, trials, turns, archive.is_live
            )
        return self._loaded

    def _add(self, name: str, place: tuple[int, int], design: Design, file: JournalFile) -> None:
        # A journal can end between being listed and being read, and its turns must count only once.
        if not (name in self._trials and self._trials[name].summary):
            self._loaded = None
            trial = load_trial(file, design, self._turns)
            self._open.pop(name, None)
            if trial:
                self._trials[name] = trial
            if trial and trial.record.ending is None:
                self._open[name] = complete_lines(file.content)
        self._seen[name] = place


class TryFollower:
    """One try of a trial in full, with its samples, its turns and its agents' transcripts."""

    def __init__(self, archive: RunArchive, trial: str, retry: int) -> None:
        self._archive = archive
        self._key = archive.keys.journal(trial, retry)
        self._content = b""
        self._replayed: Replay | None = None
        self._transcripts: dict[str, Transcript] = {}

    def load(self) -> Replay:
        is_open = self._replayed is None or self._replayed.record.ending is None
        if is_open and (lines := self._archive.read_lines(self._key, len(self._content))):
            file = JournalFile(self._archive.display_name(self._key), self._content + lines)
            self._replayed, self._content = replay(file.events()), file.content
        if self._replayed is None:
            raise ArchiveError(f"{self._archive.display_name(self._key)} is missing or empty")
        return self._replayed

    def transcript(self, task: str) -> Transcript:
        """Return the transcript of the task's agent, or with MANAGER that of the stream's manager."""
        replayed = self.load()
        transcript = self._transcripts.pop(task, None) or Transcript(
            self._archive, replayed.record.header, task
        )
        self._transcripts = dict([*self._transcripts.items(), (task, transcript)][-_MAX_TRANSCRIPTS:])
        transcript.extend(replayed.turns)
        return transcript
