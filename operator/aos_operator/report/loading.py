"""Reads a run's journals once, keeping of each only what reports use."""

import math
import os
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain, islice
from typing import NamedTuple, TypeVar

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from pydantic import ValidationError

from aos_operator.api.problems import InvalidInputError
from aos_operator.api.status import Phase, RunStatus
from aos_operator.planning.resolution import glob_matcher, unmatched_glob_problems
from aos_operator.scoring.pairs import Group, build_groups
from aos_operator.scoring.replay import Replay, replay
from aos_operator.scoring.summary import TrialSummary, summarise
from aos_operator.scoring.turns import TurnTally
from aos_operator.store.archive import JournalFile, RunArchive
from aos_operator.store.errors import ArchiveError
from aos_operator.store.runs import StoredRun
from aos_operator.store.transfer import batches_of
from aos_operator.stream.design import Design
from aos_operator.stream.events import Event
from aos_operator.stream.record import TrialRecord

FEWEST_POINTS, MOST_POINTS = 8, 600


class Timeline(Struct, frozen=True):
    step: int  # seconds to a point
    cpu: list[int]  # percent of the machine: the mean of each step
    memory: list[int]  # and the peak


def build_timeline(replayed: Replay, points: int) -> Timeline:
    record, size = replayed.record, replayed.record.header.machine.size
    seconds = min(math.ceil(record.working_seconds), len(record.usage.cpu_by_second))
    if not (seconds and record.is_measured):
        return Timeline(1, [], [])
    step = math.ceil(seconds / min(max(points, FEWEST_POINTS), MOST_POINTS))
    starts = np.arange(0, seconds, step)
    cpu = np.add.reduceat(record.usage.cpu_by_second[:seconds], starts) / np.minimum(seconds - starts, step)
    memory = np.maximum.reduceat(replayed.memory_by_second[:seconds], starts)
    shares = (cpu / size.cores, memory / size.memory_bytes)
    return Timeline(step, *(np.rint(100 * it).astype(int).tolist() for it in shares))


BATCH_BYTES = 4 * 2**20
_MOST_WORKERS = 4
# With fewer batches than this, starting processes costs more than it saves.
_WORTH_SHARING = 6

T = TypeVar("T")


def map_batches(work: Callable[[list[JournalFile]], T], files: Iterable[JournalFile]) -> Iterator[T]:
    batches = batches_of(files, lambda it: len(it.content), BATCH_BYTES)
    first, workers = deque(islice(batches, _WORTH_SHARING)), min(os.cpu_count() or 1, _MOST_WORKERS)
    if len(first) < _WORTH_SHARING or workers == 1:
        yield from map(work, chain(first, batches))
        return
    with ProcessPoolExecutor(workers) as pool:
        pending: deque[Future[T]] = deque(pool.submit(work, first.popleft()) for _ in range(len(first)))
        for batch in batches:
            yield pending.popleft().result()
            pending.append(pool.submit(work, batch))
        yield from (it.result() for it in pending)


# Over all of a page's timelines, so that its size has a bound.
_MOST_POINTS = 200_000

Tallies = dict[tuple[str, str], TurnTally]  # by tier and policy, which are empty for isolated trials


class LoadedTrial(NamedTuple):
    record: TrialRecord
    summary: TrialSummary | None  # None until it has finished
    timeline: Timeline | None


@dataclass(frozen=True)
class LoadedRun:
    stored: StoredRun
    status: RunStatus
    design: Design
    trials: Sequence[LoadedTrial]
    turns: Tallies

    @property
    def name(self) -> str:
        return str(self.stored.resource["metadata"]["name"])

    @cached_property
    def summaries(self) -> list[TrialSummary]:
        return [trial.summary for trial in self.trials if trial.summary]

    @cached_property
    def groups(self) -> list[Group]:
        return build_groups(self.design, self.summaries)

    @cached_property
    def isolated_groups(self) -> list[Group]:
        """By tier, whatever became of the streams."""
        return build_groups(replace(self.design, policies=()), self.summaries) if self.design.isolated else []

    @property
    def setting_groups(self) -> list[Group]:
        """One for each tier alone, then one for each tier and policy."""
        return [*self.isolated_groups, *(group for group in self.groups if group.policy)]

    @property
    def flaw(self) -> str:
        """Why it is not a whole measurement, if it is not."""
        if self.status.phase is not Phase.SUCCEEDED:
            return self.state
        return "" if self.is_whole else "missing some journals here; fetch it again"

    @property
    def state(self) -> str:
        if self.trials and self.status.progress is None:
            return "Unfinished: it was deleted before it ended, or only partly fetched"
        return ": ".join(filter(None, [self.status.phase, self.status.message]))

    @property
    def is_whole(self) -> bool:
        progress = self.status.progress
        return progress is not None and len(self.summaries) - progress.trials_cancelled == progress.trials


def load_run(archive: RunArchive, exclude: Sequence[str] = (), *, with_timelines: bool = False) -> LoadedRun:
    tries, trials, design = archive.latest_tries(), [], _excluding(archive.stored.design, exclude)
    turns: Tallies = defaultdict(TurnTally)
    work = partial(_load_some, points=_MOST_POINTS // len(tries) if with_timelines and tries else None)
    for loaded, tallies in map_batches(work, archive.journal_files(tries)):
        trials += loaded
        for setting, tally in tallies.items():
            turns[setting].merge(tally)
    trials.sort(key=lambda it: trial_sort_key(it.record))
    return LoadedRun(archive.stored, read_status(archive), design, trials, turns)


def replay_journals(files: Iterable[JournalFile]) -> Iterator[tuple[list[Event], Replay]]:
    for file in files:
        if events := file.events():
            yield events, replay(events)


def _load_some(files: list[JournalFile], points: int | None) -> tuple[list[LoadedTrial], Tallies]:
    trials = []
    turns: Tallies = defaultdict(TurnTally)
    for _, replayed in replay_journals(files):
        record = replayed.record
        summary = summarise(record) if record.has_finished else None
        if summary and summary.has_scored_task:
            turns[record.header.tier, summary.policy].add(replayed.turns, summary.seconds)
        drawn = None if points is None else build_timeline(replayed, points)
        record.usage.cpu_by_second = []
        trials.append(LoadedTrial(record, summary, drawn))
    return trials, turns


def read_status(archive: RunArchive) -> RunStatus:
    try:
        return RunStatus.model_validate(archive.stored.resource.get("status", {}))
    except ValidationError as error:
        raise ArchiveError("the run's status cannot be read; use aosctl of the operator's version") from error


def trial_sort_key(record: TrialRecord) -> tuple[bool, str, str, int]:
    """Streams first."""
    header = record.header
    subject = header.workload or next(iter(record.tasks), "")
    return header.policy is None, subject, header.policy.name if header.policy else "", header.attempt


def trial_title(record: TrialRecord) -> str:
    header = record.header
    if header.policy:
        return f"{header.workload} under {header.policy.name}, attempt {header.attempt}"
    return f"{next(iter(record.tasks), '')} alone, attempt {header.attempt}"


def _excluding(design: Design, globs: Sequence[str]) -> Design:
    tasks = dict.fromkeys(task for workload in design.workloads for task in workload.tasks)
    if problems := list(unmatched_glob_problems("--exclude", globs, set(tasks), "task")) if tasks else []:
        raise InvalidInputError(problems)
    return replace(design, excluded=tuple(sorted({*design.excluded, *filter(glob_matcher(globs), tasks)})))
