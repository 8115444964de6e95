"""What a policy may see, and what it answers."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from aos_operator.stream.terms import Sharing, Size


class PolicyContext(NamedTuple):
    """What a policy knows from the start."""

    machine: Size
    sharing: Sharing
    time_limit: float


class TaskInfo(NamedTuple):
    """All that a policy is told of a task, and only once it is released."""

    place: int  # in the order of release
    reserves: Size
    expected: Size | None  # its mean CPU and its peak memory when it ran alone, if the policy may know


class View(NamedTuple):
    """The queue as it stands."""

    now: float
    waiting: Collection[str]  # oldest first
    active: Mapping[str, float]  # when each was admitted, first first; paused ones included
    paused: Collection[str]
    holding: Collection[str]  # the active ones, and those that have ended and keep a reservation
    needs: Mapping[str, TaskInfo]
    free: Size  # what no task has reserved

    @property
    def oldest(self) -> str:
        return next(iter(self.waiting))


class Admit(NamedTuple):
    task: str
    reason: str = ""


class Hold(NamedTuple):
    """The oldest task must wait. It is journalled once for each cause."""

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
        """Asked while a task waits, and again after each admission."""

    def regulate(self, view: View) -> Sequence[Pause | Resume]:
        """Asked before `pick`, whenever anything has happened."""
        return ()

    def take_reading(self, view: View, cpu_seconds: float, memory_bytes: int) -> None:  # noqa: B027
        """What a shared container had used by `view.now`."""
