"""Encodes and decodes a journal: JSON Lines, one event per line, starting with `Opened`.

Every reader goes through `decode`, which rejects a journal that is corrupt or has lost a line.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

import msgspec
from msgspec.structs import replace

from aos_operator.stream import events as e
from aos_operator.stream.task_record import is_task_event
from aos_operator.stream.terms import Setting, Sharing

FORMAT = 1

# In a Quota stream the operator runs the queue, so it drops each pod's own Released, Admitted and Closed.
_EVENTS_DROPPED_PER_QUOTA_POD = 3
# For each task, the key is only ever journalled after the value.
_PREREQUISITES: dict[type[e.Entry], type[e.Entry]] = {e.Admitted: e.Released, e.Started: e.Admitted}

# `encode` writes an event's tag first. A line that is spelt otherwise stays in an outline, harmlessly.
_OUTLINE_LINE = re.compile(rb'\n(?!\{"event":"(?:Sampled|Turn)")[^\n]*')

_encoder = msgspec.json.Encoder()
_decoder: msgspec.json.Decoder[e.Event] = msgspec.json.Decoder(e.Event)


class JournalError(ValueError):
    """A journal cannot be trusted. The message names the line, and the caller adds the file."""


class _Versioned(msgspec.Struct):
    format: int


def encode(events: Iterable[e.Event]) -> bytes:
    return _encoder.encode_lines(events)


def number_last_line(events: Sequence[e.Event], first_line: int) -> list[e.Event]:
    """Gives a Finished event its line number, for events that will be written from `first_line` on."""
    return [
        replace(event, line=line) if isinstance(event, e.Finished) else event
        for line, event in enumerate(events, start=first_line)
    ]


def complete_lines(data: bytes) -> bytes:
    """Drops a last line that a crash cut short. Its write was never acknowledged, so nothing relies on it."""
    return data[: data.rfind(b"\n") + 1]


def outline(data: bytes) -> bytes:
    """Returns a journal without its samples and turns, which are nearly all of it and affect no score."""
    first, end = data.find(b"\n"), data.rfind(b"\n")
    if end < 0:
        return b""
    # The first line is matched apart, since adding a newline before it would copy the whole journal.
    lines = [*_OUTLINE_LINE.findall(b"\n" + data[:first]), *_OUTLINE_LINE.findall(data, first, end), b"\n"]
    return b"".join(lines)[1:]


def decode(data: bytes, *, is_outline: bool = False) -> list[e.Event]:
    """Returns a journal's events, ignoring a torn last line. Raises JournalError for any other damage.

    An outline is not searched for missing lines, so whoever shows one must go on to read the whole journal.
    """
    lines = complete_lines(data)
    try:
        if lines:
            check_format(lines[: lines.index(b"\n")], FORMAT)
        events = _decoder.decode_lines(lines)
    except (msgspec.DecodeError, UnicodeDecodeError):
        # Decode again line by line, which is slower but finds the bad line.
        events = [_decode_line(line, number) for number, line in enumerate(lines.splitlines(), start=1)]
    if events:
        if not isinstance(header := events[0], e.Opened):
            raise JournalError("line 1 is not an Opened entry")
        if is_outline:
            return events
        _check_pod_sequences(header, events)
        _check_task_order(events)
        if isinstance(last := events[-1], e.Finished):
            _check_finished(header, events)
            if last.line > len(events):
                raise _missing_line(len(events), f"the Finished event was written as line {last.line}")
    return events


def check_format(document: bytes, newest: int) -> None:
    """Raises JournalError if the `format` field of a JSON document is newer than this version can read."""
    found = msgspec.json.decode(document, type=_Versioned).format
    if found > newest:
        raise JournalError(
            f"it has format {found} and this version reads up to {newest}: upgrade aos-operator"
        )


def _decode_line(line: bytes, number: int) -> e.Event:
    try:
        return _decoder.decode(line)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise JournalError(f"line {number} is not a journal entry: {error}") from error


def _is_quota_stream(header: e.Opened) -> bool:
    return header.setting is Setting.STREAM and header.machine.sharing is Sharing.QUOTA


def _check_pod_sequences(header: e.Opened, events: Sequence[e.Event]) -> None:
    """Finds a missing line from a gap in `seq`, which each proctor counts up from 1."""
    allowed = _EVENTS_DROPPED_PER_QUOTA_POD if _is_quota_stream(header) else 0
    previous: dict[str, tuple[int, int]] = {}  # by pod: the seq and the line number of its latest event
    skipped: Counter[str] = Counter()
    first_gap_after: dict[str, int] = {}
    has_grading_begun = False
    for number, event in enumerate(events, start=1):
        if event.seq:
            seq, line = previous.get(event.pod, (0, 1))
            previous[event.pod] = event.seq, number
            # A trial that is graded again copies an earlier trial's events, without those of its grading.
            if event.seq > seq + 1 and (event.pod.startswith(header.trial) or not has_grading_begun):
                skipped[event.pod] += event.seq - seq - 1
                start = first_gap_after.setdefault(event.pod, line)
                if skipped[event.pod] > allowed:
                    raise JournalError(
                        f"a line is missing between lines {start} and {number}: the events of pod"
                        f" {event.pod} skip a sequence number"
                    )
        has_grading_begun = has_grading_begun or type(event) in (e.ArtifactsKept, e.GradingStarted, e.Graded)


def _check_task_order(events: Sequence[e.Event]) -> None:
    """Finds a missing line from a task that skips a stage. This covers events that have no `seq`."""
    seen: dict[str, set[type[e.Entry]]] = {}
    for number, event in enumerate(events, start=1):
        if type(event) is e.Sampled:  # the fast path, since most events are samples
            continue
        if isinstance(event, e.Scheduled):
            seen.setdefault(event.task, set())
        elif is_task_event(event):
            if event.task not in seen:
                raise _missing_line(number, f"task {event.task!r} has no Scheduled event")
            if (needed := _PREREQUISITES.get(type(event))) and needed not in seen[event.task]:
                raise _missing_line(number, f"task {event.task!r} has no {needed.__name__} event")
            seen[event.task].add(type(event))


def _check_finished(header: e.Opened, events: Sequence[e.Event]) -> None:
    """Checks that a finished trial has the events without which it could not have finished."""
    kinds: set[type[e.Entry]] = set()
    tasks: dict[str, set[type[e.Entry]]] = {}
    for event in events:
        if type(event) is e.Sampled:
            continue
        kinds.add(type(event))
        # An External arrival can be scheduled after the close, too late to be given a result.
        if isinstance(event, e.Scheduled) and e.Closed not in kinds:
            tasks[event.task] = set()
        elif is_task_event(event) and event.task in tasks:
            tasks[event.task].add(type(event))
            if isinstance(event, e.Returned):
                tasks[event.task].discard(e.Started)

    required: list[type[e.Entry]] = [e.Closed]
    if e.Released in kinds:
        required.append(e.ClockStarted)
    # A Quota stream can finish though all its pods were lost, and a simulated trial has no proctor.
    if not _is_quota_stream(header) and any(event.seq for event in events):
        required.append(e.PodFinished)
    for kind in required:
        if kind not in kinds:
            raise _missing_line(len(events), f"the trial finished with no {kind.__name__} event")
    for task, seen in tasks.items():
        for kind in (e.Ended, e.Graded) if e.Started in seen else (e.Ended,):
            if kind not in seen and e.LeftOut not in seen:
                raise _missing_line(len(events), f"task {task!r} has no {kind.__name__} event")


def _missing_line(number: int, evidence: str) -> JournalError:
    return JournalError(f"a line is missing before line {number}: {evidence}")
