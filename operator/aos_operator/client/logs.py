"""Reads the output of agents and graders: from their pod while they run, and from the store afterwards."""

import time
from collections.abc import Iterator
from typing import NamedTuple

from aos_operator.api import resources
from aos_operator.api.status import Phase
from aos_operator.client.retry import Retrier
from aos_operator.client.stored_runs import StoreArchive
from aos_operator.kube.errors import UnreachableError
from aos_operator.planning.trial_filter import TrialFilter
from aos_operator.protocol.messages import Peek
from aos_operator.store.archive import RunArchive
from aos_operator.stream.events import OutputKept, Sampled, Turn
from aos_operator.stream.record import TrialRecord
from aos_operator.stream.terms import Setting
from aos_operator.stream.text import truncation_marker

_POLL_SECONDS = 1.0


class LogOrigin(NamedTuple):
    trial: str
    retry: int
    task: str  # empty for an agent that manages the stream
    source: str  # "agent" or "grader", with the step after a dot in a multi-step task


class LogChunk(NamedTuple):
    origin: LogOrigin
    content: bytes


def read_logs(archive: RunArchive, wanted: TrialFilter, role: str, *, follow: bool) -> Iterator[LogChunk]:
    """Yield the output so far of each "agent" or "grader". With `follow`, continue until their trials end."""
    reader, retrier = _LogReader(archive, wanted, role), Retrier()
    while True:
        try:
            # Check the phase before reading, so that the last pass sees all of the output.
            is_active = follow and reader.is_run_active()
            yield from reader.read_new_output()
            if not is_active or reader.has_read_all_trials():
                return
            retrier.reset()
            time.sleep(_POLL_SECONDS)
        except UnreachableError as error:
            if not follow:
                raise
            retrier.wait_or_raise(error)


def remaining_output(stored: bytes, event: OutputKept, offset: int) -> bytes:
    """Return what follows the first `offset` bytes of an output, which were already read from the pod.

    A long output is stored as its head, a marker for the dropped middle, and its tail.
    """
    gap = truncation_marker(event.dropped) if event.dropped else b""
    half = (len(stored) - len(gap)) // 2  # The head and the tail have the same length.
    if not event.dropped or offset <= half:
        return stored[offset:]
    missed = half + event.dropped - offset
    return truncation_marker(missed) + stored[-half:] if missed > 0 else stored[-half:][-missed:]


class _LogReader:
    def __init__(self, archive: RunArchive, wanted: TrialFilter, role: str) -> None:
        self._archive = archive
        self._live = archive if isinstance(archive, StoreArchive) and archive.is_live else None
        self._wanted = wanted
        self._role = role
        self._done_trials: set[str] = set()  # filtered out, or read to their end
        self._finished_count = 0  # how many of the matching trials have finished
        self._offsets: dict[LogOrigin, int] = {}
        self._done_outputs: set[LogOrigin] = set()

    def is_run_active(self) -> bool:
        run = self._live.cluster.get(resources.RUN, self._live.keys.name) if self._live else None
        is_same = run is not None and run["metadata"]["uid"] == self._archive.keys.uid
        return run is not None and is_same and not Phase(run["status"]["phase"]).is_final

    def has_read_all_trials(self) -> bool:
        design = self._archive.stored.design
        attempts = range(1, design.attempts + 1)
        streams = [(it.name, it.tasks, policy.name) for it in design.workloads for policy in design.policies]
        tasks = {task for it in design.workloads for task in it.tasks if design.isolated}
        planned = [*streams, *(("", (task,), Setting.ISOLATED) for task in tasks)]
        return (
            0
            < sum(self._wanted.matches(*it, attempt) for it in planned for attempt in attempts)
            <= self._finished_count
        )

    def read_new_output(self) -> Iterator[LogChunk]:
        tries = {
            name: it for name, it in self._archive.latest_tries().items() if name not in self._done_trials
        }
        records = [
            TrialRecord.of([it for it in events if not isinstance(it, Sampled | Turn)])
            for events in self._archive.journals(tries)
        ]
        for record in sorted(records, key=lambda it: it.clock_origin or float("inf")):
            header = record.header
            policy = header.policy.name if header.policy else Setting.ISOLATED
            # An External stream's tasks are not known until they arrive.
            tasks = (*record.tasks, *([self._wanted.task or ""] if record.sealed is None else []))
            if not self._wanted.matches(header.workload, tasks, policy, header.attempt):
                self._done_trials.add(header.trial)
                continue
            yield from self._read_from_store(record)
            if record.ending is None:
                yield from self._read_from_pods(record)
            elif record.has_finished:
                self._done_trials.add(header.trial)
                self._finished_count += 1

    def _read_from_store(self, record: TrialRecord) -> Iterator[LogChunk]:
        for (task, source), event in record.outputs.items():
            origin = LogOrigin(record.header.trial, record.header.retry, task, source)
            is_wanted = source.startswith(self._role) and (self._wanted.task in (None, task) or not task)
            if is_wanted and origin not in self._done_outputs:
                stored = self._archive.read_required(self._archive.keys.output(*origin))
                self._done_outputs.add(origin)
                if content := remaining_output(stored, event, self._offsets.pop(origin, 0)):
                    yield LogChunk(origin, content)

    def _read_from_pods(self, record: TrialRecord) -> Iterator[LogChunk]:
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
                request = Peek(self._role, self._wanted.task, seen)
                for it in self._live.store.peek(self._live.keys.namespace, pod, request).outputs:
                    origin = LogOrigin(header.trial, header.retry, it.task, it.source)
                    self._offsets[origin] = it.offset
                    yield LogChunk(origin, it.content)
