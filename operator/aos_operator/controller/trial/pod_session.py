"""Manages one pod's life: creates it, follows its proctor, assigns blame if it is lost, and deletes it.

A Pod machine is two pods, which count here as one.
"""

import itertools
import math
import time
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager, nullcontext

from msgspec.structs import replace

from aos_operator.controller.kube.objects import Key, is_being_deleted
from aos_operator.controller.trial import faults
from aos_operator.controller.trial.context import Trial
from aos_operator.controller.trial.faults import InfrastructureError, SandboxDestroyedError
from aos_operator.controller.trial.journal import TrialJournal
from aos_operator.controller.trial.link import ProctorLink
from aos_operator.controller.trial.pod_role import PodRole
from aos_operator.controller.trial.pod_start import PodStart
from aos_operator.controller.trial.pod_status import PodStatus
from aos_operator.controller.trial.pristine import add_pristine_container
from aos_operator.stream.events import Closed, Event, Interrupted, PodFinished, PristineRequested, SandboxLost
from aos_operator.stream.terms import MANAGER, CloseReason, Outcome
from aos_operator.timing import first_of

# The kubelet reports a container's end within a few seconds.
_EXIT_STATUS_TIMEOUT_SECONDS = 30.0
_PRISTINE_TIMEOUT_SECONDS = 300.0


