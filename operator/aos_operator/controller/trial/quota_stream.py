"""Runs a Quota stream, which has a pod per task. The operator runs the clock and the queue.

The next tasks' pods are pre-warmed before their admission, and the first ones before the clock starts. The
later tasks' images are pulled before it too (pulls.py).

The machine is a ResourceQuota scoped to one PriorityClass from the chart's pool. The quota has the class's
name, so creating it is what acquires the class, and two trials cannot both succeed.
"""

import asyncio
import time
from collections.abc import Iterable
from heapq import nlargest

from aos_operator.api.names import TRIAL_LABEL
from aos_operator.controller.conditions import Reason
from aos_operator.controller.kube.objects import QUOTAS, Key, Object, is_owned_by, key_of
from aos_operator.controller.manifests import quota_manifest
from aos_operator.controller.trial.context import Trial
from aos_operator.controller.trial.faults import InfrastructureError
from aos_operator.controller.trial.journal import TrialJournal
from aos_operator.controller.trial.pod_role import MAX_CAPACITY_WAIT_SECONDS
from aos_operator.controller.trial.pulls import PullDelays, StreamNodes
from aos_operator.controller.trial.task_pod import TaskPod
from aos_operator.controller.trial.validity import DelayMonitor
from aos_operator.stream.events import Admitted, ClockStarted, Closed, Ended, Event, PodFinished, Vacated
from aos_operator.stream.policies import build_policy
from aos_operator.stream.queue import Queue
from aos_operator.stream.terms import Sharing, Size
from aos_operator.timing import Clock

_QUOTA_STATUS_TIMEOUT_SECONDS = 60.0
_POOL_POLL_SECONDS = 2.0
_QUOTA_STATUS_POLL_SECONDS = 0.1


async def acquire_machine(trial: Trial, journal: TrialJournal) -> str:
    """Creates or finds the trial's ResourceQuota, and returns the PriorityClass that its pods must name."""
    deadline = time.monotonic() + MAX_CAPACITY_WAIT_SECONDS
    while isinstance(quota := await _find_or_create_quota(trial), Reason):
        if time.monotonic() > deadline:
            raise InfrastructureError(*quota)
        journal.set_waiting("machine", quota)
        await asyncio.sleep(_POOL_POLL_SECONDS)
    journal.set_waiting("machine", None)
    # After a restart the quota may hold this try's own pre-warmed pods.
    pods = trial.services.caches.pods.by_name(key_of(trial.run))
    if journal.record.clock_origin is None and not any(
        it.startswith(f"{journal.pod_prefix}-") for it in pods
    ):
        await _await_empty_quota(trial, quota)
    return key_of(quota).name


async def release_machine(trial: Trial) -> None:
    kube = trial.services.kube
    quotas = await kube.list_all(QUOTAS, trial.key.namespace, f"{TRIAL_LABEL}={trial.key.name}")
    for quota in quotas:
        await kube.delete(QUOTAS, key_of(quota))


async def _find_or_create_quota(trial: Trial) -> Object | Reason:
    """Returns the trial's quota, or the reason why it must wait for one."""
    kube, settings, plan = trial.services.kube, trial.services.settings, trial.plan
    quotas = await kube.list_all(QUOTAS, trial.key.namespace)
    if own := next((quota for quota in quotas if is_owned_by(quota, trial.object)), None):
        return own
    overhead = await trial.pods.overhead()
    if isinstance(overhead, Reason):
        return overhead
    taken = {key_of(quota).name for quota in quotas}
    pods, extra = plan.max_pods(trial.spec, settings.max_sandboxes), trial.extra_pods
    sizes = [plan.reservation(task) for task in plan.trial_tasks(trial.spec)]
    # Add capacity for the largest pods that may be pre-warmed while the machine is full.
    size = plan.machine.size + Size(
        sum(nlargest(extra, (it.millicores for it in sizes))),
        sum(nlargest(extra, (it.memory_bytes for it in sizes))),
    )
    for name in settings.machine_class_names:
        if name not in taken:
            manifest = quota_manifest(
                trial.object, trial.labels(), name, size, pods, settings.proctor_share() + overhead
            )
            if is_owned_by(quota := await kube.ensure(QUOTAS, manifest), trial.object):
                return quota
    return Reason(
        "NoMachineClass",
        f"all {settings.machine_classes} machine classes are taken in this namespace; wait, or raise the"
        " chart's machineClasses",
    )


async def _await_empty_quota(trial: Trial, quota: Object) -> None:
    """Waits until the quota's status shows no pods. Until then the API server would reject new ones."""
    deadline = time.monotonic() + _QUOTA_STATUS_TIMEOUT_SECONDS
    while time.monotonic() < deadline:
        await asyncio.sleep(_QUOTA_STATUS_POLL_SECONDS)
        current = await trial.services.kube.get(QUOTAS, key_of(quota)) or {}
        if current.get("status", {}).get("used", {}).get("pods") == "0":
            return
    message = (
        f"ResourceQuota {key_of(quota).name} did not show as empty within {_QUOTA_STATUS_TIMEOUT_SECONDS:g}s"
    )
    raise InfrastructureError("QuotaNotReady", message)


# How soon the stream notices that a pod is starved of capacity.
_POLL_SECONDS = 1.0


