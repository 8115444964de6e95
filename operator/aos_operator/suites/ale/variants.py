"""Infers the names of an ALE task's variants from the source of its load(), without running it.

When the task is set up, runtime/hooks.py checks them against what load() really returns.
"""

import ast
import re

from aos_operator.suites.ale.source import Source, collect_mentions
from aos_operator.suites.paths import UnsupportedError

DEFAULT_VARIANT = "base"
MAX_VARIANTS = 1000

_SETTING = "VARIANT_NAME"
_NAME_KEYS = ("variant_name", _SETTING, "variant", "name")
_FOLDER_NAME = re.compile(r"\w[\w.+ -]{0,99}")
_CANNOT_INFER = (
    "main.py: its variants cannot be told without running it; have load() loop over one list at the top "
    f"of a module, whose items start with the variant's name, or set {_SETTING} to one name"
)


def variant_names(modules: list[Source]) -> list[str]:
    """Return the names in the order of load(). `modules[0]` is main.py."""
    load = modules[0].function("load")
    if load is None:
        raise UnsupportedError("main.py has no function load(); add it")
    items = _variant_expressions(load, modules)
    names = (
        [_single_variant_name(modules[0])] if items is None else [_variant_name(it, modules) for it in items]
    )
    if not 0 < len(names) <= MAX_VARIANTS:
        raise UnsupportedError(f"main.py has {len(names)} variants; give from 1 to {MAX_VARIANTS}")
    for index, name in enumerate(names):
        if not _FOLDER_NAME.fullmatch(name):
            raise UnsupportedError(f"main.py: the variant {name[:60]!r} cannot name a folder; rename it")
        if name in names[:index]:
            raise UnsupportedError(f"main.py has two variants named {name!r}; rename one")
    return names


def _variant_expressions(load: ast.AST, modules: list[Source]) -> list[ast.expr] | None:
    """Return the expression for each variant, or None if load() returns just one."""
    nodes = list(ast.walk(load))
    loops = [it.iter for it in nodes if isinstance(it, ast.For | ast.comprehension)]
    if not loops:
        returned = (it.value for it in nodes if isinstance(it, ast.Return))
        return next((it.elts for it in returned if isinstance(it, ast.List) and len(it.elts) != 1), None)
    table = _resolve(loops[0], modules)
    if len(loops) == 1 and isinstance(table, ast.List | ast.Tuple):
        return table.elts
    if len(loops) == 1 and isinstance(table, ast.Dict) and all(table.keys):
        return [key for key in table.keys if key]
    raise UnsupportedError(_CANNOT_INFER)


def _single_variant_name(main: Source) -> str:
    names = {it for it in main.everywhere.settings.get(_SETTING, ()) if isinstance(it, str) and it}
    if len(names) > 1:
        raise UnsupportedError(_CANNOT_INFER)
    return names.pop() if names else DEFAULT_VARIANT


def _variant_name(item: ast.expr, modules: list[Source]) -> str:
    item = _resolve(item, modules)
    fields: dict[object, ast.expr] = {}
    if isinstance(item, ast.Dict):
        pairs = zip(item.keys, item.values, strict=True)
        fields = {key.value: value for key, value in pairs if isinstance(key, ast.Constant)}
    elif isinstance(item, ast.Call):
        fields = {it.arg: it.value for it in item.keywords}
    ordered = item.elts if isinstance(item, ast.Tuple | ast.List) else getattr(item, "args", [])
    name = _resolve([*(fields[key] for key in _NAME_KEYS if key in fields), *ordered, item][0], modules)
    if isinstance(name, ast.Constant) and isinstance(name.value, str):
        return name.value
    match collect_mentions(item).settings.get(_SETTING):
        case [str(nested)]:
            return nested
    raise UnsupportedError(_CANNOT_INFER)


def _resolve(node: ast.expr, modules: list[Source]) -> ast.expr:
    """If the node is a variable, return the expression that a module assigns to it."""
    if not isinstance(node, ast.Name):
        return node
    return next(filter(None, (module.assigned(node.id) for module in modules)), node)
