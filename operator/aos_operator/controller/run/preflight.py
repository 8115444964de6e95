"""Carries out a run's preflight: takes each proof from the store, or else runs it.

planning/preflight.py decides what to prove and what the results mean. After a restart, all of this is rebuilt
from the proofs' journals.
"""

import asyncio
import itertools
import time
from collections.abc import Callable, Iterable

from msgspec.structs import replace

from aos_operator.api.names import TRIAL_LABEL
from aos_operator.api.status import FAILED, WAITING
from aos_operator.controller.conditions import Reason, reason_if_true
from aos_operator.controller.kube.objects import Object, key_of
from aos_operator.controller.kube.work_queue import release_worker
from aos_operator.controller.metrics.totals import RunTotals
from aos_operator.controller.pods.factory import PodFactory
from aos_operator.controller.run.proof_trials import (
    EndedTrial,
    ProofTrial,
    load_ended_trial,
    lost_trial,
    proof_trial_name,
)
from aos_operator.controller.run.schedule import (
    MAX_STARTS_PER_PASS,
    Candidate,
    Capacity,
    Stage,
    Trials,
    schedule,
)
from aos_operator.controller.services import Services
from aos_operator.controller.trial.driver import drive
from aos_operator.controller.trial.run_state import Controls, Decisions, RunState
from aos_operator.planning.preflight import MAX_PASS_AGE_SECONDS, PreflightLedger
from aos_operator.planning.proofs import Proof, ProofPlanner
from aos_operator.store.layout import ProofKeys
from aos_operator.store.proofs import load_proof, save_proof
from aos_operator.stream.proof import PreflightRecord, TrialEvidence
from aos_operator.stream.spend import Spend
from aos_operator.stream.terms import Cause
from aos_operator.timing import map_concurrently

_READS_AT_ONCE = 16
# Until some solution has run, these show that the cluster would refuse every trial of the run.
_CLUSTER_FAULTS = (Cause.NETWORK_NOT_ENFORCED, Cause.POD_LIMITS_IGNORED)


