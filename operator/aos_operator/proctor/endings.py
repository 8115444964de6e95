"""From how an agent's process ended to the task's outcome."""

from aos_operator.grading.verdict import crlf_hint
from aos_operator.stream.terms import Outcome
from aos_operator.stream.text import last_line

_KILLED = (None, 128 + 9)


def outcome_of_exit(
    exit_code: int | None, output: bytes, *, oom_killed: bool, alone: bool
) -> tuple[Outcome, str]:
    """`oom_killed`: the kernel killed some process in the sandbox while this task ran.

    It does not say whose. So that counts against a task which was itself killed, or had no neighbour.
    """
    if exit_code == 0:
        return Outcome.COMPLETED, ""
    if oom_killed and (alone or exit_code in _KILLED):
        return Outcome.OUT_OF_MEMORY, "the kernel killed a process at the memory limit"
    return Outcome.GAVE_UP, describe_exit(exit_code, output)


def describe_exit(exit_code: int | None, output: bytes) -> str:
    ending = "was killed" if exit_code is None else f"exited {exit_code}"
    said = last_line(output)
    return f"the agent {ending}{crlf_hint(output)}" + (f": {said}" if said else "")
