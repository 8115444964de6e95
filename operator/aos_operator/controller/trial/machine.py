"""Takes a Quota machine: a ResourceQuota scoped to one PriorityClass from the chart's pool.

The quota has the class's name, so creating it is what takes the class, and two trials cannot both succeed.
"""

import asyncio
import time
from heapq import nlargest

from aos_operator.api.names import TRIAL_LABEL
from aos_operator.controller.conditions import Why
from aos_operator.controller.kube.objects import QUOTAS, Object, is_owned_by, key_of
from aos_operator.controller.manifests import quota_manifest
from aos_operator.controller.trial.context import Trial
from aos_operator.controller.trial.faults import InfrastructureError
from aos_operator.controller.trial.journal import TrialJournal
from aos_operator.controller.trial.pod_role import CAPACITY_LIMIT
from aos_operator.planning.sandboxes import agent_sandbox
from aos_operator.stream.terms import Size

COUNTING_LIMIT = 60.0
_POOL_POLL = 2.0
_COUNTING_POLL = 0.1


async def take_machine(trial: Trial, journal: TrialJournal) -> str:
    """Returns the PriorityClass that the trial's pods must name."""
    deadline = time.monotonic() + CAPACITY_LIMIT
    while isinstance(quota := await _find_or_create(trial), Why):
        if time.monotonic() > deadline:
            raise InfrastructureError(*quota)
        journal.hold("machine", quota)
        await asyncio.sleep(_POOL_POLL)
    journal.hold("machine", None)
    # After a restart the quota may hold this try's own pre-warmed pods.
    pods = trial.services.caches.pods.by_name(key_of(trial.run))
    if journal.record.clock_origin is None and not any(
        it.startswith(f"{journal.pod_prefix}-") for it in pods
    ):
        await _until_counted_empty(trial, quota)
    return key_of(quota).name


async def release_machine(trial: Trial) -> None:
    kube = trial.services.kube
    quotas = await kube.list_all(QUOTAS, trial.key.namespace, f"{TRIAL_LABEL}={trial.key.name}")
    for quota in quotas:
        await kube.delete(QUOTAS, key_of(quota))


async def _find_or_create(trial: Trial) -> Object | Why:
    kube, settings, plan = trial.services.kube, trial.services.settings, trial.plan
    quotas = await kube.list_all(QUOTAS, trial.key.namespace)
    if own := next((quota for quota in quotas if is_owned_by(quota, trial.object)), None):
        return own
    overhead = await trial.pods.overhead(agent_sandbox(plan, plan.trial_tasks(trial.spec)[:1], 0))
    if isinstance(overhead, Why):
        return overhead
    taken = {key_of(quota).name for quota in quotas}
    pods, extra = plan.max_pods(trial.spec, settings.max_sandboxes), trial.extra_pods
    sizes = [plan.sandbox_size(task) for task in plan.trial_tasks(trial.spec)]
    # Room for the largest pods that may be pre-warmed while the machine is full.
    size = plan.machine.size + Size(
        sum(nlargest(extra, (it.millicores for it in sizes))),
        sum(nlargest(extra, (it.memory_bytes for it in sizes))),
    )
    for name in settings.machine_class_names:
        if name not in taken:
            manifest = quota_manifest(
                trial.object, trial.labels(), name, size, pods, settings.proctor_share + overhead
            )
            if is_owned_by(quota := await kube.ensure(QUOTAS, manifest), trial.object):
                return quota
    return Why(
        "NoMachineClass",
        f"all {settings.machine_classes} machine classes are taken in this namespace; wait, or raise the"
        " chart's machineClasses",
    )


async def _until_counted_empty(trial: Trial, quota: Object) -> None:
    """Until then the API server would refuse the first pods."""
    deadline = time.monotonic() + COUNTING_LIMIT
    while time.monotonic() < deadline:
        await asyncio.sleep(_COUNTING_POLL)
        current = await trial.services.kube.get(QUOTAS, key_of(quota)) or {}
        if current.get("status", {}).get("used", {}).get("pods") == "0":
            return
    message = f"ResourceQuota {key_of(quota).name} did not show as empty within {COUNTING_LIMIT:g}s"
    raise InfrastructureError("QuotaNotReady", message)
