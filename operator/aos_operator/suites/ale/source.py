"""Parses an ALE task's Python file, without running it, and collects the names and strings that it uses."""

import ast
import sys
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field

from aos_operator.suites.paths import UnsupportedError

_MAX_STRING_LENGTH = 255


@dataclass
class Mentions:
    """The imports, strings, attributes and calls that appear in a piece of code."""

    # Dotted, as written: "from a import b" gives a.b, and a relative import keeps its leading dots.
    imports: set[str] = field(default_factory=set)
    strings: set[str] = field(default_factory=set)  # only short ones, which may name a file or a variable
    attributes: set[str] = field(default_factory=set)
    session_calls: set[str] = field(default_factory=set)
    settings: dict[str, list[object]] = field(default_factory=dict)  # the values of UPPER_CASE names


@dataclass(frozen=True)
class Source:
    tree: ast.Module
    everywhere: Mentions  # in the whole file
    before_grading: Mentions  # outside evaluate()

    def function(self, name: str) -> ast.AST | None:
        """Return the last top-level function of this name."""
        return next((it for it in reversed(self.tree.body) if _is_function(it, name)), None)

    def assigned(self, name: str) -> ast.expr | None:
        """Return the expression that is last assigned to this name at the top level."""
        values = (value for node in reversed(self.tree.body) for it, value in _bindings(node) if it == name)
        return next(values, None)


def parse_source(text: str, name: str) -> Source:
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text)
    except SyntaxError as error:
        version = f"{sys.version_info.major}.{sys.version_info.minor}"
        raise UnsupportedError(
            f"{name}: line {error.lineno} is not valid in Python {version}, which reads it here: {error.msg}"
        ) from error
    except (RecursionError, MemoryError) as error:
        raise UnsupportedError(f"{name} is nested too deeply; flatten it") from error
    outside = collect_mentions(*(it for it in tree.body if not _is_function(it, "evaluate")))
    inside = collect_mentions(*(it for it in tree.body if _is_function(it, "evaluate")))
    both = Mentions(
        outside.imports | inside.imports,
        outside.strings | inside.strings,
        outside.attributes | inside.attributes,
        outside.session_calls | inside.session_calls,
        outside.settings,
    )
    return Source(tree, both, outside)


def collect_mentions(*trees: ast.AST) -> Mentions:
    found = Mentions()
    for node in (node for tree in trees for node in ast.walk(tree)):
        if isinstance(node, ast.Constant):
            if isinstance(node.value, str) and len(node.value) <= _MAX_STRING_LENGTH:
                found.strings.add(node.value)
        elif isinstance(node, ast.Attribute):
            found.attributes.add(node.attr)
        elif isinstance(node, ast.Call):
            if call := _session_call(node.func):
                found.session_calls.add(call)
        elif isinstance(node, ast.Import):
            found.imports.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            package = "." * node.level + (f"{node.module}." if node.module else "")
            found.imports.update(package + alias.name for alias in node.names)
        elif isinstance(node, ast.Assign | ast.AnnAssign | ast.keyword):
            for name, value in _bindings(node):
                if name.isupper() and isinstance(value, ast.Constant):
                    found.settings.setdefault(name, []).append(value.value)
    return found


def mentions_reached_from(name: str, modules: list[Source]) -> Mentions:
    """Collect from a function of `modules[0]`, and from all that it leads to by name in any of them."""
    defined: dict[str, list[ast.AST]] = {}
    for node in (node for module in modules for node in module.tree.body):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            defined.setdefault(node.name, []).append(node)
        for target, value in _bindings(node):
            defined.setdefault(target, []).append(value)
    reached = list(filter(None, [modules[0].function(name)]))
    for tree in reached:
        for it in ast.walk(tree):
            if isinstance(it, ast.Name | ast.Attribute):
                reached += defined.pop(it.id if isinstance(it, ast.Name) else it.attr, ())
    return collect_mentions(*reached)


def _session_call(function: ast.expr) -> str:
    """Return "a.b" for the function `session.a.b`, and "" for anything that is not on `session`."""
    names: list[str] = []
    while isinstance(function, ast.Attribute):
        names.append(function.attr)
        function = function.value
    return ".".join(reversed(names)) if isinstance(function, ast.Name) and function.id == "session" else ""


def _is_function(node: ast.AST, name: str) -> bool:
    return isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and node.name == name


def _bindings(node: ast.AST) -> Iterator[tuple[str, ast.expr]]:
    if isinstance(node, ast.keyword) and node.arg:
        yield node.arg, node.value
    elif isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
        for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
            if isinstance(target, ast.Name):
                yield target.id, node.value
            elif isinstance(target, ast.Attribute):
                yield target.attr, node.value
