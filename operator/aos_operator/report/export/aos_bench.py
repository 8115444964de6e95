"""Exports a run as AOS-Bench's result files, with one folder per trial."""

import json
from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import Any

from aos_operator.report.export.files import write, write_json
from aos_operator.report.loading import replay_journals
from aos_operator.scoring.summary import TrialSummary, summarise
from aos_operator.scoring.times import compute_times
from aos_operator.scoring.waiting import running_levels, waiting_levels
from aos_operator.store.archive import RunArchive
from aos_operator.stream import events as e
from aos_operator.stream.record import TrialRecord
from aos_operator.stream.task_record import TaskRecord
from aos_operator.stream.terms import CloseReason, Outcome

Json = dict[str, Any]

_STATUSES = {Outcome.COMPLETED: "completed", Outcome.GAVE_UP: "failed"}


def export_aos_bench(archive: RunArchive, folder: Path) -> int:
    """Return the number of trials written.

    A trial that lost a task to the infrastructure is skipped, since AOS-Bench would read that task as a 0.
    """
    written, excluded = 0, set(archive.stored.design.excluded)
    for events, (record, *_) in replay_journals(archive.journal_files()):
        if not (record.has_finished and (summary := summarise(record)).has_scored_task):
            continue
        header, results = record.header, summary.tasks
        if any(it.credit is None for task, it in results.items() if task not in excluded):
            continue
        trial = folder / (header.policy.name if header.policy else "individual") / Path(header.trial).name
        rewards = {
            task: it.credit for task, it in results.items() if it.credit is not None and task not in excluded
        }
        write_json(trial / "verifier/reward.json", rewards)
        if header.policy:
            lines = (json.dumps(it) + "\n" for it in dispatcher_events(record, events))
            write(trial / "dispatcher/events.jsonl", "".join(lines).encode())
            write_json(trial / "verifier/scheduling_metrics.json", scheduling_metrics(record, summary))
        written += 1
    return written


def dispatcher_events(record: TrialRecord, events: Sequence[e.Event]) -> Iterator[Json]:
    origin = record.clock_origin or 0.0
    yield {"event": "pool_start", "ts": origin, "schedule_size": len(_tasks(record))}
    for event in sorted(events, key=lambda it: it.at):
        match event:
            case e.Released():
                fields: Json = {"event": "ready", "task_id": event.task}
            # AOS-Bench has no event for returning a task to the queue, so only the last claim is exported.
            case e.Started() if event.at == record.tasks[event.task].started:
                fields = {"event": "claimed", "task_id": event.task}
            case e.Ended() if event.outcome in _STATUSES:
                status = _STATUSES[event.outcome]
                fields = {"event": "update", "task_id": event.task, "status": status, "note": event.message}
            case e.Closed(reason=CloseReason.ALL_ENDED):
                fields = {"event": "stream_done", "reason": "all_completed"}
            case e.Closed():
                fields = {"event": "frozen", "reason": event.reason}
            case _:
                continue
        yield fields | {"ts": origin + event.at, "at_sec": event.at}


def scheduling_metrics(record: TrialRecord, summary: TrialSummary) -> Json:
    tasks = _tasks(record)
    figures = compute_times(list(summary.tasks.values()), [summary])
    completions = sorted(it.ended or 0.0 for it in tasks if it.reported is Outcome.COMPLETED)
    makespan = max((it.ended or 0.0 for it in tasks if it.started is not None), default=0.0)
    is_done = record.closed is not None and record.closed.reason is CloseReason.ALL_ENDED
    return {
        "schema_version": "1.0",
        "pool_start_ts": record.clock_origin,
        "stream_done_reason": "all_completed" if is_done else None,
        "tasks": {task.id: _task_metrics(task, summary.tasks[task.id].credit) for task in tasks},
        "aggregates": {
            "n_tasks": len(tasks),
            "n_passed": sum(it.passed for it in summary.tasks.values()),
            "n_unclaimed": sum(it.started is None for it in tasks),
            "n_timeout": sum(it.outcome is Outcome.TIMED_OUT for it in tasks),
            "n_reported_completed": len(completions),
            "makespan_sec": makespan,
            "mean_flow_time_sec": figures.turnaround and figures.turnaround.mean,
            "mean_wait_sec": figures.wait and figures.wait.mean,
            "mean_service_sec": figures.service and figures.service.mean,
            "throughput_tasks_per_hour": 3600 * len(completions) / makespan if makespan else None,
            "mean_realized_concurrency": figures.mean_concurrency,
            "peak_realized_concurrency": figures.peak_concurrency,
        },
        "curves": {
            "concurrency": running_levels(record),
            "backlog": waiting_levels(record),
            "completed": list(zip(completions, count(1), strict=False)),
        },
    }


def _tasks(record: TrialRecord) -> list[TaskRecord]:
    return [task for task in record.tasks.values() if task.outcome is not Outcome.CANCELLED]


def _task_metrics(task: TaskRecord, reward: float | None) -> Json:
    def between(start: float | None, end: float | None) -> float | None:
        return None if start is None or end is None else end - start

    terminal = task.ended if task.reported else None
    unreported = "pending" if task.released is None else "ready" if task.started is None else "in_progress"
    return {
        "status": _STATUSES[task.reported]
        if task.reported
        else "timeout"
        if task.outcome is Outcome.TIMED_OUT
        else unreported,
        "scheduled_at_sec": task.due,
        "arrived_at_sec": task.released,
        "claimed_at_sec": task.started,
        "terminal_at_sec": terminal,
        "wait_sec": between(task.released, task.started),
        "service_sec": between(task.started, terminal),
        "turnaround_sec": between(task.released, terminal),
        "reward": reward,
    }
