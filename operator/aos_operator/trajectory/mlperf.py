"""Writes a thread of requests as the rows of one conversation in MLPerf's format.

Every user or tool row is replayed as a request. So each real request becomes exactly one such row, and what
the format has no row for is kept as text in a row beside it.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import msgspec

from aos_operator.api.replay import Replay
from aos_operator.suites.mlperf.rows import MAX_DELAY_SECONDS, TOKEN_CAP
from aos_operator.trajectory.chat import Call, ChatMessage, ImageUrl, Part
from aos_operator.trajectory.messages import decode_leniently
from aos_operator.trajectory.threads import Request, Step

Json = dict[str, Any]

DEFAULT_SYSTEM_PROMPT = "You are a helpful assistant."
_DEFAULT_CAP = Replay().max_tokens
_EMPTY = "(empty)"

_QUOTED_HISTORY = "a conversation that began with a history, as after compaction, has it in its first message"
_QUOTED_CALLS = "a call with no result, or a result with no call, is written as text"
_JOINED = "adjacent user or system messages are joined"
_JOINED_TO_RESULT = "a user or system message that came with tool results is at the end of the last result"
_FILLED = f"a message with no text is written as {_EMPTY}"
_WRAPPED = "arguments that are not a JSON object are given as the argument `input`"
_EDITED_REASONING = "reasoning that the agent later took out of its history stays in"
_ADDED_SYSTEM = f"the salts need a system prompt, so where there was none it is {DEFAULT_SYSTEM_PROMPT!r}"
_SYSTEM_IMAGES = "an image in the system prompt is left out"
_NO_CAP = f"a token cap over {_DEFAULT_CAP:,} is left to agent.replay.maxTokens"
_IMAGES = "images are content parts, which MLPerf's client sends but its JSON schema does not allow"


class RequestRows(NamedTuple):
    """The rows that one request adds, without `conversation_id` and `turn`."""

    rows: list[Json]
    notes: set[str]  # how its replay differs from it


def thread_rows(thread: Sequence[Request]) -> Iterator[RequestRows]:
    """An answer is written as the next request repeats it, since that is what later prompts hold."""
    first, previous = thread[0], None
    for number, request in enumerate(thread, start=1):
        notes = set(request.notes)
        if previous is None:
            rows = [_opening(request, notes)]
        else:
            rows = _continuation(request.steps[-1], number, notes)
            gap = request.arrived - previous.ended
            rows[-1]["delay_seconds"] = round(min(max(gap, 0), MAX_DELAY_SECONDS), 3)
            if _reasonings(request.steps[:-1]) != _reasonings(previous.steps):
                notes.add(_EDITED_REASONING)
        rows[-1] |= _own_fields(request, first, notes)
        if number == len(thread) and (request.reply.parts or request.reply.calls):
            rows.append(_answer_row(_last_answer(request), number + 1, notes))
        yield RequestRows(rows, notes)
        previous = request


def _reasonings(steps: Iterable[Step]) -> list[str]:
    return [it.answer.reasoning for it in steps if it.answer]


def _opening(request: Request, notes: set[str]) -> Json:
    (answer, inputs), *later = request.steps
    messages = [it for step in request.steps for it in (step.answer, *step.inputs) if it]
    notes.update(note for it in messages for note in it.notes)
    if answer or later:
        notes.add(_QUOTED_HISTORY)
        parts = [part for it in messages for part in _quoted(it)]
    else:
        parts = _joined(inputs, notes)
    texts = [it for it in request.system if isinstance(it, str)]
    notes.update([_SYSTEM_IMAGES] * (len(texts) < len(request.system)), [_ADDED_SYSTEM] * (not texts))
    system = "\n\n".join(texts) or DEFAULT_SYSTEM_PROMPT
    return {"role": "user", "content": _required_content(parts, notes), "system": system}


def _continuation(step: Step, number: int, notes: set[str]) -> list[Json]:
    answer, inputs = step
    assert answer is not None
    notes.update(note for it in (answer, *inputs) for note in it.notes)
    results = [it for it in inputs if it.answers]
    if not (answer.calls and results):
        if answer.calls:
            notes.add(_QUOTED_CALLS)
            answer = answer._replace(parts=(*answer.parts, *map(_quoted_call, answer.calls)), calls=())
        content = _required_content(_joined(inputs, notes), notes)
        return [_answer_row(answer, number, notes), {"role": "user", "content": content}]
    if others := [part for it in inputs if not it.answers for part in it.parts]:
        notes.add(_JOINED_TO_RESULT)
        results[-1] = results[-1]._replace(parts=(*results[-1].parts, *others))
    waiting = _with_ids(answer.calls, number)
    listed = [
        {"tool_call_id": _take_call(waiting, it.answers, number), "content": _content(it.parts, notes)}
        for it in results
        if it.answers
    ]
    return [_answer_row(answer, number, notes), {"role": "tool", "tool_results": listed}]


def _with_ids(calls: Iterable[Call], number: int) -> list[Call]:
    return [it._replace(id=it.id or f"call_{number}_{index}") for index, it in enumerate(calls)]


def _take_call(waiting: list[Call], answered: Call, number: int) -> str:
    """Return the id of the call that a result answers. In Gemini's API either may lack one."""
    by_id = [it for it in waiting if it.id == answered.id]
    if call := next(iter(by_id or [it for it in waiting if it.name == answered.name]), None):
        waiting.remove(call)
        return call.id
    return answered.id or f"call_{number}"


