"""Creates the pods of a PodSession or a PolicyPod, and waits until they are placed and started."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

from aos_operator.api.units import parse_duration
from aos_operator.controller.conditions import Reason
from aos_operator.controller.kube.client import ApiError, Kube
from aos_operator.controller.kube.objects import EVENTS, PODS, Key, Object, key_of, uid_of
from aos_operator.controller.manifests import child_metadata
from aos_operator.controller.pods import admission
from aos_operator.controller.pods.images import IMAGE_CHANGED, mounted_bundle
from aos_operator.controller.trial import faults
from aos_operator.controller.trial.context import Trial
from aos_operator.controller.trial.faults import InfrastructureError
from aos_operator.controller.trial.journal import TrialJournal
from aos_operator.controller.trial.pod_role import PodNeed
from aos_operator.controller.trial.pod_status import PodStatus
from aos_operator.planning.sandboxes import BUNDLE, SandboxSpec
from aos_operator.stream.terms import Cause
from aos_operator.stream.text import one_line

# The time allowed from scheduling until the sandbox runs. Most of it is for pulling large images.
START_TIMEOUT_SECONDS = 30 * 60.0
_MAX_CREATE_DELAY_SECONDS = 3.0
# A pod's Events are read once it has taken this long to start, and then at doubling intervals up to a minute.
_SLOW_START_SECONDS = 8.0


class _MustYieldError(Exception):
    pass


async def events_of(kube: Kube, pod: Object) -> list[Object]:
    return await kube.list_all(EVENTS, key_of(pod).namespace, fields=f"involvedObject.uid={uid_of(pod)}")


async def slow_start_reason(kube: Kube, pod: Object) -> Reason | None:
    """Returns why a pod has not started, if its latest Kubernetes Event says."""
    with suppress(ApiError):
        events = await events_of(kube, pod)
        # Event timestamps have only whole seconds, so order them by resourceVersion.
        latest = max(events, key=lambda it: int(it["metadata"]["resourceVersion"]), default=None)
        if latest and (latest.get("type") == "Warning" or latest.get("reason") == "Pulling"):
            return Reason(latest["reason"], one_line(latest.get("message", "")))
    return None


class PodStart:
    def __init__(
        self, trial: Trial, journal: TrialJournal, role: PodNeed, sandbox: SandboxSpec, status: PodStatus
    ) -> None:
        self._trial = trial
        self._services = trial.services
        self._journal = journal
        self._role = role
        self._sandbox = sandbox
        self._status = status
        self._key = status.key
        self._needed_since: float | None = None
        self._task: str | None = None
        self._asked_to_mount = False
        self.is_creating = False  # cancelling it now could leave a pod that nobody deletes
        self.lacks_capacity_since: float | None = None

    async def place(self, task: str | None, machine_class: str | None) -> None:
        """Returns when every pod has a node."""
        factory, status = self._trial.pods, self._status
        metadata = child_metadata(self._trial.object, self._key.name, self._trial.labels(task))
        sandbox = await factory.fitted(self._sandbox)
        self._task, self._asked_to_mount = task, sandbox.mounts_bundle
        manifest = partial(factory.manifest, metadata, sandbox, machine_class)
        if not status.has_machine_pod:
            await self.place_pod(self._key, manifest, machine_class)
            return
        while True:
            async with self._services.pairing.turn(self, has_yielded=self.lacks_capacity_since is not None):
                try:
                    await self.place_pod(self._key, manifest)
                    proctor = await self._await_running(self._key)
                    await self.place_pod(
                        status.sandbox_key, partial(factory.machine_manifest, proctor, sandbox)
                    )
                    return
                except _MustYieldError:
                    await status.delete()

    async def await_address(self, *, is_linked: bool) -> str:
        """Waits until the sandbox is running, and returns the proctor's IP address."""
        if not is_linked:
            pod, images = await self._await_running(self._status.sandbox_key), self._trial.pods.images
            had_images = images.on_node[pod["spec"]["nodeName"]].issuperset(self._sandbox.images.values())
            if change := await images.check(pod, self._sandbox):
                raise InfrastructureError(*change)
            await self._role.note_running(pod, had_images=had_images)
        while not (address := self._status.pod(self._key)["status"].get("podIP")):
            await self._status.await_change(self._key)
        return str(address)

    def remedied(self, fault: InfrastructureError, *, is_linked: bool) -> InfrastructureError:
        """Returns the fault, or one that uses no retry if the next pod can ask for its images otherwise."""
        factory, pod = self._trial.pods, self._services.caches.pods.get(self._status.sandbox_key)
        has_mounted = self._asked_to_mount or (pod and mounted_bundle(pod))
        if pod and fault.reason in faults.PULL_ERRORS and factory.images.fall_back_to_tags(pod):
            remedy = "its image cannot be pulled by digest, so the next pod asks for the tag"
        elif has_mounted and faults.may_be_from_mounting(fault.reason, is_linked=is_linked):
            factory.stop_mounting()
            remedy = "its node may be unable to mount the agent's image, so the next pod copies it"
        elif fault.reason == Cause.POD_REPLACED:
            remedy, fault = "its image is not the run's", InfrastructureError(IMAGE_CHANGED, str(fault))
        else:
            return fault
        if not factory.images.use_free_replacement(self._trial.key.name, self._task):
            return fault
        return InfrastructureError(Cause.POD_REPLACED, f"{remedy}: {fault}")

    async def place_pod(
        self, key: Key, manifest: Callable[[], Awaitable[Object]], machine_class: str | None = None
    ) -> None:
        await self._create(key, manifest, machine_class)
        while not (pod := self._status.pod(key))["spec"].get("nodeName"):
            self._note_waiting(faults.unscheduled_reason(pod))
            await self._status.await_change(key)
        self._journal.set_waiting(self._key.name, None)

    async def _create(
        self, key: Key, make_manifest: Callable[[], Awaitable[Object]], machine_class: str | None
    ) -> None:
        started_at = time.monotonic()
        # Skip a pod from before a restart: creating it again would be rejected by the quota that it fills.
        while not self._services.caches.pods.get(key):
            manifest = await make_manifest()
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
                self._services.caches.pods.put(created or await self._services.kube.get(PODS, key))
                if created and (reason := admission.invalidating_change(manifest, created, self._sandbox)):
                    raise InfrastructureError(*reason)
                return
            finally:
                self.is_creating = False
            await asyncio.sleep(min(_MAX_CREATE_DELAY_SECONDS, 0.05 + (time.monotonic() - started_at) / 4))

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
            if self._services.pairing.must_yield(self):
                raise _MustYieldError

    async def _await_running(self, key: Key) -> Object:
        """Returns the pod once it has an address, and none of its containers is still to start."""
        started_at, next_check_at, first_pull_error = time.monotonic(), _SLOW_START_SECONDS, math.inf
        pull_limit = parse_duration(self._services.settings.sandbox.pull_retry_limit)
        while not faults.has_started(pod := self._status.pod(key)):
            waited, reason = time.monotonic() - started_at, self._journal.wait_reasons.get(self._key.name)
            if waited > START_TIMEOUT_SECONDS:
                message = f"the sandbox did not start within {START_TIMEOUT_SECONDS:g}s"
                raise InfrastructureError("SlowStart", f"{message}: {reason.message}" if reason else message)
            if pull := faults.failing_pull(pod):
                first_pull_error = min(first_pull_error, waited)
                if waited - first_pull_error >= self._trial.pods.images.pull_limit(pod, pull_limit):
                    raise InfrastructureError(*pull)
                self._journal.set_waiting(self._key.name, pull)
                await self._status.await_change(key)
            elif waited > next_check_at:
                next_check_at += min(next_check_at, 60)
                reason = await slow_start_reason(self._services.kube, pod)
                # A kubelet without the feature gate ImageVolume waits for ever for such a volume.
                if (
                    reason
                    and reason.code == "FailedMount"
                    and mounted_bundle(pod)
                    and BUNDLE in reason.message
                ):
                    raise InfrastructureError(Cause.BUNDLE_NOT_MOUNTED, reason.message)
                self._journal.set_waiting(self._key.name, reason)
            else:
                await self._status.await_change(key)
        self._journal.set_waiting(self._key.name, None)
        return pod