class PodSession:
    def __init__(
        self,
        trial: Trial,
        journal: TrialJournal,
        name: str,
        role: PodRole,
        await_turn: Callable[[], Awaitable[None]] | None = None,
    ) -> None:
        """If `await_turn` is given, the pod is created at once, and gets its tasks after that returns."""
        self._await_turn = await_turn
        self._trial = trial
        self._services = trial.services
        self._journal = journal
        self._role = role
        self._key = Key(trial.key.namespace, name)
        self._pod_record = journal.record.pods[name]
        self._sandbox = role.sandbox()
        self._status = PodStatus(
            trial, self._key, self._pod_record, has_machine_pod=self._sandbox.pod_limits is not None
        )
        self._checked_losses = 0
        self._link: ProctorLink | None = None
        self.start = PodStart(trial, journal, role, self._sandbox, self._status)
        self.is_scheduled = False

    async def run(
        self, *, task: str | None = None, machine_class: str | None = None, is_last: bool = False
    ) -> None:
        """Runs the pod to its end, or resumes following it after a restart.

        spec.keepSandbox applies only if `is_last`, since any earlier pod would take capacity from those that
        follow.
        """
        try:
            if not self._pod_record.cursor:
                await self.start.place(task, machine_class)
            self.is_scheduled, self.start.lacks_capacity_since = True, None
            self._journal.changed.notify()
            if not (self._pod_record.finished or self._pod_record.lost):
                with self._counted_as_placed():
                    await first_of(self._follow(), self._watch_pod(), self._add_pristine_containers())
            # A pod is deleted only after this check, so after a restart one that is gone has passed it.
            if (pod := self._services.caches.pods.get(self._key)) and not is_being_deleted(pod):
                await self._check_partial_losses()
            if isinstance(self._pod_record.lost, Interrupted):
                raise InfrastructureError(self._pod_record.lost.cause, self._pod_record.lost.message)
            if self._pod_record.lost and not self._pod_record.finished:
                raise await self._find_blame(self._pod_record.lost)
        except SandboxDestroyedError as destruction:
            self._record_forfeits(destruction)
        except InfrastructureError as fault:
            raise self.start.remedied(fault, is_linked=bool(self._pod_record.cursor)) from None
        finally:
            self._journal.set_waiting(self._key.name, None)
        await self._journal.commit()
        if not (is_last and self._is_worth_keeping()):
            await self._status.delete()

    @property
    def silent_seconds(self) -> float:
        """How long the proctor has not been heard from, unless it has said its last. Infinite if never."""
        if self._pod_record.finished or self._pod_record.lost:
            return 0.0
        return self._link.silent_seconds if self._link else math.inf

    def _is_worth_keeping(self) -> bool:
        tasks = list(self._role.tasks())
        has_failure = all(it.grade for it in tasks) and any(
            it.reward != 1 for it in tasks if it.outcome is not Outcome.CANCELLED
        )
        return bool(self._trial.plan.spec.keep_sandbox) and has_failure

    def _counted_as_placed(self) -> AbstractContextManager[None]:
        return self._services.pairing.placed() if self._status.has_machine_pod else nullcontext()

    async def _follow(self) -> None:
        address = await self.start.await_address(is_linked=bool(self._pod_record.cursor))
        if self._await_turn and not self._pod_record.cursor:
            await self._await_turn()
        self._link = ProctorLink(self._trial, self._journal, self._role, self._status)
        await self._link.follow(address)

    async def _watch_pod(self) -> None:
        """Raises as soon as the pod's status shows that it has failed."""
        while True:
            self._status.sandbox_pod()
            await self._check_partial_losses()
            await self._status.await_change()

    async def _check_partial_losses(self) -> None:
        """Raises unless an agent caused each loss of a container that the proctor has carried on without."""
        while self._checked_losses < len(losses := self._pod_record.partial_losses):
            if isinstance(fault := await self._find_blame(losses[self._checked_losses]), InfrastructureError):
                raise fault
            self._checked_losses += 1

    async def _add_pristine_containers(self) -> None:
        """Adds each container that the proctor asks for. Never returns."""
        for number in itertools.count():
            while len(self._pod_record.pristine_requests) <= number:
                await self._journal.changed.wait()
            request = self._pod_record.pristine_requests[number]
            if request.loss and isinstance(
                fault := await self._find_blame(request.loss), InfrastructureError
            ):
                raise fault
            pod = await self._status.current_sandbox_pod()
            await add_pristine_container(self._services.kube, pod, request, self._journal.record)
            await self._watch_pristine_start(request)

    async def _watch_pristine_start(self, request: PristineRequested) -> None:
        """Returns when the container runs and the proctor has gone on. Raises if that will not happen."""
        started_at, running_at = time.monotonic(), time.monotonic()
        while True:
            pod, now = self._status.sandbox_pod(), time.monotonic()
            has_started = faults.check_pristine_container(pod, request.container)
            if has_started and self._pod_record.cursor > request.seq:
                return
            running_at = running_at if faults.sandbox_has_ended(pod, request.container) else now
            # A proctor that had been connected would have reported the container's end.
            if now - running_at > _EXIT_STATUS_TIMEOUT_SECONDS:
                raise InfrastructureError(
                    faults.SANDBOX_KILLED, f"{request.container} ended before it was used"
                )
            if not has_started and now - started_at > _PRISTINE_TIMEOUT_SECONDS:
                message = f"{request.container} did not start within {_PRISTINE_TIMEOUT_SECONDS:g}s"
                raise InfrastructureError("SlowStart", message)
            await self._status.await_change()

    async def _find_blame(self, loss: SandboxLost) -> InfrastructureError | SandboxDestroyedError:
        """Returns the error that says who caused the sandbox's loss."""
        deadline = time.monotonic() + _EXIT_STATUS_TIMEOUT_SECONDS
        while True:
            pod = await self._status.current_sandbox_pod()
            if (
                not loss.exited
                or faults.sandbox_has_ended(pod, loss.container)
                or time.monotonic() > deadline
            ):
                has_run, is_gvisor = self._pod_record.agent_has_run, self._pod_record.is_gvisor
                return faults.blame_for_loss(pod, loss, agent_has_run=has_run, is_gvisor=is_gvisor)
            await self._status.await_change()

    def _record_forfeits(self, destruction: SandboxDestroyedError) -> None:
        record, loss = self._journal.record, self._pod_record.lost
        at = loss.at if loss else record.latest
        events: list[Event] = [] if record.closed else [Closed(at=at, reason=CloseReason.SANDBOX_LOST)]
        # The artifacts of these tasks are safe in the store, and wait for a grader's pod.
        plan, tasks = self._trial.plan, list(self._role.tasks())
        safe = {
            it.id
            for it in tasks
            if plan.tasks[it.id].is_graded_separately and it.grading_started is None
            if it.ended is not None and len(it.artifacts) == len(plan.tasks[it.id].steps)
        }
        tasks = [it for it in tasks if it.id not in safe]
        culprit = (
            tasks[0].id
            if len(record.tasks) == len(tasks) == 1
            else self._sandbox.task_of(destruction.container)
        )
        if self._status.has_machine_pod and destruction.outcome is Outcome.OUT_OF_DISK and culprit != MANAGER:
            events += faults.eviction_results(tasks, culprit, destruction, at)
        elif isinstance(destruction, faults.PodOutOfMemoryError):
            events += faults.pod_kill_results(tasks, destruction, at)
        else:
            events += faults.forfeits(
                tasks, destruction, at, grading=isinstance(loss, SandboxLost) and loss.grading
            )
        for event in [*events, PodFinished(at=at)]:
            self._role.add_event(replace(event, pod=self._key.name))
