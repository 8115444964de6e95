"""Translates a request's tools and settings, in any of the four APIs, into those of Chat Completions."""

from collections.abc import Iterator
from typing import Any

import msgspec

from aos_operator.outbound.parsing import field_at, text_at
from aos_operator.stream.text import one_line
from aos_operator.trajectory.messages import objects_in

Json = dict[str, Any]

# By its name in Chat Completions: a setting's type, and the paths at which the other APIs have it.
_SETTINGS: dict[str, tuple[Any, list[str]]] = {
    "max_completion_tokens": (int, ["max_tokens", "max_output_tokens", "generationConfig.maxOutputTokens"]),
    "temperature": (float, ["generationConfig.temperature"]),
    "top_p": (float, ["generationConfig.topP"]),
    "stop": (str | list[str], ["stop_sequences", "generationConfig.stopSequences"]),
    "top_k": (int, ["generationConfig.topK"]),
    "seed": (int, ["generationConfig.seed"]),
    "logit_bias": (dict[str, float], []),
    "presence_penalty": (float, []),
    "frequency_penalty": (float, []),
    "repetition_penalty": (float, []),
    "chat_template_kwargs": (Json, []),
}
_ANSWER_FORMATS = (
    "response_format.json_schema",
    "text.format.schema",
    "output_config.format",
    "generationConfig.responseSchema",
    "generationConfig.responseJsonSchema",
)
_EFFORTS = ("reasoning_effort", "reasoning.effort", "thinking", "generationConfig.thinkingConfig")
_CHOICES = {"any": "required", "required": "required", "none": "none"}
_FREE_FORM = {"type": "object", "properties": {"input": {"type": "string"}}, "required": ["input"]}


def function_name(namespace: str, name: str) -> str:
    """Chat Completions has no namespaces of tools."""
    return f"{namespace.removesuffix('__')}__{name}" if namespace else name


def translate_fields(request: Json) -> tuple[Json, tuple[str, ...]]:
    """Return the fields, and notes on what they cannot say."""
    fields: Json = {}
    notes: list[str] = []
    if tools := list(_functions(request.get("tools"), "", notes)):
        fields["tools"] = [{"type": "function", "function": it} for it in tools]
        if choice := _tool_choice(request):
            fields["tool_choice"] = choice
    for name, (kind, paths) in _SETTINGS.items():
        given = (_at(request, it) for it in (name, *paths))
        if (value := next((it for it in given if it is not None), None)) is not None and _is(value, kind):
            fields[name] = value
    if any(_at(request, it) for it in _ANSWER_FORMATS):
        notes.append("a schema for the answer is left out")
    if any(_at(request, it) for it in _EFFORTS):
        notes.append("the setting for reasoning is left out; give your server's in agent.replay.parameters")
    if request.get("conversation") or field_at(request, "cachedContent"):
        notes.append("history that the provider stored is left out")
    return fields, tuple(notes)


def _at(request: Json, path: str) -> Any:
    """Unlike `field_at`, this finds a 0."""
    *parents, name = path.split(".")
    parent = field_at(request, *parents)
    return parent.get(name, field_at(parent, name)) if isinstance(parent, dict) else None


def _is(value: object, kind: Any) -> bool:
    try:
        msgspec.convert(value, kind)
    except msgspec.ValidationError:
        return False
    return True


def _functions(tools: object, namespace: str, notes: list[str]) -> Iterator[Json]:
    for tool in objects_in(tools):
        kind = text_at(tool, "type")
        # Chat Completions has the definition one level down.
        own = tool[kind] if isinstance(tool.get(kind), dict) else tool
        name = text_at(own, "name")
        if declared := field_at(tool, "functionDeclarations"):
            yield from _functions(declared, namespace, notes)
        elif kind == "namespace":
            yield from _functions(tool.get("tools"), name, notes)
        elif name and kind in ("", "function", "custom"):
            schema = own.get("input_schema") or field_at(own, "parametersJsonSchema")
            schema = schema or (own.get("parameters") if kind else _json_schema(own.get("parameters")))
            if not schema and kind == "custom":
                schema = _FREE_FORM
                notes.append("a free-form tool is a function with the one argument `input`")
            described = {"description": text} if (text := text_at(own, "description")) else {}
            schema = schema or {"type": "object", "properties": {}}
            yield {"name": function_name(namespace, name), **described, "parameters": schema}
        else:
            name = one_line(name or kind or next(iter(tool), ""), 60)
            notes.append(f"the tool {name}, which the provider defines, is not offered")


def _json_schema(schema: Any) -> Any:
    """Gemini's own schemas write their types in capitals."""
    if isinstance(schema, list):
        return list(map(_json_schema, schema))
    if not isinstance(schema, dict):
        return schema
    return {
        name: it.lower() if name == "type" and isinstance(it, str) else _json_schema(it)
        for name, it in schema.items()
    }


def _tool_choice(request: Json) -> str | Json | None:
    """Return None for `auto`, which is the default."""
    choice = request.get("tool_choice") or field_at(request, "toolConfig", "functionCallingConfig", "mode")
    if name := text_at(choice, "name") or text_at(choice, "function", "name"):
        return {"type": "function", "function": {"name": name}}
    return _CHOICES.get((choice if isinstance(choice, str) else text_at(choice, "type")).lower())
