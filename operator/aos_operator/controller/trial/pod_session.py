"""One pod's life: make it, follow its proctor, judge its end, store its journal, delete it."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from msgspec.structs import replace

from aos_operator.api.units import parse_duration
from aos_operator.controller.conditions import Why
from aos_operator.controller.kube.client import ApiError, Kube
from aos_operator.controller.kube.objects import EVENTS, PODS, Key, Object, key_of, uid_of
from aos_operator.controller.manifests import child_metadata
from aos_operator.controller.pods import admission
from aos_operator.controller.trial import faults
from aos_operator.controller.trial.context import Trial
from aos_operator.controller.trial.faults import InfrastructureError, SandboxRuinedError
from aos_operator.controller.trial.journal import TrialJournal
from aos_operator.controller.trial.link import ProctorLink
from aos_operator.controller.trial.pod_role import PodRole
from aos_operator.protocol.credentials import PodCredentials
from aos_operator.stream.events import Closed, Event, Interrupted, PodFinished, SandboxLost
from aos_operator.stream.terms import CloseReason, Outcome
from aos_operator.stream.text import one_line
from aos_operator.timing import first_of


async def why_slow(kube: Kube, pod: Object) -> Why | None:
    with suppress(ApiError):
        events = await kube.list_all(
            EVENTS, key_of(pod).namespace, fields=f"involvedObject.uid={uid_of(pod)}"
        )
        # Events have only whole seconds, and their versions keep the order.
        latest = max(events, key=lambda it: int(it["metadata"]["resourceVersion"]), default=None)
        if latest and (latest.get("type") == "Warning" or latest.get("reason") == "Pulling"):
            return Why(latest["reason"], one_line(latest.get("message", "")))
    return None


# From a node being chosen to the sandbox running. Most of it is for pulling large images.
START_LIMIT = 30 * 60.0
# The kubelet reports a container's end within a few seconds.
_VERDICT_LIMIT = 30.0
_LOOK_AGAIN = 1.0
_MAX_CREATE_PAUSE = 3.0

# A pod that takes longer than this to start is asked why, and again after twice as long, up to a minute.
_USUAL_START = 8.0


class PodSession:
    def __init__(
        self,
        trial: Trial,
        journal: TrialJournal,
        name: str,
        role: PodRole,
        turn: Callable[[], Awaitable[None]] | None = None,
    ) -> None:
        """The pod is told nothing before `turn` has returned."""
        self._turn = turn
        self._trial = trial
        self._services = trial.services
        self._journal = journal
        self._role = role
        self._key = Key(trial.key.namespace, name)
        self._state = journal.record.pods[name]
        self._credentials = PodCredentials(trial.services.link_secret, *self._key)
        self._needed_since: float | None = None
        self.is_creating = False  # cancelling it now could leave a pod that nobody deletes
        self.is_placed = False
        self.lacks_room_since: float | None = None

    async def run(
        self, *, task: str | None = None, machine_class: str | None = None, is_last: bool = False
    ) -> None:
        """Only a trial's last pod can be kept, since any other would take room from those that follow."""
        try:
            if not self._state.cursor:
                await self._create(task, machine_class)
                await self._await_node()
            self.is_placed, self.lacks_room_since = True, None
            self._journal.changed.notify()
            if not (self._state.finished or self._state.lost):
                await first_of(self._follow(), self._guard())
            if isinstance(self._state.lost, Interrupted):
                raise InfrastructureError(self._state.lost.cause, self._state.lost.message)
            if self._state.lost and not self._state.finished:
                await self._judge(self._state.lost)
        except SandboxRuinedError as ruin:
            self._settle(ruin)
        finally:
            self._journal.hold(self._key.name, None)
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
        trial, began = self._trial, time.monotonic()
        metadata = child_metadata(trial.object, self._key.name, trial.labels(task))
        # One that was made before a restart would be refused by a quota that it fills itself.
        while not self._services.caches.pods.get(self._key):
            manifest = await trial.pods.manifest(metadata, self._role.sandbox(), machine_class)
            self.is_creating = True
            try:
                made = await self._services.kube.create(PODS, manifest)
            except ApiError as error:
                if not (why := admission.why_refused(error)):
                    raise
                if why.reason != admission.NO_ROOM_IN_QUOTA:
                    raise InfrastructureError(*why) from error
                # A stream's own quota is full only until the pods that it has deleted are gone.
                self._wait_for(why, is_shortage=f"exceeded quota: {machine_class}," not in why.message)
            else:
                # One that is there already was made before a restart, perhaps from other settings.
                self._services.caches.pods.put(made or await self._services.kube.get(PODS, self._key))
                if made and (why := admission.why_spoiled(manifest, made)):
                    raise InfrastructureError(*why)
                return
            finally:
                self.is_creating = False
            await asyncio.sleep(min(_MAX_CREATE_PAUSE, 0.05 + (time.monotonic() - began) / 4))

    async def _await_node(self) -> None:
        while True:
            pod = self._checked_pod()
            if pod["spec"].get("nodeName"):
                self._journal.hold(self._key.name, None)
                return
            self._wait_for(faults.why_unscheduled(pod))
            await self._pod_changes()

    def _wait_for(self, why: Why | None, *, is_shortage: bool = True) -> None:
        now, patience = time.monotonic(), self._role.patience()
        if why and is_shortage:
            self.lacks_room_since = self.lacks_room_since or now
        if not self._role.is_needed():
            self._needed_since = None
            self._journal.hold(self._key.name, None)
            return
        self._needed_since = self._needed_since or now
        if now - self._needed_since > patience:
            cause = why or self._journal.holds.get(self._key.name)
            message = f"the cluster did not place the pod within {patience:g}s"
            raise InfrastructureError(faults.NO_CAPACITY, f"{message}: {cause.message}" if cause else message)
        self._journal.hold(self._key.name, why)
        if why and is_shortage:
            self._trial.state.report_shortage()

    async def _follow(self) -> None:
        address = await self._await_start()
        if self._turn and not self._state.cursor:
            await self._turn()
        await ProctorLink(self._trial, self._journal, self._key.name, self._role, self._credentials).follow(
            address
        )

    async def _await_start(self) -> str:
        began, ask_after = time.monotonic(), _USUAL_START
        pull_limit, first_pull_error = (
            parse_duration(self._services.settings.sandbox.pull_retry_limit),
            math.inf,
        )
        while not (address := self._address()):
            waited, why = time.monotonic() - began, self._journal.holds.get(self._key.name)
            if waited > START_LIMIT:
                message = f"the sandbox did not start within {START_LIMIT:g}s"
                raise InfrastructureError("SlowStart", f"{message}: {why.message}" if why else message)
            if pull := faults.failing_pull(self._checked_pod()):
                first_pull_error = min(first_pull_error, waited)
                if waited - first_pull_error >= pull_limit:
                    raise InfrastructureError(*pull)
                self._journal.hold(self._key.name, pull)
                await self._pod_changes()
            elif waited > ask_after:
                ask_after += min(ask_after, 60)
                self._journal.hold(self._key.name, await why_slow(self._services.kube, self._checked_pod()))
            else:
                await self._pod_changes()
        self._journal.hold(self._key.name, None)
        return address

    def _address(self) -> str | None:
        pod = self._services.caches.pods.get(self._key)
        started = pod and (
            self._state.cursor or faults.sandbox_is_running(pod) or faults.sandbox_has_ended(pod)
        )
        return pod["status"].get("podIP") if pod and started else None

    async def _guard(self) -> None:
        while True:
            self._checked_pod()
            await self._pod_changes()

    async def _judge(self, loss: SandboxLost) -> None:
        """A pod that is being deleted loses its sandbox too, so the API server is asked, not the cache."""
        deadline = time.monotonic() + _VERDICT_LIMIT
        while True:
            pod = self._check(await self._services.kube.get(PODS, self._key))
            if not loss.exited or faults.sandbox_has_ended(pod) or time.monotonic() > deadline:
                raise faults.blame_for_loss(pod, loss, agent_has_run=self._state.agent_has_run)
            await self._pod_changes()

    def _settle(self, ruin: SandboxRuinedError) -> None:
        record, loss = self._journal.record, self._state.lost
        at = loss.at if loss else record.latest
        events: list[Event] = [] if record.closed else [Closed(at=at, reason=CloseReason.SANDBOX_LOST)]
        events += faults.forfeits(
            self._role.tasks(), ruin, at, grading=isinstance(loss, SandboxLost) and loss.grading
        )
        for event in [*events, PodFinished(at=at)]:
            self._role.take(replace(event, pod=self._key.name))

    def _checked_pod(self) -> Object:
        return self._check(self._services.caches.pods.get(self._key))

    def _check(self, pod: Object | None) -> Object:
        model, state = self._trial.plan.spec.model, self._state
        secret = model.key_secret_ref.name if model and model.key_secret_ref else ""
        return faults.check_pod(
            pod, linked=bool(state.cursor), agent_has_run=state.agent_has_run, model_secret=secret
        )

    async def _pod_changes(self) -> None:
        await self._services.caches.pods.changes(self._key, _LOOK_AGAIN)
