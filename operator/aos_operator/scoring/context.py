"""Follows the context of an agent that takes a stream as messages: its growth over tasks, and compaction."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from aos_operator.stream.events import Delivered, Turn
from aos_operator.stream.record import TrialRecord

# Input that falls to this share of the turn's before, or less, was compacted. Smaller falls are routine:
# providers drop earlier reasoning at each user's message.
COMPACTED_SHARE = 0.75


class ContextPoint(Struct, frozen=True, array_like=True):
    """One turn of the session's main conversation."""

    sent: float
    tokens: int  # of input
    task: str  # the latest that had been delivered
    session: int
    is_compacted: bool


class TaskContext(Struct, frozen=True, rename="camel"):
    """A task's delivery, and the main conversation's turns from then until the next delivery."""

    task: str
    position: int  # in the order of delivery, from 1
    session: int
    steered: bool
    delivered_seconds: float
    wait_seconds: float
    turns: int
    first_tokens: int | None
    last_tokens: int | None
    compactions: int


class SessionContext(NamedTuple):
    tasks: Sequence[TaskContext] = ()
    points: Sequence[ContextPoint] = ()


def follow_context(record: TrialRecord, turns: Sequence[Turn]) -> SessionContext:
    """It is empty unless the trial's tasks were delivered as messages."""
    if not (deliveries := _deliveries(record)):
        return SessionContext()
    counted = [it for it in turns if it.is_answered and it.input_tokens is not None]
    # An agent that calls tools makes requests without any only on the side, for a title or a summary.
    counted = [it for it in counted if it.has_tools] or counted
    by_session: defaultdict[int, list[tuple[Delivered, Turn]]] = defaultdict(list)
    for delivery, turn in _with_deliveries(record, deliveries, counted):
        if delivery:
            by_session[delivery.session].append((delivery, turn))
    points = [point for it in by_session.values() for point in _main_conversation(it)]
    by_task: defaultdict[str, list[ContextPoint]] = defaultdict(list)
    for point in points:
        by_task[point.task].append(point)
    tasks = [
        TaskContext(
            task=it.task,
            position=position,
            session=it.session,
            steered=it.steered,
            delivered_seconds=round(it.at, 3),
            wait_seconds=round(it.at - (record.tasks[it.task].released or 0.0), 3),
            turns=len(own := by_task[it.task]),
            first_tokens=own[0].tokens if own else None,
            last_tokens=own[-1].tokens if own else None,
            compactions=sum(point.is_compacted for point in own),
        )
        for position, it in enumerate(deliveries, start=1)
    ]
    return SessionContext(tasks, points)


def attribute_turns(record: TrialRecord, turns: Sequence[Turn]) -> Sequence[Turn]:
    """Give a session's turns to the task that it was on. Those of tasks that steering joined stay its own."""
    if not (deliveries := _deliveries(record)):
        return turns
    joined = {it.task for before, after in pairwise(deliveries) if after.steered for it in (before, after)}
    return [
        replace(turn, task=delivery.task) if delivery and delivery.task not in joined else turn
        for delivery, turn in _with_deliveries(record, deliveries, turns)
    ]


def _deliveries(record: TrialRecord) -> list[Delivered]:
    return sorted((it.delivery for it in record.tasks.values() if it.delivery), key=lambda it: it.at)


def _with_deliveries(
    record: TrialRecord, deliveries: Sequence[Delivered], turns: Sequence[Turn]
) -> Iterator[tuple[Delivered | None, Turn]]:
    """Yield the turns in order, each with the latest delivery, or None if the agent had no task."""
    times = [it.at for it in deliveries]
    for turn in sorted(turns, key=lambda it: it.sent):
        delivery = deliveries[place - 1] if (place := bisect_right(times, turn.sent)) else None
        ended = record.tasks[delivery.task].ended if delivery else None
        yield (delivery if ended is None or turn.sent <= ended else None), turn


def _main_conversation(session: Sequence[tuple[Delivered, Turn]]) -> Iterator[ContextPoint]:
    """Skip other conversations, such as a subagent's, for as long as the main one is yet to resume."""
    last_place = {turn.conversation: place for place, (_, turn) in enumerate(session)}
    main, before = session[0][1].conversation, 0
    for place, (delivery, turn) in enumerate(session):
        if turn.conversation != main and last_place[main] > place:
            continue
        tokens = turn.input_tokens or 0
        is_compacted = before > 0 and tokens <= COMPACTED_SHARE * before
        yield ContextPoint(round(turn.sent, 2), tokens, delivery.task, delivery.session, is_compacted)
        main, before = turn.conversation, tokens
