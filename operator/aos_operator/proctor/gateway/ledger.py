"""Adds up a pod's spend, and journals its turns."""

import os
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from msgspec.structs import replace

from aos_operator.proctor.gateway.limits import AgentLoad
from aos_operator.proctor.link.journal import PodJournal
from aos_operator.protocol.messages import STORAGE_VARIABLE
from aos_operator.store.exchanges import Exchange, Packer
from aos_operator.stream.events import RequestDelayed, RequestRefused, Turn
from aos_operator.stream.spend import Spend

# What one task's requests and responses may take of the proctor's volume, in the journal and in the packer's
# file together. Past it, the task's turns are recorded without their bodies.
MAX_TASK_KEPT_BYTES = 512 * 2**20
# Of each kind, for each agent.
MAX_REQUEST_EVENTS = 100


@dataclass
class Caller:
    """One agent process."""

    task: str
    in_flight: int = 0
    idle_since: float | None = None
    load: AgentLoad = field(default_factory=AgentLoad)
    refusals: int = 0
    delays: int = 0


class Ledger:
    def __init__(self, journal: PodJournal) -> None:
        self._journal = journal
        self._packer = Packer()
        self._kept_bytes: Counter[str] = Counter()  # by task
        # The other half of the volume is for tasks' files and artifacts. A full volume would evict the pod.
        self._max_pod_bytes = int(os.environ.get(STORAGE_VARIABLE, 8 * 2**30)) // 2
        self._count = 0
        self.spent = Spend()
        self.spent_by_task: defaultdict[str, Spend] = defaultdict(Spend)

    def record(self, turn: Turn, exchange: Exchange | None) -> None:
        self._count += 1
        self.spent += turn.spend
        self.spent_by_task[turn.task] += turn.spend
        packed = self._pack(turn.task, exchange) if exchange else b""
        self._journal.add(replace(turn, number=self._count, size=len(packed)), packed)

    def record_refusal(self, caller: Caller, at: float, status: int, message: str) -> None:
        caller.refusals += 1
        if caller.refusals <= MAX_REQUEST_EVENTS:
            self._journal.add(RequestRefused(at=at, task=caller.task, status=int(status), message=message))

    def record_delay(self, caller: Caller, at: float, seconds: float) -> None:
        caller.delays += 1
        if caller.delays <= MAX_REQUEST_EVENTS:
            self._journal.add(RequestDelayed(at=at, task=caller.task, queued=round(seconds, 3)))

    def _pack(self, task: str, exchange: Exchange) -> bytes:
        before = self._packer.disk_bytes
        # An agent that manages the stream has no task. It works for them all, so only the pod's limit holds.
        is_task_full = bool(task) and self._kept_bytes[task] >= MAX_TASK_KEPT_BYTES
        if is_task_full or self._journal.size + before >= self._max_pod_bytes:
            return b""
        packed = self._packer.pack(self._count, exchange, task)
        self._kept_bytes[task] += len(packed) + self._packer.disk_bytes - before
        return packed
