"""Sorts the requests of one agent into threads, in each of which every request extends the one before.

Subagents, side calls such as a title, and a history that was compacted or edited make threads of their own.
"""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import groupby, takewhile
from typing import Any, NamedTuple

from aos_operator.stream.events import Turn
from aos_operator.trajectory.chat import Call, ChatMessage, Part, Translator
from aos_operator.trajectory.messages import parse_response

_RESPONSE_ID = re.compile(rb'"id"\s*:\s*"([^"]+)"')


class Step(NamedTuple):
    """What a request adds to the history: an answer of the model, and the agent's messages after it."""

    answer: ChatMessage | None  # None at the start
    inputs: tuple[ChatMessage, ...]


@dataclass(eq=False)
class Request:
    system: tuple[Part, ...]
    steps: list[Step]
    fields: dict[str, Any]
    notes: tuple[str, ...]
    arrived: float  # when the agent first tried it
    ended: float
    reply: ChatMessage
    parent: "Request | None"
    children: list["Request"] = field(default_factory=list)


class Threads:
    def __init__(self) -> None:
        self.left_out: Counter[str] = Counter()  # requests, by the reason
        self._translator = Translator()
        self._requests: list[Request] = []
        # A history is known by a number. This maps a history and its next step to the longer history.
        self._histories: dict[object, int] = {}
        self._steps: dict[Step, Step] = {}  # so that equal steps are held once
        self._answered: defaultdict[int, list[Request]] = defaultdict(list)  # by history
        self._first_tries: dict[int, float] = {}  # by history, while it has only failed
        self._responses: dict[str, list[ChatMessage]] = {}  # by id, the history that the provider holds

    def add(self, turn: Turn, exchange: tuple[bytes, bytes] | None) -> None:
        """Add the turns in the order in which they ended. `exchange` is None if it was not stored."""
        reason = self._add(turn, *exchange) if exchange else "the run did not store them"
        if reason := reason if turn.is_answered else "they failed, and a retry counts once":
            self.left_out[reason] += 1

    def _add(self, turn: Turn, body: bytes, response: bytes) -> str:
        """Return why it was left out, if it was."""
        if turn.route == "responses/compact":
            return "they ask the provider to compact a history, which Chat Completions cannot"
        if (request := self._translator.translate(body)) is None:
            return "their JSON cannot be read"
        if request.follows and request.follows not in self._responses:
            return "they follow a response whose history is not known"
        leading = list(takewhile(lambda it: it.role == "system", request.messages))
        messages = [*self._responses.get(request.follows, ()), *request.messages[len(leading) :]]
        if not (steps := [self._steps.setdefault(it, it) for it in _steps_of(messages)]):
            return "they hold no message to answer"
        system = tuple(part for it in leading for part in it.parts)
        earlier, history = self._identify(system, steps)
        arrived = self._first_tries.setdefault(history, turn.sent - turn.queued)
        if not turn.is_answered:
            return ""
        del self._first_tries[history]
        reply, parent = _reply_in(response), _parent_among(self._answered[earlier], steps[-1].answer)
        notes = (*request.notes, *(note for it in leading for note in it.notes))
        ended = turn.sent + turn.latency
        added = Request(system, steps, request.fields, notes, arrived, ended, reply, parent)
        self._answered[history].append(added)
        self._requests.append(added)
        if parent:
            parent.children.append(added)
        if turn.route == "responses" and (found := _RESPONSE_ID.search(response)):
            self._responses[found[1].decode(errors="replace")] = [*messages, reply]
        return ""

    def _identify(self, system: tuple[Part, ...], steps: list[Step]) -> tuple[int, int]:
        """Number the history without its last step, and with it.

        Reasoning is ignored, because many agents send it back only until the user next speaks.
        """
        earlier = history = self._histories.setdefault(system, len(self._histories))
        for answer, inputs in steps:
            key = (history, answer and (answer.parts, answer.calls), inputs)
            earlier, history = history, self._histories.setdefault(key, len(self._histories))
        return earlier, history

    def threads(self) -> list[list[Request]]:
        """Where several requests extend one, the thread goes on with the one that leads furthest."""
        lengths: dict[Request, int] = {}
        for request in reversed(self._requests):
            lengths[request] = 1 + max((lengths[it] for it in request.children), default=0)
        threads: dict[Request, list[Request]] = {}  # by the last request so far
        for request in self._requests:
            parent = request.parent
            goes_on = parent and max(parent.children, key=lambda it: lengths[it]) is request
            threads[request] = threads.pop(parent) if parent and goes_on else []
            threads[request].append(request)
        return sorted(threads.values(), key=lambda it: it[0].arrived)


def _parent_among(equal: list[Request], answer: ChatMessage | None) -> Request | None:
    """Subagents may start with one prompt. Prefer the request that got this answer, and then the latest."""

    def fit(it: Request) -> tuple[bool, bool, bool]:
        assert answer is not None
        has_calls = [call.id for call in it.reply.calls] == [call.id for call in answer.calls]
        return has_calls, it.reply.parts == answer.parts, not it.children

    return max(reversed(equal), key=fit, default=None)


def _steps_of(messages: list[ChatMessage]) -> list[Step]:
    """The Responses API gives one answer as several items."""
    steps: list[Step] = []
    for is_answer, group in groupby(messages, lambda it: it.role == "assistant"):
        if is_answer:
            steps.append(Step(_merged(list(group)), ()))
        else:
            steps.append(Step(steps.pop().answer if steps else None, tuple(group)))
    return steps


def _merged(messages: list[ChatMessage]) -> ChatMessage:
    if len(messages) == 1:
        return messages[0]
    return ChatMessage(
        "assistant",
        tuple(part for it in messages for part in it.parts),
        tuple(call for it in messages for call in it.calls),
        "".join(it.reasoning for it in messages),
        notes=tuple(note for it in messages for note in it.notes),
    )


def _reply_in(response: bytes) -> ChatMessage:
    reply = parse_response(response)
    calls = tuple(Call(it.id, it.name, it.arguments) for it in reply.calls.values())
    return ChatMessage("assistant", (reply.text,) if reply.text else (), calls, reply.reasoning)
