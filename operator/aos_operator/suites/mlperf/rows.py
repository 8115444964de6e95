"""MLPerf's rules for the rows of a trajectory file, and the conversation that a sequence of rows makes."""

import re
from collections.abc import Sequence
from typing import Annotated, Any, Literal, NamedTuple, NoReturn

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from aos_operator.api.workload import MAX_WORKLOAD_TASKS
from aos_operator.stream.text import one_line
from aos_operator.suites.mlperf.conversation import Conversation, Message, RecordedTurn
from aos_operator.suites.mlperf.requests import session_id
from aos_operator.suites.naming import MAX_ID_LENGTH
from aos_operator.suites.paths import UnsupportedError

MAX_ID_CHARS = MAX_ID_LENGTH - len(session_id("", MAX_WORKLOAD_TASKS))
MAX_DELAY_SECONDS = 86_400
MAX_NESTING = 100
MAX_TOKEN_CAP = 10_000_000

TOKEN_CAP = "max_completion_tokens"
_TOKEN_CAP_NAMES = ("max_new_tokens", TOKEN_CAP, "max_tokens")  # the first that a row has is used
_CARRIED_FIELDS = ("tools", TOKEN_CAP)

_PRINTABLE_ASCII = re.compile(r"[ -~]+")

_Text = Annotated[str, Meta(min_length=1)]
_Content = str | list[dict[str, Any]]
# A file that has been through a data frame has 256.0 for 256.
_Whole = Annotated[float, Meta(multiple_of=1)]
_TokenCap = Annotated[float, Meta(ge=1, le=MAX_TOKEN_CAP, multiple_of=1)]


class RuleError(UnsupportedError):
    def __init__(self, line: int, rule: str) -> None:
        super().__init__(f"line {line}: {rule}")
        self.line, self.rule = line, rule


class _Function(Struct):
    name: _Text
    arguments: str | dict[str, Any]


class _Call(Struct):
    id: _Text
    type: Literal["function"]
    function: _Function


class _Result(Struct):
    tool_call_id: _Text
    content: _Content


class RequestFields(Struct):
    """The fields of a row that MLPerf's client copies into the row's request."""

    tools: list[dict[str, Any]] | None = None
    tool_choice: str | dict[str, Any] | None = None
    temperature: float | None = None
    seed: int | None = None
    top_p: float | None = None
    top_k: int | None = None
    repetition_penalty: float | None = None
    presence_penalty: float | None = None
    frequency_penalty: float | None = None
    stop: str | list[str] | None = None
    logit_bias: dict[str, float] | None = None
    user: str | None = None
    chat_template: str | None = None
    chat_template_kwargs: dict[str, Any] | None = None


class _Shape(RequestFields, kw_only=True):
    """Only for checking types. What is sent comes from the row itself, which may have more in a call."""

    conversation_id: str | int
    turn: _Whole
    role: Literal["user", "assistant", "tool"]
    content: _Content | None = None
    system: str | None = None
    name: str | None = None
    reasoning_content: str | None = None
    tool_calls: list[_Call] | None = None
    tool_results: list[_Result] | None = None
    intent_codes: list[str | None] | None = None
    delay_seconds: float | None = None
    max_new_tokens: _TokenCap | None = None
    max_completion_tokens: _TokenCap | None = None
    max_tokens: _TokenCap | None = None


class Row(NamedTuple):
    line: int
    conversation: str
    turn: int
    role: str
    fields: dict[str, Any]  # without those that are null

    def refuse(self, rule: str) -> NoReturn:
        raise RuleError(self.line, rule)


def parse_row(value: object, line: int) -> Row | None:
    """Check the rules that concern one row. Returns None for a row of metadata."""
    if not isinstance(value, dict):
        raise RuleError(line, "must be one JSON object, which is one message; an array is not JSON lines")
    if value.get("_type") == "dataset_metadata":
        return None
    fields = {name: it for name, it in value.items() if it is not None}
    if missing := [it for it in ("conversation_id", "turn", "role") if it not in fields]:
        hint = "; write a row for each of its `messages`" if "messages" in fields else ""
        raise RuleError(line, f"has no {missing[0]}; each row needs conversation_id, turn and role{hint}")
    if fields["role"] not in ("user", "assistant", "tool"):
        hint = "; give the prompt as `system` on the first row" if fields["role"] == "system" else ""
        raise RuleError(line, f"role must be user, assistant or tool, not {_shown(fields['role'])}{hint}")
    if _is_too_deep(fields):
        raise RuleError(line, f"is nested more than {MAX_NESTING} deep; flatten it")
    try:
        shape = msgspec.convert(fields, _Shape)
    except msgspec.ValidationError as error:
        raise RuleError(line, _type_rule(str(error))) from error
    row = Row(line, str(shape.conversation_id), int(shape.turn), shape.role, fields)
    if rule := _id_rule(row.conversation) or _delay_rule(shape.delay_seconds) or _content_rule(shape):
        row.refuse(rule)
    return row


def _shown(value: object) -> str:
    return one_line(repr(value), 60) if isinstance(value, str | int | float) else "a list or an object"


def _is_too_deep(fields: dict[str, Any]) -> bool:
    level: list[Any] = [fields]
    for _ in range(MAX_NESTING):
        inner = (child for it in level for child in (it.values() if isinstance(it, dict) else it))
        if not (level := [it for it in inner if isinstance(it, dict | list)]):
            return False
    return True


