"""Starts a trial from an earlier run's journal, for a retry, `isolated.from` or a regrade.

The copy is complete, or lacks only the grading of the tasks that are to be graded again.
"""

from collections.abc import Collection, Iterator, Sequence

from msgspec.structs import replace

from aos_operator.controller.manifests import trial_name
from aos_operator.controller.trial.context import Trial
from aos_operator.store.errors import CorruptDataError
from aos_operator.store.layout import RunKeys
from aos_operator.store.runs import StoredRun, load_latest_try
from aos_operator.stream import events as e
from aos_operator.stream.record import TrialRecord, has_all_artifacts, ungraded_tasks
from aos_operator.stream.terms import Grade, Outcome


async def copy_from_earlier_run(trial: Trial) -> list[e.Event]:
    """Returns the events copied from an earlier run, or none if the trial has to be run."""
    for earlier in trial.reuses:
        events = await _load_earlier_journal(earlier, trial)
        # An excluded task can get a result only if its whole stream is run again.
        if (
            events
            and isinstance(events[-1], e.Finished)
            and not (record := TrialRecord.of(events)).exclusions
        ):
            header = replace(record.header, reused=record.header.reused or record.header.run)
            to_regrade = ungraded_tasks(record)
            copied = await _copy_try(trial, earlier, [header, *events[1:]], to_regrade)
            return copied if to_regrade else [*copied, events[-1]]
    if trial.regrades is None:
        return []
    if not (events := await _load_earlier_journal(trial.regrades, trial)):
        raise CorruptDataError(
            f"the store has no journal of trial {trial.key.name} in the run of grading.outputsFrom"
        )
    record = TrialRecord.of(events)
    copied = await _copy_try(trial, trial.regrades, events, _tasks_to_regrade(record))
    return [_zero_if_no_artifacts(it, record) for it in copied if not isinstance(it, e.ControlGraded)]


async def _load_earlier_journal(earlier: StoredRun, trial: Trial) -> list[e.Event]:
    name = trial_name(earlier.resource, trial.spec)
    return (await load_latest_try(trial.services.store, RunKeys.of(earlier.resource), name))[0]


async def _copy_try(
    trial: Trial, earlier: StoredRun, events: list[e.Event], to_regrade: Collection[str]
) -> list[e.Event]:
    """Copies a try's files, so that either run can be pruned alone, and returns the new journal's events."""
    store, keys, header = trial.services.store, RunKeys.of(earlier.resource), events[0]
    assert isinstance(header, e.Opened)
    name = header.trial
    source, target = keys.try_folder(name, header.retry), trial.store_keys.try_folder(trial.key.name, 0)
    stale = {
        keys.output(name, header.retry, event.task, event.source)
        for event in events
        if isinstance(event, e.OutputKept) and _is_grading(event, to_regrade)
    }
    for key, _ in await store.list(source):
        if key not in stale and key != keys.journal(name, header.retry):
            await store.copy(key, target + key.removeprefix(source))
    header = replace(
        header, run=trial.spec.run, trial=trial.key.name, suite_digest=trial.suite_digest, retry=0
    )
    return [header, *_without_grading(events[1:], to_regrade)]


def _tasks_to_regrade(record: TrialRecord) -> set[str]:
    """Returns the tasks with stored artifacts, except those whose work the agent destroyed: that 0 stands."""
    if isinstance(record.ending, e.Aborted):
        return set()
    return {
        task.id
        for task in record.tasks.values()
        if has_all_artifacts(task)
        and (task.grade is not Grade.NOT_GRADED or task.outcome is Outcome.INFRASTRUCTURE_ERROR)
    }


def _zero_if_no_artifacts(event: e.Event, record: TrialRecord) -> e.Event:
    """Scores 0 for a task with no stored artifacts, as Separate grading does.

    Otherwise an agent could keep an old grade by leaving artifacts that are too large to store.
    """
    if (
        not isinstance(event, e.Graded)
        or event.grade is Grade.NOT_GRADED
        or event.excused
        or has_all_artifacts(record.tasks[event.task])
    ):
        return event
    message = "its artifacts were not stored, so it cannot be graded again"
    return e.Graded(at=event.at, task=event.task, grade=Grade.NOT_GRADED, reward=0.0, message=message)


def _without_grading(events: Sequence[e.Event], to_regrade: Collection[str]) -> Iterator[e.Event]:
    for event in events:
        if isinstance(event, e.Scheduled):
            # Unlink a user's TaskArrival, which keeps showing the earlier run's result.
            yield replace(event, arrival="")
        elif not isinstance(event, e.Finished) and not _is_grading(event, to_regrade):
            yield event


def _is_grading(event: e.Event, tasks: Collection[str]) -> bool:
    if isinstance(event, e.OutputKept):
        return event.task in tasks and event.source.startswith("grader")
    return isinstance(event, e.Graded | e.GradingStarted | e.ControlGraded) and event.task in tasks
