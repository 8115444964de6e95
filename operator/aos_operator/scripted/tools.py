"""Finds tools among those that an agent offers, and fills in their arguments from their JSON schemas."""

import re
from collections.abc import Sequence
from typing import Any

from aos_operator.outbound.parsing import count_at, list_at, text_at, value_at
from aos_operator.scripted.conversation import Call, Json, Tool

_SURE_SHELL_WORDS = ("bash", "shell", "terminal")
_SHELL_WORDS = (*_SURE_SHELL_WORDS, "exec", "execute", "command", "commands", "cmd", "sh", "run")
# In order of preference.
_COMMAND_FIELDS = ("command", "cmd", "commands", "commandline", "script", "code", "input")
# These mark a tool that deals with a command which is already running, or with another shell.
_NOT_SHELL_WORDS = {"output", "kill", "stop", "read", "write", "status", "list", "background", "powershell"}
_TIMEOUT_SECONDS = 600
_MAX_SCHEMA_DEPTH = 12
_MAX_VALUES = 256


def _words(name: str) -> list[str]:
    return [it.lower() for it in re.findall("[A-Z]?[a-z0-9]+|[A-Z]+(?![a-z])", name)]


def has_name(name: str, wanted: str) -> bool:
    """Agents put prefixes of their own before the name of an MCP tool."""
    words = _words(wanted)
    return name == wanted or (bool(words) and _words(name)[-len(words) :] == words)


def find_tool(tools: Sequence[Tool], *names: str) -> Tool | None:
    matches = (it for name in names for it in tools if has_name(it.name, name))
    return min(matches, key=lambda it: it.name not in names, default=None)


def find_shell(tools: Sequence[Tool]) -> Tool | None:
    def rank(tool: Tool) -> tuple[int, int]:
        words = _words(tool.name)
        return not set(words) & set(_SURE_SHELL_WORDS), sum(it not in _SHELL_WORDS for it in words)

    def is_shell(tool: Tool) -> bool:
        words = set(_words(tool.name))
        return bool(words & set(_SHELL_WORDS) and not words & _NOT_SHELL_WORDS and _command_field(tool))

    return min(filter(is_shell, tools), key=rank, default=None)


def call(tool: Tool, arguments: Json) -> Call:
    """Call a tool, with a placeholder for each required argument that is not given."""
    return Call(tool.name, _Examples(tool.schema).required_fields(tool.schema, 0) | arguments, tool.namespace)


def shell_call(tool: Tool, command: str) -> Call:
    name, fields = _command_field(tool), _properties(tool.schema)
    value: object = command
    if _type(fields[name]) == "array":
        value = [command] if name.endswith("s") else ["sh", "-c", command]
    return call(tool, {name: value} | _long_timeouts(tool))


def poll_call(tool: Tool, arguments: Json) -> Call:
    return call(tool, arguments | _long_timeouts(tool))


def _long_timeouts(tool: Tool) -> Json:
    """Raise the tool's time limit, if its schema states the unit. The default often suits no solution."""
    timeouts = {}
    for name, schema in _properties(tool.schema).items():
        words = {*_words(name), *_words(text_at(schema, "description"))}
        if {"timeout", "yield"} & set(_words(name)) and _type(schema) in ("integer", "number"):
            scale = 1000 if words & {"ms", "milliseconds"} else 1 if words & {"sec", "seconds"} else 0
            # Some tools allow a longer time only in the background.
            stated = re.search(r"max(?:imum)?\D{0,12}(\d{2,9})", text_at(schema, "description"), re.I)
            limits = (_TIMEOUT_SECONDS * scale, count_at(schema, "maximum"), stated and int(stated[1]))
            if scale:
                timeouts[name] = min(it for it in limits if it)
    return timeouts


def _command_field(tool: Tool) -> str:
    fields = _properties(tool.schema)
    names = {"".join(_words(it)): it for it in fields if _type(fields[it]) in ("string", "array")}
    return next((names[it] for it in _COMMAND_FIELDS if it in names), "")


def _properties(schema: Any) -> Json:
    found = value_at(schema, "properties")
    return found if isinstance(found, dict) else {}


def _choices(schema: Any) -> list[Any]:
    choices = (it for key in ("anyOf", "oneOf", "allOf") for it in list_at(schema, key))
    return [it for it in choices if text_at(it, "type").lower() != "null"]


def _type(schema: Any) -> str:
    """Gemini writes types in capitals, and an optional field may list null beside its type."""
    schema = next(iter(_choices(schema)), schema)
    names = (str(it).lower() for it in list_at(schema, "type") or [text_at(schema, "type")])
    return next((it for it in names if it != "null"), "")


def example_of(schema: Json) -> Any:
    """Return a small value that fits a schema, as far as its types, enums and lower bounds go."""
    return _Examples(schema).value(schema, "", 0)


class _Examples:
    """Counts the values that it makes, because a few references can describe a huge one."""

    def __init__(self, root: Json) -> None:
        self._root = root
        self._count = 0

    def required_fields(self, schema: Any, depth: int) -> Json:
        fields, required = (
            _properties(schema),
            (it for it in list_at(schema, "required") if isinstance(it, str)),
        )
        return {it: self.value(fields.get(it), it, depth + 1) for it in required if self._count < _MAX_VALUES}

    def value(self, schema: Any, name: str, depth: int) -> Any:
        self._count += 1
        if depth > _MAX_SCHEMA_DEPTH or self._count > _MAX_VALUES:
            return None
        if reference := text_at(schema, "$ref"):
            return self.value(value_at(self._root, *reference.split("/")[1:]), name, depth + 1)
        for stated in (value_at(schema, "const"), value_at(schema, "default"), *list_at(schema, "enum")):
            if stated is not None:
                return stated
        if choices := _choices(schema):
            return self.value(choices[0], name, depth + 1)
        match _type(schema):
            case "boolean":
                return False
            case "integer" | "number":
                return count_at(schema, "minimum") or 1
            case "array":
                count = min(count_at(schema, "minItems") or 0, _MAX_VALUES)
                return [self.value(value_at(schema, "items"), name, depth + 1) for _ in range(count)]
            case "string":
                return "." if {"cwd", "workdir", "dir", "directory"} & set(_words(name)) else "Scripted"
            case _:
                return self.required_fields(schema, depth)
