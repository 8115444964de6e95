"""Reads what agents said and did, task by task, and searches it."""

import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from aos_operator.api.problems import InvalidInputError, Problem
from aos_operator.errors import AosWarning
from aos_operator.planning.trial_filter import TrialFilter
from aos_operator.report.document import stand_in_notes
from aos_operator.report.explanation import TaskExplanation, explain_task, read_outputs
from aos_operator.report.following import TryFollower
from aos_operator.report.loading import load_outline, trial_title
from aos_operator.report.transcript import Transcript, TranscriptTurn, speaker_for, turns_during
from aos_operator.report.transcript_text import matching_lines, part_label
from aos_operator.sdk.archives import Archives, RunRef
from aos_operator.store.archive import RunArchive
from aos_operator.stream.record import TrialRecord
from aos_operator.stream.task_record import TaskRecord
from aos_operator.stream.terms import MANAGER, Setting
from aos_operator.suites.task import Task

if TYPE_CHECKING:
    from aos_operator.sdk.client import Client


class TaskTranscript(Struct, frozen=True):
    """One task in one trial, or the agent that managed a stream."""

    trial: str
    title: str
    task: str  # empty for the manager
    instructions: dict[str, str]  # by the step's name, which is empty if the task has one step
    turns: list[TranscriptTurn]
    outputs: dict[str, str]  # by title
    artifacts: list[str]  # where each step's tar file is in a fetched folder
    explanation: TaskExplanation | None  # None for the manager
    notes: list[str]  # what in the run is a stand-in


class Match(Struct, frozen=True):
    trial: str
    title: str
    task: str
    turn: int | None  # None for a command's output
    source: str
    line: str


def transcripts(
    run: "RunRef", wanted: TrialFilter, client: "Client", images: Path | None = None
) -> Iterator[TaskTranscript]:
    """A task that a stream's manager worked on has the manager's turns, but only if it is asked for.

    With `images`, each image that the turns name is saved in that folder.
    """
    with Archives([run], client=client) as (archive,):
        wanted.check(archive.keys.name, archive.stored.design, archive.stored.left_out)
        suite, problems = archive.suite(), list[str]()
        tasks = {it.id: it for it in suite.tasks} if suite else {}
        for record in (it.record for it in load_outline(archive).trials):
            header = record.header
            policy = header.policy.name if header.policy else Setting.ISOLATED
            if wanted.matches(header.workload, record.tasks, policy, header.attempt):
                yield from _of_trial(archive, record, wanted.task, tasks, images, problems)
    if problems:
        warnings.warn(f"{len(problems):,} transcript(s) lack text: {problems[0]}", AosWarning, stacklevel=2)


def search(run: "RunRef", wanted: TrialFilter, pattern: str, client: "Client") -> Iterator[Match]:
    """Yield the lines of transcripts and outputs that match a regular expression."""
    try:
        compiled = re.compile(pattern)
    except re.error as error:
        message = (
            f"is not a regular expression ({error}); put a \\ before a character that is meant literally"
        )
        raise InvalidInputError([Problem("--grep", message)]) from error
    for it in transcripts(run, wanted, client):
        texts = [
            *((turn.number, part_label(part), part.text) for turn in it.turns for part in turn.parts),
            *((turn.number, "error", turn.error) for turn in it.turns),
            *((None, f"output of {title}", text) for title, text in it.outputs.items()),
        ]
        for number, source, text in texts:
            for line in matching_lines(compiled, text):
                yield Match(it.trial, it.title, it.task, number, source, line)


def _save_images(transcript: Transcript, turns: list[TranscriptTurn], folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name in {name for turn in turns for part in turn.parts for name in part.images}:
            (folder / name).write_bytes(transcript.image(name) or b"")
    except OSError as error:
        message = f"{folder} cannot be written: {error.strerror}; give another folder"
        raise InvalidInputError([Problem("--images", message)]) from error


def _of_trial(
    archive: RunArchive,
    outline: TrialRecord,
    only: str | None,
    tasks: dict[str, Task],
    images: Path | None,
    problems: list[str],
) -> Iterator[TaskTranscript]:
    header, title, notes = outline.header, trial_title(outline), list(stand_in_notes(archive.stored))
    follower = TryFollower(archive, header.trial, header.retry)
    record, trial_turns, _ = follower.load()

    def turns_of(speaker: str, during: TaskRecord | None = None) -> list[TranscriptTurn]:
        transcript = follower.transcript(speaker)
        problems.extend(filter(None, [transcript.problem]))
        turns = turns_during(during, transcript.turns) if during else transcript.turns
        if images:
            _save_images(transcript, turns, images)
        return turns

    if only is None:
        turns, outputs = turns_of(MANAGER), read_outputs(archive, record, MANAGER)
        if turns or outputs:
            yield TaskTranscript(header.trial, title, MANAGER, {}, turns, outputs, [], None, notes)
    for task in record.tasks.values() if only is None else [record.tasks[only]]:
        is_managed = only is not None and speaker_for(task, trial_turns) == MANAGER
        tars = (
            archive.keys.artifacts(header.trial, header.retry, task.id, it.step)
            for it in task.artifacts
            if it.files
        )
        yield TaskTranscript(
            trial=header.trial,
            title=title,
            task=task.id,
            instructions={it.name: it.instruction for it in tasks[task.id].steps} if task.id in tasks else {},
            turns=turns_of(MANAGER, task) if is_managed else turns_of(task.id),
            outputs=read_outputs(archive, record, task.id),
            artifacts=list(map(archive.relative_path, tars)),
            explanation=explain_task(archive, record, task),
            notes=notes,
        )
