"""Builds a run's pod manifests, and dry-runs them on the API server before the first trial."""

import asyncio
from collections.abc import Sequence
from typing import NamedTuple

from aos_operator.api import names
from aos_operator.api.model import GROUP
from aos_operator.controller.conditions import ConditionState, Reason
from aos_operator.controller.kube.client import ApiError
from aos_operator.controller.kube.objects import PODS, Key, Object, key_of, uid_of
from aos_operator.controller.manifests import child_metadata
from aos_operator.controller.network.manager import NetworkPolicyManager
from aos_operator.controller.pods import admission
from aos_operator.controller.pods.admission import find_mutations
from aos_operator.controller.pods.containers import policy_container
from aos_operator.controller.pods.images import RunImages
from aos_operator.controller.pods.manifest import (
    machine_pod_key,
    machine_pod_manifest,
    pod_manifest,
    policy_pod_manifest,
    pull_pod_manifest,
)
from aos_operator.controller.services import Services
from aos_operator.planning.plan import RunPlan
from aos_operator.planning.sandboxes import POLICY_CONTAINER, SandboxSpec, distinct_sandboxes
from aos_operator.protocol.credentials import PodCredentials
from aos_operator.protocol.pod_layout import LOOPBACK
from aos_operator.stream.terms import ZERO_SIZE, Sharing, Size
from aos_operator.stream.text import one_line
from aos_operator.timing import map_concurrently

_DRY_RUNS_AT_ONCE = 8
_IMAGE_VOLUME, _AFFINITY = "image volume", "affinity"


class _DryRun(NamedTuple):
    rejection: Reason | None
    changes: tuple[str, ...] = ()
    overhead: Size = ZERO_SIZE


