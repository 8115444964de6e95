"""Expands ${NAME} and ${NAME:-default} in a task's environment variables.

The values come from the run's `grading.env` and `grading.envFrom`, never from this process's environment.
"""

import re
from collections.abc import Iterator, Mapping

from aos_operator.suites.task import Task

# The form without a name is a dollar sign that starts no reference.
_DOLLAR = "${:-$}"
_REFERENCE = re.compile(r"\$\{([A-Za-z_][A-Za-z0-9_]*|(?=:-\$\}))(?::-([^}]*))?\}")


def has_variable_reference(value: str) -> bool:
    return _REFERENCE.search(value) is not None


def escape_references(text: str) -> str:
    """Return a value that expands to exactly this text."""
    return text.replace("${", _DOLLAR + "{")


def expand_value(value: str, values: Mapping[str, str]) -> str:
    return _REFERENCE.sub(lambda reference: values.get(reference[1], reference[2] or ""), value)


def expand_variables(env: Mapping[str, str], values: Mapping[str, str]) -> dict[str, str]:
    return {name: expand_value(value, values) for name, value in env.items()}


def required_names(value: str) -> list[str]:
    """List the names that the value refers to without a default."""
    return [it[1] for it in _REFERENCE.finditer(value) if it[2] is None]


def required_variables(task: Task, *, with_solution: bool) -> list[str]:
    values = (value for env in _env_maps(task, with_solution) for value in env.values())
    return sorted({name for value in values for name in required_names(value)})


def _env_maps(task: Task, with_solution: bool) -> Iterator[Mapping[str, str]]:
    for environment in task.environments:
        yield environment.env
    for step in task.steps:
        yield step.grader.env
        if with_solution and step.solution:
            yield step.solution.env
