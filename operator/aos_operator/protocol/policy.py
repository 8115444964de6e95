"""What a queue's driver says to a Custom policy's runner, and how it reads the replies. There is no I/O here.

Every line gets one line in reply. policy_runner.py, which cannot import this, reads the same field names.
"""

import math
from collections.abc import Callable, Iterator
from importlib.resources import files
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from aos_operator.errors import AosError
from aos_operator.stream.hooks import POLICY_OUTPUT, HookKind
from aos_operator.stream.policies.custom import Custom
from aos_operator.stream.terms import Size
from aos_operator.stream.text import last_lines, one_line, truncation_marker
from aos_operator.suites.task import Task

# What a runner is started with, in a pod and under the simulator. A fixed hash seed keeps sets in one order.
RUNNER_ENVIRONMENT = {"PYTHONHASHSEED": "0", "PYTHONUTF8": "1", "OMP_NUM_THREADS": "1"}
MAX_REPLY_BYTES = 4 * 2**20
# A burst of arrivals is sent in lines of about this size, so that parsing it takes little memory.
_BATCH_CHARS = 2**20
_LINES_SHOWN = 40

_Amounts = tuple[float, int]  # cores and bytes
_TaskFacts = tuple[str, tuple[str, ...], str, _Amounts, float]


class Program(Struct, frozen=True):
    """The user's code for one stream."""

    name: str
    source: str
    params: dict[str, Any]
    seed: str  # for the module `random`


class _Load(Struct, tag="Load"):
    source: str
    params: dict[str, Any]
    seed: str
    sharing: str
    machine: _Amounts
    time_limit: float


class _Arrived(Struct, tag="Arrived"):
    tasks: list[_TaskFacts]


class _Ask(Struct, tag="Ask"):
    tasks: list[_TaskFacts]
    ended: list[str]
    running: list[tuple[str, float, _Amounts | None]]
    now: float
    use: _Amounts
    free: _Amounts


class _Reply(Struct, frozen=True):
    task: str | None = None
    error: str | None = None
    traceback: str = ""
    output: str = ""
    dropped: int = 0

    @property
    def printed(self) -> bytes:
        return (truncation_marker(self.dropped) if self.dropped else b"") + self.output.encode()


class PolicyFailedError(AosError, ValueError):
    """A Custom policy's code is at fault. `summary` is one line, and the message ends with the traceback."""

    def __init__(self, summary: str, printed: bytes = b"", traceback: str = "") -> None:
        self.summary = one_line(summary)
        report = printed + b"\n" * (printed[-1:] not in b"\n") + traceback.encode()
        self.outputs = {POLICY_OUTPUT: printed, HookKind.POLICY.source(): report}  # by source
        super().__init__("\n".join([self.summary, *last_lines(report, _LINES_SHOWN)]).rstrip())


class Conversation(NamedTuple):
    """One connection's requests and replies. A method that reads a reply may raise PolicyFailedError."""

    program: Program
    policy: Custom
    definition_of: Callable[[str], Task]

    def opening(self) -> bytes:
        program, context = self.program, self.policy.context
        machine = _amounts(context.machine)
        return _line(
            _Load(program.source, program.params, program.seed, context.sharing, machine, context.time_limit)
        )

    def requests(self) -> Iterator[bytes]:
        """Yields the lines that put the policy's question. The reply to the last one goes to `answer`."""
        question, batch, size = self.policy.question, list[_TaskFacts](), 0
        assert question is not None
        for task, released, reserves in question.arrived:
            if size > _BATCH_CHARS:
                yield _line(_Arrived(batch))
                batch, size = [], 0
            batch.append(facts := _facts(self.definition_of(task), released, reserves))
            size += len(facts[2])
        running = [
            (task, _in_tenths(at), it and (it.cores, it.memory_bytes)) for task, at, it in question.running
        ]
        use = (question.cores, question.memory_bytes)
        yield _line(
            _Ask(batch, question.ended, running, _in_tenths(question.now), use, _amounts(question.free))
        )

    def check(self, line: bytes) -> None:
        self._read(line)

    def answer(self, line: bytes) -> None:
        if not self.policy.answer(task := self._read(line).task):
            raise self.failure(f"it chose {task!r}, which was not waiting")

    def printed(self, line: bytes) -> bytes:
        """Reads the reply to END."""
        return self._read(line).printed

    def failure(self, error: str, printed: bytes = b"", traceback: str = "") -> PolicyFailedError:
        when = f" at {question.now:g}s" if (question := self.policy.question) else ""
        return PolicyFailedError(f"policy {self.program.name} failed{when}: {error}", printed, traceback)

    def _read(self, line: bytes) -> _Reply:
        try:
            reply = msgspec.json.decode(line, type=_Reply)
        except msgspec.DecodeError:
            raise self.failure("it broke the process that runs it") from None
        if reply.error is not None:
            raise self.failure(reply.error, reply.printed, reply.traceback)
        return reply


def runner_arguments() -> list[str]:
    """Returns the arguments with which any Python becomes a runner."""
    return ["-u", "-c", files(__package__).joinpath("policy_runner.py").read_text(encoding="utf-8")]


def _facts(task: Task, released: float, reserves: Size) -> _TaskFacts:
    """Returns all that a policy is told of a task. Only a task on a Quota machine reserves anything."""
    declared = Size(task.environment.millicores or 0, task.environment.memory_bytes or 0)
    size = reserves if reserves.memory_bytes else declared
    return task.id, task.tags, task.steps[0].instruction, _amounts(size), _in_tenths(released)


def _in_tenths(seconds: float) -> float:
    """Hides the milliseconds by which real events are late and simulated ones are not.

    Otherwise a wait of exactly four readings would take four in the simulator and often five on a cluster.
    """
    return math.floor(seconds * 10 + 1e-6) / 10


def _amounts(size: Size) -> _Amounts:
    return size.cores, size.memory_bytes


def _line(request: Struct) -> bytes:
    return msgspec.json.encode(request) + b"\n"