class PodFactory:
    def __init__(self, services: Services, run: Object, plan: RunPlan, images: RunImages) -> None:
        self._services = services
        self._run = run
        self._plan = plan
        self._overhead: Size | None = None
        self._accepted: dict[str, bool] = {}  # whether the cluster takes each optional feature of a pod
        self._probing = asyncio.Lock()
        self.images = images
        self.network = NetworkPolicyManager(services, run, plan.spec)

    async def fitted(self, sandbox: SandboxSpec) -> SandboxSpec:
        """Returns the sandbox with the run's pinned images, and only the features that the cluster takes."""
        nodes, config = sandbox.preferred_nodes, self._plan.image_configs.get(sandbox.bundle or "")
        plain = self.images.pinned(sandbox)._replace(preferred_nodes=())
        mounts = bool(config and config.is_mountable) and await self._accepts(
            _IMAGE_VOLUME, plain._replace(mounts_bundle=True)
        )
        prefers = bool(nodes) and await self._accepts(_AFFINITY, plain._replace(preferred_nodes=nodes))
        return plain._replace(mounts_bundle=mounts, preferred_nodes=nodes if prefers else ())

    def stop_mounting(self) -> None:
        """The API server takes an image volume whether or not the nodes' runtime can mount one."""
        self._accepted[_IMAGE_VOLUME] = False

    async def _accepts(self, feature: str, sandbox: SandboxSpec) -> bool:
        """Dry-runs the first pod that has the feature. A full quota leaves the question for the next."""
        async with self._probing:
            if feature not in self._accepted:
                rejection = (await self._dry_run_fitted(sandbox)).rejection
                if rejection and rejection.code == admission.QUOTA_FULL:
                    return False
                self._accepted[feature] = rejection is None
        return self._accepted[feature]

    async def pull_manifest(
        self, metadata: Object, sandbox: SandboxSpec, images: Sequence[str], node: str
    ) -> Object:
        network = await self.network.pod_network(sandbox.egress)
        settings = self._services.settings
        return pull_pod_manifest(metadata, self._plan.spec, sandbox, settings, network, images, node)

    async def policy_manifest(self, metadata: Object, sandbox: SandboxSpec, token: str) -> Object:
        """Only the operator, which asks a Quota stream's policy, reconnects after a restart."""
        settings, is_quota = self._services.settings, self._plan.machine.sharing is Sharing.QUOTA
        image = self.images.pinned(sandbox).images.get(POLICY_CONTAINER)
        container = policy_container(settings, image, token, once=not is_quota)
        network = await self.network.policy_network(is_asked_by_operator=is_quota)
        return policy_pod_manifest(metadata, self._plan.spec, sandbox, settings, network, container)

    async def manifest(self, metadata: Object, sandbox: SandboxSpec, machine_class: str | None) -> Object:
        """`sandbox` must be fitted, as for `machine_manifest`."""
        link = PodCredentials(self._services.link_secret, metadata["namespace"], metadata["name"])
        return pod_manifest(
            metadata,
            self._plan.spec,
            sandbox,
            self._services.settings,
            link.proctor_environment(),
            await self.network.pod_network(sandbox.egress),
            machine_class,
        )

    async def machine_manifest(self, proctor: Object, sandbox: SandboxSpec) -> Object:
        """Returns the second pod of a Pod machine. The proctor's pod owns it, and so takes it along."""
        labels = {name: it for name, it in proctor["metadata"]["labels"].items() if name.startswith(GROUP)}
        metadata = child_metadata(proctor, machine_pod_key(proctor).name, labels)
        # Blocking the owner's deletion would need a permission on pods' finalizers.
        metadata["ownerReferences"][0]["blockOwnerDeletion"] = False
        return await self._machine_manifest(metadata, sandbox, key_of(proctor), proctor["status"]["podIP"])

    async def _machine_manifest(
        self, metadata: Object, sandbox: SandboxSpec, proctor: Key, host: str
    ) -> Object:
        token = PodCredentials(self._services.link_secret, *proctor).supervisor_token
        network = await self.network.pod_network(sandbox.egress, is_machine=True)
        return machine_pod_manifest(
            metadata, self._plan.spec, sandbox, self._services.settings, token, network, host
        )

    async def dry_run_all(self) -> ConditionState:
        """Dry-runs each distinct pod of the run, and returns the PodsAccepted condition.

        It is unknown if a full quota prevented the answer.
        """
        shapes = distinct_sandboxes(self._plan)
        results = await map_concurrently(shapes, self._dry_run, _DRY_RUNS_AT_ONCE)
        rejections = [it.rejection for it in results if it.rejection]
        if not any(it.code == admission.QUOTA_FULL for it in rejections):
            self._overhead = admission.largest(ZERO_SIZE, *(it.overhead for it in results))
        if final := next((it for it in rejections if it.code != admission.QUOTA_FULL), None):
            return ConditionState(False, final)
        if rejections:
            return ConditionState(None, rejections[0])
        if changes := dict.fromkeys(change for it in results for change in it.changes):
            return ConditionState(True, Reason("AcceptedWithChanges", one_line("; ".join(changes), 1000)))
        return ConditionState(
            True, Reason("Accepted", f"{len(shapes)} shape(s) of pod passed a dry run unchanged")
        )

    async def overhead(self) -> Size | Reason:
        """Returns the most that admission adds to a pod's requests, or why that is not yet known."""
        if self._overhead is not None:
            return self._overhead
        accepted = await self.dry_run_all()
        return self._overhead or accepted.reason

    async def _dry_run(self, sandbox: SandboxSpec) -> _DryRun:
        return await self._dry_run_fitted(await self.fitted(sandbox))

    async def _dry_run_fitted(self, sandbox: SandboxSpec) -> _DryRun:
        run = key_of(self._run).name
        name = f"{names.sanitize_name(run, 40)}-{names.fingerprint(uid_of(self._run))}"
        labels = {names.RUN_LABEL: run, names.TRIAL_LABEL: name}
        metadata = child_metadata(self._run, name, labels)
        first = await self._dry_run_pod(await self.manifest(metadata, sandbox, None), sandbox)
        if first.rejection or sandbox.pod_limits is None:
            return first
        machine = await self._machine_manifest(metadata, sandbox, Key(metadata["namespace"], name), LOOPBACK)
        second = await self._dry_run_pod(machine, sandbox)
        return second._replace(changes=first.changes + second.changes)

    async def _dry_run_pod(self, requested: Object, sandbox: SandboxSpec) -> _DryRun:
        try:
            admitted = await self._services.kube.dry_run(PODS, requested)
        except ApiError as error:
            if not (rejection := admission.rejection_reason(error)):
                raise
            return _DryRun(rejection)
        return _DryRun(
            admission.invalidating_change(requested, admitted, sandbox),
            tuple(it.description for it in find_mutations(requested, admitted, sandbox)),
            admission.added_requests(requested, admitted),
        )
