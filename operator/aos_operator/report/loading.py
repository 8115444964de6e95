"""Loads a run from its journals, in one pass that keeps only what reports need."""

import os
import zlib
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain, islice
from typing import Any, NamedTuple, TypeVar

from msgspec.structs import replace
from pydantic import ValidationError

from aos_operator.api.problems import InvalidInputError
from aos_operator.api.status import LoadPoint, Phase, RunStatus
from aos_operator.planning.resolution import glob_matcher, unmatched_glob_problems
from aos_operator.report.timeline import Timeline, build_timeline
from aos_operator.scoring.context import SessionContext, attribute_turns, follow_context
from aos_operator.scoring.pairs import Group, build_groups
from aos_operator.scoring.replay import Replay, replay
from aos_operator.scoring.summary import TrialSummary, summarise
from aos_operator.scoring.sweep import compute_sweep
from aos_operator.scoring.turns import TallyKey, TurnTally
from aos_operator.store.archive import JournalFile, RunArchive
from aos_operator.store.errors import ArchiveError
from aos_operator.store.runs import StoredRun
from aos_operator.store.transfer import batches_of
from aos_operator.stream.design import Design
from aos_operator.stream.events import Event, Turn
from aos_operator.stream.record import TrialRecord
from aos_operator.stream.text import one_line

BATCH_BYTES = 4 * 2**20
_MAX_WORKERS = 4
# With fewer batches than this, starting processes costs more than it saves.
_MIN_PARALLEL_BATCHES = 6

T = TypeVar("T")


def map_batches(work: Callable[[list[JournalFile]], T], files: Iterable[JournalFile]) -> Iterator[T]:
    """Apply `work` to batches of journals in order, in worker processes if there are many batches."""
    batches = batches_of(files, lambda it: len(it.content), BATCH_BYTES)
    first, workers = deque(islice(batches, _MIN_PARALLEL_BATCHES)), min(os.cpu_count() or 1, _MAX_WORKERS)
    if len(first) < _MIN_PARALLEL_BATCHES or workers == 1:
        yield from map(work, chain(first, batches))
        return
    with ProcessPoolExecutor(workers) as pool:
        pending: deque[Future[T]] = deque(pool.submit(work, first.popleft()) for _ in range(len(first)))
        for batch in batches:
            yield pending.popleft().result()
            pending.append(pool.submit(work, batch))
        yield from (it.result() for it in pending)


# The limit on the points of all timelines together, which bounds the HTML report's size.
_MAX_PAGE_POINTS = 200_000

Tallies = dict[TallyKey, TurnTally]


class TaskUsage(NamedTuple):
    """One task's use of the model. None means that the figure is not known."""

    turns: int | None = None
    failed_turns: int | None = None
    turns_without_usage: int | None = None  # answered with no token counts, so the sums below omit them
    input_tokens: int | None = None
    cached_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None
    model_seconds: float | None = None


class LoadedTrial(NamedTuple):
    """The latest try of a trial."""

    record: TrialRecord
    summary: TrialSummary | None  # None until it has finished
    timeline: Timeline | None
    usage: dict[str, TaskUsage]  # by task; absent for a task that sent no request
    journal_bytes: int
    journal_checksum: int  # CRC-32, with which `reread_journals` recognises the same bytes
    context: SessionContext = SessionContext()


