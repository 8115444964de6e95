"""Encodes requests to a supervisor and decodes its replies. supervisor/wire.h is the other end.

A decoder raises WireError for anything malformed, and for nothing else.
"""

import os
import stat
import struct
from collections.abc import Iterable, Iterator, Mapping, Sequence
from enum import IntEnum, auto
from typing import NamedTuple

CHUNK_BYTES = 128 * 1024
MAX_PAYLOAD_BYTES = 2 * 2**20

_REQUEST_NUMBERS = 6
_REQUEST = struct.Struct(f"<III{_REQUEST_NUMBERS}q")
_REPLY = struct.Struct("<IIIq")
_ENTRY = struct.Struct("<IIIIqqqQII")
_PROCESS = struct.Struct("<iiiIihxxQQI")
_SIZE = struct.Struct("<I")
_THREAD = struct.Struct("<3q")
_SAMPLE = struct.Struct("<12q")


class WireError(ValueError):
    pass


class Operation(IntEnum):
    START = 0
    RELEASE = auto()
    SIGNAL_COMMAND = auto()
    SIGNAL_PROCESS = auto()
    PROCESSES = auto()
    LIMIT = auto()
    SAMPLE = auto()
    MOUNTS = auto()
    STAT = auto()
    LIST = auto()
    READ = auto()
    PUT = auto()
    MAKE_FOLDER = auto()
    REMOVE = auto()
    CANARY = auto()
    START_PIPED = auto()
    WRITE_PIPE = auto()
    READ_PIPE = auto()


class Kind(IntEnum):
    HELLO = 0
    PART = auto()
    DONE = auto()
    OUTPUT = auto()
    EXIT = auto()
    FLOOD = auto()
    PIPED = auto()


class Frame(NamedTuple):
    id: int
    kind: Kind
    value: int
    payload: bytes


def encode_request(
    id: int, operation: Operation, numbers: Sequence[int], strings: Iterable[str], data: bytes
) -> bytes:
    """Raises WireError if a string holds a zero byte, or the request is too large."""
    encoded = [os.fsencode(it) for it in strings]
    if any(b"\0" in it for it in encoded):
        raise WireError("an argument, a variable or a path holds a zero byte")
    payload = b"\0".join([*encoded, data])
    if len(payload) > MAX_PAYLOAD_BYTES:
        raise WireError(f"its arguments and variables pass {MAX_PAYLOAD_BYTES // 2**20} MiB")
    padding = [0] * (_REQUEST_NUMBERS - len(numbers))
    return _REQUEST.pack(len(payload), id, operation, *numbers, *padding) + payload


class FrameReader:
    def __init__(self) -> None:
        self._unread = bytearray()

    def feed(self, data: bytes) -> Iterator[Frame]:
        self._unread += data
        while len(self._unread) >= _REPLY.size:
            size, id, kind, value = _REPLY.unpack_from(self._unread)
            if size > MAX_PAYLOAD_BYTES or kind >= len(Kind):
                raise WireError("a frame's header is invalid")
            if len(self._unread) < (end := _REPLY.size + size):
                return
            payload = bytes(self._unread[_REPLY.size : end])
            del self._unread[:end]
            yield Frame(id, Kind(kind), value, payload)


class Hello(NamedTuple):
    token: bytes
    pid: int
    uid: int
    readings: str  # cgroup-v1, cgroup-v2 or none
    workdir: str
    env: dict[str, str]


def decode_hello(frame: Frame) -> Hello:
    parts = frame.payload.split(b"\0")
    if frame.kind is not Kind.HELLO or len(parts) < 4:
        raise WireError("the first frame is no greeting")
    readings, workdir, *variables = map(os.fsdecode, parts[1:-1])
    env = {name: value for name, _, value in (it.partition("=") for it in variables)}
    return Hello(parts[0], frame.value, frame.id, readings, workdir, env)


class Entry(NamedTuple):
    """A file of any type. Times are in nanoseconds."""

    mode: int
    uid: int = 0
    gid: int = 0
    links: int = 1
    size: int = 0
    modified: int = -1  # in a request, negative means now
    changed: int = 0  # its ctime, which no process in a sandbox can set
    inode: int = 0
    target: str = ""  # of a link

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)

    @property
    def is_file(self) -> bool:
        return stat.S_ISREG(self.mode)

    @property
    def is_link(self) -> bool:
        return stat.S_ISLNK(self.mode)


