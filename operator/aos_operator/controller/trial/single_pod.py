"""Runs a trial in one pod: an isolated task, or a stream on a Container or Pod machine.

The proctor runs the clock and the queue.
"""

import asyncio
import time
from collections.abc import Callable, Coroutine, Iterable
from functools import partial

from msgspec.structs import replace

from aos_operator.controller.kube.objects import PODS, Key
from aos_operator.controller.trial.context import Trial
from aos_operator.controller.trial.faults import InfrastructureError
from aos_operator.controller.trial.journal import TrialJournal
from aos_operator.controller.trial.pod_role import PodRole
from aos_operator.controller.trial.pod_session import PodSession
from aos_operator.controller.trial.policy_pod import PolicyPod
from aos_operator.planning.assignment import build_offer
from aos_operator.planning.sandboxes import SandboxSpec, trial_sandbox
from aos_operator.protocol.messages import Begin, Offer, PolicyAccess
from aos_operator.stream.events import Event
from aos_operator.stream.task_record import TaskRecord
from aos_operator.stream.terms import Sharing
from aos_operator.timing import first_of, unwrap_group

# A pre-warmed pod is deleted after this long, since a trial whose turn has come may need its capacity.
MAX_PREWARM_SECONDS = 30.0


class _PrewarmEndedError(Exception):
    pass


class SinglePodTrial(PodRole):
    def __init__(self, trial: Trial, journal: TrialJournal) -> None:
        self._trial = trial
        self._journal = journal
        self._record = journal.record
        self._policy_access: PolicyAccess | None = None
        journal.pop_history()

    async def run(self) -> None:
        if not self._trial.plan.custom_policy(self._trial.spec):
            await self._run_pod()
            return
        async with PolicyPod(self._trial, self._journal).running() as self._policy_access:
            await self._run_pod()

    async def _run_pod(self) -> None:
        trial, name = self._trial, self._journal.pod_prefix
        await_my_turn = partial(trial.state.await_turn, trial.key.name)
        session = PodSession(trial, self._journal, name, self, await_my_turn)
        run = partial(session.run, is_last=True)
        if trial.key.name not in trial.state.decisions.working:
            if trial.key.name in trial.state.decisions.prewarmed and await self._run_prewarmed(run):
                return
            trial.state.report_prewarm_dropped(trial.key.name)
            await self._remove_pod(Key(trial.key.namespace, name))
            await await_my_turn()
        await run()

    async def _run_prewarmed(self, run: Callable[[], Coroutine[None, None, None]]) -> bool:
        """Starts the pod before the trial's turn, and runs the trial in it.

        Returns False if the pod was given up or lost before the turn came, which costs the trial no retry.
        """
        try:
            await first_of(run(), self._watch_prewarm())
        except Exception as error:
            has_had_turn = self._trial.key.name in self._trial.state.decisions.working
            cause = unwrap_group(error)
            if isinstance(cause, _PrewarmEndedError) or (
                isinstance(cause, InfrastructureError) and not has_had_turn
            ):
                return False
            raise
        return True

    async def _remove_pod(self, key: Key) -> None:
        services = self._trial.services
        pod = await services.kube.get(PODS, key) or services.caches.pods.get(key)
        if pod:
            await services.kube.delete(PODS, key)
            # Its name is used again, perhaps before the watch has caught up.
            services.caches.pods.remove(pod)

    async def _watch_prewarm(self) -> None:
        """Raises if pre-warming is withdrawn, or lasts too long, before the trial's turn."""
        state, name, deadline = (
            self._trial.state,
            self._trial.key.name,
            time.monotonic() + MAX_PREWARM_SECONDS,
        )
        while name not in state.decisions.working:
            if name not in state.decisions.prewarmed or (remaining := deadline - time.monotonic()) <= 0:
                raise _PrewarmEndedError
            await state.changed.wait(remaining)
        await asyncio.Event().wait()

    def sandbox(self) -> SandboxSpec:
        return trial_sandbox(self._trial.plan, self._trial.spec)

    def announcements(self) -> Iterable[Offer]:
        plan, spec = self._trial.plan, self._trial.spec
        tasks = plan.trial_tasks(spec) if plan.machine.sharing is Sharing.POD else ()
        # An External arrival may come while these are sent, so none is skipped for being scheduled.
        return (build_offer(plan, it, spec.attempt, 0) for it in tasks if self._trial.has_external_arrivals)

    def offer(self, task: TaskRecord) -> Offer:
        return self._trial.offer(task)

    def tasks(self) -> Iterable[TaskRecord]:
        return self._record.tasks.values()

    def last_due(self) -> float | None:
        return self._record.sealed.last_due if self._record.sealed else None

    def begin(self) -> Begin:
        begin = self._trial.begin(
            self._trial.plan.trial_tasks(self._trial.spec)[0], self._record.header.retry
        )
        return replace(begin, custom_policy=self._policy_access)

    def add_event(self, event: Event) -> None:
        self._journal.add(event)
