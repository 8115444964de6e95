"""A request and its reply, in terms that are the same in every API."""

import json
from dataclasses import dataclass, field
from typing import Any, NamedTuple

Json = dict[str, Any]


class Tool(NamedTuple):
    name: str
    schema: Json
    namespace: str = ""


class Call(NamedTuple):
    name: str
    arguments: Json
    namespace: str = ""

    def holds(self, text: str) -> bool:
        return json.dumps(text)[1:-1] in json.dumps(self.arguments)


class Reply(NamedTuple):
    text: str = ""
    call: Call | None = None


class Prompt(NamedTuple):
    """Text from the user or the system."""

    text: str


class Result(NamedTuple):
    call: Call
    text: str


@dataclass
class Conversation:
    history: list[Prompt | Reply | Result] = field(default_factory=list)
    tools: list[Tool] = field(default_factory=list)
    must_call: bool = False
    answer_schema: Json | None = None  # set if the reply must be JSON
    is_streamed: bool = False
    _calls: dict[str, Call] = field(default_factory=dict)

    def add_text(self, text: str, *, is_reply: bool) -> None:
        if not is_reply:
            self.history.append(Prompt(text))
        elif not self.history or not isinstance(self.history[-1], Reply):
            self.history.append(Reply(text))

    def add_call(self, call_id: str, call: Call) -> None:
        """A call and the text before it are one reply."""
        self._calls[call_id] = call
        if self.history and isinstance(last := self.history[-1], Reply) and last.call is None:
            self.history[-1] = Reply(last.text, call)
        else:
            self.history.append(Reply(call=call))

    def add_result(self, call_id: str, text: str) -> None:
        self.history.append(Result(self._calls.get(call_id) or Call("", {}), text))

    def choose_tools(self, mode: str, names: list[str]) -> None:
        """Apply the request's tool choice, which has different words for its modes in each API."""
        self.must_call = mode.lower() in ("required", "any", "tool", "function")
        if mode.lower() == "none":
            self.tools = []
        elif any(names):
            self.tools = [it for it in self.tools if it.name in names]

    @property
    def prompts(self) -> list[str]:
        return [it.text for it in self.history if isinstance(it, Prompt)]

    @property
    def replies(self) -> list[Reply]:
        return [it for it in self.history if isinstance(it, Reply)]

    @property
    def results(self) -> list[Result]:
        return [it for it in self.history if isinstance(it, Result)]