class QuotaStream:
    def __init__(self, trial: Trial, journal: TrialJournal) -> None:
        self._trial = trial
        self._journal = journal
        self._record = journal.record
        header = self._record.header
        assert header.policy is not None
        policy = build_policy(header.policy, header.machine.size, Sharing.QUOTA, header.time_limit)
        self._queue = Queue(policy, header.machine.size, header.time_limit)
        for event in journal.pop_history():
            self._queue.apply(event)
        self._delay_monitor = DelayMonitor(self._record)
        self._slots = trial.plan.max_tasks_at_once(header.workload, header.policy.name)
        self._extra_pods = trial.extra_pods
        self._nodes = StreamNodes(trial, journal)
        is_last_try = header.earlier.faults >= trial.plan.spec.retries
        self._delays = PullDelays(header.time_limit, self._slots, is_last_try=is_last_try)
        self._pods: dict[str, TaskPod] = {}
        self._clock: Clock | None = None

    def add_event(self, event: Event) -> None:
        """Applies an event from a pod or an arrival to the queue, and journals it."""
        if isinstance(event, Closed):
            for decision in self._queue.close(event.at, event.reason):
                self._journal.add(decision)
            return
        self._queue.apply(event)
        self._journal.add(event)
        # A waiting task that is excluded no longer blocks those behind it.
        frees_slot = isinstance(event, Ended) and self._record.tasks[event.task].released is not None
        if frees_slot or isinstance(event, PodFinished | Vacated):
            self._delay_monitor.capacity_freed(event.at)

    async def run(self) -> None:
        machine_class = await acquire_machine(self._trial, self._journal)
        try:
            async with asyncio.TaskGroup() as group:

                def launch(tasks: Iterable[str]) -> None:
                    for task in tasks:
                        self._pods[task] = TaskPod(
                            self._trial,
                            self._journal,
                            task,
                            self._now,
                            self.add_event,
                            self._nodes,
                            self._delays,
                        )
                        group.create_task(self._run_pod(task, machine_class))

                while self._record.clock_origin is None:
                    is_warm = self._is_warm()
                    launch(self._update_pods())
                    if is_warm or all(it.node for it in self._pods.values()):
                        self._nodes.pull_ahead({task: it.node for task, it in self._pods.items()}, group)
                    if is_warm and not self._nodes.is_pulling:
                        break
                    await self._journal.changed.wait(_POLL_SECONDS)
                clock = self._clock = self._start_clock()
                launch(self._tasks_with_pods())
                while True:
                    launch(task for task in self._advance(clock.now()) if task not in self._pods)
                    launch(self._update_pods())
                    if self._queue.close_reason:
                        break
                    await self._journal.changed.wait(
                        min(_POLL_SECONDS, self._queue.next_wake() - clock.now())
                    )
        finally:
            self._trial.services.starved_streams.discard(self)

    def _tasks_with_pods(self) -> list[str]:
        """After a restart, returns the admitted tasks that still have a reservation, or a pod to delete."""
        pods, namespace = self._trial.services.caches.pods, self._trial.key.namespace
        admitted = (it for it in self._record.tasks.values() if it.admitted is not None)
        return [it.id for it in admitted if not it.vacated or pods.get(Key(namespace, it.pod))]

    def _now(self) -> float:
        return self._clock.now() if self._clock else 0.0

    def _to_prewarm(self) -> list[str]:
        tasks = self._queue.to_prewarm(self._slots, self._extra_pods)
        if self._trial.services.starved_streams:
            # Before its clock starts, a stream still waits for its first pod.
            return [] if self._clock else tasks[:1]
        return tasks

    def _is_warm(self) -> bool:
        """Whether the first tasks' pods are set up, as far as the cluster has capacity for them."""
        for index, task in enumerate(self._to_prewarm()):
            pod = self._pods.get(task)
            if pod is None or not pod.is_prepared:
                return index > 0 and pod is not None and pod.is_starved
        return True

    def _update_pods(self) -> list[str]:
        """Tells each pod whether it is wanted, and returns the task, if any, to pre-warm next."""
        starved = self._trial.services.starved_streams
        if any(pod.is_starved and pod.is_admitted for pod in self._pods.values()):
            starved.add(self)
        else:
            starved.discard(self)
        wanted = dict.fromkeys(self._to_prewarm())
        first = None if self._clock else next(iter(wanted), None)
        for task, pod in self._pods.items():
            self._nodes.prefer(pod.node)
            pod.update(is_prewarmed=task in wanted, delays_clock=task == first)
        # Create one at a time, so that on a full cluster no pod takes the capacity that an earlier task
        # needs.
        if any(not pod.is_scheduled for pod in self._pods.values()):
            return []
        return [task for task in wanted if task not in self._pods][:1]

    def _advance(self, now: float) -> list[str]:
        """Advances the queue to `now`, and returns the tasks that it admitted."""
        decisions = self._queue.advance(now)
        for event in decisions:
            self._journal.add(event)
        admitted = [event.task for event in decisions if isinstance(event, Admitted)]
        self._delay_monitor.check_admissions([self._record.tasks[task] for task in admitted], now)
        return admitted

    def _start_clock(self) -> Clock:
        if self._record.clock_origin is None:
            clock = Clock()
            self.add_event(ClockStarted(at=0, unix_time=clock.unix_origin))
            return clock
        clock = Clock(self._record.clock_at(time.time()))
        self._delay_monitor.check_resumption(clock.now())
        return clock

    async def _run_pod(self, task: str, machine_class: str) -> None:
        await self._pods[task].run(machine_class)
        del self._pods[task]
        self._journal.changed.notify()