@dataclass(frozen=True)
class LoadedRun:
    stored: StoredRun
    status: RunStatus
    design: Design
    trials: Sequence[LoadedTrial]
    turns: Tallies
    is_live: bool | None = None  # as in RunArchive
    is_outline: bool = False  # if so, it has its scores, but nothing about the model or the machine's use

    @property
    def name(self) -> str:
        return str(self.stored.resource["metadata"]["name"])

    @property
    def title(self) -> str:
        return run_title(self.stored)

    @property
    def author_notes(self) -> str:
        return str(self.stored.resource["spec"].get("notes", "")).strip()

    @cached_property
    def summaries(self) -> list[TrialSummary]:
        return [trial.summary for trial in self.trials if trial.summary]

    @cached_property
    def trials_by_name(self) -> dict[str, LoadedTrial]:
        return {trial.record.header.trial: trial for trial in self.trials}

    @cached_property
    def records_by_task(self) -> dict[str, list[TrialRecord]]:
        records = defaultdict(list)
        for trial in self.trials:
            for task in trial.record.tasks:
                records[task].append(trial.record)
        return dict(records)

    @cached_property
    def groups(self) -> list[Group]:
        return build_groups(self.design, self.summaries)

    @cached_property
    def isolated_groups(self) -> list[Group]:
        """One group per tier of the isolated trials alone, unaffected by any stream that was lost."""
        return build_groups(replace(self.design, policies=()), self.summaries) if self.design.isolated else []

    @cached_property
    def sweep(self) -> list[LoadPoint]:
        """A replay's point for each concurrency. An outline has no turns, so it takes the operator's."""
        return self.status.sweep or [] if self.is_outline else compute_sweep(self.turns)

    @property
    def setting_groups(self) -> list[Group]:
        """The isolated group of each tier, followed by a group for each tier and policy."""
        return [*self.isolated_groups, *(group for group in self.groups if group.policy)]

    @property
    def incomplete_reason(self) -> str:
        """Why the run is not a complete measurement, worded to follow "the run is". Empty if it is."""
        if self.status.phase is not Phase.SUCCEEDED:
            return self.state
        return "" if self.is_whole else "missing some journals here; fetch it again"

    @property
    def state(self) -> str:
        """The phase and its reason in one line."""
        if not self.status.phase.is_final and self.is_live is False:
            return "Unfinished: it was deleted before it ended"
        # Journals can appear a moment before the operator first writes the status.
        if self.trials and self.status.progress is None:
            return "Running" if self.is_live else "Unfinished: it had not ended, or was only partly fetched"
        return ": ".join(filter(None, [self.status.phase, self.status.message]))

    @property
    def may_change(self) -> bool:
        return bool(self.is_live) and not self.status.phase.is_final

    @property
    def is_whole(self) -> bool:
        """Whether every trial has finished and has its journal here."""
        progress = self.status.progress
        return progress is not None and len(self.summaries) - progress.trials_cancelled == progress.trials


def run_title(stored: StoredRun) -> str:
    """What to call a run in front of a reader: its display name, or else its name."""
    return one_line(stored.resource["spec"].get("displayName", "")) or str(
        stored.resource["metadata"]["name"]
    )


def load_run(archive: RunArchive, exclude: Sequence[str] = (), *, with_timelines: bool = False) -> LoadedRun:
    tries, trials, design = archive.latest_tries(), [], _with_exclusions(archive.stored.design, exclude)
    turns: Tallies = defaultdict(TurnTally)
    points = _MAX_PAGE_POINTS // len(tries) if with_timelines and tries else None
    work = partial(_load_batch, design=design, points=points)
    for loaded, tallies in map_batches(work, archive.journal_files(tries)):
        trials += loaded
        for setting, tally in tallies.items():
            turns[setting].merge(tally)
    trials.sort(key=lambda it: trial_sort_key(it.record))
    return LoadedRun(archive.stored, read_status(archive), design, trials, turns, archive.is_live)


def load_outline(archive: RunArchive) -> LoadedRun:
    """Load a run without its samples and turns, which is several times as fast."""
    keys, trials = [archive.keys.journal(*it) for it in archive.latest_tries().items()], []
    for key, content in zip(keys, archive.read_outlines(keys), strict=True):
        if events := JournalFile(archive.display_name(key), content).events(is_outline=True):
            try:
                record = TrialRecord.of(events)
            except KeyError:  # A line is missing, and reading the journals in full says which.
                return load_run(archive)
            record.is_measured = False
            trials.append(
                LoadedTrial(record, summarise(record) if record.has_finished else None, None, {}, 0, 0)
            )
    trials.sort(key=lambda it: trial_sort_key(it.record))
    stored = archive.stored
    return LoadedRun(
        stored, read_status(archive), stored.design, trials, {}, archive.is_live, is_outline=True
    )


def replay_journals(files: Iterable[JournalFile]) -> Iterator[tuple[list[Event], Replay]]:
    for file in files:
        if events := file.events():
            yield events, replay(events)


