"""Acquires and releases a Quota stream's machine.

The machine is a ResourceQuota scoped to one PriorityClass from the chart's pool. The quota has the class's
name, so creating it is what acquires the class, and two trials cannot both succeed.
"""

import asyncio
import time
from heapq import nlargest

from aos_operator.api.names import TRIAL_LABEL
from aos_operator.controller.conditions import Reason
from aos_operator.controller.kube.objects import QUOTAS, Object, is_owned_by, key_of
from aos_operator.controller.manifests import quota_manifest
from aos_operator.controller.trial.context import Trial
from aos_operator.controller.trial.faults import InfrastructureError
from aos_operator.controller.trial.journal import TrialJournal
from aos_operator.controller.trial.pod_role import MAX_CAPACITY_WAIT_SECONDS
from aos_operator.stream.terms import Size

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
    pods, extra = plan.sizes.max_pods(trial.spec, settings.max_sandboxes), trial.extra_pods
    sizes = [plan.sizes.reservation(task) for task in plan.trial_tasks(trial.spec)]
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
