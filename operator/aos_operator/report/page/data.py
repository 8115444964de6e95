"""The data of the pages' charts. `make generate` declares these types for the scripts."""

import math
from collections.abc import Sequence

from msgspec import Struct

from aos_operator.api.status import Result
from aos_operator.report.contrasts import DifferenceChart, charts_of, policy_differences
from aos_operator.report.document import Performance, Report, shown_credit
from aos_operator.report.loading import LoadedRun, LoadedTrial, trial_title
from aos_operator.report.sweep import Curve
from aos_operator.report.tables import DELTA_PART_LABELS, format_delta_interval, rounded_delta_parts
from aos_operator.report.timeline import Timeline
from aos_operator.scoring.context import ContextPoint
from aos_operator.scoring.window import measured_window
from aos_operator.stream.design import Design
from aos_operator.stream.task_record import TaskRecord
from aos_operator.stream.terms import Grade
from aos_operator.stream.text import one_line

MAX_CONTEXT_POINTS = 500


class TaskBar(Struct, frozen=True, array_like=True):
    """A task in a timeline. It is encoded as a list, since a page can hold 100,000."""

    id: str
    released: float | None
    started: float | None
    ended: float | None
    outcome: str  # or its phase, until it has ended
    grade: Grade | None
    credit: float | None
    message: str
    usage: tuple[float, int] | None  # CPU seconds and peak MiB, if it had containers of its own


class TrialChart(Struct, frozen=True):
    title: str
    policy: str
    seconds: float
    use: Timeline
    tasks: list[TaskBar]
    context: list[ContextPoint]  # empty unless its tasks were delivered as messages
    window: tuple[float, float] | None  # a replay's measured window, as far as it goes


class ScoreRow(Struct, frozen=True, rename="camel"):
    result: Result
    parts: dict[str, float]  # of the delta, by label, rounded so that they add up
    delta_interval: str  # or why there is none


class ReportData(Struct, frozen=True):
    scores: list[ScoreRow]
    differences: list[DifferenceChart]
    performance: list[Performance]
    excluded: tuple[str, ...]
    trials: list[TrialChart]
    curves: list[Curve]  # one if the run is a replay


class ComparisonData(Struct, frozen=True):
    differences: list[DifferenceChart]
    curves: list[Curve]


class SweepPoint(Struct, frozen=True):
    section: str
    machine: str
    policy: str
    slots: int | None
    score: float | None
    interval: list[float] | None


def report_data(run: LoadedRun, report: Report) -> ReportData:
    trials = [trial_chart(it, run.design) for it in run.trials]
    if report.is_replay:
        return ReportData([], [], report.performance, (), trials, [Curve("", run.sweep)])
    tiers = len({it.tier for it in run.groups})
    differences = charts_of(
        "Policies, paired by task" + f" and averaged over {tiers} tiers" * (tiers > 1),
        "Each policy minus the first",
        policy_differences(run.groups, run.design.seed if run.is_whole else None),
    )
    return ReportData(
        score_rows(report.results), differences, report.performance, run.design.excluded, trials, []
    )


def score_rows(results: list[Result]) -> list[ScoreRow]:
    def parts(result: Result) -> dict[str, float]:
        rounded = rounded_delta_parts(result) if result.delta_parts else {}
        return {DELTA_PART_LABELS[name]: points for name, points in rounded.items()}

    return [ScoreRow(it, parts(it), format_delta_interval(it)) for it in results]


def trial_chart(trial: LoadedTrial, design: Design) -> TrialChart:
    record, policy = trial.record, trial.record.header.policy
    assert trial.timeline is not None
    bars = [_task_bar(it, design) for it in record.tasks.values()]
    seconds = round(record.working_seconds, 2)
    context = _thinned(trial.context.points)
    opens, closes = measured_window(record)
    window = (opens, min(closes, seconds)) if record.is_replay else None
    return TrialChart(
        trial_title(record), policy.name if policy else "", seconds, trial.timeline, bars, context, window
    )


def _thinned(points: Sequence[ContextPoint]) -> list[ContextPoint]:
    """Keep about MAX_CONTEXT_POINTS of a session's turns, and both sides of every compaction and restart."""
    falls = (
        n for n, it in enumerate(points) if n and (it.is_compacted or it.session != points[n - 1].session)
    )
    kept = {len(points) - 1, *(side for n in falls for side in (n - 1, n))}
    step = math.ceil(len(points) / MAX_CONTEXT_POINTS)
    return [it for n, it in enumerate(points) if n % step == 0 or n in kept]


def _task_bar(task: TaskRecord, design: Design) -> TaskBar:
    released, started, ended = (it and round(it, 2) for it in (task.released, task.started, task.ended))
    used = task.usage
    usage = (round(used.cpu_seconds, 1), round(used.peak_memory_bytes / 2**20)) if used else None
    state, message = task.outcome or task.phase, one_line(task.message, 200)
    return TaskBar(
        task.id, released, started, ended, state, task.grade, shown_credit(design, task), message, usage
    )
