"""The pod in which a Custom policy's code runs for one try of a stream, and who is to blame if it is lost.

It has a network of its own, so that neither an agent nor the policy can reach what the other can. It outlives
a restart of the operator, and so do the policy's variables.
"""

import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from functools import partial

from aos_operator.controller.kube.objects import PODS, Key, Object, is_being_deleted
from aos_operator.controller.manifests import child_metadata
from aos_operator.controller.trial import faults
from aos_operator.controller.trial.context import Trial
from aos_operator.controller.trial.faults import InfrastructureError
from aos_operator.controller.trial.journal import TrialJournal
from aos_operator.controller.trial.pod_role import MAX_CAPACITY_WAIT_SECONDS, PodNeed
from aos_operator.controller.trial.pod_start import PodStart
from aos_operator.controller.trial.pod_status import PodStatus
from aos_operator.planning.sandboxes import POLICY_CONTAINER, policy_sandbox
from aos_operator.protocol import policy_runner
from aos_operator.protocol.credentials import PodCredentials
from aos_operator.protocol.messages import PolicyAccess
from aos_operator.protocol.policy import PolicyFailedError
from aos_operator.protocol.policy_link import PolicyLostError
from aos_operator.stream.events import OutputKept
from aos_operator.stream.record import PodRecord
from aos_operator.stream.terms import Cause
from aos_operator.timing import unwrap_group

# The kubelet reports a container's end within a few seconds.
_EXIT_STATUS_TIMEOUT_SECONDS = 10.0


class PolicyPod:
    def __init__(self, trial: Trial, journal: TrialJournal) -> None:
        self._trial = trial
        self._journal = journal
        self._program = trial.plan.program(trial.spec)
        self._key = Key(trial.key.namespace, f"{trial.key.name}-policy-{journal.retry}")
        self._token = PodCredentials(trial.services.link_secret, *self._key).supervisor_token
        sandbox = policy_sandbox(trial.plan, trial.spec)
        # It is placed first, and the stream's other pods may then wait for capacity.
        self._sandbox = sandbox._replace(lifetime=sandbox.lifetime + MAX_CAPACITY_WAIT_SECONDS)
        self._status = PodStatus(trial, self._key, PodRecord(), has_machine_pod=False)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[PolicyAccess]:
        """Starts or finds the pod. In the block, the policy's errors become those that abort a try.

        The pod is deleted after the block, or else with the other pods of the aborted try.
        """
        try:
            host = await self._start() if self._journal.record.clock_origin is None else self._find()
            yield PolicyAccess(host, policy_runner.PORT, self._token, self._program)
        except Exception as error:
            match fault := unwrap_group(error):
                case PolicyFailedError():
                    await self.keep(fault.outputs)
                    raise InfrastructureError(Cause.POLICY_FAILED, fault.summary) from None
                case PolicyLostError() | InfrastructureError(reason=Cause.POLICY_LOST):
                    raise await self._find_blame(str(fault)) from None
            raise
        await self._journal.commit()
        await self._status.delete()

    async def keep(self, outputs: Mapping[str, bytes]) -> None:
        """Stores what the policy printed, by source."""
        for source, content in outputs.items():
            if content:
                event = OutputKept(at=self._journal.record.latest, task="", source=source, size=len(content))
                await self._trial.services.store.put(self._journal.key_of(event), content)
                self._journal.add(event)

    def _find(self) -> str:
        """After a restart, returns the pod's address. A new pod would lack the policy's variables."""
        pod = self._trial.services.caches.pods.get(self._key)
        return str(pod["status"].get("podIP", "")) if pod else ""

    async def _start(self) -> str:
        trial = self._trial
        if trial.key.name not in trial.state.decisions.working:
            trial.state.report_prewarm_dropped(trial.key.name)
            await trial.state.await_turn(trial.key.name)
        metadata = child_metadata(trial.object, self._key.name, trial.labels())
        manifest = partial(trial.pods.policy_manifest, metadata, self._sandbox, self._token)
        start = PodStart(trial, self._journal, PodNeed(), self._sandbox, self._status)
        try:
            await start.place_pod(self._key, manifest)
            host = await start.await_address(is_linked=False)
        except InfrastructureError as fault:
            remedied = start.remedied(fault, is_linked=False)
            if remedied is fault and faults.is_image_unusable(fault) and self._sandbox.images:
                raise self._failed(f"its image cannot be used: {fault}") from None
            raise remedied from None
        finally:
            self._journal.set_waiting(self._key.name, None)
        if fault_of_policy := self._fault_of_policy(self._status.sandbox_pod()):
            raise fault_of_policy
        return host

    async def _find_blame(self, message: str) -> InfrastructureError:
        deadline, kube = time.monotonic() + _EXIT_STATUS_TIMEOUT_SECONDS, self._trial.services.kube
        while (pod := await kube.get(PODS, self._key)) and not is_being_deleted(pod):
            if fault := self._fault_of_policy(pod):
                return fault
            if faults.sandbox_has_ended(pod, POLICY_CONTAINER) or time.monotonic() > deadline:
                break
            await self._status.await_change()
        return InfrastructureError(Cause.POLICY_LOST, message)

    def _fault_of_policy(self, pod: Object) -> InfrastructureError | None:
        error = faults.policy_error(pod, has_own_image=bool(self._sandbox.images))
        return self._failed(error) if error else None

    def _failed(self, error: str) -> InfrastructureError:
        return InfrastructureError(Cause.POLICY_FAILED, f"policy {self._program.name} failed: {error}")
