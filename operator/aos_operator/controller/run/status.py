"""Computes a run's status from its trials' totals and its results. These functions have no I/O."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from aos_operator.api.scripted import is_scripted, model_label
from aos_operator.api.status import (
    COMPLETE,
    FAILED,
    MEASURED_IN_PART,
    WAITING,
    Columns,
    LoadPoint,
    Phase,
    Progress,
    Result,
    RunStatus,
)
from aos_operator.api.trial import TrialStatus
from aos_operator.controller.conditions import ConditionState, Reason, conditions_for, reason_if_true
from aos_operator.controller.run.trial_index import TrialTotals
from aos_operator.stream.design import Design
from aos_operator.stream.terms import PAUSE_CAUSES, Cause, Enforcement

# More would not fit a terminal's line.
_ROWS_IN_COLUMNS = 4


def with_phase(
    status: RunStatus,
    phase: Phase,
    reason: Reason | None,
    generation: int,
    now: str,
    extra_conditions: Mapping[str, ConditionState],
) -> RunStatus:
    return status.model_copy(
        update={
            "phase": phase,
            "message": reason.message if reason else None,
            "conditions": conditions_for(phase, reason, status.conditions, generation, now, extra_conditions),
            "observed_generation": generation,
            "start_time": status.start_time or now,
            "completion_time": now if phase.is_final else None,
        }
    )


def with_model(status: RunStatus, spec: Mapping[str, Any]) -> RunStatus:
    return status.model_copy(
        update={"model_name": model_label(spec) or None, "scripted": is_scripted(spec) or None}
    )


def progress_of(trial_totals: TrialTotals, trials: int, tasks: int) -> Progress:
    finished = sum(count for phase, count in trial_totals.phases.items() if phase.is_final)
    return Progress(
        trials=trials,
        trials_running=trial_totals.phases.total() - finished - trial_totals.queued,
        trials_finished=finished,
        trials_lost=trial_totals.phases[Phase.FAILED],
        trials_cancelled=trial_totals.phases[Phase.CANCELLED],
        tasks=tasks,
        tasks_finished=trial_totals.tasks_finished,
    )


class Blockers(NamedTuple):
    """What stops a run from progressing, besides what its trials' own conditions report."""

    fatal: Reason | None
    is_cancelled: bool
    is_suspended: bool
    is_out_of_money: bool
    invalid_budget: str | None
    waiting: Reason | None
    campaign_stop: str | None = None


def decide_phase(
    progress: Progress,
    results: Sequence[Result],
    trial_totals: TrialTotals,
    blockers: Blockers,
    sweep: Sequence[LoadPoint] = (),
) -> tuple[Phase, Reason | None]:
    """Returns the run's phase, with the reason for its ending or for what blocks it."""
    measured = progress.trials_finished - progress.trials_cancelled
    if blockers.fatal:
        return Phase.FAILED, blockers.fatal
    if measured < progress.trials:
        if blockers.is_cancelled and not progress.trials_running + trial_totals.queued:
            summary = f"{measured} of {progress.trials} trials had finished; `aosctl retry` runs the rest"
            return Phase.CANCELLED, Reason(Cause.CANCELLED.value, summary)
        if blockers.is_cancelled:
            return Phase.RUNNING, Reason(
                "Cancelling", f"{progress.trials_running + trial_totals.queued} trial(s) are being stopped"
            )
        if blockers.is_suspended and trial_totals.out_of_credit:
            message = trial_totals.out_of_credit.message
            return Phase.SUSPENDED, Reason(
                Cause.OUT_OF_CREDIT.value, f"add credit, then set spec.suspend to false; a trial {message}"
            )
        if suspension := _suspension(blockers, progress.trials_running):
            return Phase.SUSPENDED, suspension
        return Phase.RUNNING, trial_totals.example_of(WAITING) or blockers.waiting
    loss = _describe_loss(progress, trial_totals)
    # A replay measures its server even if the accuracy check has no turn to score.
    replayed = {(it.tier, it.policy) for it in sweep}
    if not all(row.scored or (row.policy and row.tier, row.policy) in replayed for row in results):
        if loss:
            return Phase.FAILED, Reason("TrialsLost", f"a row of results has nothing to score: {loss}")
        return Phase.FAILED, Reason(
            "NoArrivals", "no TaskArrival joined the stream; create some with spec.run set to this run"
        )
    if loss:
        return Phase.SUCCEEDED, Reason(MEASURED_IN_PART, loss)
    return Phase.SUCCEEDED, Reason("Measured", "every trial has its result")


