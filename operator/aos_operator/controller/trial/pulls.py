"""Keeps image pulls off a Quota stream's clock, and judges those that still fall on it.

The stream's nodes are those that got its first pods, which together fill its machine. Each pulls the images
of the later tasks before the clock starts, and the later pods prefer those nodes.
"""

import asyncio
import math
import re
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress

import structlog

from aos_operator.api.names import fingerprint
from aos_operator.api.units import parse_duration
from aos_operator.controller.conditions import Reason
from aos_operator.controller.kube.client import ApiError, Kube
from aos_operator.controller.kube.objects import PODS, Key, Object, is_being_deleted
from aos_operator.controller.manifests import child_metadata
from aos_operator.controller.pods import admission
from aos_operator.controller.trial import faults
from aos_operator.controller.trial.context import Trial
from aos_operator.controller.trial.faults import InfrastructureError
from aos_operator.controller.trial.journal import TrialJournal
from aos_operator.controller.trial.pod_start import START_TIMEOUT_SECONDS, events_of
from aos_operator.controller.trial.validity import tolerated_delay
from aos_operator.planning.sandboxes import agent_sandbox
from aos_operator.stream.events import LeftOut

MAX_NODES = 32
# For each node. More could fill its disk, and pre-warming pulls a later task's image while earlier ones run.
MAX_IMAGES, MAX_PULLED_BYTES = 64, 8 * 2**30
# A node cannot delete the images of a pod that exists, so each pod pulls only a few.
_IMAGES_PER_POD = 4
# The last try goes on until its slots have lost this share of the time limit.
_MAX_DELAY_SHARE_IN_LAST_TRY = 0.1
SLOW_PULL = "SlowPull"
ANY_NODE = ""
_POLL_SECONDS = 1.0
_PULL_TIME = re.compile(r"\((?:(\d+)h)?(?:(\d+)m)?([\d.]+)(m?)s including waiting\)")
_IMAGE_SIZE = re.compile(r"Image size: (\d+) bytes")

log = structlog.get_logger(__name__)