def _type_rule(error: str) -> str:
    """Reword msgspec's "Expected `str`, got `int` - at `$.name`" so that it starts with the field."""
    rule, _, field = error.rpartition(" - at `$.")
    rule = rule.replace("`str` of length >= 1", "text that is not empty").replace(" | null", "")
    rule = rule.replace("`float` that's a multiple of 1.0", "a whole number").replace("`float`", "a number")
    rule = rule.replace("`int`,", "a whole number,")
    rule = re.sub(r"^Invalid enum value (.*)", r"must be 'function', not \1", rule, flags=re.DOTALL)
    rule = rule.replace("Object missing required field", "needs the field")
    return f"{field.removesuffix('`')}: {one_line(rule[:1].lower() + rule[1:], 120)}"


def _id_rule(name: str) -> str | None:
    if not _PRINTABLE_ASCII.fullmatch(name) or name != name.strip():
        return (
            f"conversation_id {_shown(name)} must be printable ASCII, not empty and with no space at "
            "either end, because it is sent as a header"
        )
    if len(name) > MAX_ID_CHARS:
        return f"conversation_id has {len(name):,} characters, and may have {MAX_ID_CHARS}; shorten it"
    return None


def _delay_rule(seconds: float | None) -> str | None:
    if seconds is None or 0 <= seconds <= MAX_DELAY_SECONDS:
        return None
    return f"delay_seconds must be from 0 to {MAX_DELAY_SECONDS:,}, not {seconds:g}"


def _content_rule(row: _Shape) -> str | None:
    if row.tool_calls and row.role != "assistant":
        return f"only an assistant row may have tool_calls, and this is a {row.role} row"
    if row.tool_results and row.role != "tool":
        return "only a tool row may have tool_results; put them in a row of their own"
    if row.role == "user" and not row.content:
        return "a user row must have content that is not empty"
    if row.role == "tool" and not row.tool_results:
        return "a tool row must have tool_results, a list of {tool_call_id, content} that is not empty"
    if row.role == "assistant" and not (row.content or row.tool_calls):
        return "an assistant row must have content, tool_calls or both"
    if row.role == "assistant" and row.tool_calls == []:
        return "tool_calls must not be an empty list; leave it out"
    return None


def build_conversation(rows: Sequence[Row]) -> tuple[Conversation, tuple[str, ...]]:
    """Check the order of one conversation's rows. Returns it with notes on what a replay does not send."""
    rows = sorted(rows, key=lambda it: it.turn)
    carried = {name: it for name, it in _request_fields(rows[0]).items() if name in _CARRIED_FIELDS}
    turns: list[RecordedTurn] = []
    for number, row in enumerate(rows, start=1):
        if row.turn != number:
            row.refuse(
                f"turn is {_shown(row.turn)} where {number} is due; a conversation's rows are adjacent, "
                "and numbered 1 to N with no gap or repeat"
            )
        if rule := _order_rule(rows[number - 2] if number > 1 else None, row):
            row.refuse(rule)
        if row.role == "assistant":
            codes = tuple(filter(None, row.fields.get("intent_codes", ())))
            turns[-1] = replace(turns[-1], answer=_messages(row)[0], intent_codes=codes)
        else:
            own = {name: it for name, it in _request_fields(row).items() if it != carried.get(name)}
            turns.append(RecordedTurn(_messages(row), float(row.fields.get("delay_seconds", 0)), own))
    system = next(filter(None, (it.fields.get("system") for it in rows)), "")
    return Conversation(rows[0].conversation, tuple(turns), system, carried), _notes(rows, system)


def _order_rule(previous: Row | None, row: Row) -> str | None:
    if previous is None:
        before, allowed = "a conversation must start with", ["user"]
    elif previous.role != "assistant":
        before = f"the {previous.role} row on line {previous.line} must be followed by"
        allowed = ["assistant"] if previous.role == "user" else ["assistant", "user"]
    else:
        calls, allowed = ("has", ["tool"]) if previous.fields.get("tool_calls") else ("has no", ["user"])
        before = f"the assistant row on line {previous.line} {calls} tool_calls, so it must be followed by"
    return None if row.role in allowed else f"role is {row.role}, but {before} role {' or '.join(allowed)}"


def _messages(row: Row) -> tuple[Message, ...]:
    if row.role == "tool":
        return tuple(
            {"role": "tool", "content": it["content"], "tool_call_id": it["tool_call_id"]}
            for it in row.fields["tool_results"]
        )
    names = ("role", "content", "name", "tool_calls", "reasoning_content")
    return ({name: row.fields[name] for name in names if name in row.fields},)


def _request_fields(row: Row) -> dict[str, Any]:
    fields = {name: row.fields[name] for name in RequestFields.__struct_fields__ if name in row.fields}
    cap = next((row.fields[name] for name in _TOKEN_CAP_NAMES if name in row.fields), None)
    return fields | ({TOKEN_CAP: int(cap)} if cap else {})


def _notes(rows: Sequence[Row], system: str) -> tuple[str, ...]:
    requests = [it.fields for it in rows if it.role != "assistant"]
    notes = {
        "its `model` is ignored, because a run measures spec.model alone": any(
            "model" in it for it in requests
        ),
        "its `n` is ignored, and each request asks for one answer": any(
            it.get("n", 1) != 1 for it in requests
        ),
        "its rows differ in `system`, and the first is used throughout": any(
            it.fields.get("system") not in (None, "", system) for it in rows
        ),
        "the `delay_seconds` of its assistant rows are ignored": any(
            it.fields.get("delay_seconds") for it in rows if it.role == "assistant"
        ),
    }
    return tuple(note for note, applies in notes.items() if applies)
