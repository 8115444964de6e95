"""A journal as bytes: JSON Lines, one event to a line, `Opened` first."""

from collections.abc import Iterable

import msgspec

from aos_operator.stream.events import Event, Opened, Sampled, Scheduled
from aos_operator.stream.record import TASK_EVENTS

FORMAT = 1

_encoder = msgspec.json.Encoder()
_decoder: msgspec.json.Decoder[Event] = msgspec.json.Decoder(Event)


class JournalError(ValueError):
    pass


class _Versioned(msgspec.Struct):
    format: int


def encode(events: Iterable[Event]) -> bytes:
    return _encoder.encode_lines(events)


def complete_lines(data: bytes) -> bytes:
    """Drops a last line that a crash cut short. It was never acknowledged, so nothing rests on it."""
    return data[: data.rfind(b"\n") + 1]


def decode(data: bytes) -> list[Event]:
    lines = complete_lines(data)
    try:
        if lines:
            check_format(lines[: lines.index(b"\n")], FORMAT)
        events = _decoder.decode_lines(lines)
    except (msgspec.DecodeError, UnicodeDecodeError):
        events = [_decode_line(line, number) for number, line in enumerate(lines.splitlines(), start=1)]
    if events and not isinstance(events[0], Opened):
        raise JournalError("line 1 is not an Opened entry")
    _check_tasks(events)
    return events


def _check_tasks(events: list[Event]) -> None:
    scheduled = set()
    for number, event in enumerate(events, start=1):
        if type(event) is Sampled:  # most are
            continue
        if isinstance(event, Scheduled):
            scheduled.add(event.task)
        elif isinstance(event, TASK_EVENTS) and event.task not in scheduled:
            raise JournalError(
                f"line {number} is about the task {event.task!r}, which no line before it schedules"
            )


def _decode_line(line: bytes, number: int) -> Event:
    try:
        return _decoder.decode(line)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise JournalError(f"line {number} is not a journal entry: {error}") from error


def check_format(document: bytes, newest: int) -> None:
    found = msgspec.json.decode(document, type=_Versioned).format
    if found > newest:
        raise JournalError(
            f"it has format {found} and this version reads up to {newest}: upgrade aos-operator"
        )
