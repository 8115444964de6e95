"""Identifies a Custom policy's code, and checks it without running it."""

import ast
import hashlib
import json
import symtable
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

from aos_operator.api.problems import Problem, syntax_error_hint
from aos_operator.api.run import Policy

MAX_PARAMS_BYTES = 16 * 1024


def canonical(value: Any) -> Any:
    """Return params as the API server stores them, with sorted keys and with 1 for 1.0."""
    if isinstance(value, dict):
        return {key: canonical(value[key]) for key in sorted(value)}
    if isinstance(value, list):
        return list(map(canonical, value))
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 2**53 else value


def code_digest(policy: Policy) -> str:
    """Return the digest of the source, the params and the image's name. A built-in policy has none."""
    if policy.source is None:
        return ""
    content = json.dumps([policy.source, canonical(policy.params or {}), policy.image])
    return "sha256:" + hashlib.sha256(content.encode()).hexdigest()


def params_problems(policies: Sequence[Policy]) -> Iterator[Problem]:
    for index, policy in enumerate(policies):
        field = f"spec.policies[{index}].params"
        try:
            if len(json.dumps(policy.params, allow_nan=False)) > MAX_PARAMS_BYTES:
                yield Problem(field, f"is over {MAX_PARAMS_BYTES // 1024} KiB as JSON; put data in the image")
        except ValueError:
            yield Problem(field, "holds a number that is not finite; use a large one")


def source_problem(source: str | None, image: str | None) -> str | None:
    """Say why the source cannot be a policy. The operator never calls this, and so parses no user's code.

    An image may have a Python with other syntax, so then a source that does not compile here is let through.
    """
    if source is None:
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source)
            compile(tree, "<policy>", "exec", dont_inherit=True)
            symbols = symtable.symtable(source, "<policy>", "exec").get_symbols()
    except SyntaxError as error:
        where = f"line {error.lineno}: " if error.lineno else ""
        return None if image else f"{where}{error.msg}{syntax_error_hint(source, error.lineno)}"
    except (ValueError, RecursionError, MemoryError) as error:
        return f"cannot be compiled: {error}"
    imports_all = any(isinstance(it, ast.alias) and it.name == "*" for it in ast.walk(tree))
    if not imports_all and not any(it.get_name() == "pick" for it in symbols):
        return "must define pick(view) at its top level"
    return None
