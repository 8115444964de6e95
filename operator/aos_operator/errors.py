"""The base of the package's errors and warnings, and the errors of set-up work such as image builds."""

from typing import Any

_TAIL_LINES = 12
_LINE_WIDTH = 600


class AosError(Exception):
    """The base of all expected failures. The message names the cause and the fix.

    The command line prints it without a traceback.
    """

    def __reduce__(self) -> tuple[Any, ...]:
        # By default, unpickling calls __init__ with the message, but subclasses take other arguments.
        return type(self).__new__, (type(self),), vars(self) | {"args": self.args}


class AosWarning(UserWarning):
    """A caveat that does not stop the work, such as a run whose figures are incomplete."""


class SetupError(AosError):
    """Setting something up failed: the embedded cluster, the chart, an image or a tool."""


class CommandError(SetupError):
    """An external program failed. `output` is all that it printed."""

    def __init__(self, command: str, output: str) -> None:
        super().__init__(f"This failed: {command}\n{indented(output)}")
        self.output = output


def indented(output: str, *, lines: int = _TAIL_LINES) -> str:
    """The last lines of a program's output, set off from the message around them."""
    last = output.strip().splitlines()[-lines:] or ["(no output)"]
    return "\n".join(f"  | {line[:_LINE_WIDTH]}" for line in last)
