"""Runs a Quota stream, which has a pod per task. The operator runs the clock and the queue.

The next tasks' pods are pre-warmed before their admission, and the first ones before the clock starts. The
later tasks' images are pulled before it too (pulls.py).
"""

import asyncio
import time
from collections.abc import Iterable
from contextlib import closing

from aos_operator.controller.kube.objects import Key
from aos_operator.controller.trial.context import Trial
from aos_operator.controller.trial.journal import TrialJournal
from aos_operator.controller.trial.policy_pod import PolicyPod
from aos_operator.controller.trial.pulls import PullDelays, StreamNodes
from aos_operator.controller.trial.quota_machine import acquire_machine
from aos_operator.controller.trial.task_pod import TaskPod
from aos_operator.controller.trial.validity import DelayMonitor
from aos_operator.protocol.policy_link import PolicyLink
from aos_operator.stream.events import Admitted, ClockStarted, Closed, Ended, Event, PodFinished, Vacated
from aos_operator.stream.hooks import POLICY_OUTPUT
from aos_operator.stream.policies import build_policy
from aos_operator.stream.policies.custom import Custom
from aos_operator.stream.queue import Queue
from aos_operator.stream.terms import SAMPLE_PERIOD, Sharing
from aos_operator.timing import Clock, first_of

# How soon the stream notices that a pod is starved of capacity.
_POLL_SECONDS = 1.0


class QuotaStream:
    def __init__(self, trial: Trial, journal: TrialJournal) -> None:
        self._trial = trial
        self._journal = journal
        self._record = journal.record
        header = self._record.header
        assert header.policy is not None
        policy = self._policy = build_policy(
            header.policy, header.machine.size, Sharing.QUOTA, header.time_limit
        )
        self._queue = Queue(policy, header.machine.size, header.time_limit)
        for event in journal.pop_history():
            self._queue.apply(event)
        self._delay_monitor = DelayMonitor(self._record)
        self._slots = trial.plan.sizes.max_tasks_at_once(header.workload, header.policy.name)
        self._extra_pods = trial.extra_pods
        self._nodes = StreamNodes(trial, journal)
        self._delays = PullDelays(header.time_limit, self._slots, is_last_try=trial.is_last_try(header))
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
        if not isinstance(self._policy, Custom):
            await self._run_stream(machine_class)
            return
        pod = PolicyPod(self._trial, self._journal)
        async with pod.running() as access:
            with closing(PolicyLink(access, self._policy, self._trial.plan.tasks.__getitem__)) as link:
                # After a restart, a stream that has closed needs no more decisions.
                if self._queue.close_reason:
                    await self._run_stream(machine_class)
                    return
                await link.open()
                await first_of(link.run(self._journal.changed.notify), self._run_stream(machine_class))
                await pod.keep({POLICY_OUTPUT: await link.finish()})

    async def _run_stream(self, machine_class: str) -> None:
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
                        min(self._seconds_to_poll(), self._queue.next_wake() - clock.now())
                    )
        finally:
            self._trial.services.starved_streams.discard(self)

    def _seconds_to_poll(self) -> float:
        is_asked = isinstance(self._policy, Custom) and self._queue.oldest_waiting() is not None
        return SAMPLE_PERIOD - self._now() % SAMPLE_PERIOD if is_asked else _POLL_SECONDS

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
        if isinstance(self._policy, Custom):
            self._delay_monitor.check_asking(decisions, now, has_waiting=bool(self._queue.oldest_waiting()))
        else:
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
