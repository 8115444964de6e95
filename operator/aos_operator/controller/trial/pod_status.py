"""Finds and checks the pods of one PodSession: the proctor's, and on a Pod machine the tasks' too."""

from aos_operator.controller.kube.objects import PODS, Key, Object, key_of
from aos_operator.controller.pods.manifest import machine_pod_key
from aos_operator.controller.trial import faults
from aos_operator.controller.trial.context import Trial
from aos_operator.stream.record import PodRecord

_POLL_SECONDS = 1.0


class PodStatus:
    """Each method that returns a pod raises instead if it has failed for good."""

    def __init__(self, trial: Trial, key: Key, record: PodRecord, *, has_machine_pod: bool) -> None:
        self._kube = trial.services.kube
        self._cache = trial.services.caches.pods
        self._record = record
        model = trial.plan.spec.model
        self._model_secret = model.key_secret_ref.name if model and model.key_secret_ref else ""
        self.key = key
        self.has_machine_pod = has_machine_pod

    @property
    def sandbox_key(self) -> Key:
        """The pod that has the tasks' containers, or the proctor's if that is gone."""
        proctor = self._cache.get(self.key)
        return machine_pod_key(proctor) if proctor and self.has_machine_pod else self.key

    def pod(self, key: Key) -> Object:
        if key != self.key:
            self.pod(self.key)
        return self._check(self._cache.get(key))

    def sandbox_pod(self) -> Object:
        return self.pod(self.sandbox_key)

    async def current_sandbox_pod(self) -> Object:
        """Asks the API server, since the cache may not yet show that a pod is being deleted."""
        proctor = self._check(await self._kube.get(PODS, self.key))
        if not self.has_machine_pod:
            return proctor
        return self._check(await self._kube.get(PODS, machine_pod_key(proctor)))

    async def await_change(self, key: Key | None = None) -> None:
        await self._cache.changes(key or self.sandbox_key, _POLL_SECONDS)

    async def delete(self) -> None:
        """Deletes the pods and forgets them, since their name may be used again before the watch catches up.

        A machine's pod would follow its proctor's in any case, but later.
        """
        proctor = self._cache.get(self.key)
        await self._kube.delete(PODS, self.key)
        if proctor:
            self._cache.remove(proctor)
        if proctor and self.has_machine_pod:
            await self._kube.delete(PODS, machine_pod_key(proctor))

    def _check(self, pod: Object | None) -> Object:
        # No agent runs in a pod that has only a proctor.
        has_agent = not (self.has_machine_pod and pod and key_of(pod) == self.key)
        linked, agent_has_run = bool(self._record.cursor), has_agent and self._record.agent_has_run
        return faults.check_pod(
            pod,
            linked=linked,
            agent_has_run=agent_has_run,
            model_secret=self._model_secret,
            is_gvisor=self._record.is_gvisor,
        )
