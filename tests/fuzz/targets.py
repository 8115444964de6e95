"""What must hold of each parser for any bytes, and some good input to start from."""

import io
import json
import math
import re
import struct
from contextlib import suppress

import msgspec
from pydantic import TypeAdapter, ValidationError

from aos_operator.api import units
from aos_operator.grading.verdict import REWARD_FILE_NAMES, RewardError, read_rewards
from aos_operator.outbound.parsing import EventSplitter
from aos_operator.proctor.acp.log import SessionLog
from aos_operator.proctor.acp.rpc import Lines
from aos_operator.proctor.buffers import BoundedOutput
from aos_operator.proctor.gateway.meter import Meter
from aos_operator.proctor.gateway.response_parsers import PARSERS
from aos_operator.proctor.sandbox import launch, wire
from aos_operator.scoring.replay import replay
from aos_operator.scoring.summary import summarise
from aos_operator.stream import events as e
from aos_operator.stream import journal
from aos_operator.stream.terms import CloseReason, Grade, Outcome
from aos_operator.suites.mlperf.conversation import Conversation
from aos_operator.suites.mlperf.reader import parse_trajectories
from aos_operator.suites.mlperf.requests import request_bodies
from aos_operator.suites.paths import UnsupportedError
from aos_operator.trajectory.mlperf import thread_rows
from aos_operator.trajectory.threads import Threads
from tests.stand_ins.agent_traffic import APIS, errand
from tests.trajectories import conversation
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


def supervisor_replies(data):
    """They are refused or decoded, and where the bytes are cut makes no difference."""

    def frames(size):
        reader, found = wire.FrameReader(), []
        with suppress(wire.WireError):
            for start in range(0, len(data), size):
                found.extend(reader.feed(data[start : start + size]))
        return found

    assert frames(len(data) % 7 + 1) == frames(len(data) + 1)
    for frame in frames(len(data) + 1):
        with suppress(wire.WireError):
            wire.decode_hello(frame)
        with suppress(wire.WireError):
            assert all("/" not in name and name != ".." for name in wire.decode_entries(frame.payload))
        with suppress(wire.WireError):
            assert all("\0" not in "".join(it.arguments) for it in wire.decode_processes(frame.payload))
        with suppress(wire.WireError):
            assert min(wire.decode_sample(frame.payload)[:3]) >= 0


def agent_messages(data):
    """Where the bytes are cut makes no difference, and any line can be logged."""
    lines, size, log = Lines(), len(data) % 7 + 1, SessionLog(BoundedOutput(1024))
    found = [it for start in range(0, len(data), size) for it in lines.feed(data[start : start + size])]
    assert found == data.split(b"\n")[:-1]
    for line in found:
        log.update(line)
        log.stray(line)


def accounts(data):
    """An image's /etc/passwd and /etc/group give ids that a request can carry, or no user."""
    for user in ("", "dev", "70:staff"):
        with suppress(launch.UnknownUserError):
            account = launch.find_account(user, data, data)
            assert all(0 <= it < 2**32 for it in (account.uid, account.gid, *account.groups))


def trajectories(data):
    """It is refused by name, or every request in it can be built from what the suite stores."""
    try:
        suite, contents = parse_trajectories(io.BytesIO(data))
    except UnsupportedError:
        return
    for task in suite.tasks:
        stored = msgspec.json.decode(contents.open(task.recording.file.digest).read(), type=Conversation)
        assert len(list(request_bodies(stored, stored.system, "m", {}))) == task.recording.requests
        assert math.isfinite(task.recording.delay_seconds)


def traffic(data):
    """Whatever an agent and its model say, a request or a reply on each line, its export can be read."""
    threads, lines = Threads(), data.split(b"\n")
    for at, exchange in enumerate(zip(lines[::2], lines[1::2], strict=False)):
        threads.add(e.Turn(at=at, route="responses", sent=at, latency=0, status=200), exchange)
    for thread in threads.threads():
        rows = enumerate((row for it in thread_rows(thread) for row in it.rows), start=1)
        lines = [msgspec.json.encode({"conversation_id": "a", "turn": turn, **it}) for turn, it in rows]
        (task,) = parse_trajectories(io.BytesIO(b"\n".join(lines)))[0].tasks
        assert task.recording.requests == len(thread)


def _frame(kind, payload):
    return struct.pack("<IIIq", len(payload), 1, kind, 0) + payload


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
    supervisor_replies: [
        _frame(wire.Kind.HELLO, b"token\0none\0/\0A=b\0") + _frame(wire.Kind.DONE, bytes(56)),
        _frame(wire.Kind.DONE, struct.pack("<IIIIqqqQII", 0o120777, 0, 0, 1, 2, 3, 4, 5, 1, 2) + b"a.."),
        _frame(
            wire.Kind.DONE, bytes(44) + struct.pack("<I", 3) + b"sh\n" + struct.pack("<I", 5) + b"sh\0a\0"
        ),
    ],
    agent_messages: [
        b'{"update": {"sessionUpdate": "agent_message_chunk", "content": {"text": "a\\u00e9"}}}\r\n',
        b'{"update": {"sessionUpdate": "tool_call", "title": "t", "status": "failed", "content": [{}]}}\n',
    ],
    trajectories: [
        "\n".join(map(json.dumps, [*conversation("a", delay=0.5), *conversation("b", ["ls"])])).encode()
    ],
    traffic: ["\n".join(json.dumps(it) for pair in errand(api) for it in pair).encode() for api in APIS],
    accounts: [b"root:x:0:0::/root:/bin/sh\ndev:x:70:71::/home/dev:\nstaff:x:50:dev\n"],
}
