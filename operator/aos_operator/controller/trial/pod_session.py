"""Manages one pod's life: creates it, follows its proctor, assigns blame if it is lost, and deletes it."""

import asyncio
import itertools
import math
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from msgspec.structs import replace

from aos_operator.api.units import parse_duration
from aos_operator.controller.conditions import Reason
from aos_operator.controller.kube.client import ApiError, Kube
from aos_operator.controller.kube.objects import EVENTS, PODS, Key, Object, key_of, uid_of
from aos_operator.controller.manifests import child_metadata
from aos_operator.controller.pods import admission
from aos_operator.controller.trial import faults
from aos_operator.controller.trial.context import Trial
from aos_operator.controller.trial.faults import InfrastructureError, SandboxDestroyedError
from aos_operator.controller.trial.journal import TrialJournal
from aos_operator.controller.trial.link import ProctorLink
from aos_operator.controller.trial.pod_role import PodRole
from aos_operator.controller.trial.pristine import add_pristine_container
from aos_operator.protocol.credentials import PodCredentials
from aos_operator.stream.events import Closed, Event, Interrupted, PodFinished, PristineRequested, SandboxLost
from aos_operator.stream.terms import CloseReason, Outcome
from aos_operator.stream.text import one_line
from aos_operator.timing import first_of


async def slow_start_reason(kube: Kube, pod: Object) -> Reason | None:
    """Returns why a pod has not started, if its latest Kubernetes Event says."""
    with suppress(ApiError):
        events = await kube.list_all(
            EVENTS, key_of(pod).namespace, fields=f"involvedObject.uid={uid_of(pod)}"
        )
        # Event timestamps have only whole seconds, so order them by resourceVersion.
        latest = max(events, key=lambda it: int(it["metadata"]["resourceVersion"]), default=None)
        if latest and (latest.get("type") == "Warning" or latest.get("reason") == "Pulling"):
            return Reason(latest["reason"], one_line(latest.get("message", "")))
    return None


# The time allowed from scheduling until the sandbox runs. Most of it is for pulling large images.
START_TIMEOUT_SECONDS = 30 * 60.0
# The kubelet reports a container's end within a few seconds.
_EXIT_STATUS_TIMEOUT_SECONDS = 30.0
_PRISTINE_TIMEOUT_SECONDS = 300.0
_POLL_SECONDS = 1.0
_MAX_CREATE_DELAY_SECONDS = 3.0

