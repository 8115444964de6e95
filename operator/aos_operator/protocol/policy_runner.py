"""Runs a Custom policy's source, and answers one line of JSON with another. protocol/policy.py sends them.

This file is passed as text to the Python of a user's image, so it imports only the standard library and works
from Python 3.9. The user's code runs in a child, the worker. The parent holds the connection, keeps what the
worker prints, and reports a worker that hangs or dies, so silence can only be the cluster's fault.
"""

from __future__ import annotations

import faulthandler
import hmac
import json
import linecache
import os
import random
import re
import reprlib
import select
import signal
import socket
import sys
import time
import traceback
import types
from contextlib import suppress
from typing import Any, NamedTuple, NoReturn

PORT = 8476
TOKEN_VARIABLE = "AOS_POLICY_TOKEN"
ONCE = "--once"  # stop listening after the first client, which never reconnects
LOAD_SECONDS, DECISION_SECONDS = 30.0, 5.0
MEMORY_BYTES = 400 * 2**20
MAX_PRINTED_BYTES = 2**20  # in one decision
KEPT_BYTES = 256 * 1024  # of the end of the output
FILENAME = "<policy>"
END = b"end\n"

_TICK_SECONDS = 0.25
_MAX_STRANGERS = 64
_MAX_TRACEBACK_CHARS = 16_000
_CHUNK_BYTES = 2**18
_DUMPED_FRAME = re.compile(rf'File "{FILENAME}", line (\d+) in (.*)')


class Size(NamedTuple):
    cpu: float  # cores
    memory: int  # bytes


class Task(NamedTuple):
    id: str
    tags: tuple[str, ...]
    instruction: str
    size: Size
    released: float
    started: float | None = None
    use: Size | None = None


class Machine(NamedTuple):
    sharing: str
    size: Size
    use: Size
    free: Size


class View(NamedTuple):
    now: float
    time_left: float
    waiting: tuple[Task, ...]
    running: tuple[Task, ...]
    machine: Machine
    params: dict[str, Any]


def _remember_source(source: str) -> None:
    """Lets tracebacks quote the source, which is in no file."""
    linecache.cache[FILENAME] = (len(source), None, re.split("(?<=\n)", source), FILENAME)


def _failure(error: str, frames: list[traceback.FrameSummary], text: str = "") -> dict[str, Any]:
    """`error` in the reply is one line, with the user's innermost frames. `traceback` is for reading."""
    own = [it for it in frames if it.filename == FILENAME][:-6:-1]
    where = ", from ".join(f"line {it.lineno} in {it.name}" for it in own)
    stack = ["Traceback (most recent call last):\n", *traceback.format_list(frames)] if frames else []
    return {
        "error": error[:200] + f", at {where}" * bool(where),
        "traceback": (text or "".join([*stack, error[:2000], "\n"]))[-_MAX_TRACEBACK_CHARS:],
    }


def _limit_memory(limit: int | None) -> None:
    import resource  # Windows lacks it, and reads this module's constants

    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        _, most = resource.getrlimit(resource.RLIMIT_DATA)
        resource.setrlimit(resource.RLIMIT_DATA, (limit or most, most))


class _InvalidError(Exception):
    """The policy broke a rule without raising anything itself."""


class _Params(dict[str, Any]):
    def __missing__(self, name: str) -> NoReturn:
        raise KeyError(f"{name} is not in the policy's params; set it there, or with --param {name}=VALUE")


