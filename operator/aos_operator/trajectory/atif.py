"""Converts an agent's turns to a trajectory in ATIF, Harbor's Agent Trajectory Interchange Format."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any, NamedTuple

import msgspec

from aos_operator.stream.events import Turn
from aos_operator.stream.spend import Spend
from aos_operator.trajectory.conversation import Conversation
from aos_operator.trajectory.messages import ImageFile, Message, ToolCall, parse_response

VERSION = "ATIF-v1.7"

Json = dict[str, Any]
# Keeps an image, and returns its path from the trajectory's folder.
KeepImage = Callable[[ImageFile], str]


class Origin(NamedTuple):
    """Whose trajectory it is."""

    agent: str
    version: str  # empty if it is unknown
    model: str | None
    clock_origin: float | None  # the Unix time at which the trial's clock started


def iso_time(clock_origin: float | None, at: float | None) -> str | None:
    if at is None or clock_origin is None:
        return None
    return datetime.fromtimestamp(clock_origin + at, UTC).isoformat()


class Trajectory:
    """Builds a trajectory one turn at a time.

    The turns of subagents, which the gateway cannot tell apart, appear in the order in which they ended.
    """

    def __init__(self, origin: Origin, keep_image: KeepImage | None = None) -> None:
        """Every image leaves a mark in its message's text, whether it is kept or not."""
        self._origin = origin
        self._keep_image = keep_image
        self._steps: list[Json] = []
        self._callers: dict[str, Json] = {}  # by call id, the step of each tool call that awaits its result
        self._conversation = Conversation()
        self.spend = Spend()

    def add(self, turn: Turn, exchange: tuple[bytes, bytes] | None) -> None:
        """`exchange` is the request and the response, or None if they were not stored."""
        self.spend += turn.spend
        request, response = exchange or (b"", b"")
        if exchange:
            self._add_request(turn, self._conversation.new_messages(turn, request))
        if not turn.is_answered:
            return
        reply = parse_response(response)
        calls = [_tool_call(call, f"call-{turn.number}-{n}") for n, call in enumerate(reply.calls.values())]
        step = self._step(
            "agent",
            reply.text,
            turn.at,
            model_name=self._origin.model,
            reasoning_content=reply.reasoning,
            tool_calls=calls,
            metrics=_metrics(turn),
            extra=None if exchange else {"bodies_kept": False},
        )
        self._callers |= dict.fromkeys((call["tool_call_id"] for call in calls), step)

    def add_without_model(
        self, instruction: str, output: str, start: float | None, end: float | None
    ) -> None:
        """Record an agent that uses no model as two steps: its instruction and its output."""
        self._step("user", instruction, start)
        self._step("agent", output, end)["llm_call_count"] = 0

    def document(self, session: str) -> Json | None:
        if not self._steps:
            return None
        origin, spend = self._origin, self.spend
        agent = {"name": origin.agent, "version": origin.version or "unknown"}
        totals = {
            "total_prompt_tokens": spend.input_tokens,
            "total_completion_tokens": spend.output_tokens,
            "total_cached_tokens": spend.cached_tokens,
            "total_cost_usd": spend.usd,
            "total_steps": len(self._steps),
        }
        return {
            "schema_version": VERSION,
            "session_id": session,
            "agent": agent | _without_empty({"model_name": origin.model}),
            "steps": self._steps,
            "final_metrics": _without_empty(totals),
        }

    def _add_request(self, turn: Turn, messages: list[Message]) -> None:
        for message in messages:
            call_id, content = self._call_answered_by(message), self._content(message)
            if message.role == "tool" and (caller := self._callers.pop(call_id, None)):
                results = caller.setdefault("observation", {"results": []})["results"]
                results.append({"source_call_id": call_id, "content": content})
            else:
                self._step("system" if message.role == "system" else "user", content, turn.sent)

    def _content(self, message: Message) -> str | list[Json]:
        """Return the message's text, or if it has images to keep, the text and then each of them."""
        if not self._keep_image or not (files := [file for it in message.images if (file := it.as_file())]):
            return message.text
        images = [{"media_type": it.media_type, "path": self._keep_image(it)} for it in files]
        return [{"type": "text", "text": message.text}, *({"type": "image", "source": it} for it in images)]

    def _call_answered_by(self, message: Message) -> str:
        """Gemini's calls need have no id. A result then answers the latest step's first call of its tool."""
        if message.call_id in self._callers or not message.tool:
            return message.call_id
        calls = (call for step in reversed(self._callers.values()) for call in step["tool_calls"])
        ids = (it["tool_call_id"] for it in calls if it["function_name"] == message.tool)
        return next((it for it in ids if it in self._callers), "")

    def _step(self, source: str, message: str | list[Json], at: float | None, **more: Any) -> Json:
        step = {"step_id": len(self._steps) + 1, "source": source, "message": message}
        timestamp = iso_time(self._origin.clock_origin, at)
        self._steps.append(step | _without_empty({"timestamp": timestamp, **more}))
        return self._steps[-1]


def _tool_call(call: ToolCall, fallback_id: str) -> Json:
    try:
        arguments = msgspec.json.decode(call.arguments or "{}", type=Json)
    except (msgspec.DecodeError, RecursionError):  # a free-form tool, or an answer that was cut short
        arguments = {"input": call.arguments}
    return {"tool_call_id": call.id or fallback_id, "function_name": call.name, "arguments": arguments}


def _metrics(turn: Turn) -> Json:
    figures = {
        "prompt_tokens": turn.input_tokens,
        "completion_tokens": turn.output_tokens,
        "cached_tokens": turn.cached_tokens,
        "cost_usd": turn.usd,
    }
    times = {
        "latency_sec": turn.latency,
        "time_to_first_token_sec": turn.time_to_first_token,
        "time_per_output_token_sec": turn.time_per_output_token,
    }
    known = [{name: it for name, it in part.items() if it is not None} for part in (figures, times)]
    return known[0] | {"extra": known[1]}


def _without_empty(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value}
