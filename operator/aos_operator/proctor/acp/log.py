"""Writes what an agent reports over the protocol into its output, as text for a person to read."""

from msgspec import Raw, Struct

from aos_operator.proctor.acp.rpc import MAX_LINE_BYTES, decode
from aos_operator.proctor.buffers import BoundedOutput
from aos_operator.stream.text import one_line

# The whole of a tool's result is in the transcript, which the gateway records.
_MAX_EXCERPT_CHARS = 2000
_SPEAKERS = {"agent_message_chunk": "agent", "agent_thought_chunk": "thought"}


class _Text(Struct):
    text: str = ""


class _ToolContent(Struct):
    content: _Text | None = None


class _Update(Struct, rename="camel"):
    session_update: str
    content: Raw = Raw(b"")
    title: str | None = None
    status: str | None = None


class _Notice(Struct):
    update: _Update


class SessionLog:
    def __init__(self, output: BoundedOutput) -> None:
        self._output = output
        self._speaker = ""  # whose text came last
        self._end = 0  # of that text; the agent's standard error goes to the same output

    def note(self, label: str, text: str) -> None:
        self._write_line(f"[{label}] {one_line(text)}")

    def stray(self, line: bytes) -> None:
        if text := line[:_MAX_EXCERPT_CHARS].decode(errors="replace").rstrip():
            self._write_line(text)

    def update(self, params: Raw) -> None:
        if (notice := decode(params, _Notice, MAX_LINE_BYTES)) is None:
            return
        update = notice.update
        if speaker := _SPEAKERS.get(update.session_update):
            self._say(speaker, (decode(update.content, _Text) or _Text()).text)
        elif update.session_update in ("tool_call", "tool_call_update"):
            if update.title:
                self.note("tool", update.title)
            if update.status in ("completed", "failed"):
                parts = decode(update.content, list[_ToolContent]) or []
                text = "\n".join(it.content.text for it in parts if it.content)
                self._write_line(f"[tool {update.status}] {text[:_MAX_EXCERPT_CHARS]}".rstrip())

    def _say(self, speaker: str, text: str) -> None:
        if not text:
            return
        if (speaker, self._output.total) != (self._speaker, self._end):
            text = f"{self._line_break()}[{speaker}] {text}"
        self._output.add(text.encode(errors="replace"))
        self._speaker, self._end = speaker, self._output.total

    def _write_line(self, text: str) -> None:
        self._output.add(f"{self._line_break()}{text}\n".encode(errors="replace"))

    def _line_break(self) -> str:
        total = self._output.total
        return "\n" if total and self._output.since(total - 1) != b"\n" else ""