def preflight_phase(blockers: Blockers) -> tuple[Phase, Reason]:
    """Like `decide_phase`, for a run whose preflight has not passed."""
    if blockers.fatal:
        return Phase.FAILED, blockers.fatal
    if suspension := _suspension(blockers, trials_running=0):
        return Phase.SUSPENDED, suspension
    proving = Reason("Preflight", "its tasks are being proven with their reference solutions")
    return Phase.PENDING, blockers.waiting or proving


def _suspension(blockers: Blockers, trials_running: int) -> Reason | None:
    if blockers.invalid_budget:
        return Reason("InvalidBudget", blockers.invalid_budget)
    if blockers.is_suspended:
        finishing = f", and {trials_running} trial(s) are finishing" * bool(trials_running)
        return Reason("Suspended", f"spec.suspend is set{finishing}")
    if blockers.is_out_of_money:
        return Reason(
            Cause.BUDGET_SPENT.value, blockers.campaign_stop or "budget.usd is spent; raise it to resume"
        )
    return None


def describe_spent_cap(campaign: str, cap_usd: float) -> str:
    return (
        f"campaign {campaign} has spent its budget.campaignUsd of {cap_usd:,.10g} USD; to resume, set a"
        " higher one in its unfinished runs (`aosctl explain` gives the command)"
    )


def _describe_loss(progress: Progress, trial_totals: TrialTotals) -> str | None:
    if lost := trial_totals.example_of(FAILED):
        count = f"{progress.trials_lost} of {progress.trials} trials were lost to the infrastructure"
        return f"{count} and their tasks are excluded, such as {lost.message}"
    partial = trial_totals.example_of(COMPLETE)
    return partial.message if partial else None


def is_paused(trial: TrialStatus) -> bool:
    """Whether a trial waits for more budget or credit."""
    reason = reason_if_true(trial.conditions, WAITING)
    return reason is not None and reason.code in PAUSE_CAUSES


def enforcement_of(worst: Enforcement | None, design: Design) -> ConditionState:
    """Returns the condition that says whether the run's NetworkPolicies are enforced."""
    if design.conversations:
        return ConditionState(
            None, Reason("NoSandbox", "a replay runs no agent, so there is nothing to check")
        )
    accepted = "; the run accepts an open network" * design.accepts_open_network
    match worst:
        case Enforcement.ENFORCED:
            return ConditionState(
                True, Reason("CanaryBlocked", "no pod could reach what its NetworkPolicy forbids")
            )
        case Enforcement.NOT_ENFORCED:
            message = "a pod reached what its NetworkPolicy forbids, so spec.network limits nothing there"
            return ConditionState(False, Reason("CanaryReached", message + accepted))
        case Enforcement.UNKNOWN:
            return ConditionState(
                None,
                Reason("CanaryUnreachable", f"a pod could not reach the chart's canary at all{accepted}"),
            )
    return ConditionState(None, Reason("NotChecked", "no pod has started yet"))


def columns_of(progress: Progress, results: Sequence[Result]) -> Columns:
    """Formats the columns of `kubectl get benchmarkruns`."""
    shown = results[:_ROWS_IN_COLUMNS]
    more = ["..."] if len(results) > len(shown) else []
    several_tiers = len({row.tier for row in results}) > 1

    def label(row: Result) -> str:
        return "/".join(filter(None, [row.tier if several_tiers else None, row.policy])) or "-"

    def numbers(values: Sequence[float | None]) -> str:
        return ",".join("-" if value is None else f"{round(value, 1) + 0.0:g}" for value in values)

    return Columns(
        trials=f"{progress.trials_finished}/{progress.trials}",
        policy=",".join([*map(label, shown), *more]),
        isolated=numbers([row.isolated_score for row in shown]),
        stream=numbers([row.stream_score for row in shown]),
        delta=numbers([row.delta for row in shown]),
    )


def differs_only_in_numbers(before: RunStatus, after: RunStatus) -> bool:
    numbers = {
        name: getattr(before, name)
        for name in ("preflight", "progress", "model", "results", "sweep", "columns")
    }
    return after.model_copy(update=numbers) == before
