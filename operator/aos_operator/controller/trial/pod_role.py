"""What a pod's session needs to know about the part that the pod plays in its trial."""

from abc import ABC, abstractmethod
from collections.abc import Iterable

from aos_operator.planning.sandboxes import SandboxSpec
from aos_operator.protocol.messages import Begin, BeginGrading, Offer, Start
from aos_operator.stream.events import Event
from aos_operator.stream.record import TaskRecord

# How long a trial may wait for room while its clock is not running.
CAPACITY_LIMIT = 24 * 3600.0


class PodRole(ABC):
    @abstractmethod
    def sandbox(self) -> SandboxSpec:
        """The pod's container."""

    @abstractmethod
    def offer(self, task: TaskRecord) -> Offer:
        """The message for one of the pod's tasks."""

    @abstractmethod
    def tasks(self) -> Iterable[TaskRecord]:
        """The pod's tasks so far."""

    @abstractmethod
    def last_due(self) -> float | None:
        """Once it is known: the pod need wait for no task that is due later."""

    @abstractmethod
    def begin(self) -> Begin | BeginGrading:
        """Called at the moment of sending, since it may hold a clock's reading."""

    @abstractmethod
    def take(self, event: Event) -> None:
        """Puts one of the pod's events into the trial's journal."""

    async def start(self) -> Start | None:
        """For a pod that waits after its set-up: returns once its agent should start."""
        return None

    def is_needed(self) -> bool:
        """False while the trial can do without the pod, which may then wait for room without a limit."""
        return True

    def patience(self) -> float:
        """How long the cluster may take to find room for the pod once it is needed."""
        return CAPACITY_LIMIT
