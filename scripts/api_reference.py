"""Generates docs/reference/api.md from the same schemas that the API server gets."""

import json
from collections.abc import Iterator
from typing import Any

from aos_operator.api.model import API_VERSION
from aos_operator.api.resources import RESOURCES, build_crd

Schema = dict[str, Any]

_INTRODUCTION = f"""<!-- Generated from operator/aos_operator/api by `make generate`. Do not edit. -->
# API reference

`apiVersion: {API_VERSION}`. `kubectl explain` shows the same text. A duration is written as `90s`
or `1h30m`, and CPU and memory as in any pod. A field in bold is required wherever its parent is given.
[Limits](limits.md) lists the limits that do not belong to one field.
"""


def fields(schema: Schema, path: str = "") -> Iterator[tuple[str, Schema, bool]]:
    """Each field below this one, parents first: its path, its schema, and whether it is required."""
    if "items" in schema:
        yield from fields(schema["items"], f"{path}[]")
    for name, own in schema.get("properties", {}).items():
        below = f"{path}.{name}".removeprefix(".")
        yield below, own, name in schema.get("required", ())
        yield from fields(own, below)


def type_of(schema: Schema) -> str:
    if "items" in schema:
        return f"list of {type_of(schema['items'])}"
    if isinstance(values := schema.get("additionalProperties"), dict):
        return f"map of {type_of(values)}"
    return str(schema.get("type", "quantity"))


def choices_of(schema: Schema) -> list[str]:
    return list(schema.get("items", schema).get("enum", ()))


def table_cell(text: str) -> str:
    """Puts text on one line, and escapes what Markdown would interpret."""
    return " ".join(text.split()).translate({ord(it): f"\\{it}" for it in "|*<"})


def _row(path: str, schema: Schema, is_required: bool) -> str:
    name = f"**`{path}`**" if is_required else f"`{path}`"
    kind = ", ".join(f"`{it}`" for it in choices_of(schema)) or type_of(schema)
    if "minimum" in schema and "maximum" in schema:
        kind += f", {schema['minimum']:,.15g} to {schema['maximum']:,.15g}"
    if limit := schema.get("maxItems") or schema.get("maxProperties"):
        kind += f", up to {limit:,} entries"
    elif kind == "string" and "maxLength" in schema:
        kind += f", up to {schema['maxLength']:,} characters"
    default = f"`{json.dumps(schema['default'])}`" if schema.get("default") not in (None, {}, []) else ""
    return f"| {name} | {kind} | {default} | {table_cell(schema.get('description', ''))} |"


def api_reference() -> str:
    lines = [_INTRODUCTION]
    for resource in RESOURCES:
        schema = build_crd(resource)["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
        lines += [f"## {resource.kind}\n", f"{resource.description}\n"]
        for part in ("spec", "status"):
            lines += [
                f"### {resource.kind} {part}\n",
                "| Field | Type | Default | Meaning |",
                "|---|---|---|---|",
            ]
            lines += [*(_row(*it) for it in fields(schema["properties"][part])), ""]
    return "\n".join(lines)