def _last_answer(request: Request) -> ChatMessage:
    """A response names a tool without its namespace."""
    names = [it["function"]["name"] for it in request.fields.get("tools", ())]

    def offered(name: str) -> str:
        return name if name in names else next((it for it in names if it.endswith(f"__{name}")), name)

    return request.reply._replace(
        calls=tuple(it._replace(name=offered(it.name)) for it in request.reply.calls)
    )


def _answer_row(answer: ChatMessage, number: int, notes: set[str]) -> Json:
    row: Json = {"role": "assistant"}
    if answer.parts or not answer.calls:
        row["content"] = _required_content(answer.parts, notes)
    if answer.reasoning:
        row["reasoning_content"] = answer.reasoning
    if answer.calls:
        row["tool_calls"] = [
            {
                "id": it.id,
                "type": "function",
                "function": {"name": it.name or "unnamed", "arguments": _arguments(it.arguments, notes)},
            }
            for it in _with_ids(answer.calls, number)
        ]
    return row


def _arguments(text: str, notes: set[str]) -> str:
    """A server parses the arguments to fill its chat template, and fails on anything but an object."""
    if not text or decode_leniently(text.encode(), dict[str, msgspec.Raw]) is not None:
        return text or "{}"
    notes.add(_WRAPPED)
    return msgspec.json.encode({"input": text}).decode()


def _joined(messages: Sequence[ChatMessage], notes: set[str]) -> list[Part]:
    notes.update([_JOINED] * (len(messages) > 1), [_QUOTED_CALLS] * any(it.answers for it in messages))
    return [part for it in messages for part in it.parts]


def _quoted(message: ChatMessage) -> list[Part]:
    return [f"[{message.role}]", message.reasoning, *message.parts, *map(_quoted_call, message.calls)]


def _quoted_call(call: Call) -> str:
    return f"{call.name}({call.arguments})"


def _content(parts: Iterable[Part], notes: set[str]) -> str | list[Json]:
    """Return plain text unless there are images."""
    blocks: list[Json] = []
    for is_image, group in groupby(filter(None, parts), lambda it: isinstance(it, ImageUrl)):
        if is_image:
            notes.add(_IMAGES)
            blocks += ({"type": "image_url", "image_url": {"url": it[0]}} for it in group)
        else:
            blocks.append({"type": "text", "text": "\n\n".join(map(str, group))})
    return blocks if any("image_url" in it for it in blocks) else "".join(it["text"] for it in blocks)


def _required_content(parts: Iterable[Part], notes: set[str]) -> str | list[Json]:
    if content := _content(parts, notes):
        return content
    notes.add(_FILLED)
    return _EMPTY


def _own_fields(request: Request, first: Request, notes: set[str]) -> Json:
    """The first row's tools and token cap carry over to each later row that has none of its own.

    A large cap is the original model's most, and a server refuses a request whose cap overflows its context.
    """

    def cap_of(it: Request) -> int | None:
        return cap if 0 < (cap := it.fields.get(TOKEN_CAP, 0)) <= _DEFAULT_CAP else None

    fields = {name: it for name, it in request.fields.items() if name not in ("tools", TOKEN_CAP)}
    if request.fields.get(TOKEN_CAP, 0) > _DEFAULT_CAP:
        notes.add(_NO_CAP)
    if cap_of(request) != (None if request is first else cap_of(first)):
        fields[TOKEN_CAP] = cap_of(request) or _DEFAULT_CAP
    if (tools := request.fields.get("tools")) != (None if request is first else first.fields.get("tools")):
        fields["tools"] = tools or []
    return fields
