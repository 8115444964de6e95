"""What agents and graders printed: from the store once they have ended, and until then from their pod."""

import time
from collections.abc import Iterator
from typing import NamedTuple

from aos_operator.api import resources
from aos_operator.api.problems import InvalidInputError, Problem, did_you_mean
from aos_operator.api.status import Phase
from aos_operator.client.stored_runs import StoreArchive
from aos_operator.client.watch import OUTAGE_LIMIT, PAUSE
from aos_operator.kube.errors import UnreachableError
from aos_operator.protocol.messages import Peek
from aos_operator.store.archive import RunArchive
from aos_operator.stream.events import OutputKept, Sampled, Turn
from aos_operator.stream.record import TrialRecord
from aos_operator.stream.terms import Setting
from aos_operator.stream.text import truncation_marker


class Choice(NamedTuple):
    task: str | None
    grader: bool
    policy: str | None
    workload: str | None
    attempt: int | None


class Origin(NamedTuple):
    trial: str
    retry: int
    task: str  # empty for an agent that manages the stream
    source: str


class Piece(NamedTuple):
    origin: Origin
    content: bytes


def pieces(archive: RunArchive, choice: Choice, *, follow: bool) -> Iterator[Piece]:
    reader, answered = _Reader(archive, choice), time.monotonic()
    while True:
        try:
            # Asked first, so that the last pass sees all that the run left.
            goes_on = follow and reader.run_goes_on()
            yield from reader.news()
            if not goes_on or reader.has_seen_all():
                return
            answered = time.monotonic()
        except UnreachableError:
            if not follow or time.monotonic() - answered > OUTAGE_LIMIT:
                raise
        time.sleep(PAUSE)


def remaining_output(kept: bytes, event: OutputKept, offset: int) -> bytes:
    """The rest of a kept output, for one who has seen `offset` bytes of all that was printed."""
    gap = truncation_marker(event.dropped) if event.dropped else b""
    half = (len(kept) - len(gap)) // 2  # once anything is dropped, as much is kept at each end
    if not event.dropped or offset <= half:
        return kept[offset:]
    missed = half + event.dropped - offset
    return truncation_marker(missed) + kept[-half:] if missed > 0 else kept[-half:][-missed:]


class _Reader:
    def __init__(self, archive: RunArchive, choice: Choice) -> None:
        self._archive = archive
        self._live = archive if isinstance(archive, StoreArchive) and archive.is_live else None
        self._choice = choice
        self._role = "grader" if choice.grader else "agent"
        self._settled: set[str] = set()  # trials that are not wanted, or have been read to their end
        self._finished = 0  # of those that are wanted
        self._offsets: dict[Origin, int] = {}
        self._whole: set[Origin] = set()
        design = archive.stored.design
        policies = [*(it.name for it in design.policies), *[Setting.ISOLATED.value] * design.isolated]
        for option, given, known in (
            ("--policy", choice.policy, policies),
            ("--workload", choice.workload, [it.name for it in design.workloads]),
            (
                "--attempt",
                choice.attempt and str(choice.attempt),
                [str(n + 1) for n in range(design.attempts)],
            ),
        ):
            if given and design.workloads and given not in known:
                hint = did_you_mean(given, known) or f"; it has {', '.join(known)}"
                raise InvalidInputError([Problem(option, f"the run has no {given!r}{hint}")])

    def run_goes_on(self) -> bool:
        run = self._live.cluster.get(resources.RUN, self._live.keys.name) if self._live else None
        is_same = run is not None and run["metadata"]["uid"] == self._archive.keys.uid
        return run is not None and is_same and not Phase(run["status"]["phase"]).is_final

    def has_seen_all(self) -> bool:
        design = self._archive.stored.design
        attempts = range(1, design.attempts + 1)
        streams = [(it.name, it.tasks, policy.name) for it in design.workloads for policy in design.policies]
        tasks = {task for it in design.workloads for task in it.tasks if design.isolated}
        planned = [*streams, *(("", (task,), Setting.ISOLATED) for task in tasks)]
        return (
            0 < sum(self._is_wanted(*it, attempt) for it in planned for attempt in attempts) <= self._finished
        )

    def news(self) -> Iterator[Piece]:
        tries = {name: it for name, it in self._archive.latest_tries().items() if name not in self._settled}
        records = [
            TrialRecord.of([it for it in events if not isinstance(it, Sampled | Turn)])
            for events in self._archive.journals(tries)
        ]
        for record in sorted(records, key=lambda it: it.clock_origin or float("inf")):
            header = record.header
            policy = header.policy.name if header.policy else Setting.ISOLATED
            # An External stream's tasks are not known until they arrive.
            tasks = (*record.tasks, *([self._choice.task or ""] if record.sealed is None else []))
            if not self._is_wanted(header.workload, tasks, policy, header.attempt):
                self._settled.add(header.trial)
                continue
            yield from self._stored(record)
            if record.ending is None:
                yield from self._running(record)
            elif record.has_finished:
                self._settled.add(header.trial)
                self._finished += 1

    def _is_wanted(self, workload: str, tasks: tuple[str, ...], policy: str, attempt: int) -> bool:
        it = self._choice
        is_its_trial = it.workload in (None, workload) and it.policy in (None, policy)
        return is_its_trial and it.attempt in (None, attempt) and it.task in (None, *tasks)

    def _stored(self, record: TrialRecord) -> Iterator[Piece]:
        for (task, source), event in record.outputs.items():
            origin = Origin(record.header.trial, record.header.retry, task, source)
            is_wanted = source.startswith(self._role) and (self._choice.task in (None, task) or not task)
            if is_wanted and origin not in self._whole:
                kept = self._archive.read_required(self._archive.keys.output(*origin))
                self._whole.add(origin)
                if content := remaining_output(kept, event, self._offsets.pop(origin, 0)):
                    yield Piece(origin, content)

    def _running(self, record: TrialRecord) -> Iterator[Piece]:
        if self._live is None:
            return
        header = record.header
        for pod, state in record.pods.items():
            if state.agent_has_run and not (state.finished or state.lost):
                seen = [
                    (it.task, it.source, offset)
                    for it, offset in self._offsets.items()
                    if it[:2] == (header.trial, header.retry)
                ]
                question = Peek(self._role, self._choice.task, seen)
                for it in self._live.store.peek(self._live.keys.namespace, pod, question).outputs:
                    origin = Origin(header.trial, header.retry, it.task, it.source)
                    self._offsets[origin] = it.offset
                    yield Piece(origin, it.content)
