"""A stand-in for the names that ALE's tasks take from the cua-bench library."""

from dataclasses import dataclass
from typing import Any

from .session import Session as DesktopSession

__all__ = ["DesktopSession", "Task", "evaluate_task", "setup_task", "solve_task", "tasks_config"]


@dataclass
class Task:
    description: str
    task_id: str | None = None
    metadata: dict[str, Any] | None = None
    computer: dict[str, Any] | None = None


def _unchanged(subject: Any = None, /, **_options: Any) -> Any:
    """ALE finds hooks by name, so their decorators have nothing to do, with arguments or without."""
    return subject if callable(subject) else lambda function: function


tasks_config = setup_task = solve_task = evaluate_task = _unchanged
