"""Tells what is new in each of an agent's requests, all of which repeat the conversation so far."""

from aos_operator.stream.events import Turn
from aos_operator.trajectory.messages import Message, parse_request


class Conversation:
    def __init__(self) -> None:
        self._system: set[str] = set()
        self._unanswered: list[Message] = []

    def new_messages(self, turn: Turn, request: bytes) -> list[Message]:
        """Return nothing for the retry of a failed request, and each system prompt only once."""
        messages = parse_request(request)
        is_retry = messages == self._unanswered
        self._unanswered = messages if turn.error or not turn.is_answered else []
        new = []
        for message in () if is_retry else messages:
            if message.role != "system" or message.text not in self._system:
                new.append(message)
            if message.role == "system":
                self._system.add(message.text)
        return new
