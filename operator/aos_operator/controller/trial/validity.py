"""Decides whether a try is valid, and which of its tasks are excluded.

The rules are the same alone and in a stream. They cover time lost to the model endpoint or to a busy node,
the share of tasks that are excluded, and delays that the operator itself caused.
"""

from collections.abc import Sequence
from itertools import islice

from aos_operator.controller.trial.faults import PERMANENT_TASK_FAULTS, InfrastructureError
from aos_operator.protocol.messages import HEARTBEAT_SECONDS
from aos_operator.scoring.window import slots_of
from aos_operator.stream.events import Aborted, Event, Finished, LeftOut, Released
from aos_operator.stream.record import TrialRecord
from aos_operator.stream.starvation import CPU_STARVED, starvation_message
from aos_operator.stream.task_record import TaskRecord
from aos_operator.stream.terms import MANAGER, Cause, Sharing, TaskPhase


def tolerated_delay(time_limit: float) -> float:
    """Returns how long the operator may delay a task before the try is invalid."""
    return max(5.0, time_limit / 100)


def check_delay(subject: str, delay: float, time_limit: float) -> None:
    if delay > tolerated_delay(time_limit):
        raise InfrastructureError("OperatorLate", f"{subject} waited {delay:.0f}s for the operator")


def check_stall(
    record: TrialRecord, task: TaskRecord, fault: InfrastructureError, silent_seconds: float, now: float
) -> None:
    """Raises if a Quota task kept its place for long in a pod that had gone silent, and has now failed.

    Excluding that task would not be enough, since the tasks behind it have lost the time too.
    """
    if task.admitted is None or fault.reason in (*PERMANENT_TASK_FAULTS, Cause.POD_REPLACED):
        return
    since = max(task.admitted, now - silent_seconds + HEARTBEAT_SECONDS)
    stalled = (record.closed.at if record.closed else now) - since
    if stalled > tolerated_delay(record.header.time_limit):
        raise InfrastructureError(fault.reason, f"task {task.id!r} was held up for {stalled:.0f}s: {fault}")


class DelayMonitor:
    """Invalidates a Quota stream's try if the operator admitted a task much later than it could have."""

    def __init__(self, record: TrialRecord) -> None:
        self._record = record
        self._time_limit = record.header.time_limit
        self._resumed_from = record.latest
        self._free_since: float | None = None
        # For a Custom policy: the last advance that left a task waiting, and since when some task has waited.
        has_waiting = any(
            it.phase is TaskPhase.QUEUED and it.admitted is None for it in record.tasks.values()
        )
        self._waiting_since = record.latest if has_waiting else None
        self._first_wait = record.latest

    def check_resumption(self, now: float) -> None:
        """After a restart, checks the tasks that `check_admissions` will not see.

        These were admitted already, or have run out of time.
        """
        for task in self._record.tasks.values():
            unstarted = task.started is None and task.ended is None
            if unstarted and (task.admitted is not None or now >= self._time_limit):
                self._check_delay(task, min(now, self._time_limit) - max(task.due, self._resumed_from))

    def capacity_freed(self, at: float) -> None:
        """Records that a slot or a reservation came free at `at`, however late the operator learned of it."""
        self._free_since = at if self._free_since is None else min(at, self._free_since)
        if (closed := self._record.closed) is not None:
            for task in self._record.tasks.values():
                if task.released is not None and task.admitted is None:
                    self._check_delay(task, closed.at - max(at, task.known_due))

    def check_admissions(self, tasks: list[TaskRecord], now: float) -> None:
        """Checks the tasks that the queue just admitted. Call it after every advance, even with none."""
        free_since, self._free_since = self._free_since, None
        for task in tasks:
            self._check_delay(task, now - max(task.known_due, free_since or self._resumed_from))

    def check_asking(self, decisions: Sequence[Event], now: float, *, has_waiting: bool) -> None:
        """Takes the place of `check_admissions` under a Custom policy, which may hold a task for any time.

        The operator is late only if it lets a task wait without asking the policy.
        """
        free_since, self._free_since = self._free_since, None
        for it in decisions:
            if isinstance(it, Released):
                self._check_delay(task := self._record.tasks[it.task], now - task.known_due)
        if self._waiting_since is not None:
            since = min(self._waiting_since, now if free_since is None else max(free_since, self._first_wait))
            check_delay("the policy", now - since, self._time_limit)
        elif has_waiting:
            self._first_wait = now
        self._waiting_since = now if has_waiting else None

    def _check_delay(self, task: TaskRecord, delay: float) -> None:
        check_delay(f"task {task.id!r}", delay, self._time_limit)


# A try that loses more of its tasks than this to transient faults is run again, while retries are left.
MAX_EXCLUDED_PERCENT = 5
# Beyond this, even the last try is too unlike the stream that was asked for to count.
MAX_EXCLUDED_PERCENT_IN_LAST_TRY = 50
# A replay gives up on a server that has never answered once it has failed this many, and one in each slot.
_MIN_FAILED_CONVERSATIONS = 5


def check_endpoint(record: TrialRecord, max_lost_percent: int, *, model_has_answered: bool) -> None:
    """Raises if the endpoint has made the whole try invalid."""
    outages = record.outages
    _check_credit(record)
    for agent, error in outages.never_answered.items():
        if _has_ended(record, agent) and (agent == MANAGER or not model_has_answered):
            raise InfrastructureError(Cause.MODEL_REFUSED, _all_rejected_message(error))
    if MANAGER in outages.gave_up:
        raise InfrastructureError(Cause.MODEL_ERROR, _gave_up_message(outages.errors[MANAGER]))
    # While the stream is open it may yet last until its limit, and so dilute what has been lost.
    length = record.closed.at if record.closed else record.header.time_limit
    if message := _lost_time_message(record.lost_seconds, length, max_lost_percent, outages.last_error):
        raise InfrastructureError(Cause.MODEL_ERROR, message)


