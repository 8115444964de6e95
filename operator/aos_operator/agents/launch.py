"""All that a proctor knows about an agent."""

from typing import NamedTuple

from msgspec import Struct

from aos_operator.suites.task import Task, Upload


class Occasion(NamedTuple):
    """One task in one attempt. It is the same in every setting and under every policy."""

    task: Task
    seed: int
    attempt: int
    solution_folder: str


class Launch(Struct, frozen=True):
    script: str  # shell, run in the task's working directory
    uploads: tuple[Upload, ...] = ()