class _Cursor:
    def __init__(self, payload: bytes) -> None:
        self._payload = payload
        self._offset = 0

    def __bool__(self) -> bool:
        return self._offset < len(self._payload)

    def take(self, size: int) -> bytes:
        start, self._offset = self._offset, self._offset + size
        if self._offset > len(self._payload):
            raise WireError("a record is cut short")
        return self._payload[start : self._offset]

    def numbers(self, layout: struct.Struct) -> tuple[int, ...]:
        return layout.unpack(self.take(layout.size))

    def text(self, size: int | None = None) -> str:
        return os.fsdecode(self.take(self.numbers(_SIZE)[0] if size is None else size))


def decode_entries(payload: bytes) -> dict[str, Entry]:
    cursor, entries = _Cursor(payload), {}
    while cursor:
        mode, uid, gid, links, size, modified, changed, inode, *sizes = cursor.numbers(_ENTRY)
        name, target = map(cursor.text, sizes)
        if "/" in name or "\0" in name + target or name in (".", "..") or size < 0 or mode > 0xFFFF:
            raise WireError("a folder's entry is invalid")
        entries[name] = Entry(mode, uid, gid, links, size, modified, changed, inode, target)
    return entries


class Process(NamedTuple):
    pid: int
    parent: int
    session: int
    command: int  # the number of the command that it belongs to, or 0
    threads: int
    state: str  # the letter that ps shows
    started: int  # in clock ticks since boot
    ignored_signals: int  # bit N - 1 stands for signal N
    uid: int
    name: str
    arguments: tuple[str, ...]


def decode_processes(payload: bytes) -> list[Process]:
    cursor, processes = _Cursor(payload), []
    while cursor:
        pid, parent, session, command, threads, code, started, ignored, uid = cursor.numbers(_PROCESS)
        name, line = cursor.text().removesuffix("\n"), cursor.text().rstrip("\0")
        state, arguments = chr(code % 128), tuple(line.split("\0")) if line else ()
        processes.append(
            Process(pid, parent, session, command, threads, state, started, ignored, uid, name, arguments)
        )
    return processes


class ResourceSample(NamedTuple):
    cpu_seconds: float
    memory_bytes: int  # anonymous and shared
    oom_kills: int
    has_reached_limit: bool = False  # ever
    limit_bytes: int = 0
    node_free_bytes: int = 0
    file_time: int = 0  # no file that changes from now on has an earlier `Entry.changed`
    peak_bytes: int = 0  # ever, with the page cache
    limit_millicores: int = 0  # 0 if there is none
    taken_at: float = 0.0  # on the monotonic clock of the supervisor's node
    runnable_seconds: Mapping[int, float] = {}  # by thread: how long it has run or waited to run
    pinned_threads: frozenset[int] = frozenset()  # those that keep to some of the CPUs
    has_all_threads: bool = False
    node_idle_seconds: float = 0.0  # summed over the node's cores


def decode_sample(payload: bytes) -> ResourceSample:
    """The payload has any number of threads, and then the readings."""
    threads, readings = payload[: -_SAMPLE.size], _Cursor(payload[-_SAMPLE.size :]).numbers(_SAMPLE)
    has_all, idle, cpu, memory, kills, reached, limit, free, now, peak, millicores, at = readings
    if min(cpu, memory, kills, millicores) < 0 or len(threads) % _THREAD.size:
        raise WireError("a reading is negative, or cut short")
    return ResourceSample(
        cpu_seconds=cpu / 1e9,
        memory_bytes=memory,
        oom_kills=kills,
        has_reached_limit=bool(reached),
        limit_bytes=limit,
        node_free_bytes=free,
        file_time=now,
        peak_bytes=peak,
        limit_millicores=millicores,
        taken_at=at / 1e9,
        runnable_seconds={thread: time / 1e9 for thread, time, _ in _THREAD.iter_unpack(threads)},
        pinned_threads=frozenset(thread for thread, _, pinned in _THREAD.iter_unpack(threads) if pinned),
        has_all_threads=bool(has_all),
        node_idle_seconds=idle / 1e9,
    )