def check_replayed_server(record: TrialRecord, *, has_ended: bool, model_has_answered: bool) -> None:
    """A replay measures the server, errors included. Raises only if there was no server to measure."""
    _check_credit(record)
    outages = record.outages
    error = next(iter(outages.never_answered.values()), outages.last_error)
    if record.spend.turns or not error:
        return
    opening = islice(record.tasks, max(_MIN_FAILED_CONVERSATIONS, slots_of(record)))
    if not model_has_answered and (has_ended or all(it in outages.errors for it in opening)):
        raise InfrastructureError(Cause.MODEL_REFUSED, f"the server answered no request: {error}")
    # A server that has gone down fails each later trial in moments. One that is too slow is still measured.
    if has_ended and outages.gave_up == record.tasks.keys():
        raise InfrastructureError(Cause.MODEL_ERROR, f"the server answered no request of this trial: {error}")


def _check_credit(record: TrialRecord) -> None:
    if message := record.outages.out_of_credit:
        raise InfrastructureError(Cause.OUT_OF_CREDIT, f"the endpoint said {message}")


def tasks_lost_to_endpoint(record: TrialRecord, max_lost_percent: int) -> list[LeftOut]:
    """Returns events that exclude the ended tasks which the endpoint failed. Rewards play no part."""
    outages = record.outages
    affected = record.tasks if MANAGER in outages.errors else outages.errors | outages.never_answered
    tasks = (record.tasks[task] for task in affected if task in record.tasks)
    return [
        LeftOut(at=record.latest, task=task.id, reason=Cause.MODEL_ERROR.value, message=message)
        for task in tasks
        if not task.exclusion and (message := _exclusion_message(record, task, max_lost_percent))
    ]


def check_starvation(record: TrialRecord, slots: int) -> None:
    """Raises if the stream as a whole was starved of CPU, which delays the tasks that wait too.

    `slots` is how many tasks can run at once. On a Quota machine each has a pod, and so loses its own time.
    """
    if not record.usage.was_starved:
        return
    length = record.closed.at if record.closed else record.header.time_limit
    starved = sum(record.usage.starved_seconds(pod, end=length) for pod in record.pods)
    pods_at_once = slots if record.header.machine.sharing is Sharing.QUOTA else 1
    if message := starvation_message(starved / pods_at_once, length):
        raise InfrastructureError(CPU_STARVED, message)


def tasks_lost_to_starvation(record: TrialRecord) -> list[LeftOut]:
    """Returns events that exclude the ended tasks whose node withheld CPU. Rewards play no part."""
    events = []
    for task in record.tasks.values() if record.usage.was_starved else ():
        if task.ending and task.started is not None and not task.exclusion:
            starved = record.usage.starved_seconds(task.ending.pod, task.started, task.ending.at)
            if message := starvation_message(starved, task.ending.at - task.started):
                events.append(LeftOut(at=record.latest, task=task.id, reason=CPU_STARVED, message=message))
    return events


def check_exclusions(record: TrialRecord, *, is_last_try: bool, has_ended: bool) -> None:
    """Raises if so many tasks are excluded that the try is invalid."""
    # An agent must not earn another try by destroying its sandbox.
    left_out, total = [it for it in record.exclusions if it.reason != Cause.SANDBOX_LOST], len(record.tasks)
    transient = [it for it in left_out if not it.permanent]
    max_percent = MAX_EXCLUDED_PERCENT_IN_LAST_TRY if is_last_try else MAX_EXCLUDED_PERCENT
    # More External arrivals may come until the stream is sealed.
    is_total_known = has_ended or record.sealed is not None
    if left_out and is_total_known and (len(left_out) == total or 100 * len(transient) > max_percent * total):
        first = (transient or left_out)[0]
        prefix = f"{len(left_out)} of {total} tasks were lost, such as {first.task!r}: " * (total > 1)
        raise InfrastructureError(first.reason, prefix + first.message)


def find_credit_error(record: TrialRecord, ending: Finished | Aborted) -> str | None:
    """Returns the provider's message, if the model's or the judge's account could not pay in this try."""
    if isinstance(ending, Aborted) and ending.reason == Cause.OUT_OF_CREDIT:
        return ending.message
    grades = (task.graded for task in record.tasks.values())
    return next((it.message for it in grades if it and it.out_of_credit), None)


def _exclusion_message(record: TrialRecord, task: TaskRecord, max_lost_percent: int) -> str | None:
    outages = record.outages
    if task.started is None or task.ended is None:
        return None
    if task.id in outages.never_answered:
        return _all_rejected_message(outages.never_answered[task.id])
    error = outages.errors.get(task.id, outages.last_error)
    if task.id in outages.gave_up:
        return _gave_up_message(error)
    lost = outages.seconds_of(task.id, task.started, task.ended)
    return _lost_time_message(lost, task.ended - task.started, max_lost_percent, error)


def _has_ended(record: TrialRecord, agent: str) -> bool:
    return record.closed is not None if agent == MANAGER else record.tasks[agent].ended is not None


def _lost_time_message(lost: float, length: float, max_percent: int, error: str) -> str | None:
    # The margin absorbs float noise when all of the time was lost and 100% is allowed.
    if lost <= length * max_percent / 100 + 1e-6:
        return None
    return f"{lost:.1f}s of {length:.1f}s were lost to the endpoint, over {max_percent}%: {error}"


def _gave_up_message(error: str) -> str:
    return f"the agent gave up on the endpoint: {error}"


def _all_rejected_message(error: str) -> str:
    return f"every request of the agent was refused: {error}"
