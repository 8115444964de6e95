"""The interface through which `PodSession` learns what its pod is for.

There are three roles: a whole trial (SinglePodTrial), one task of a Quota stream (TaskPod), and a grader.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable

from aos_operator.controller.kube.objects import Object
from aos_operator.planning.sandboxes import SandboxSpec
from aos_operator.protocol.messages import Begin, BeginGrading, Offer, Start
from aos_operator.stream.events import Event
from aos_operator.stream.task_record import TaskRecord

# How long a trial may wait for capacity while its clock is not running.
MAX_CAPACITY_WAIT_SECONDS = 24 * 3600.0


class PodNeed:
    """What `PodStart` must know of a pod's purpose. By default, the trial waits for it off the clock."""

    async def note_running(self, pod: Object, *, had_images: bool) -> None:
        """Called when the pod has started. `had_images` is whether its node was known to have them."""
        return

    def is_needed(self) -> bool:
        """Whether the trial is waiting for this pod. If not, the pod may wait for capacity indefinitely."""
        return True

    def scheduling_timeout(self) -> float:
        """Returns how long the cluster may take to schedule the pod once it is needed."""
        return MAX_CAPACITY_WAIT_SECONDS


class PodRole(PodNeed, ABC):
    @abstractmethod
    def sandbox(self) -> SandboxSpec:
        """Returns the spec of the pod's containers."""

    @abstractmethod
    def offer(self, task: TaskRecord) -> Offer:
        """Returns the message that gives one of the pod's tasks to its proctor."""

    @abstractmethod
    def tasks(self) -> Iterable[TaskRecord]:
        """Returns the pod's tasks that are known so far."""

    @abstractmethod
    def last_due(self) -> float | None:
        """Returns the latest release time that the pod must wait for, or None if it is not yet known."""

    @abstractmethod
    def begin(self) -> Begin | BeginGrading:
        """Returns the message that starts set-up. It is built as it is sent, since it may hold the time."""

    @abstractmethod
    def add_event(self, event: Event) -> None:
        """Adds one of the pod's events to the trial's journal."""

    def announcements(self) -> Iterable[Offer]:
        """Returns the tasks that may arrive later, and whose containers must be set up beforehand."""
        return ()

    async def start(self) -> Start | None:
        """For a pod that waits after set-up, returns the message that starts its agent, once that is due."""
        return None
