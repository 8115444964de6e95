"""Expands ${NAME} and ${NAME:-default} in a task's environment variables.

The values come from the run's `grading.env` and `grading.envFrom`, never from this process's environment.
"""

import re
from collections.abc import Iterator, Mapping

from aos_operator.suites.task import Task

_REFERENCE = re.compile(r"\$\{([A-Za-z_][A-Za-z0-9_]*)(?::-([^}]*))?\}")


def has_variable_reference(value: str) -> bool:
    return _REFERENCE.search(value) is not None


def expand_variables(env: Mapping[str, str], values: Mapping[str, str]) -> dict[str, str]:
    def value_of(reference: re.Match[str]) -> str:
        return values.get(reference[1], reference[2] or "")

    return {name: _REFERENCE.sub(value_of, value) for name, value in env.items()}


def required_variables(task: Task, *, with_solution: bool) -> list[str]:
    """List the names that the task refers to without a default."""
    values = (value for env in _env_maps(task, with_solution) for value in env.values())
    return sorted({it[1] for value in values for it in _REFERENCE.finditer(value) if it[2] is None})


def _env_maps(task: Task, with_solution: bool) -> Iterator[Mapping[str, str]]:
    for environment in task.environments:
        yield environment.env
    for step in task.steps:
        yield step.grader.env
        if with_solution and step.solution:
            yield step.solution.env
