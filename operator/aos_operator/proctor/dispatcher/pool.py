"""Implements the dispatcher's tools on the pod's queue. Names, arguments and replies match AOS-Bench's."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from typing import Any

from aos_operator.proctor.run.live_queue import LiveQueue
from aos_operator.protocol.messages import Offer
from aos_operator.stream.events import Ended, Returned, Started
from aos_operator.stream.task_record import TaskRecord
from aos_operator.stream.terms import CloseReason, Outcome
from aos_operator.stream.text import one_line

FINISH = "<FINISH>"
MAX_NOTE_CHARS = 2000
# How often a waiting call checks whether its client has disconnected. It never claims a task for a client
# that has.
_DISCONNECT_POLL_SECONDS = 5.0

_OUTCOMES = {"completed": Outcome.COMPLETED, "failed": Outcome.GAVE_UP}
_CLOSED = "the stream is closed: the execution limit was reached"

Reply = dict[str, Any]


def _error(message: str) -> Reply:
    return {"ok": False, "error": message}


class Pool:
    """The tasks of a stream, as the agent that manages the stream sees them."""

    def __init__(
        self,
        queue: LiveQueue,
        prepare: Callable[[Offer], Awaitable[bool]],
        start_solver: Callable[[Offer], None] | None = None,
    ) -> None:
        """`prepare` copies a task's files in and runs its set-up. It returns False if that ended the task.

        `start_solver` is given if the tasks have containers of their own, in which the manager cannot work.
        """
        self.start_solver = start_solver
        self._delegated: dict[str, bool] = {}  # by task: whether `wait` has told of its end
        self._counted: set[str] = set()  # the waiting tasks that `wait` has told of
        self._queue = queue
        self._prepare = prepare
        self._notes: dict[str, str] = {}
        self._prepared: set[str] = set()
        self._failure: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._preparations: set[asyncio.Task[bool]] = set()

    async def next(self, timeout: float, is_disconnected: Callable[[], bool]) -> Reply:
        """Claim the oldest waiting task, waiting up to `timeout` seconds for one to arrive."""
        deadline = self._queue.clock.now() + timeout
        while not is_disconnected():
            self._queue.advance()
            if self._queue.is_closed:
                finish = {"task_id": FINISH, "instruction": FINISH, "stream_done": True}
                return finish if self._is_done else finish | {"frozen": True}
            if (task := self._queue.oldest_waiting()) is not None:
                if await self._claim(task, is_disconnected):
                    return self._claim_reply(task)
            elif (remaining := deadline - self._queue.clock.now()) > 0:
                await self._queue.changed.wait(min(remaining, _DISCONNECT_POLL_SECONDS))
            else:
                break
        return {"task_id": None, "stream_done": False, "timed_out": True}

    def rows(self) -> list[Reply]:
        return [self._row(task) for task in sorted(self._arrived(), key=lambda task: task.due)]

    def get(self, task_id: str) -> Reply:
        if (task := self._find(task_id)) is None:
            return self._unknown_task_error(task_id)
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
        if error := self._status_error(task_id, "in_progress"):
            return error
        message = one_line(f"reported {status}: {note}" if note.strip() else f"reported {status}")
        if not self._queue.report(
            Ended(at=self._queue.clock.now(), task=task_id, outcome=_OUTCOMES[status], message=message)
        ):
            return _error(_CLOSED)
        self._notes[task_id] = note[:MAX_NOTE_CHARS]
        return {"ok": True, "task_id": task_id, "status": status}

    def peek(self, task_id: str) -> Reply:
        if self._find(task_id) is None:
            return self._unknown_task_error(task_id)
        return {"ok": True, "task_id": task_id, "instruction": self._queue.instruction(task_id)}

    async def claim(self, task_id: str, is_disconnected: Callable[[], bool]) -> Reply:
        if error := self._status_error(task_id, "ready"):
            return error
        if not await self._claim(task_id, is_disconnected):
            return _error(f"task {task_id!r} could not be claimed")
        return {"ok": True} | self._claim_reply(task_id)

    def return_task(self, task_id: str) -> Reply:
        if error := self._status_error(task_id, "in_progress"):
            return error
        if task_id in self._delegated:
            return _error(f"an agent is working on task {task_id!r}; wait for it, or report the task")
        if not self._queue.report(Returned(at=self._queue.clock.now(), task=task_id)):
            return _error(_CLOSED)
        return {"ok": True, "task_id": task_id, "status": "ready"}

    def start(self, task_id: str) -> Reply:
        """Start a solver on a claimed task, which ends when the solver does."""
        assert self.start_solver is not None
        if error := self._status_error(task_id, "in_progress"):
            return error
        if task_id in self._delegated:
            return _error(f"an agent is already working on task {task_id!r}")
        self._delegated[task_id] = False
        self.start_solver(self._queue.offers[task_id])
        return {"ok": True, "task_id": task_id}

    async def wait(self, timeout: float, is_disconnected: Callable[[], bool]) -> Reply:
        """Wait until a solver has ended or a task is waiting that no earlier call has counted."""
        deadline = self._queue.clock.now() + timeout
        while True:
            tasks = list(self._arrived())
            ended = [it for it in tasks if it.ended is not None and self._delegated.get(it.id) is False]
            waiting = {it.id for it in tasks if _status(it) == "ready"}
            remaining = deadline - self._queue.clock.now()
            if is_disconnected():
                return {}
            if ended or waiting - self._counted or self._queue.is_closed or remaining <= 0:
                break
            await self._queue.changed.wait(min(remaining, _DISCONNECT_POLL_SECONDS))
        self._counted |= waiting
        self._delegated.update((it.id, True) for it in ended)
        return {
            "ended": [{"task_id": it.id, "status": _status(it), "message": it.message} for it in ended],
            "running": [it.id for it in tasks if it.id in self._delegated and it.ended is None],
            "waiting": len(waiting),
            "stream_done": self._queue.is_closed,
        }

    async def wait_for_failure(self) -> None:
        """Raise any error that the proctor hits while it prepares a task.

        The MCP SDK would only show such an error to the agent, and the trial would carry on.
        """
        await self._failure

    async def close(self) -> None:
        for preparation in self._preparations:
            preparation.cancel()
        await asyncio.gather(*self._preparations, return_exceptions=True)

    async def _claim(self, task_id: str, is_disconnected: Callable[[], bool]) -> bool:
        """Reserve the task, prepare it and start it. If the client disconnects meanwhile, requeue it."""
        if not self._queue.admit(task_id):
            return False
        offer = self._queue.offers[task_id]
        # A task that was returned to the queue already has its files, perhaps with the agent's changes.
        if task_id not in self._prepared:
            preparation = asyncio.create_task(self._prepare_or_fail(offer))
            self._preparations.add(preparation)
            preparation.add_done_callback(self._preparations.discard)
            try:
                if not await asyncio.shield(preparation):
                    return False
            except asyncio.CancelledError:
                preparation.add_done_callback(lambda _: self._requeue(task_id))
                raise
        if is_disconnected():
            self._requeue(task_id)
            return False
        return self._queue.report(Started(at=self._queue.clock.now(), task=task_id))

    async def _prepare_or_fail(self, offer: Offer) -> bool:
        try:
            is_prepared = await self._prepare(offer)
        except Exception as error:
            if not self._failure.done():
                self._failure.set_exception(error)
            # The stream is about to be stopped. Block until then, because an error reply could make the agent
            # exit.
            await asyncio.Event().wait()
            raise
        self._prepared.add(offer.task)
        return is_prepared

    def _requeue(self, task_id: str) -> None:
        if self._queue.tasks[task_id].ended is None:
            self._queue.report(Returned(at=self._queue.clock.now(), task=task_id))

    def _status_error(self, task_id: str, required_status: str) -> Reply | None:
        """Return an error reply unless the task has `required_status` and can still be changed."""
        if (task := self._find(task_id)) is None:
            return self._unknown_task_error(task_id)
        if self._queue.is_closed and not self._is_done:
            return _error(_CLOSED)
        is_being_claimed = task.admitted is not None and task.started is None and task.ended is None
        if is_being_claimed or _status(task) != required_status:
            actual = "being claimed" if is_being_claimed else _status(task)
            return _error(f"task {task_id!r} is {actual}, not {required_status}")
        return None

    @property
    def _is_done(self) -> bool:
        return self._queue.close_reason is CloseReason.ALL_ENDED

    def _arrived(self) -> Iterator[TaskRecord]:
        self._queue.advance()
        return (task for task in self._queue.tasks.values() if task.released is not None)

    def _find(self, task_id: str) -> TaskRecord | None:
        """Return None for a task that has not arrived, so that the agent cannot learn of it early."""
        self._queue.advance()
        task = self._queue.tasks.get(task_id)
        return task if task is not None and task.released is not None else None

    def _unknown_task_error(self, task_id: str) -> Reply:
        return _error(f"unknown task_id {task_id[:200]!r}")

    def _claim_reply(self, task_id: str) -> Reply:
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
    if task.outcome not in (None, Outcome.NEVER_STARTED):
        return "failed"
    return "ready" if task.started is None else "in_progress"