class Preflight:
    def __init__(
        self,
        services: Services,
        run: Object,
        suite_digest: str,
        planner: ProofPlanner,
        pods: PodFactory,
        reschedule: Callable[[], None],
    ) -> None:
        self._services = services
        self._run = run
        self._suite_digest = suite_digest
        self._planner = planner
        self._pods = pods
        self._reschedule = reschedule
        self._namespace = key_of(run).namespace
        self._keys = ProofKeys.of(run)
        self._looked_up: set[str] = set()  # by the proof's key, as are the next two
        self._workers: dict[str, asyncio.Task[None]] = {}
        self._running: dict[str, ProofTrial] = {}
        self._ended: dict[str, EndedTrial] = {}  # by the trial's name
        self._cluster_fault: Reason | None = None
        self.ledger = PreflightLedger(planner)
        self.last_progress = time.time()

    async def advance(self, controls: Controls, capacity: Callable[[], Capacity]) -> Decisions:
        """Collects the proofs that have ended, and starts as many others as the run's controls allow."""
        for key in [key for key, worker in self._workers.items() if worker.done()]:
            self._workers.pop(key).result()
        while new := [it for key, it in self.ledger.pending.items() if key not in self._looked_up]:
            await self._look_up(new)
        if self.fatal_error():
            return Decisions()
        # Another run may be making the same proof. Its result will then be in the store.
        free = (
            key
            for key in self.ledger.pending
            if key not in self._workers and (self._namespace, key) not in self._services.proofs_in_progress
        )
        trials = Trials(
            existing=tuple(Candidate(key, Stage.RUNNING) for key in self._workers),
            new=tuple(Candidate(key, Stage.NEW) for key in itertools.islice(free, MAX_STARTS_PER_PASS)),
            total=len(self.ledger.pending),
        )
        decisions = schedule(controls, trials, Spend(usd=self.record().judge_usd), capacity())
        for key in decisions.to_create:
            self._start(self.ledger.pending[key])
        self.last_progress = max(
            [self.last_progress, *(it.totals.last_progress for it in self._running.values())]
        )
        return decisions

    def record(self) -> PreflightRecord:
        usd = round(sum(it.judge_usd for it in self._ended.values()), 9)
        return replace(self.ledger.record(), trials_run=len(self._ended), judge_usd=usd)

    def fatal_error(self) -> Reason | None:
        """Returns why the run must fail now, if it must."""
        refusal = self.ledger.refusal()
        return self._cluster_fault or (refusal and Reason(*refusal))

    def wait_reason(self) -> Reason | None:
        """Returns why one of the proofs' pods is held up, if one is."""
        for trial in self._running.values():
            if reason := reason_if_true(trial.status().conditions, WAITING):
                return Reason(
                    reason.code, f"preflight of {trial.spec.task or 'a workload'}: {reason.message}"
                )
        return None

    def stray_pods(self, pods: Iterable[Object]) -> list[Object]:
        """Returns those of the proofs' pods that no proof in progress can be using."""
        prefixes = tuple(
            proof_trial_name(self._run, proof, 0).removesuffix("0")
            for key, proof in self.ledger.pending.items()
            if key in self._workers
        )
        return [it for it in pods if not it["metadata"]["labels"][TRIAL_LABEL].startswith(prefixes)]

    async def stop(self) -> None:
        workers, self._workers = self._workers.values(), {}
        for worker in workers:
            worker.cancel()
        await asyncio.gather(*workers, return_exceptions=True)

    async def _look_up(self, proofs: list[Proof]) -> None:
        """Settles the proofs that need no trial, and resumes those that a restart interrupted."""
        begun = set(await self._services.store.children(self._keys.trials))

        async def look_up(proof: Proof) -> None:
            if proof_trial_name(self._run, proof, 0) in begun:
                trials, next_name = await self._own_trials(proof)
                if not next_name:
                    await self._conclude(proof, trials)
                elif next_name in begun:
                    self._start(proof)
            else:
                await self._take_from_store(proof)
            self._looked_up.add(proof.key)

        async with release_worker():
            await map_concurrently(proofs, look_up, _READS_AT_ONCE)

    def _start(self, proof: Proof) -> None:
        claims, claim = self._services.proofs_in_progress, (self._namespace, proof.key)

        def on_done(_: object) -> None:
            claims.discard(claim)
            self._running.pop(proof.key, None)
            self.last_progress = time.time()
            self._reschedule()

        claims.add(claim)
        self._workers[proof.key] = asyncio.create_task(self._prove(proof))
        self._workers[proof.key].add_done_callback(on_done)

    async def _prove(self, proof: Proof) -> None:
        trials, name = await self._own_trials(proof)
        if not trials and await self._take_from_store(proof):
            return
        while name:
            self._ended[name] = ended = await self._run_trial(proof, name)
            # Without credit the driver has suspended the run, and the proof starts again on resuming.
            if ended.is_out_of_credit or self._cluster_fault:
                return
            trials, name = await self._own_trials(proof)
        await self._conclude(proof, trials)

    async def _own_trials(self, proof: Proof) -> tuple[list[TrialEvidence], str]:
        """Returns the evidence of this run's ended trials, and the next trial's name if one is needed."""
        trials: list[TrialEvidence] = []
        number = 0
        while self.ledger.needs_another_trial(proof, trials):
            name = proof_trial_name(self._run, proof, number)
            ended = self._ended.get(name) or await load_ended_trial(
                self._services.store, self._keys, proof, name
            )
            if ended is None:
                return trials, name
            self._ended[name], number = ended, number + 1
            if not ended.is_out_of_credit:
                trials.append(ended.evidence)
        return trials, ""

    async def _run_trial(self, proof: Proof, name: str) -> EndedTrial:
        plan, spec = self._planner.trial(proof, key_of(self._run).name)
        state = RunState(reschedule=lambda: None)
        state.publish(Controls(), Decisions(working=frozenset([name])))
        pods = PodFactory(self._services, self._run, plan, self._pods.images)
        pods.network = self._pods.network  # so that the proof runs under the run's own policies
        self._running[proof.key] = trial = ProofTrial(
            services=self._services,
            plan=plan,
            suite_digest=self._suite_digest,
            store_keys=self._keys,
            run=self._run,
            object=self._run,
            spec=spec,
            state=state,
            pods=pods,
            totals=RunTotals(),
            regrades=None,
            reuses=(),
            name=name,
        )
        await drive(trial)
        ended = await load_ended_trial(self._services.store, self._keys, proof, name)
        failure = reason_if_true(trial.status().conditions, FAILED)
        results = (result for it in self._ended.values() for result in it.evidence.values())
        if failure and failure.code in _CLUSTER_FAULTS and all(it.fault for it in results):
            self._cluster_fault = failure
        return ended or lost_trial(proof, trial.status().message or "its trial was interrupted")

    async def _take_from_store(self, proof: Proof) -> bool:
        stored = await load_proof(self._services.store, self._namespace, proof.key)
        if stored is None or self.ledger.needs_another_trial(proof, stored.trials):
            return False
        max_age = self.ledger.max_age(proof, stored.trials)
        # A user retries a run after fixing something, so a retry takes no failure on trust.
        is_doubted = self._planner.plan.spec.retry_of is not None and max_age < MAX_PASS_AGE_SECONDS
        if is_doubted or time.time() - stored.proven_at > max_age:
            return False
        self.ledger.settle(proof, stored.trials)
        return True

    async def _conclude(self, proof: Proof, trials: list[TrialEvidence]) -> None:
        if self.ledger.max_age(proof, trials):
            await save_proof(self._services.store, self._namespace, proof.key, trials, time.time())
        self.ledger.settle(proof, trials)
