"""What must hold of each parser for any bytes, and some good input to start from."""

import io
import json
import math
import re
import tarfile
import tempfile
from contextlib import suppress
from pathlib import Path, PurePosixPath

from pydantic import TypeAdapter, ValidationError

from aos_operator.api import units
from aos_operator.grading.verdict import REWARD_FILE_NAMES, RewardError, read_rewards
from aos_operator.outbound.parsing import EventSplitter
from aos_operator.proctor.gateway.meter import Meter
from aos_operator.proctor.gateway.response_parsers import PARSERS
from aos_operator.proctor.grading import archive
from aos_operator.scoring.replay import replay
from aos_operator.scoring.summary import summarise
from aos_operator.stream import events as e
from aos_operator.stream import journal
from aos_operator.stream.terms import CloseReason, Grade, Outcome
from tests.unit.journals import opened, released, started

DURATION, CPU, BYTES = map(TypeAdapter, (units.Offset, units.Cpu, units.Bytes))


def journals(data):
    """It is refused by name, or it can be scored and written again."""
    try:
        events = journal.decode(data)
    except journal.JournalError:
        return
    assert journal.decode(journal.encode(events)) == events
    if events:
        summary = summarise(replay(events).record)
        assert all(0 <= (it.credit or 0) <= 1 for it in summary.tasks.values())


def rewards(data):
    for name in REWARD_FILE_NAMES:
        try:
            reward, others = read_rewards(name, data)
        except RewardError as error:
            reward, others, message = 0, {}, str(error)
        else:
            message = ""
        assert 0 <= reward <= 1
        graded = e.Graded(at=0, task="a", grade=Grade.GRADED, reward=reward, rewards=others, message=message)
        assert (
            journal.decode(journal.encode([opened(), e.Scheduled(at=0, task="a", due=0), graded]))[-1]
            == graded
        )


def event_streams(data):
    """Where the bytes are cut makes no difference, and whatever they say can be journalled."""
    splitter, size = EventSplitter(), len(data) % 7 + 1
    pieces = [it for start in range(0, len(data), size) for it in splitter.feed(data[start : start + size])]
    assert pieces == EventSplitter().feed(data)
    for route in PARSERS:
        for status, content_type in ((200, "text/event-stream"), (200, "application/json"), (400, "")):
            meter = Meter(route, sent=0, request_bytes=1)
            meter.begin(status, content_type)
            meter.feed(data, now=1)
            meter.end_of_body()
            turn = meter.turn(2, None)
            assert journal.decode(journal.encode([opened(), turn]))[-1] == turn
            assert min(turn.spend.input_tokens, turn.spend.output_tokens) >= 0


def durations(data):
    text = data.decode(errors="replace")
    with suppress(ValidationError):
        seconds, parts = (
            units.parse_duration(DURATION.validate_python(text)),
            re.findall(r"([^hms]+)([hms]+)", text),
        )
        scale = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
        assert math.isclose(seconds, sum(float(number) * scale[unit] for number, unit in parts))
        assert 0 <= seconds <= units.MAX_DURATION_HOURS * 3600
    for kind, read, write in (
        (CPU, units.parse_millicores, units.format_cpu),
        (BYTES, units.parse_bytes, units.format_bytes),
    ):
        try:
            count = read(kind.validate_python(text))
        except ValidationError:
            continue
        assert read(kind.validate_python(write(count))) == count


def archives(data):
    """It is refused, or it unpacks to plain files under its declared path."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "raw").write_bytes(_with_checksums(data))
        try:
            count = archive.rewrite(folder / "raw", folder / "clean", [PurePosixPath("/out")])
        except archive.ArchiveError:
            return
        archive.extract(folder / "clean", folder / "root")
        paths = list((folder / "root").rglob("*"))
        assert all(it.is_relative_to(folder / "root/out") and not it.is_symlink() for it in paths)
        assert sum(it.is_file() for it in paths) == count


def _with_checksums(data):
    """Or nearly every change to a header would be refused for that alone."""
    blocks = [bytearray(data[start : start + 512]) for start in range(0, len(data), 512)]
    for block in blocks:
        if block[257:262] == b"ustar":
            block[148:156] = b" " * 8
            block[148:156] = b"%06o\0 " % sum(block)
    return b"".join(blocks)


def _an_archive(form):
    members = [
        ("out", tarfile.DIRTYPE),
        ("out/é", tarfile.REGTYPE),
        ("out/b", tarfile.LNKTYPE),
        ("out/" + "c" * 120, tarfile.SYMTYPE),
    ]
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w", format=form) as tar:
        for name, kind in members:
            member = tarfile.TarInfo(name)
            member.type, member.linkname, member.size = kind, "out/é", 4 * (kind == tarfile.REGTYPE)
            tar.addfile(member, io.BytesIO(b"data"))
    return file.getvalue().rstrip(b"\0").ljust(4096, b"\0")


def _events(*bodies):
    return b"".join(b"data: %s\r\n\r\n" % json.dumps(it).encode() for it in bodies)


_USAGE = {
    "input_tokens": 9,
    "output_tokens": 2,
    "cache_read_input_tokens": 3,
    "prompt_tokens": 9,
    "completion_tokens": 2,
}
_TRIAL = [
    opened(),
    e.ClockStarted(at=0, unix_time=1),
    *released("a"),
    *started("a"),
    *(e.Sampled(at=at, pod="p", seq=at, cpu_seconds=at / 2, memory_bytes=7) for at in (1, 2)),
    e.Turn(at=2, pod="p", task="a", route="messages", sent=1, latency=1, status=200, usd=0.5),
    e.Ended(at=3, task="a", outcome=Outcome.COMPLETED, message=""),
    e.Graded(at=4, task="a", grade=Grade.GRADED, reward=0.5),
    e.Closed(at=4, reason=CloseReason.ALL_ENDED),
    e.PodFinished(at=4, pod="p", seq=3),
    e.Finished(at=4),
]
SEEDS = {
    journals: [journal.encode(_TRIAL)],
    rewards: [b"0.5\r\n", b'{"reward": 1, "other\\u00e9": 2e3}', "1".encode("utf-16")],
    event_streams: [
        _events(
            {"type": "message_start", "message": {"usage": _USAGE}}, {"delta": {"text": "a"}, "usage": _USAGE}
        ),
        _events({"choices": [{"delta": {"content": "a"}, "finish_reason": "stop"}], "usage": _USAGE}),
        _events({"type": "response.completed", "response": {"usage": _USAGE}}),
        _events({"type": "error", "error": {"type": "overloaded", "code": "é", "message": "é"}}),
    ],
    durations: [b"1h30m", b"0.25s", b"250ms", b"500m", b"1.5Gi"],
    archives: [_an_archive(tarfile.GNU_FORMAT), _an_archive(tarfile.PAX_FORMAT)],
}
