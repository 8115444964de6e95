"""Defines Conversation: one recorded trajectory, as a suite stores it and a proctor replays it."""

from typing import Any

from msgspec import field

from aos_operator.suites.task import StoredStruct

Message = dict[str, Any]  # as in a request to OpenAI's Chat Completions


class RecordedTurn(StoredStruct, frozen=True):
    """One request of a conversation, and the answer that was recorded for it."""

    messages: tuple[Message, ...]  # what it adds to the history: a user's message, or tools' results
    delay: float = 0.0  # the seconds that passed before it was sent
    fields: dict[str, Any] = field(default_factory=dict)  # of this request alone, such as its temperature
    answer: Message | None = None
    intent_codes: tuple[str, ...] = ()  # the right answers, in a workflow conversation


class Conversation(StoredStruct, frozen=True):
    id: str
    turns: tuple[RecordedTurn, ...]
    system: str = ""
    fields: dict[str, Any] = field(
        default_factory=dict
    )  # of every request: `tools` and `max_completion_tokens`
