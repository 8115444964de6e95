"""The scripted model's settings, as the operator sends them to a proctor."""

from enum import StrEnum
from typing import Any

from msgspec import Struct

# The gateway names the task whose agent sent a request. It is empty for an agent that takes a whole stream.
TASK_HEADER = "AOS-Task"


class Line(Struct, frozen=True):
    """One reply of a script: text, a call, or both."""

    text: str = ""
    shell: str = ""
    tool: str = ""
    arguments: dict[str, Any] = {}


class Fault(StrEnum):
    """The values are the names of fields in model.scripted.faults."""

    RATE_LIMIT = "rateLimit"
    OVERLOAD = "overload"
    DISCONNECT = "disconnect"


class Script(Struct, frozen=True):
    lines: tuple[Line, ...] = ()
    solves: bool = True  # after the lines, it runs reference solutions and manages a stream
    first_token_seconds: float = 0.0
    per_token_seconds: float = 0.0
    input_tokens: int | None = None  # None to count by size
    output_tokens: int | None = None
    cached_percent: int = 0
    fault_percents: dict[Fault, int] = {}
    seed: str = ""
