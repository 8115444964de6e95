"""Builds the documents about one run."""

from statistics import fmean
from typing import Any

from aos_operator.api.campaign import campaign_of
from aos_operator.api.names import address_of
from aos_operator.api.scripted import model_label
from aos_operator.api.status import Phase
from aos_operator.report.document import (
    build_report,
    elapsed,
    run_notes,
    run_results,
    shown_credit,
    stand_in_notes,
    subset_results,
)
from aos_operator.report.explanation import summarise_failures
from aos_operator.report.loading import LoadedRun, LoadedTrial, read_status, run_title, trial_title
from aos_operator.report.page.data import score_rows
from aos_operator.report.sweep import Curve, sweep_tables
from aos_operator.report.tables import (
    accuracy_table,
    failures_table,
    preflight_table,
    report_tables,
    scores_table,
    subsets_table,
)
from aos_operator.store.archive import RunArchive
from aos_operator.stream.design import Design
from aos_operator.stream.events import Aborted
from aos_operator.stream.record import TrialRecord
from aos_operator.stream.text import one_line
from aos_operator.viewer import documents as d
from aos_operator.viewer.pairs import ALONE, MAX_MESSAGE_CHARS, largest_losses

_DELETED = "Deleted"  # in place of the phase of a run that was deleted before it ended


def run_info(address: str, archive: RunArchive) -> d.RunInfo:
    resource, status = archive.stored.resource, read_status(archive)
    is_deleted = archive.is_live is False and not status.phase.is_final
    return d.RunInfo(
        address=address,
        title=run_title(archive.stored),
        name=archive.keys.name,
        campaign=(campaign := campaign_of(resource) or ""),
        campaign_address=campaign and address_of(campaign),
        agent=resource["spec"]["agent"]["kind"],
        model=model_label(resource["spec"]),
        created=resource["metadata"].get("creationTimestamp", ""),
        phase=_DELETED if is_deleted else status.phase,
        message=status.message or "" if status.phase is not Phase.SUCCEEDED else "",
        progress=status.progress,
        cost_usd=status.model.cost_usd if status.model else None,
        stand_in_notes=list(stand_in_notes(archive.stored)),
        is_replay=archive.stored.design.is_replay,
    )


def sweeps_of(curves: list[Curve]) -> d.Sweeps:
    return d.Sweeps(curves, sweep_tables(curves))


def overview_document(info: d.RunInfo, run: LoadedRun) -> d.OverviewDocument:
    results, is_replay = run_results(run), run.design.is_replay
    losses, loss_count = ([], 0) if is_replay else largest_losses(run)
    problems = (failures_table(summarise_failures(run)), preflight_table(run.stored.preflight))
    subsets = subsets_table(subset_results(run))
    return d.OverviewDocument(
        **_common(info, run),
        sweeps=sweeps_of([Curve("", run.sweep)] * is_replay),
        scores=[] if is_replay else score_rows(results),
        score_tables=[
            (accuracy_table if is_replay else scores_table)(results),
            *[subsets] * bool(subsets.rows),
        ],
        problem_tables=[it for it in problems if it.rows],
        losses=losses,
        loss_count=loss_count,
        unfinished=[trial_row(info, run.design, it.record) for it in run.trials if not it.summary],
    )


def results_document(info: d.RunInfo, run: LoadedRun) -> d.ResultsDocument:
    return d.ResultsDocument(
        **_common(info, run),
        trials=[trial_row(info, run.design, it.record) for it in run.trials],
        results=[
            row for place, trial in enumerate(run.trials) for row in result_rows(run.design, trial, place)
        ],
    )


def report_document(info: d.RunInfo, run: LoadedRun) -> d.ReportDocument:
    report = build_report(run)
    tables = list(report_tables(report).values())
    return d.ReportDocument(
        **_common(info, run),
        tables=tables,
        performance=report.performance,
        sweep=run.sweep,
        prompts=report.prompts,
    )


def trial_row(info: d.RunInfo, design: Design, record: TrialRecord) -> d.TrialRow:
    header = record.header
    scored = [it for it in record.tasks.values() if it.id not in design.excluded_with_repeats]
    credits = {it.id: credit for it in scored if (credit := shown_credit(design, it)) is not None}
    mean = fmean(list(credits.values()), list(map(design.weight, credits))) if credits else None
    return d.TrialRow(
        address=address_of(header.trial),
        title=trial_title(record),
        tier=header.tier,
        workload=header.workload,
        setting=header.policy.name if header.policy else ALONE,
        attempt=header.attempt,
        state=_trial_state(info, record),
        tasks=len(record.tasks),
        points=round(100 * mean, 1) if mean is not None and record.has_finished else None,
        seconds=round(record.working_seconds, 1),
        tries=header.retry + 1,
    )


def result_rows(design: Design, trial: LoadedTrial, place: int) -> list[d.ResultRow]:
    return [
        d.ResultRow(
            task.id,
            address_of(task.id),
            place,
            task.outcome or task.phase,
            shown_credit(design, task),
            elapsed(task.released, task.ended if task.started is None else task.started, digits=1),
            elapsed(task.started, task.ended, digits=1),
            usage.turns if (usage := trial.usage.get(task.id)) else None,
            usage.cost_usd if usage else None,
            task.message and one_line(task.message, MAX_MESSAGE_CHARS),
        )
        for task in trial.record.tasks.values()
    ]


def _trial_state(info: d.RunInfo, record: TrialRecord) -> str:
    if info.phase == _DELETED and not record.has_finished:
        return "Stopped: its run was deleted"
    if isinstance(record.ending, Aborted):
        return f"{'Left out' if record.ending.final else 'To be tried again'}: {record.ending.reason}"
    if record.ending:
        return "Finished"
    return "Starting" if record.clock_origin is None else "Grading" if record.closed else "Running"


def _common(info: d.RunInfo, run: LoadedRun) -> dict[str, Any]:
    return {
        "is_live": run.may_change,
        "is_partial": run.is_outline,
        "run": info,
        "state": run.state,
        "author_notes": run.author_notes,
        "notes": list(run_notes(run)),
    }
