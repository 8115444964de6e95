"""A run's status, from its trials' and its results."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from aos_operator.api.status import (
    COMPLETE,
    FAILED,
    MEASURED_IN_PART,
    WAITING,
    Columns,
    Phase,
    Progress,
    Result,
    RunStatus,
)
from aos_operator.api.trial import TrialStatus
from aos_operator.controller.conditions import Finding, Why, conditions_for, holding
from aos_operator.controller.run.trial_index import Sums
from aos_operator.stream.terms import PAUSE_CAUSES, Cause, Enforcement

# More would not fit a terminal's line.
_ROWS_IN_COLUMNS = 4


def in_phase(
    status: RunStatus,
    phase: Phase,
    why: Why | None,
    generation: int,
    now: str,
    findings: Mapping[str, Finding],
) -> RunStatus:
    return status.model_copy(
        update={
            "phase": phase,
            "message": why.message if why else None,
            "conditions": conditions_for(phase, why, status.conditions, generation, now, findings),
            "observed_generation": generation,
            "start_time": status.start_time or now,
            "completion_time": now if phase.is_final else None,
        }
    )


def progress_of(sums: Sums, trials: int, tasks: int) -> Progress:
    finished = sum(count for phase, count in sums.phases.items() if phase.is_final)
    return Progress(
        trials=trials,
        trials_running=sums.phases.total() - finished - sums.ahead,
        trials_finished=finished,
        trials_lost=sums.phases[Phase.FAILED],
        trials_cancelled=sums.phases[Phase.CANCELLED],
        tasks=tasks,
        tasks_finished=sums.tasks_finished,
    )


class Holdups(NamedTuple):
    """What stands in a run's way, apart from what its trials' own conditions say."""

    fatal: Why | None
    is_cancelled: bool
    is_suspended: bool
    is_out_of_money: bool
    invalid_budget: str | None
    waiting: Why | None


def judge(
    progress: Progress, results: Sequence[Result], sums: Sums, holdups: Holdups
) -> tuple[Phase, Why | None]:
    measured = progress.trials_finished - progress.trials_cancelled
    if holdups.fatal:
        return Phase.FAILED, holdups.fatal
    if measured < progress.trials:
        if holdups.is_cancelled and not progress.trials_running + sums.ahead:
            kept = f"{measured} of {progress.trials} trials had finished; `aosctl retry` runs the rest"
            return Phase.CANCELLED, Why(Cause.CANCELLED.value, kept)
        if holdups.is_cancelled:
            return Phase.RUNNING, Why(
                "Cancelling", f"{progress.trials_running + sums.ahead} trial(s) are being stopped"
            )
        if holdups.is_suspended and sums.out_of_credit:
            said = sums.out_of_credit.message
            return Phase.SUSPENDED, Why(
                Cause.OUT_OF_CREDIT.value, f"add credit, then set spec.suspend to false; a trial {said}"
            )
        if holdups.invalid_budget:
            return Phase.SUSPENDED, Why("InvalidBudget", holdups.invalid_budget)
        if holdups.is_suspended:
            finishing = f", and {progress.trials_running} trial(s) are finishing" * bool(
                progress.trials_running
            )
            return Phase.SUSPENDED, Why("Suspended", f"spec.suspend is set{finishing}")
        if holdups.is_out_of_money:
            return Phase.SUSPENDED, Why(Cause.BUDGET_SPENT.value, "budget.usd is spent; raise it to resume")
        return Phase.RUNNING, sums.example_of(WAITING) or holdups.waiting
    loss = _describe_loss(progress, sums)
    if not all(row.scored for row in results):
        if loss:
            return Phase.FAILED, Why("TrialsLost", f"a row of results has nothing to score: {loss}")
        return Phase.FAILED, Why(
            "NoArrivals", "no TaskArrival joined the stream; create some with spec.run set to this run"
        )
    return Phase.SUCCEEDED, Why(MEASURED_IN_PART, loss) if loss else Why(
        "Measured", "every trial has its result"
    )


def _describe_loss(progress: Progress, sums: Sums) -> str | None:
    if lost := sums.example_of(FAILED):
        count = f"{progress.trials_lost} of {progress.trials} trials were lost to the infrastructure"
        return f"{count} and their tasks are left out, such as {lost.message}"
    partial = sums.example_of(COMPLETE)
    return partial.message if partial else None


def is_paused(trial: TrialStatus) -> bool:
    why = holding(trial.conditions, WAITING)
    return why is not None and why.reason in PAUSE_CAUSES


def enforcement_of(sums: Sums) -> Finding:
    match sums.enforcement:
        case Enforcement.ENFORCED:
            return Finding(True, Why("CanaryBlocked", "no pod could reach what its NetworkPolicy forbids"))
        case Enforcement.NOT_ENFORCED:
            message = "a pod reached what its NetworkPolicy forbids, so spec.network limits nothing there"
            return Finding(False, Why("CanaryReached", message))
        case Enforcement.UNKNOWN:
            return Finding(None, Why("CanaryUnreachable", "a pod could not reach the chart's canary at all"))
    return Finding(None, Why("NotChecked", "no pod has started yet"))


def columns_of(progress: Progress, results: Sequence[Result]) -> Columns:
    shown = results[:_ROWS_IN_COLUMNS]
    more = ["..."] if len(results) > len(shown) else []
    several_tiers = len({row.tier for row in results}) > 1

    def label(row: Result) -> str:
        return "/".join(filter(None, [row.tier if several_tiers else None, row.policy])) or "-"

    def figures(values: Sequence[float | None]) -> str:
        return ",".join("-" if value is None else f"{round(value, 1) + 0.0:g}" for value in values)

    return Columns(
        trials=f"{progress.trials_finished}/{progress.trials}",
        policy=",".join([*map(label, shown), *more]),
        isolated=figures([row.isolated_score for row in shown]),
        stream=figures([row.stream_score for row in shown]),
        delta=figures([row.delta for row in shown]),
    )


def differs_only_in_figures(before: RunStatus, after: RunStatus) -> bool:
    figures = {name: getattr(before, name) for name in ("progress", "model", "results", "columns")}
    return after.model_copy(update=figures) == before