class StreamNodes:
    def __init__(self, trial: Trial, journal: TrialJournal) -> None:
        self._trial = trial
        self._journal = journal
        self._images = trial.pods.images
        self._pulls: list[asyncio.Task[None]] = []
        self._served: set[str] = set()  # the nodes whose pulls have been started
        self.preferred: tuple[str, ...] = ()

    def prefer(self, node: str) -> None:
        if node and node not in self.preferred and len(self.preferred) < MAX_NODES:
            self.preferred += (node,)

    @property
    def is_pulling(self) -> bool:
        return not all(it.done() for it in self._pulls)

    def pull_ahead(self, first_tasks: Mapping[str, str], group: asyncio.TaskGroup) -> None:
        """Starts the pulls that each node still needs. `first_tasks` gives the node of each task's pod.

        A stream of External arrivals may have no pod yet, and then the scheduler chooses one node.
        """
        tasks = self._journal.record.tasks
        for node in self.preferred or [ANY_NODE] * (not tasks):
            if node in self._served:
                continue
            self._served.add(node)
            own = [task for task, its_node in first_tasks.items() if its_node == node]
            has = self._images.on_node[node] | self._images_of(own).keys()
            in_order = (
                *sorted(tasks, key=lambda it: tasks[it].due),
                *self._trial.plan.trial_tasks(self._trial.spec),
            )
            later = [it for it in dict.fromkeys(in_order) if it not in first_tasks]
            if missing := [it for it in self._images_of(later) if it not in has][:MAX_IMAGES]:
                self._pulls.append(group.create_task(self._pull(node, missing, later[0])))

    def _images_of(self, tasks: Sequence[str]) -> dict[str, None]:
        plan = self._trial.plan
        images = (it.image for task in tasks for it in plan.tasks[task].service_environments.values())
        return dict.fromkeys(filter(None, (plan.agent.image, *images) if tasks else ()))

    async def _pull(self, node: str, images: list[str], task: str) -> None:
        """An image that cannot be pulled here is left to its task's own pod, which reports that."""
        subject = f"pull-{node}"
        message = f"pulling {len(images)} image(s) on {node or 'a node'} before the clock starts"
        self._journal.set_waiting(subject, Reason("Pulling", message))
        deadline, pulled_bytes = time.monotonic() + START_TIMEOUT_SECONDS, 0
        try:
            while images and pulled_bytes < MAX_PULLED_BYTES and time.monotonic() < deadline:
                batch, images = images[:_IMAGES_PER_POD], images[_IMAGES_PER_POD:]
                pod = await self._run_pod(node, batch, task, deadline)
                if pod and self._images.fall_back_to_tags(pod):
                    pod = await self._run_pod(node, batch, task, deadline)
                if not (pod and (node := pod["spec"].get("nodeName", ""))):
                    return
                self._note_pulled(pod, batch)
                with suppress(ApiError):
                    pulled_bytes += pulled_bytes_in(await events_of(self._trial.services.kube, pod))
        finally:
            self._journal.set_waiting(subject, None)
            self._journal.changed.notify()

    def _note_pulled(self, pod: Object, images: list[str]) -> None:
        self.prefer(node := pod["spec"]["nodeName"])
        self._served.add(node)
        statuses = pod.get("status", {}).get("containerStatuses", [])
        pulled = {it["name"] for it in statuses if it.get("imageID")}
        names = (it["name"] for it in pod["spec"]["containers"])
        self._images.on_node[node].update(
            it for it, name in zip(images, names, strict=False) if name in pulled
        )

    async def _run_pod(self, node: str, images: list[str], task: str, deadline: float) -> Object | None:
        """Returns the pod as it ended, or None if it was refused or lost."""
        trial, services = self._trial, self._trial.services
        references = [self._images.reference(it) for it in images]
        key = Key(
            trial.key.namespace, f"{self._journal.pod_prefix}-p{fingerprint(node, *references, length=6)}"
        )
        metadata = child_metadata(trial.object, key.name, trial.labels())
        sandbox = agent_sandbox(trial.plan, [task], 0)
        try:
            manifest = await trial.pods.pull_manifest(metadata, sandbox, references, node)
            services.caches.pods.put(await services.kube.ensure(PODS, manifest))
        except ApiError as error:
            if not (reason := admission.rejection_reason(error)):
                raise
            log.warning("images not pulled ahead", node=node, message=reason.message)
            return None
        pod = await self._await_pulls(key, deadline)
        await services.kube.delete(PODS, key)
        return pod

    async def _await_pulls(self, key: Key, deadline: float) -> Object | None:
        cache = self._trial.services.caches.pods
        limit, failing_since = (
            parse_duration(self._trial.services.settings.sandbox.pull_retry_limit),
            math.inf,
        )
        while (pod := cache.get(key)) and not is_being_deleted(pod):
            now = time.monotonic()
            if faults.failing_pull(pod):
                failing_since = min(failing_since, now)
            may_retry = now - failing_since < self._images.pull_limit(pod, limit)
            if now > deadline or not faults.is_pulling(pod, counts_retries=may_retry):
                return pod
            await cache.changes(key, _POLL_SECONDS)
        return None


async def pull_seconds(kube: Kube, pod: Object) -> float:
    """Returns how long the pod waited for its images. If its Events leave that open, it is infinite."""
    with suppress(ApiError):
        return pull_seconds_in(await events_of(kube, pod))
    return math.inf


def pull_seconds_in(events: Sequence[Object]) -> float:
    times = [found for it in events if (found := _PULL_TIME.search(it.get("message", "")))]
    pulls = sum(it.get("count") or 1 for it in events if it.get("reason") == "Pulling")
    if pulls > len(times):
        return math.inf
    parts = (it.groups(default="0") for it in times)
    return sum(3600 * int(h) + 60 * int(m) + float(s) / (1000 if milli else 1) for h, m, s, milli in parts)


def pulled_bytes_in(events: Sequence[Object]) -> int:
    return sum(int(found[1]) for it in events if (found := _IMAGE_SIZE.search(it.get("message", ""))))


class PullDelays:
    """Adds up the time for which a stream's admitted tasks waited for images."""

    def __init__(self, time_limit: float, slots: int, *, is_last_try: bool) -> None:
        self._time_limit = time_limit
        self._slots = slots
        self._is_last_try = is_last_try
        self._total = 0.0

    def add(self, task: str, seconds: float, at: float) -> LeftOut | None:
        """Raises if the try must be run again. The last try may go on, and the event excludes the task."""
        self._total += seconds
        if not seconds or max(seconds, self._total / self._slots) <= tolerated_delay(self._time_limit):
            return None
        message = (
            f"task {task!r} waited {seconds:.1f}s on the clock for its images,"
            f" and the stream's tasks {self._total:.1f}s in all"
        )
        is_too_late = self._total / self._slots > _MAX_DELAY_SHARE_IN_LAST_TRY * self._time_limit
        if is_too_late or not self._is_last_try:
            raise InfrastructureError(SLOW_PULL, message)
        return LeftOut(at=at, task=task, reason=SLOW_PULL, message=message)
