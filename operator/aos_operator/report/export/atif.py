"""Converts an agent's turns to a trajectory in ATIF, Harbor's Agent Trajectory Interchange Format."""

import zlib
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import msgspec

from aos_operator.report.export.files import iso_time
from aos_operator.report.export.messages import Message, ToolCall, parse_request, parse_response
from aos_operator.store.archive import RunArchive
from aos_operator.store.errors import ArchiveError
from aos_operator.store.exchanges import Exchange, unpack
from aos_operator.stream.events import Turn
from aos_operator.stream.record import TrialRecord
from aos_operator.stream.spend import Spend

VERSION = "ATIF-v1.7"

Json = dict[str, Any]


class Trajectory:
    """Builds a trajectory one turn at a time.

    Each request repeats the conversation, so only the messages after the model's last one become steps.
    The turns of subagents, which the gateway cannot tell apart, appear in the order in which they ended.
    """

    def __init__(self, record: TrialRecord) -> None:
        self._record = record
        self._steps: list[Json] = []
        self._callers: dict[str, Json] = {}  # by call id, the step of each tool call that awaits its result
        self._system: set[str] = set()
        self._unanswered_messages: list[Message] = []
        self.spend = Spend()

    def add(self, turn: Turn, exchange: Exchange | None) -> None:
        self.spend += turn.spend
        if exchange:
            self._add_request(turn, parse_request(exchange.request))
        if not turn.is_answered:
            return
        reply = parse_response(exchange.response if exchange else b"")
        calls = [_tool_call(call, f"call-{turn.number}-{n}") for n, call in enumerate(reply.calls.values())]
        step = self._step(
            "agent",
            reply.text,
            turn.at,
            model_name=self._record.header.model,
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
        header, spend = self._record.header, self.spend
        agent = {"name": header.agent, "version": self._record.agent_version or "unknown"}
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
            "agent": agent | _without_empty({"model_name": header.model}),
            "steps": self._steps,
            "final_metrics": _without_empty(totals),
        }

    def _add_request(self, turn: Turn, messages: list[Message]) -> None:
        answered = max((n + 1 for n, it in enumerate(messages) if it.role == "assistant"), default=0)
        new = [it for n, it in enumerate(messages) if n >= answered or it.role == "system"]
        is_retry, self._unanswered_messages = (
            new == self._unanswered_messages,
            new if turn.error or not turn.is_answered else [],
        )
        for message in () if is_retry else new:
            if message.role == "tool" and (caller := self._callers.pop(message.call_id, None)):
                results = caller.setdefault("observation", {"results": []})["results"]
                results.append({"source_call_id": message.call_id, "content": message.text})
            elif message.role == "system" and message.text not in self._system:
                self._system.add(message.text)
                self._step("system", message.text, turn.sent)
            elif message.role != "system":
                self._step("user", message.text, turn.sent)

    def _step(self, source: str, message: str, at: float | None, **more: Any) -> Json:
        step = {"step_id": len(self._steps) + 1, "source": source, "message": message}
        self._steps.append(step | _without_empty({"timestamp": iso_time(self._record, at), **more}))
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


def read_trajectories(
    archive: RunArchive, record: TrialRecord, turns: Sequence[Turn]
) -> dict[str, Trajectory]:
    """Return a trial's trajectories by task. The key is "" for an agent that managed the stream."""
    header, by_pod = record.header, defaultdict(list)
    for turn in turns:
        by_pod[turn.pod].append(turn)
    trajectories: defaultdict[str, Trajectory] = defaultdict(lambda: Trajectory(record))
    for pod, own in by_pod.items():
        keys = {
            it.number: archive.keys.turn(header.trial, header.retry, pod, it.number) for it in own if it.size
        }
        contents = list(map(b"".join, archive.read_all(list(keys.values()))))
        bodies = dict(zip(keys, contents, strict=True))
        if absent := [keys[number] for number, content in bodies.items() if not content]:
            raise archive.missing_error(absent[0])
        exchanges = unpack(bodies)
        for turn in sorted(own, key=lambda it: it.number):
            try:
                exchange = next(exchanges)[1] if turn.number in bodies else None
            except (zlib.error, msgspec.DecodeError, KeyError, ValueError) as error:
                name = archive.display_name(keys[turn.number])
                raise ArchiveError(f"{name} cannot be unpacked ({error}); fetch the run again") from error
            trajectories[turn.task].add(turn, exchange)
    return dict(trajectories)