class _Policy:
    """The worker's state: the user's function, and the tasks that are waiting or running."""

    def __init__(self) -> None:
        self._pick: Any = None
        self._program: dict[str, Any] = {}
        self._tasks: dict[str, Task] = {}
        self._waiting: dict[str, Task] = {}

    def answer(self, line: bytes) -> dict[str, Any]:
        try:
            request = json.loads(line)
            handler = {"Load": self._load, "Arrived": self._add, "Ask": self._decide}[request["type"]]
            return {"task": handler(request)}
        except _InvalidError as error:
            return _failure(str(error), [])
        except BaseException as error:
            _limit_memory(None)  # reporting needs memory too
            start = error.__traceback__
            while start and start.tb_frame.f_code.co_filename != FILENAME:
                start = start.tb_next
            summary = traceback.format_exception_only(type(error), error)[-1].strip()
            if isinstance(error, MemoryError):
                summary = f"MemoryError: it may use {MEMORY_BYTES // 2**20} MiB"
            elif isinstance(error, SyntaxError) and error.filename == FILENAME:
                summary += f", at line {error.lineno}"
            text = "".join(traceback.format_exception(type(error), error, start))
            return _failure(summary, list(traceback.extract_tb(start)), text)

    def _load(self, program: dict[str, Any]) -> None:
        """A client that reconnects describes the tasks again, and the user's variables stay as they are."""
        self._tasks, self._waiting = {}, {}
        if self._program:
            return
        self._program = program | {"params": _Params(program["params"])}
        _remember_source(program["source"])
        random.seed(program["seed"])
        module = sys.modules["policy"] = types.ModuleType("policy")
        exec(compile(program["source"], FILENAME, "exec", dont_inherit=True), vars(module))
        self._pick = getattr(module, "pick", None)
        if not callable(self._pick):
            raise _InvalidError("the source must define pick(view)")

    def _add(self, request: dict[str, Any]) -> None:
        for name, tags, instruction, size, released in request["tasks"]:
            task = Task(name, tuple(tags), instruction, Size(*size), released)
            self._tasks[name] = self._waiting[name] = task

    def _decide(self, request: dict[str, Any]) -> str | None:
        self._add(request)
        for name in request["ended"]:
            del self._tasks[name]
            self._waiting.pop(name, None)
        running = []
        for name, started, use in request["running"]:
            self._waiting.pop(name, None)
            running.append(self._tasks[name]._replace(started=started, use=use and Size(*use)))
        program, now = self._program, request["now"]
        sizes = (Size(*it) for it in (program["machine"], request["use"], request["free"]))
        choice = self._pick(
            View(
                now,
                program["time_limit"] - now,
                tuple(self._waiting.values()),
                tuple(running),
                Machine(program["sharing"], *sizes),
                program["params"],
            )
        )
        if choice is None or (isinstance(choice, str) and choice in self._waiting):
            return choice
        if isinstance(choice, Task):
            raise _InvalidError("pick returned a task; return its id")
        if isinstance(choice, str) and choice in self._tasks:
            raise _InvalidError(f"pick returned {choice!r}, which is already running")
        raise _InvalidError(f"pick returned {reprlib.repr(choice)}; return a waiting task's id, or None")


def _work(requests: int, replies: int, printed: int) -> NoReturn:
    os.setsid()
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(printed, 1)
    os.dup2(printed, 2)
    # Unlike a Python handler, this shows the stack even in the middle of a long call into C.
    faulthandler.enable(replies, all_threads=False)
    faulthandler.register(signal.SIGUSR1, replies, all_threads=False, chain=True)
    _limit_memory(MEMORY_BYTES)
    policy, sys.argv[1:] = _Policy(), []
    try:
        with os.fdopen(requests, "rb", _CHUNK_BYTES) as lines, os.fdopen(replies, "wb") as out:
            for line in lines:
                out.write(json.dumps(policy.answer(line)).encode() + b"\n")
                out.flush()
    finally:
        os._exit(1)


