"""Turns a run's plan and its tasks' profiles into simulated trials."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from aos_operator.api.names import fingerprint, sanitize_name
from aos_operator.api.problems import InvalidInputError, Problem
from aos_operator.api.trial import TrialSpec
from aos_operator.planning.plan import RunPlan, tier_of
from aos_operator.protocol.policy import Conversation
from aos_operator.scoring.replay import replay
from aos_operator.scoring.summary import TrialSummary, summarise
from aos_operator.simulator.custom_policy import local_runner
from aos_operator.simulator.profile import Profiles
from aos_operator.simulator.trial import Prewarming, SimulatedTask, TrialSimulator
from aos_operator.stream import journal
from aos_operator.stream.events import Event, Opened, OutputKept, Scheduled
from aos_operator.stream.hooks import POLICY_OUTPUT
from aos_operator.stream.policies.custom import Custom
from aos_operator.stream.terms import ZERO_SIZE, CloseReason, Sharing


class Simulation(NamedTuple):
    """The input of a simulation."""

    name: str
    plan: RunPlan
    suite_digest: str
    profiles: Profiles


class SimulatedTrial(NamedTuple):
    name: str
    events: list[Event]
    summary: TrialSummary
    overran: bool  # whether a memory overrun stopped it
    printed: bytes = b""  # by a Custom policy


def check_can_simulate(plan: RunPlan, profiles: Profiles) -> None:
    if plan.has_external_arrivals:
        message = "External arrivals are not known beforehand; write them as a Schedule"
        raise InvalidInputError([Problem("spec.workloads", message)])
    if missing := [task for task in plan.used_tasks if not profiles.for_task(task)]:
        others = f" and {len(missing) - 1:,} more" * (len(missing) > 1)
        fix = "add profiles for those tasks, or exclude them with suite.select"
        raise InvalidInputError(
            [Problem("--profiles", f"{profiles.source} lack {missing[0]!r}{others}; {fix}")]
        )


def simulate_attempt(simulation: Simulation, trials: list[TrialSpec]) -> Iterator[SimulatedTrial]:
    """Simulates one attempt's trials."""
    plan, attempt = simulation.plan, trials[0].attempt
    profiles = {task: simulation.profiles.draw(plan.spec, task, attempt) for task in plan.used_tasks}
    for trial in trials:
        is_quota_stream = trial.task is None and plan.machine.sharing is Sharing.QUOTA
        tasks = {}
        for task, due in ((it.task, it.due) for it in plan.releases(trial)):
            size = plan.sizes.sandbox_size(task)
            scheduled = Scheduled(
                at=0,
                task=task,
                due=due,
                reserves=plan.sizes.reservation(task) if is_quota_stream else ZERO_SIZE,
            )
            timeout = sum(step.timeout or math.inf for step in plan.tasks[task].steps)
            tasks[task] = SimulatedTask(scheduled, profiles[task], size, timeout)
        header = _journal_header(simulation, trial)
        slots = plan.sizes.max_tasks_at_once(trial.workload, trial.policy)
        prewarming = Prewarming(simulation.profiles.pod_start, slots, plan.sizes.max_prewarmed_pods(trial))
        simulator = TrialSimulator(header, tasks, prewarming if is_quota_stream else None)
        events, printed = _run(simulator, plan, trial)
        record = replay(events).record
        overran = record.closed is not None and record.closed.reason is CloseReason.MEMORY_OVERRUN
        yield SimulatedTrial(header.trial, events, summarise(record), overran, printed)


def _run(simulator: TrialSimulator, plan: RunPlan, trial: TrialSpec) -> tuple[list[Event], bytes]:
    """Returns the journal, and what a Custom policy printed. Raises PolicyFailedError."""
    if not isinstance(policy := simulator.policy, Custom):
        return simulator.run(), b""
    with local_runner(Conversation(plan.program(trial), policy, plan.tasks.__getitem__)) as runner:
        events, printed = simulator.run(runner.answer), runner.printed()
    if printed:
        events.insert(-1, OutputKept(at=events[-1].at, task="", source=POLICY_OUTPUT, size=len(printed)))
    return events, printed


def _journal_header(simulation: Simulation, trial: TrialSpec) -> Opened:
    plan = simulation.plan
    unique = fingerprint(trial.attempt, trial.workload, trial.policy, trial.task, length=10)
    return Opened(
        at=0,
        format=journal.FORMAT,
        simulated=True,
        run=simulation.name,
        trial=f"simulated-{sanitize_name(trial.task or trial.policy or '', 20)}-{unique}",
        setting=trial.setting,
        attempt=trial.attempt,
        retry=0,
        agent=plan.spec.agent.kind.value,
        suite_digest=simulation.suite_digest,
        machine=plan.machine,
        time_limit=plan.time_limit(trial),
        workload=trial.workload or "",
        tier=tier_of(plan.workloads[trial.workload]) if trial.workload else "",
        policy=plan.policies.get(trial.policy or ""),
    )