# A pod's Events are read once it has taken this long to start, and then at doubling intervals up to a minute.
_SLOW_START_SECONDS = 8.0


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
        self._credentials = PodCredentials(trial.services.link_secret, *self._key)
        self._needed_since: float | None = None
        self.is_creating = False  # cancelling it now could leave a pod that nobody deletes
        self.is_scheduled = False
        self.lacks_capacity_since: float | None = None

    async def run(
        self, *, task: str | None = None, machine_class: str | None = None, is_last: bool = False
    ) -> None:
        """Runs the pod to its end, or resumes following it after a restart.

        spec.keepSandbox applies only if `is_last`, since any earlier pod would take capacity from those that
        follow.
        """
        try:
            if not self._pod_record.cursor:
                await self._create(task, machine_class)
                await self._await_node()
            self.is_scheduled, self.lacks_capacity_since = True, None
            self._journal.changed.notify()
            if not (self._pod_record.finished or self._pod_record.lost):
                await first_of(self._follow(), self._watch_pod(), self._add_pristine_containers())
            if isinstance(self._pod_record.lost, Interrupted):
                raise InfrastructureError(self._pod_record.lost.cause, self._pod_record.lost.message)
            if self._pod_record.lost and not self._pod_record.finished:
                raise await self._find_blame(self._pod_record.lost)
        except SandboxDestroyedError as destruction:
            self._record_forfeits(destruction)
        finally:
            self._journal.set_waiting(self._key.name, None)
        await self._journal.commit()
        if not (is_last and self._is_worth_keeping()):
            await self._services.kube.delete(PODS, self._key)

    def _is_worth_keeping(self) -> bool:
        tasks = list(self._role.tasks())
        has_failure = all(it.grade for it in tasks) and any(
            it.reward != 1 for it in tasks if it.outcome is not Outcome.CANCELLED
        )
        return bool(self._trial.plan.spec.keep_sandbox) and has_failure

    async def _create(self, task: str | None, machine_class: str | None) -> None:
        trial, started_at = self._trial, time.monotonic()
        metadata = child_metadata(trial.object, self._key.name, trial.labels(task))
        # Skip a pod from before a restart: creating it again would be rejected by the quota that it fills.
        while not self._services.caches.pods.get(self._key):
            manifest = await trial.pods.manifest(metadata, self._role.sandbox(), machine_class)
            self.is_creating = True
            try:
                created = await self._services.kube.create(PODS, manifest)
            except ApiError as error:
                if not (reason := admission.rejection_reason(error)):
                    raise
                if reason.code != admission.QUOTA_FULL:
                    raise InfrastructureError(*reason) from error
                # A stream's own quota is full only until the pods that it has deleted are gone.
                self._note_waiting(
                    reason, is_shortage=f"exceeded quota: {machine_class}," not in reason.message
                )
            else:
                # A pod that already exists is from before a restart, perhaps with other settings, so it is
                # not compared.
                self._services.caches.pods.put(created or await self._services.kube.get(PODS, self._key))
                if created and (reason := admission.invalidating_change(manifest, created)):
                    raise InfrastructureError(*reason)
                return
            finally:
                self.is_creating = False
            await asyncio.sleep(min(_MAX_CREATE_DELAY_SECONDS, 0.05 + (time.monotonic() - started_at) / 4))

    async def _await_node(self) -> None:
        while True:
            pod = self._checked_pod()
            if pod["spec"].get("nodeName"):
                self._journal.set_waiting(self._key.name, None)
                return
            self._note_waiting(faults.unscheduled_reason(pod))
            await self._await_pod_change()

    def _note_waiting(self, reason: Reason | None, *, is_shortage: bool = True) -> None:
        """Shows why the pod is not scheduled, and raises once a pod that is needed has waited too long."""
        now, timeout = time.monotonic(), self._role.scheduling_timeout()
        if reason and is_shortage:
            self.lacks_capacity_since = self.lacks_capacity_since or now
        if not self._role.is_needed():
            self._needed_since = None
            self._journal.set_waiting(self._key.name, None)
            return
        self._needed_since = self._needed_since or now
        if now - self._needed_since > timeout:
            cause = reason or self._journal.wait_reasons.get(self._key.name)
            message = f"the cluster did not place the pod within {timeout:g}s"
            raise InfrastructureError(faults.NO_CAPACITY, f"{message}: {cause.message}" if cause else message)
        self._journal.set_waiting(self._key.name, reason)
        if reason and is_shortage:
            self._trial.state.report_shortage()

    async def _follow(self) -> None:
        address = await self._await_start()
        if self._await_turn and not self._pod_record.cursor:
            await self._await_turn()
        await ProctorLink(self._trial, self._journal, self._key.name, self._role, self._credentials).follow(
            address
        )

    async def _await_start(self) -> str:
        """Waits until the sandbox is running, and returns the pod's IP address."""
        started_at, next_check_at = time.monotonic(), _SLOW_START_SECONDS
        pull_limit, first_pull_error = (
            parse_duration(self._services.settings.sandbox.pull_retry_limit),
            math.inf,
        )
        while not (address := self._address()):
            waited, reason = time.monotonic() - started_at, self._journal.wait_reasons.get(self._key.name)
            if waited > START_TIMEOUT_SECONDS:
                message = f"the sandbox did not start within {START_TIMEOUT_SECONDS:g}s"
                raise InfrastructureError("SlowStart", f"{message}: {reason.message}" if reason else message)
            if pull := faults.failing_pull(self._checked_pod()):
                first_pull_error = min(first_pull_error, waited)
                if waited - first_pull_error >= pull_limit:
                    raise InfrastructureError(*pull)
                self._journal.set_waiting(self._key.name, pull)
                await self._await_pod_change()
            elif waited > next_check_at:
                next_check_at += min(next_check_at, 60)
                self._journal.set_waiting(
                    self._key.name, await slow_start_reason(self._services.kube, self._checked_pod())
                )
            else:
                await self._await_pod_change()
        self._journal.set_waiting(self._key.name, None)
        return address

    def _address(self) -> str | None:
        pod = self._services.caches.pods.get(self._key)
        started = pod and (
            self._pod_record.cursor or faults.sandbox_is_running(pod) or faults.sandbox_has_ended(pod)
        )
        return pod["status"].get("podIP") if pod and started else None

    async def _watch_pod(self) -> None:
        """Raises as soon as the pod's status shows that it has failed."""
        while True:
            self._checked_pod()
            await self._await_pod_change()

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
            pod = self._check(await self._services.kube.get(PODS, self._key))
            await add_pristine_container(self._services.kube, pod, request, self._journal.record)
            await self._watch_pristine_start(request)

    async def _watch_pristine_start(self, request: PristineRequested) -> None:
        """Returns when the container runs and the proctor has gone on. Raises if that will not happen."""
        started_at, running_at = time.monotonic(), time.monotonic()
        while True:
            pod, now = self._checked_pod(), time.monotonic()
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
            await self._await_pod_change()

    async def _find_blame(self, loss: SandboxLost) -> InfrastructureError | SandboxDestroyedError:
        """Returns the error that says who caused the sandbox's loss.

        It asks the API server and not the cache, which may not yet show that the pod is being deleted.
        """
        deadline = time.monotonic() + _EXIT_STATUS_TIMEOUT_SECONDS
        while True:
            pod = self._check(await self._services.kube.get(PODS, self._key))
            if (
                not loss.exited
                or faults.sandbox_has_ended(pod, loss.container)
                or time.monotonic() > deadline
            ):
                return faults.blame_for_loss(pod, loss, agent_has_run=self._pod_record.agent_has_run)
            await self._await_pod_change()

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
        events += faults.forfeits(
            [it for it in tasks if it.id not in safe],
            destruction,
            at,
            grading=isinstance(loss, SandboxLost) and loss.grading,
        )
        for event in [*events, PodFinished(at=at)]:
            self._role.add_event(replace(event, pod=self._key.name))

    def _checked_pod(self) -> Object:
        return self._check(self._services.caches.pods.get(self._key))

    def _check(self, pod: Object | None) -> Object:
        model, state = self._trial.plan.spec.model, self._pod_record
        secret = model.key_secret_ref.name if model and model.key_secret_ref else ""
        return faults.check_pod(
            pod, linked=bool(state.cursor), agent_has_run=state.agent_has_run, model_secret=secret
        )

    async def _await_pod_change(self) -> None:
        await self._services.caches.pods.changes(self._key, _POLL_SECONDS)
