"""Decides a run's preflight from the evidence so far: what is still to be proven, and who is left out.

Tasks are proven alone first. Then, on a shared machine, each workload's remaining tasks are proven together.
A task in scoring.exclude is there to load the machine, so it is never left out. There is no I/O here.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from aos_operator.planning.design import excluded_tasks
from aos_operator.planning.proof_verdicts import (
    MAX_TRIALS_PER_PROOF,
    Standing,
    Verdict,
    best_reward,
    holds_up,
    judge_alone,
    judge_together,
)
from aos_operator.planning.proofs import Proof, ProofPlanner, release_order, why_unprovable
from aos_operator.stream.hooks import HookOutput
from aos_operator.stream.proof import Fault, Finding, PreflightRecord, TrialEvidence
from aos_operator.stream.terms import Sharing
from aos_operator.stream.text import one_line

# A failure may have a cause that no key covers, such as a mirror that was down, so it is soon proven again.
MAX_PASS_AGE_SECONDS = 30 * 24 * 3600.0
MAX_FAILURE_AGE_SECONDS = 24 * 3600.0
MAX_HOOKS_KEPT = 100
_MAX_REASON_CHARS = 600

Trials = Sequence[TrialEvidence]


class Refusal(NamedTuple):
    code: str
    message: str


class PreflightLedger:
    def __init__(self, planner: ProofPlanner) -> None:
        self._planner = planner
        self._plan = plan = planner.plan
        excluded = set(excluded_tasks(plan))
        self._scored = dict.fromkeys(task for task in plan.used_tasks if task not in excluded)
        self._verdicts: dict[str, Verdict] = {}  # the worst so far, by task
        self._failed_hooks: dict[str, HookOutput] = {}  # by task
        self._rewards_alone: dict[str, float] = {}  # of the tasks that go on to be proven together
        self._has_planned_streams = not planner.shares_machine
        self._is_in_one_pod = planner.shares_machine and plan.machine.sharing is Sharing.POD
        self._broken_load: tuple[str, str] | None = None  # an unscored task that cannot start, and why
        self.pending: dict[str, Proof] = {}  # by key
        for task in plan.used_tasks:
            if reason := why_unprovable(plan, task):
                self._verdicts[task] = Verdict(Standing.UNPROVEN, reason)
            else:
                proof = planner.alone(task)
                self.pending[proof.key] = proof

    def needs_another_trial(self, proof: Proof, trials: Trials) -> bool:
        if not trials or len(trials) >= MAX_TRIALS_PER_PROOF:
            return not trials
        if proof.workload:
            return not all(holds_up(it, self._rewards_alone[task]) for task, it in trials[0].items())
        (result,) = trials[0].values()
        # A trial that did not start has already been retried, unless no retry could help.
        return result.reward != 1 and result.fault not in (Fault.BROKEN_TASK, Fault.MISSING_INPUT)

    def max_age(self, proof: Proof, trials: Trials) -> float:
        """Return for how many seconds other runs may rely on these results.

        A fault is not stored at all, since the same key must work as soon as an image is built or a Secret
        is made.
        """
        verdicts = self._judge(proof, trials)
        doubted = [task for task, it in verdicts.items() if it.standing is not Standing.PROVEN]
        if any(trial[task].fault for trial in trials for task in doubted):
            return 0.0
        has_failure = any(it.standing is Standing.FAILED for it in verdicts.values())
        return MAX_FAILURE_AGE_SECONDS if has_failure else MAX_PASS_AGE_SECONDS

    def settle(self, proof: Proof, trials: Trials) -> None:
        for task, verdict in self._judge(proof, trials).items():
            hook = trials[-1][task].failed_hook
            if hook and verdict.standing is not Standing.PROVEN and len(self._failed_hooks) < MAX_HOOKS_KEPT:
                self._failed_hooks[task] = hook
            known = self._verdicts.get(task, verdict)
            self._verdicts[task] = max(verdict, known, key=lambda it: it.standing.value)
            if not proof.workload and not (task in self._scored and verdict.standing is Standing.FAILED):
                results = [trial[task] for trial in trials]
                if results[-1].fault is Fault.BROKEN_TASK and self._is_in_one_pod:
                    self._broken_load = task, verdict.reason
                if results[-1].fault in (None, Fault.OUTAGE):
                    self._rewards_alone[task] = best_reward(results)
        del self.pending[proof.key]
        if not self.pending and not self._has_planned_streams:
            self._has_planned_streams = True
            self.pending = {it.key: it for it in self._streams()}

    def record(self) -> PreflightRecord:
        waiting = {task for proof in self.pending.values() for task in proof.tasks}
        return PreflightRecord(
            tasks=len(self._scored),
            proven=sum(it.task not in waiting for it in self._findings(Standing.PROVEN)),
            left_out=self._findings(Standing.FAILED),
            unproven=self._findings(Standing.UNPROVEN, Standing.INTERRUPTED),
            has_passed=not self.pending and self.refusal() is None,
        )

    def refusal(self) -> Refusal | None:
        """Return why the run is not worth its cost. This can be known before every proof has ended."""
        failed, total = self._findings(Standing.FAILED), len(self._scored)
        if 2 * len(failed) > total:
            count, first = "at least " * bool(self.pending) + f"{len(failed):,} of {total:,}", failed[0]
            message = f"{count} tasks cannot be passed here, such as {first.task!r}: {first.reason}"
            return Refusal("PreflightFailed", f"{message}; {first.fix}; or set preflight: false to run them")
        if self._broken_load:
            task, reason = self._broken_load
            message = f"task {task!r} of scoring.exclude has a container in each stream, but {reason}"
            return Refusal("PreflightFailed", f"{message}; correct it, or see suite.select.exclude")
        interrupted = self._findings(Standing.INTERRUPTED)
        if 2 * len(interrupted) > total - len(failed):
            count, first = f"{len(interrupted):,} of {total:,}", interrupted[0]
            message = f"{count} tasks could not be proven, such as {first.task!r}: {first.reason}"
            return Refusal("PreflightInterrupted", f"{message}; fix that, then `aosctl retry`")
        return None

    def _streams(self) -> Iterator[Proof]:
        for workload in self._plan.workloads.values():
            tasks = [it for it in release_order(self._plan, workload) if it in self._rewards_alone]
            if len(tasks) > 1:
                yield self._planner.together(workload.name, tasks)

    def _judge(self, proof: Proof, trials: Trials) -> dict[str, Verdict]:
        def judge(task: str) -> Verdict:
            results = [trial[task] for trial in trials]
            if not proof.workload:
                return judge_alone(results, needs_trajectory=self._plan.tasks[task].needs_trajectory)
            return judge_together(
                results, self._rewards_alone[task], proof.workload, self._plan.machine.sharing
            )

        return {task: judge(task) for task in proof.tasks}

    def _findings(self, *standings: Standing) -> tuple[Finding, ...]:
        return tuple(
            Finding(
                task, one_line(verdict.reason, _MAX_REASON_CHARS), verdict.fix, self._failed_hooks.get(task)
            )
            for task in self._scored
            if (verdict := self._verdicts.get(task)) and verdict.standing in standings
        )
