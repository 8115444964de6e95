"""Names the stored outputs of failed hooks: the commands that prepare a task or collect its artifacts.

A source is `hook-KIND`, then perhaps `-SUBJECT` and the step's number. In a grader's pod it has `grader-`
in front, so that whatever treats a grader's output apart does the same with it.
"""

from enum import StrEnum

from msgspec import Struct

from aos_operator.stream.events import name_for_step
from aos_operator.stream.text import last_lines

IN_GRADERS_POD = "grader-"
POLICY_OUTPUT = "policy"  # the source of what a Custom policy printed, whether or not it failed
LINES_SHOWN = 20
_PREFIX = "hook-"


class HookKind(StrEnum):
    AGENT_SETUP = "agent-setup"
    AGENT_VERSION = "agent-version"
    AGENT_HANDSHAKE = "agent-handshake"
    ENTRYPOINT = "entrypoint"
    SERVICE = "service"  # its subject is the service
    HEALTH_CHECK = "health-check"  # its subject is a service, unless it is the task's own
    DESKTOP = "desktop"
    SETUP = "setup"
    COLLECT = "collect"  # its subject is its number in the step
    POLICY = "policy"  # what a Custom policy printed, and then its traceback

    def source(self, subject: str = "", step: int = 0) -> str:
        return name_for_step(_PREFIX + self.value + f"-{subject}" * bool(subject), step)


def is_hook(source: str) -> bool:
    return source.removeprefix(IN_GRADERS_POD).startswith(_PREFIX)


class HookOutput(Struct, frozen=True):
    """The end of a failed hook's output."""

    source: str
    message: str  # its last lines; a field of this name is masked in a fetched run

    @classmethod
    def of(cls, source: str, output: bytes) -> "HookOutput":
        return cls(source, "\n".join(last_lines(output, LINES_SHOWN)))
