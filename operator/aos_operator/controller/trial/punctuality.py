"""When the harness or the cluster has used up so much of a running clock that the try is void."""

from aos_operator.controller.trial.faults import InfrastructureError
from aos_operator.stream.record import TaskRecord, TrialRecord


def tolerated_delay(time_limit: float) -> float:
    return max(5.0, time_limit / 100)


def check_delay(subject: str, delay: float, time_limit: float) -> None:
    if delay > tolerated_delay(time_limit):
        raise InfrastructureError("OperatorLate", f"{subject} waited {delay:.0f}s for the operator")


class Punctuality:
    """Judges a Quota stream's admissions by when they could have been made."""

    def __init__(self, record: TrialRecord) -> None:
        self._record = record
        self._limit = record.header.time_limit
        self._resumed_from = record.latest
        self._room_since: float | None = None

    def check_resumption(self, now: float) -> None:
        """For the tasks that `check_admissions` will not see: admitted already, or out of time."""
        for task in self._record.tasks.values():
            unstarted = task.started is None and task.ended is None
            if unstarted and (task.admitted is not None or now >= self._limit):
                self._check_delay(task, min(now, self._limit) - max(task.due, self._resumed_from))

    def room_was_made(self, at: float) -> None:
        """A slot or a reservation came free at this time, however much later the operator learned of it."""
        self._room_since = at if self._room_since is None else min(at, self._room_since)
        if (closed := self._record.closed) is not None:
            for task in self._record.tasks.values():
                if task.released is not None and task.admitted is None:
                    self._check_delay(task, closed.at - max(at, task.known_due))

    def check_admissions(self, tasks: list[TaskRecord], now: float) -> None:
        """Call it after each decision of the queue, with the tasks that it admitted."""
        room_since, self._room_since = self._room_since, None
        for task in tasks:
            self._check_delay(task, now - max(task.known_due, room_since or self._resumed_from))

    def _check_delay(self, task: TaskRecord, delay: float) -> None:
        check_delay(f"task {task.id!r}", delay, self._limit)
