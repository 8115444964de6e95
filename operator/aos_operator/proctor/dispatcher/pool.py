"""The dispatcher's tools. Their names, arguments and replies are those of AOS-Bench."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from typing import Any

from aos_operator.proctor.run.live_queue import LiveQueue
from aos_operator.proctor.sandbox.task_shell import needs_preparing
from aos_operator.protocol.messages import Offer
from aos_operator.stream.events import Ended, Returned, Started
from aos_operator.stream.record import TaskRecord
from aos_operator.stream.terms import CloseReason, Outcome
from aos_operator.stream.text import one_line

FINISH = "<FINISH>"
LONGEST_NOTE = 2000
# How soon a waiting call notices that its caller has gone. Until then it claims nothing in any case.
_LOOK_AGAIN = 5.0

_OUTCOMES = {"completed": Outcome.COMPLETED, "failed": Outcome.GAVE_UP}
_CLOSED = "the stream is closed: the execution limit was reached"

Reply = dict[str, Any]


def _error(message: str) -> Reply:
    return {"ok": False, "error": message}


class Pool:
    def __init__(self, queue: LiveQueue, deliver: Callable[[Offer], Awaitable[bool]]) -> None:
        self._queue = queue
        self._deliver = deliver
        self._notes: dict[str, str] = {}
        self._delivered: set[str] = set()
        self._failure: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._deliveries: set[asyncio.Task[bool]] = set()

    async def next(self, timeout: float, is_dropped: Callable[[], bool]) -> Reply:
        deadline = self._queue.clock.now() + timeout
        while not is_dropped():
            self._queue.advance()
            if self._queue.is_closed:
                finish = {"task_id": FINISH, "instruction": FINISH, "stream_done": True}
                return finish if self._is_done else finish | {"frozen": True}
            if (task := self._queue.oldest_waiting()) is not None:
                if await self._claim(task, is_dropped):
                    return self._handover(task)
            elif (left := deadline - self._queue.clock.now()) > 0:
                await self._queue.changed.wait(min(left, _LOOK_AGAIN))
            else:
                break
        return {"task_id": None, "stream_done": False, "timed_out": True}

    def rows(self) -> list[Reply]:
        return [self._row(task) for task in sorted(self._arrived(), key=lambda task: task.due)]

    def get(self, task_id: str) -> Reply:
        if (task := self._find(task_id)) is None:
            return self._unknown(task_id)
        reply = {"ok": True, "at_sec": task.due} | self._row(task)
        return reply if task.started is None else reply | {"instruction": self._queue.instruction(task_id)}

    def status(self) -> Reply:
        counts = Counter(map(_status, self._arrived()))
        return {
            "now_sec": self._queue.clock.now(),
            "stream_done": self._is_done,
            "counts_by_status": dict(counts),
        }

    def update(self, task_id: str, status: str, note: str) -> Reply:
        if status not in _OUTCOMES:
            return _error(f"invalid status {status[:200]!r}; must be one of {list(_OUTCOMES)}")
        if refusal := self._refusal(task_id, "in_progress"):
            return refusal
        message = one_line(f"reported {status}: {note}" if note.strip() else f"reported {status}")
        if not self._queue.report(
            Ended(at=self._queue.clock.now(), task=task_id, outcome=_OUTCOMES[status], message=message)
        ):
            return _error(_CLOSED)
        self._notes[task_id] = note[:LONGEST_NOTE]
        return {"ok": True, "task_id": task_id, "status": status}

    def peek(self, task_id: str) -> Reply:
        if self._find(task_id) is None:
            return self._unknown(task_id)
        return {"ok": True, "task_id": task_id, "instruction": self._queue.instruction(task_id)}

    async def claim(self, task_id: str, is_dropped: Callable[[], bool]) -> Reply:
        if refusal := self._refusal(task_id, "ready"):
            return refusal
        if not await self._claim(task_id, is_dropped):
            return _error(f"task {task_id!r} could not be claimed")
        return {"ok": True} | self._handover(task_id)

    def hand_back(self, task_id: str) -> Reply:
        if refusal := self._refusal(task_id, "in_progress"):
            return refusal
        if not self._queue.report(Returned(at=self._queue.clock.now(), task=task_id)):
            return _error(_CLOSED)
        return {"ok": True, "task_id": task_id, "status": "ready"}

    async def until_failure(self) -> None:
        """Raises what went wrong in the harness during a call. The SDK would only show it to the agent."""
        await self._failure

    async def close(self) -> None:
        for delivery in self._deliveries:
            delivery.cancel()
        await asyncio.gather(*self._deliveries, return_exceptions=True)

    async def _claim(self, task_id: str, is_dropped: Callable[[], bool]) -> bool:
        """The task is held while its files are copied in, and goes back if its caller has left by then."""
        if not self._queue.admit(task_id):
            return False
        offer = self._queue.offers[task_id]
        # After a hand-back they are there already, perhaps with the agent's changes.
        if needs_preparing(offer) and task_id not in self._delivered:
            delivery = asyncio.create_task(self._deliver_once(offer))
            self._deliveries.add(delivery)
            delivery.add_done_callback(self._deliveries.discard)
            try:
                if not await asyncio.shield(delivery):
                    return False
            except asyncio.CancelledError:
                delivery.add_done_callback(lambda _: self._give_back(task_id))
                raise
        if is_dropped():
            self._give_back(task_id)
            return False
        return self._queue.report(Started(at=self._queue.clock.now(), task=task_id))

    async def _deliver_once(self, offer: Offer) -> bool:
        try:
            delivered = await self._deliver(offer)
        except Exception as error:
            if not self._failure.done():
                self._failure.set_exception(error)
            # The stream is about to be stopped. Until then the agent must learn nothing that makes it exit.
            await asyncio.Event().wait()
            raise
        self._delivered.add(offer.task)
        return delivered

    def _give_back(self, task_id: str) -> None:
        if self._queue.tasks[task_id].ended is None:
            self._queue.report(Returned(at=self._queue.clock.now(), task=task_id))

    def _refusal(self, task_id: str, needed: str) -> Reply | None:
        if (task := self._find(task_id)) is None:
            return self._unknown(task_id)
        if self._queue.is_closed and not self._is_done:
            return _error(_CLOSED)
        is_being_claimed = task.admitted is not None and task.started is None and task.ended is None
        if is_being_claimed or _status(task) != needed:
            return _error(
                f"task {task_id!r} is {'being claimed' if is_being_claimed else _status(task)}, not {needed}"
            )
        return None

    @property
    def _is_done(self) -> bool:
        return self._queue.close_reason is CloseReason.ALL_ENDED

    def _arrived(self) -> Iterator[TaskRecord]:
        self._queue.advance()
        return (task for task in self._queue.tasks.values() if task.released is not None)

    def _find(self, task_id: str) -> TaskRecord | None:
        """A task that has not arrived is as unknown as one that does not exist."""
        self._queue.advance()
        task = self._queue.tasks.get(task_id)
        return task if task is not None and task.released is not None else None

    def _unknown(self, task_id: str) -> Reply:
        return _error(f"unknown task_id {task_id[:200]!r}")

    def _handover(self, task_id: str) -> Reply:
        return {"task_id": task_id, "instruction": self._queue.instruction(task_id), "stream_done": False}

    def _row(self, task: TaskRecord) -> Reply:
        return {
            "task_id": task.id,
            "status": _status(task),
            "ready_at": task.released,
            "claimed_at": task.started,
            "completed_at": task.ended if _status(task) in _OUTCOMES else None,
            "note": self._notes.get(task.id, ""),
        }


def _status(task: TaskRecord) -> str:
    if task.outcome is Outcome.COMPLETED:
        return "completed"
    if task.outcome in (Outcome.GAVE_UP, Outcome.SANDBOX_BROKEN):
        return "failed"
    return "ready" if task.started is None else "in_progress"