def reread_journals(run: LoadedRun, archive: RunArchive) -> Iterator[JournalFile]:
    """Read the journals again as they were when `run` was loaded, without what was appended since."""
    tries = {trial.record.header.trial: trial.record.header.retry for trial in run.trials}
    for file, trial in zip(archive.journal_files(tries), run.trials, strict=True):
        content = file.content[: trial.journal_bytes]
        if zlib.crc32(content) != trial.journal_checksum:
            raise ArchiveError(f"{file.name} has changed or gone since the run was loaded; load it again")
        yield file._replace(content=content)


def _load_batch(
    files: list[JournalFile], design: Design, points: int | None
) -> tuple[list[LoadedTrial], Tallies]:
    turns: Tallies = defaultdict(TurnTally)
    return [trial for file in files if (trial := load_trial(file, design, turns, points))], turns


def load_trial(
    file: JournalFile, design: Design, turns: Tallies, points: int | None = None
) -> LoadedTrial | None:
    """Load a journal, unless it is empty. A trial that has finished adds its turns to `turns`."""
    if not (events := file.events()):
        return None
    replayed = replay(events)
    record = replayed.record
    summary = summarise(record) if record.has_finished else None
    if summary and summary.has_scored_task:
        tally = turns[record.header.tier, summary.policy]
        if design.is_replay:
            tally.add_window(record, events, design)
        else:
            tally.add(replayed.turns, summary.seconds)
    timeline = None if points is None else build_timeline(replayed, points)
    record.usage.cpu_by_second = []  # Free the per-second samples, which dominate a record's size.
    usage, content = usage_by_task(attribute_turns(record, replayed.turns)), file.content
    context = follow_context(record, replayed.turns)
    return LoadedTrial(record, summary, timeline, usage, len(content), zlib.crc32(content), context)


def usage_by_task(turns: Iterable[Turn]) -> dict[str, TaskUsage]:
    def total(values: Iterable[Any]) -> Any:
        known = [value for value in values if value is not None]
        return round(sum(known), 9) if known else None

    by_task = defaultdict(list)
    for turn in turns:
        by_task[turn.task].append(turn)
    usage = {}
    for task, task_turns in by_task.items():
        answered = sum(turn.is_answered for turn in task_turns)
        usage[task] = TaskUsage(
            turns=answered,
            failed_turns=len(task_turns) - answered,
            turns_without_usage=sum(turn.is_answered and turn.context_tokens is None for turn in task_turns),
            input_tokens=total(turn.input_tokens for turn in task_turns),
            cached_tokens=total(turn.cached_tokens for turn in task_turns),
            output_tokens=total(turn.output_tokens for turn in task_turns),
            cost_usd=total(turn.usd for turn in task_turns),
            model_seconds=total(turn.latency for turn in task_turns),
        )
    return usage


def read_status(archive: RunArchive) -> RunStatus:
    try:
        return RunStatus.model_validate(archive.stored.resource.get("status", {}))
    except ValidationError as error:
        raise ArchiveError(
            f"the status of run {archive.keys.name} cannot be read; install the aos-operator version that"
            " wrote it"
        ) from error


def trial_sort_key(record: TrialRecord) -> tuple[bool, str, str, int]:
    """Sort streams before isolated trials, and then by subject, policy and attempt."""
    header = record.header
    subject = header.workload or next(iter(record.tasks), "")
    return header.policy is None, subject, header.policy.name if header.policy else "", header.attempt


def trial_title(record: TrialRecord) -> str:
    header = record.header
    if header.policy:
        return f"{header.workload} under {header.policy.name}, attempt {header.attempt}"
    return f"{next(iter(record.tasks), '')} alone, attempt {header.attempt}"


def _with_exclusions(design: Design, globs: Sequence[str]) -> Design:
    tasks = dict.fromkeys(task for workload in design.workloads for task in workload.tasks)
    if problems := list(unmatched_glob_problems("--exclude", globs, set(tasks), "task")) if tasks else []:
        raise InvalidInputError(problems)
    return replace(design, excluded=tuple(sorted({*design.excluded, *filter(glob_matcher(globs), tasks)})))
