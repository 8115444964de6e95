"""Journals the output of the hooks that fail, for `aosctl explain`."""

from collections.abc import Callable
from typing import NamedTuple

from aos_operator.proctor.buffers import BoundedOutput
from aos_operator.proctor.link.journal import PodJournal
from aos_operator.stream.hooks import IN_GRADERS_POD

# Takes a failed hook's source and output.
KeepOutput = Callable[[str, BoundedOutput], None]


class HookLog(NamedTuple):
    journal: PodJournal
    now: Callable[[], float]
    is_graders_pod: bool = False

    def of(self, task: str) -> KeepOutput:
        """`task` is empty for the hooks of a container that several tasks share."""
        prefix = IN_GRADERS_POD * self.is_graders_pod
        return lambda source, output: self.journal.store_output(self.now(), task, prefix + source, output)
