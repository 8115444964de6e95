"""The interface of an admission policy: what it may see, and the decisions that it can return."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from aos_operator.stream.task_use import TaskUse
from aos_operator.stream.terms import Sharing, Size


class PolicyContext(NamedTuple):
    """The facts about a stream that a policy is built with."""

    machine: Size
    sharing: Sharing
    time_limit: float


class TaskInfo(NamedTuple):
    """All that a policy knows about a task. It is available only once the task is released."""

    release_index: int  # its position in the order of release
    released: float
    reserves: Size


class View(NamedTuple):
    """The current state of the queue."""

    now: float
    waiting: Collection[str]  # oldest first
    active: Mapping[str, float]  # admission times, oldest first; includes paused tasks
    paused: Collection[str]
    holding: Collection[str]  # active tasks, and ended ones that still hold a reservation
    tasks: Mapping[str, TaskInfo]
    free: Size  # what no task has reserved
    use: Mapping[str, TaskUse]  # of the active tasks that have been sampled; empty on a Container machine

    @property
    def oldest(self) -> str:
        return next(iter(self.waiting))


class Admit(NamedTuple):
    task: str
    reason: str = ""


class Hold(NamedTuple):
    """Keeps the oldest task waiting. `reason` is journalled once per task and `cause`."""

    cause: str
    reason: str


class Pause(NamedTuple):
    task: str
    reason: str


class Resume(NamedTuple):
    task: str
    reason: str


class Policy(ABC):
    @abstractmethod
    def pick(self, view: View) -> Admit | Hold | None:
        """Chooses the next task to start. Called while any task waits, and again after each admission."""

    def regulate(self, view: View) -> Sequence[Pause | Resume]:
        """Pauses or resumes active tasks. Called before `pick`, each time that the queue advances."""
        return ()

    def take_reading(self, view: View, cpu_seconds: float, memory_bytes: int) -> None:  # noqa: B027
        """Receives a sample of the whole machine's total CPU time and current memory."""
