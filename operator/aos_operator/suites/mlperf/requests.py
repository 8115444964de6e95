"""Builds the Chat Completions requests that replay a conversation.

The history is always the recording and never a live answer, so every server gets the same prompts.
"""

import hashlib
import re
from collections.abc import Iterator, Mapping
from typing import Any

import msgspec

from aos_operator.suites.mlperf.conversation import Conversation, Message

SESSION_HEADER = "X-Session-ID"
# The fields of a request that a run's parameters cannot set.
OWN_FIELDS = ("model", "messages", "stream", "stream_options", "tools", "n")
_SALTS = re.compile(r"\A(\[trial: [^]]+]\n\n)?(\[salt: \w{4}]\n\n)?|\n\n\[salt: \w{4}]\Z")


def session_id(conversation_id: str, pass_number: int) -> str:
    """Name a conversation in one pass through the file. Passes count from 1."""
    return conversation_id if pass_number == 1 else f"{conversation_id}__repeat_{pass_number}"


def system_prompt(conversation: Conversation, pass_number: int, *, salted: bool, trial_salt: str) -> str:
    """MLPerf's salts let a pass share its system prompt in the server's cache, and nothing after it.

    `trial_salt` comes first, so that nothing is shared with another trial. It may be empty.
    """
    parts = [conversation.system]
    if salted:
        parts = [_salt(str(pass_number)), *parts, _salt(conversation.id)]
    return "\n\n".join(filter(None, [trial_salt and f"[trial: {trial_salt}]", *parts]))


def without_salts(system: str) -> str:
    """Undo `system_prompt`. A prompt that held only a trial's salt is left as it is."""
    return _SALTS.sub("", system)


def _salt(text: str) -> str:
    return f"[salt: {hashlib.blake2b(text.encode(), digest_size=2).hexdigest()}]"


def request_bodies(
    conversation: Conversation, system: str, model: str, defaults: Mapping[str, Any]
) -> Iterator[bytes]:
    """Yield a body for each turn. The recording's own fields take precedence over `defaults`."""
    history = [_encoded({"role": "system", "content": system})] if system else []
    streamed = {"stream": True, "stream_options": {"include_usage": True}}
    for turn in conversation.turns:
        history += map(_encoded, turn.messages)
        fields = {**defaults, **conversation.fields, **turn.fields}
        # An empty list is how a row does without its conversation's tools, and some servers reject one.
        if fields.get("tools") == []:
            del fields["tools"]
        yield msgspec.json.encode({"model": model, **fields, **streamed, "messages": history})
        if turn.answer:
            history.append(_encoded(turn.answer))


def _encoded(message: Message) -> msgspec.Raw:
    """Every later request repeats the message, so it is encoded once."""
    return msgspec.Raw(msgspec.json.encode(message))