class _Worker:
    """The parent's handle on the worker."""

    def __init__(self) -> None:
        (requests, self._requests), (self._replies, replies), (self._printed, printed) = (
            os.pipe() for _ in range(3)
        )
        self._pid = os.fork()
        for it in (
            (requests, replies, printed) if self._pid else (self._requests, self._replies, self._printed)
        ):
            os.close(it)
        if not self._pid:
            _work(requests, replies, printed)
        os.set_blocking(self._requests, False)
        self._output = bytearray()
        self._printed_bytes = 0
        self._failed: dict[str, Any] = {}

    def answer(self, line: bytes) -> bytes:
        """After a failure, every request gets that failure."""
        reply: dict[str, Any] = {}
        if line != END and not self._failed:
            is_load = line.startswith(b'{"type":"Load"')
            if is_load:
                _remember_source(json.loads(line)["source"])
            reply = self._exchange(line, LOAD_SECONDS if is_load else DECISION_SECONDS)
            if "error" in reply:
                self._failed = reply
                self.stop()
        if line == END or self._failed:
            output = self._output[-KEPT_BYTES:].decode(errors="replace")
            reply = {**self._failed, "output": output, "dropped": max(0, self._printed_bytes - KEPT_BYTES)}
        return json.dumps(reply).encode() + b"\n"

    def stop(self) -> None:
        with suppress(OSError):
            os.killpg(self._pid, signal.SIGKILL)

    def _exchange(self, line: bytes, limit: float) -> dict[str, Any]:
        unsent, reply, sources = memoryview(line), b"", [self._printed, self._replies]
        most_printed, waited, looked_at = self._printed_bytes + MAX_PRINTED_BYTES, 0.0, time.monotonic()
        while waited < limit:
            readable, writable, _ = select.select(sources, [self._requests] * bool(unsent), [], _TICK_SECONDS)
            # Time in which the node did not run this container at all is not the policy's.
            waited += min(time.monotonic() - looked_at, _TICK_SECONDS)
            looked_at = time.monotonic()
            if writable:
                with suppress(BrokenPipeError, BlockingIOError):
                    unsent = unsent[os.write(self._requests, unsent[:_CHUNK_BYTES]) :]
            if self._printed in readable:
                if not self._keep_output():
                    sources.remove(self._printed)
                if self._printed_bytes > most_printed:
                    return self._interrupt(f"it printed over {MAX_PRINTED_BYTES // 2**20} MiB at once")
            elif self._replies in readable:
                reply += (chunk := os.read(self._replies, _CHUNK_BYTES))
                if not chunk or not reply.startswith(b"{") or len(reply) > 16 * _MAX_TRACEBACK_CHARS:
                    return self._interrupt("", reply)
                if reply.endswith(b"\n"):
                    with suppress(ValueError):
                        return dict(json.loads(reply))
                    return self._interrupt("", reply)
        return self._interrupt(f"it did not answer within {limit:g}s")

    def _keep_output(self) -> bool:
        """Returns False at the end of the output."""
        self._output += (chunk := os.read(self._printed, _CHUNK_BYTES))
        self._printed_bytes += len(chunk)
        if len(self._output) > 2 * KEPT_BYTES:
            del self._output[:-KEPT_BYTES]
        return bool(chunk)

    def _interrupt(self, error: str, dump: bytes = b"") -> dict[str, Any]:
        """Ends the worker, and says where it was. With no `error`, it has broken down by itself."""
        if error:
            os.kill(self._pid, signal.SIGUSR1)
        else:
            # If the whole container is being killed, this process must not live to blame the policy.
            time.sleep(_TICK_SECONDS)
        while len(dump) < _CHUNK_BYTES and select.select([self._replies], [], [], 1.0)[0]:
            if not (chunk := os.read(self._replies, _CHUNK_BYTES)):
                break
            dump += chunk
        ended, status = os.waitpid(self._pid, os.WNOHANG)
        code = os.waitstatus_to_exitcode(status)
        if not ended:
            error = error or "it wrote to a file descriptor that it had not opened"
        elif code == -signal.SIGKILL:
            error = error or "it was killed, most likely for using too much memory"
        else:
            error = error or (f"it exited with code {code}" if code >= 0 else f"it died of signal {-code}")
        found = reversed(_DUMPED_FRAME.findall(dump.decode(errors="replace")))
        return _failure(error, [traceback.FrameSummary(FILENAME, int(line), name) for line, name in found])


def _serve(listener: socket.socket, worker: _Worker, token: bytes, *, once: bool) -> None:
    """Answers the latest client whose first line was the token. Others can neither ask nor hold it up."""
    received: dict[socket.socket, bytearray] = {listener: bytearray()}
    client = None

    def drop(*connections: socket.socket) -> None:
        for it in connections:
            del received[it]
            it.close()

    while True:
        ready = select.select(list(received), [], [])[0][-1]
        try:
            if ready is listener:
                connection, _ = listener.accept()
                received[connection] = bytearray()
                drop(*[it for it in received if it not in (listener, client)][:-_MAX_STRANGERS])
                continue
            line = received[ready]
            line += (chunk := ready.recv(_CHUNK_BYTES))
            if not chunk or (ready is not client and len(line) > len(token)):
                drop(ready)
            elif line.endswith(b"\n") and ready is client:
                received[ready] = bytearray()
                ready.sendall(worker.answer(bytes(line)))
            elif hmac.compare_digest(line, token):
                drop(*[it for it in received if it is not ready and (once or it is not listener)])
                client, received[ready] = ready, bytearray()
                ready.settimeout(DECISION_SECONDS)
                ready.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                # No question comes while no task waits, and a firewall may forget a silent connection.
                ready.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
                ready.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 60)
                ready.sendall(b"{}\n")
        except OSError:
            if ready is not listener:
                drop(ready)


def main() -> None:
    """Listens on the port that is its first argument, or without one uses standard input and output."""
    token, arguments = os.environ.pop(TOKEN_VARIABLE, ""), sys.argv[1:]
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    worker = _Worker()
    try:
        if arguments:
            dual = socket.has_dualstack_ipv6()
            family = socket.AF_INET6 if dual else socket.AF_INET
            listener = socket.create_server(("", int(arguments[0])), family=family, dualstack_ipv6=dual)
            _serve(listener, worker, f"{token}\n".encode(), once=ONCE in arguments)
        for line in sys.stdin.buffer:
            sys.stdout.buffer.write(worker.answer(line))
            sys.stdout.buffer.flush()
    finally:
        worker.stop()


if __name__ == "__main__":
    main()
