"""Declares the data that the pages' scripts get from Python, so that their type checker sees a mismatch."""

import json
from collections.abc import Mapping
from enum import Enum
from importlib import import_module
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

import msgspec
from pydantic import BaseModel

HEADER = "// Generated from the Python types by `make generate`. Do not edit.\n"
# Every Struct of these modules is declared, with the types that it refers to.
MODULES = ("aos_operator.report.page.data", "aos_operator.viewer.documents")
_PLAIN = {str: "string", int: "number", float: "number", bool: "boolean", NoneType: "null", Any: "unknown"}


def page_types() -> str:
    declared: dict[type, str] = {}
    for module in map(import_module, MODULES):
        for it in vars(module).values():
            if isinstance(it, type) and issubclass(it, msgspec.Struct) and it.__module__ == module.__name__:
                _reference(it, declared)
    assert len({it.__name__ for it in declared}) == len(declared), "two types have one name"
    return HEADER + "".join(sorted(f"export type {it.__name__} = {body};\n" for it, body in declared.items()))


def _reference(hint: Any, declared: dict[type, str]) -> str:
    origin, arguments = get_origin(hint), [it for it in get_args(hint) if it is not ...]
    if origin is Annotated:
        return _reference(arguments[0], declared)
    if origin is Literal:
        return " | ".join(map(json.dumps, arguments))
    if origin:
        parts = [_reference(it, declared) for it in arguments]
        if origin in (Union, UnionType):
            return " | ".join(parts)
        if issubclass(origin, Mapping):
            return f"Record<{', '.join(parts)}>"
        return f"[{', '.join(parts)}]" if len(parts) > 1 else f"Array<{parts[0]}>"
    if hint in _PLAIN:
        return _PLAIN[hint]
    if hint not in declared:
        declared[hint] = ""  # for a type that refers to itself
        declared[hint] = _body(hint, declared)
    return hint.__name__


def _body(kind: Any, declared: dict[type, str]) -> str:
    if issubclass(kind, Enum):
        return " | ".join(json.dumps(it.value) for it in kind)
    if issubclass(kind, BaseModel):  # Its JSON has no nulls.
        hints = {it.alias: _reference(it.annotation, declared) for it in kind.model_fields.values()}
        fields = [
            f"{name}{'?' * it.endswith(' | null')}: {it.removesuffix(' | null')}"
            for name, it in hints.items()
        ]
        return f"{{ {'; '.join(fields)} }}"
    if issubclass(kind, tuple) or kind.__struct_config__.array_like:
        items = (f"{name}: {_reference(it, declared)}" for name, it in get_type_hints(kind).items())
        return f"[{', '.join(items)}]"
    may_omit = kind.__struct_config__.omit_defaults
    fields = [
        f"{it.encode_name}{'?' * (may_omit and not it.required)}: {_reference(it.type, declared)}"
        for it in msgspec.structs.fields(kind)
    ]
    return f"{{ {'; '.join(fields)} }}"
