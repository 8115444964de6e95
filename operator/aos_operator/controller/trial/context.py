"""`Trial`: a trial's identity and dependencies, which every part of its driver is given."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from aos_operator.api.names import fingerprint
from aos_operator.api.trial import TrialSpec, TrialStatus
from aos_operator.controller.kube.objects import TRIALS, Key, Object, key_of, uid_of
from aos_operator.controller.manifests import labels_for
from aos_operator.controller.metrics.totals import RunTotals
from aos_operator.controller.pods.factory import PodFactory
from aos_operator.controller.services import Services
from aos_operator.controller.trial.faults import FATAL_BEFORE_FIRST_SUCCESS
from aos_operator.controller.trial.run_state import RunState
from aos_operator.planning import assignment
from aos_operator.planning.plan import RunPlan, tier_of
from aos_operator.protocol.messages import Begin, Offer
from aos_operator.store.layout import RunKeys
from aos_operator.store.runs import StoredRun
from aos_operator.stream import journal
from aos_operator.stream.design import prompt_digest
from aos_operator.stream.events import Earlier, Event, Opened, Scheduled, Sealed
from aos_operator.stream.task_record import TaskRecord
from aos_operator.stream.terms import ZERO_SIZE, Cause, Setting


@dataclass(frozen=True)
class Trial:
    services: Services
    plan: RunPlan
    suite_digest: str
    store_keys: RunKeys
    run: Object  # the BenchmarkRun
    object: Object  # the BenchmarkTrial, as it was when the driver started
    spec: TrialSpec
    state: RunState
    pods: PodFactory
    totals: RunTotals
    regrades: StoredRun | None  # the run of grading.outputsFrom
    reuses: Sequence[StoredRun]  # earlier runs from which this trial's result may be copied
    # Held for each status write, since a write may outlive the try or the driver that began it.
    status_lock: asyncio.Lock = field(default_factory=asyncio.Lock)

    has_arrivals = True  # its tasks are shown as TaskArrivals

    @cached_property
    def key(self) -> Key:
        return key_of(self.object)

    @property
    def is_quota_stream(self) -> bool:
        return self.plan.sizes.is_quota_stream(self.spec)

    @property
    def extra_pods(self) -> int:
        """How many pre-warmed pods a Quota stream may have beyond its machine."""
        return self.plan.sizes.max_prewarmed_pods(self.spec, self.services.settings.max_sandboxes)

    @property
    def has_external_arrivals(self) -> bool:
        """Whether this is a stream whose tasks come from TaskArrivals that users create."""
        return self.spec.setting is Setting.STREAM and self.plan.has_external_arrivals and not self.regrades

    def status(self) -> TrialStatus:
        return TrialStatus.model_validate(
            (self.services.caches.trials.get(self.key) or self.object).get("status", {})
        )

    async def write_status(self, patch: Object) -> None:
        self.services.caches.trials.put(await self.services.kube.patch_status(TRIALS, self.key, patch))

    def is_fatal(self, reason: str) -> bool:
        """Whether a fault shows that the spec is wrong, because that step has never worked in this run."""
        if reason == Cause.POLICY_FAILED:
            return True
        if reason == Cause.MODEL_REFUSED:
            return not self.state.model_has_answered
        # The agent's set-up may fail in one task's image and work in the others.
        if reason == Cause.AGENT_UNUSABLE and self.plan.has_several_images:
            return False
        return reason in FATAL_BEFORE_FIRST_SUCCESS and not self.state.setup_has_worked

    def is_last_try(self, header: Opened) -> bool:
        return header.earlier.faults >= self.plan.spec.retries

    def labels(self, task: str | None = None) -> dict[str, str]:
        return labels_for(self.key.name, self.spec, task)

    def scheduled(self, task: str, due: float, *, at: float = 0, arrival: str = "") -> Scheduled:
        reserves = self.plan.sizes.reservation(task) if self.is_quota_stream else ZERO_SIZE
        return Scheduled(at=at, task=task, due=due, reserves=reserves, arrival=arrival)

    def offer(self, task: TaskRecord) -> Offer:
        return assignment.build_offer(self.plan, task.id, self.spec.attempt, task.due)

    def begin(self, task: str, retry: int) -> Begin:
        if self.plan.is_replay:
            salt = fingerprint(uid_of(self.object), retry)
            return assignment.build_replay_begin(self.plan, self.spec, retry, salt)
        probe_model = not self.state.setup_has_worked
        return assignment.build_begin(self.plan, self.spec, task, probe_model=probe_model, retry=retry)

    def opening_events(self, retry: int, earlier: Earlier) -> list[Event]:
        """Returns the first events of a new try: its header and, unless External, its tasks' schedule."""
        prompt = assignment.policy_prompt(self.plan, self.spec.policy)
        header = Opened(
            at=0,
            format=journal.FORMAT,
            run=self.spec.run,
            trial=self.key.name,
            setting=self.spec.setting,
            attempt=self.spec.attempt,
            retry=retry,
            model=self.plan.spec.model.label if self.plan.spec.model else "",
            prompt_digest=prompt_digest(prompt) if prompt else "",
            earlier=earlier,
            agent=self.plan.spec.agent.kind.value,
            suite_digest=self.suite_digest,
            machine=self.plan.machine,
            time_limit=self.plan.time_limit(self.spec),
            workload=self.spec.workload or "",
            tier=tier_of(self.plan.workloads[self.spec.workload]) if self.spec.workload else "",
            policy=self.plan.policies.get(self.spec.policy or ""),
        )
        if self.has_external_arrivals:
            return [header]
        releases = self.plan.releases(self.spec)
        seal = Sealed(at=0, last_due=max(release.due for release in releases))
        return [header, *(self.scheduled(release.task, release.due) for release in releases), seal]
