"""Totals a pod's model spend, and writes each turn to the journal with its request and response."""

import os
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from msgspec.structs import replace

from aos_operator.outbound.inline_images import Body
from aos_operator.proctor.gateway.limits import AgentLoad
from aos_operator.proctor.link.journal import PodJournal
from aos_operator.protocol.messages import STORAGE_VARIABLE
from aos_operator.store.exchanges import Packer
from aos_operator.stream.events import RequestDelayed, RequestRefused, Turn
from aos_operator.stream.spend import Spend
from aos_operator.stream.terms import MANAGER

# How much of the proctor's volume one task's requests and responses may take, in the journal and the packer's
# file together. Beyond it, the task's turns are recorded without their bodies.
MAX_TASK_STORED_BYTES = 512 * 2**20
# The most rejections, and the most delays, that are journalled for one agent.
MAX_REQUEST_EVENTS = 100


@dataclass
class Caller:
    """The gateway's state for one agent process."""

    task: str
    in_flight: int = 0
    idle_since: float | None = None  # when its last turn ended, unless that turn failed
    load: AgentLoad = field(default_factory=AgentLoad)
    rejections: int = 0
    delays: int = 0

    def start_turn(self, arrived: float) -> float | None:
        """Return the turn's tool time, if it has one. `arrived` is before any queueing."""
        idle_since = None if self.in_flight else self.idle_since
        self.in_flight += 1
        return None if idle_since is None else round(max(0.0, arrived - idle_since), 4)

    def end_turn(self, turn: Turn, arrived: float, tool_time: float | None) -> Turn:
        """Return the measured turn as this caller's."""
        self.in_flight -= 1
        # The pause after a failure is back-off, not tool time.
        self.idle_since = None if turn.error else turn.at
        return replace(turn, task=self.task, queued=round(turn.sent - arrived, 3), tool_time=tool_time)


class Ledger:
    def __init__(self, journal: PodJournal) -> None:
        self._journal = journal
        self._packer = Packer()
        self._stored_bytes: Counter[str] = Counter()  # by task
        # The other half of the volume is for tasks' files and artifacts. A full volume would evict the pod.
        self._max_pod_bytes = int(os.environ.get(STORAGE_VARIABLE, 8 * 2**30)) // 2
        self._turn_count = 0
        self.spent = Spend()
        self.spent_by_task: defaultdict[str, Spend] = defaultdict(Spend)
        self.tasks_in_turn = 0  # of an agent that takes its stream as messages

    def share_budget(self, tasks_in_turn: int) -> None:
        """Let the agent that takes messages spend this many tasks' budgets, counted anew if it is one."""
        self.tasks_in_turn = tasks_in_turn
        if tasks_in_turn == 1:
            self.spent_by_task[MANAGER] = Spend()

    def record(self, turn: Turn, exchange: tuple[Body, bytes] | None) -> None:
        self._turn_count += 1
        self.spent += turn.spend
        self.spent_by_task[turn.task] += turn.spend
        packed = self._pack(turn.task, exchange) if exchange else b""
        self._journal.add(replace(turn, number=self._turn_count, size=len(packed)), packed)

    def record_rejection(self, caller: Caller, at: float, status: int, message: str) -> None:
        caller.rejections += 1
        if caller.rejections <= MAX_REQUEST_EVENTS:
            self._journal.add(RequestRefused(at=at, task=caller.task, status=int(status), message=message))

    def record_delay(self, caller: Caller, at: float, seconds: float) -> None:
        caller.delays += 1
        if caller.delays <= MAX_REQUEST_EVENTS:
            self._journal.add(RequestDelayed(at=at, task=caller.task, queued=round(seconds, 3)))

    def _pack(self, task: str, exchange: tuple[Body, bytes]) -> bytes:
        """Return the exchange in its stored form, or nothing if a storage limit has been reached."""
        before = self._packer.disk_bytes
        # An agent that manages the stream works on all tasks, so only the pod's limit applies to it.
        is_task_full = bool(task) and self._stored_bytes[task] >= MAX_TASK_STORED_BYTES
        if is_task_full or self._journal.size + before >= self._max_pod_bytes:
            return b""
        packed = self._packer.pack(self._turn_count, exchange, task)
        self._stored_bytes[task] += len(packed) + self._packer.disk_bytes - before
        return packed
