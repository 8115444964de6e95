"""Builds the documents about one trial, its tasks and their transcripts."""

from collections.abc import Iterator

from msgspec.structs import replace

from aos_operator.api.units import format_bytes
from aos_operator.report.document import DESKTOP, shown_credit
from aos_operator.report.explanation import explain_task, failure_of, output_title, read_outputs
from aos_operator.report.loading import LoadedRun, LoadedTrial, TaskUsage, trial_title, usage_by_task
from aos_operator.report.page.data import trial_chart
from aos_operator.report.timeline import MAX_POINTS, build_timeline
from aos_operator.report.transcript import Part, Transcript, TranscriptTurn, speaker_for
from aos_operator.scoring.context import attribute_turns, follow_context
from aos_operator.scoring.replay import Replay
from aos_operator.store.archive import RunArchive
from aos_operator.stream.design import Design
from aos_operator.stream.events import Aborted
from aos_operator.stream.record import TrialRecord
from aos_operator.stream.task_record import TaskRecord
from aos_operator.stream.terms import MANAGER, TaskPhase
from aos_operator.suites.task import Task
from aos_operator.viewer import documents as d
from aos_operator.viewer.pairs import side_of
from aos_operator.viewer.run_pages import result_rows, trial_row

MAX_TEXT_CHARS = 100_000
MAX_TURNS = 10_000
MAX_OTHER_RESULTS = 200


def trial_document(run: d.RunInfo, archive: RunArchive, replayed: Replay) -> d.TrialDocument:
    record, earlier = replayed.record, replayed.record.header.earlier
    usage, context = (
        usage_by_task(attribute_turns(record, replayed.turns)),
        follow_context(record, replayed.turns),
    )
    trial = LoadedTrial(record, None, build_timeline(replayed, MAX_POINTS), usage, 0, 0, context)
    retried = earlier.reason and f"The try before this one was invalid. {earlier.reason}: {earlier.message}"
    policy = record.header.policy
    pods = record.pods if policy and policy.is_managed_by_agent and record.closed is None else ()
    return d.TrialDocument(
        is_live=_is_live(archive, record),
        run=run,
        trial=trial_row(run, archive.stored.design, record),
        message=record.ending.message if isinstance(record.ending, Aborted) else retried,
        chart=trial_chart(trial, archive.stored.design),
        results=result_rows(archive.stored.design, trial, 0),
        outputs=_outputs(archive, record, MANAGER, list(pods)),
        has_manager=any(it.task == MANAGER for it in replayed.turns),
    )


def task_document(
    info: d.RunInfo, run: LoadedRun, archive: RunArchive, replayed: Replay, task_id: str, given: Task | None
) -> d.TaskDocument:
    record, task = replayed.record, replayed.record.tasks[task_id]
    speaker = speaker_for(task, replayed.turns)
    is_at_work = task.pod and task.phase is not TaskPhase.FINISHED
    turns = attribute_turns(record, replayed.turns)
    usage = usage_by_task(it for it in turns if it.task == task_id).get(task_id, TaskUsage())
    return d.TaskDocument(
        is_live=_is_live(archive, record),
        run=info,
        task=task_id,
        is_excluded=task_id in run.design.excluded_with_repeats,
        tags=(*run.design.tags.get(task_id, ()), *[DESKTOP] * (task_id in run.design.desktop_tasks)),
        instructions={step.name: _shortened(step.instruction) for step in given.steps} if given else {},
        explanation=explain_task(archive, record, task),
        credit=shown_credit(run.design, task),
        meaning=_meaning(run.design, task),
        facts=dict(_facts(task, usage)),
        outputs=_outputs(archive, record, task_id, [task.pod] if is_at_work else []),
        artifact_steps=sum(bool(it.files) for it in task.artifacts),
        transcript=None if speaker is None else "manager" if speaker == MANAGER else "own",
        others=_other_results(run, record, task_id),
    )


def transcript_document(
    archive: RunArchive, record: TrialRecord, transcript: Transcript, skipped: int
) -> d.TranscriptDocument:
    too_many = f"Only the first {MAX_TURNS:,} turns are shown. `aosctl transcript` prints all of them."
    return d.TranscriptDocument(
        is_live=_is_live(archive, record),
        retry=record.header.retry,
        skipped=skipped,
        turns=list(map(_shortened_turn, transcript.turns[skipped:MAX_TURNS])),
        problem=transcript.problem or too_many * (len(transcript.turns) > MAX_TURNS),
    )


def _is_live(archive: RunArchive, record: TrialRecord) -> bool:
    return bool(archive.is_live) and not record.has_finished


def _shortened(text: str) -> str:
    if (over := len(text) - MAX_TEXT_CHARS) <= 0:
        return text
    return f"{text[: MAX_TEXT_CHARS // 2]}\n[{over:,} characters left out]\n{text[-MAX_TEXT_CHARS // 2 :]}"


def _shortened_turn(turn: TranscriptTurn) -> TranscriptTurn:
    parts: list[Part] = [replace(it, text=_shortened(it.text)) for it in turn.parts]
    return replace(turn, parts=parts)


def _outputs(archive: RunArchive, record: TrialRecord, owner: str, busy_pods: list[str]) -> dict[str, str]:
    """Return the stored outputs of the owner's commands, and those of any that still run in these pods."""
    outputs = {
        output_title(source): content.decode(errors="replace")
        for pod in (busy_pods if record.ending is None else ())
        for (task, source), content in archive.running_outputs(pod, owner).items()
        if task == owner
    }
    return {title: _shortened(it) for title, it in (outputs | read_outputs(archive, record, owner)).items()}


def _meaning(design: Design, task: TaskRecord) -> str:
    if failure := failure_of(task, is_replay=design.is_replay):
        return failure[1]
    if not design.is_replay or task.credit is None:
        return "passed" if task.credit else "cancelled"
    turns = design.weight(task.id)
    return f"the accuracy check's mean over {turns:,} turn(s)" if turns else "it has no turn to score"


def _facts(task: TaskRecord, usage: TaskUsage) -> Iterator[tuple[str, str]]:
    if task.released is not None:
        yield "Arrived", f"at {task.released:,.1f} s"
        if (waited_until := task.ended if task.started is None else task.started) is not None:
            yield "Waited", f"{waited_until - task.released:,.1f} s"
    if task.started is not None and task.ended is not None:
        yield "Ran", f"{task.ended - task.started:,.1f} s"
    if task.usage:
        yield "CPU", f"{task.usage.cpu_seconds:,.1f} s"
        yield "Peak memory", format_bytes(round(task.usage.peak_memory_bytes / 2**20) * 2**20)
    if usage.turns is not None:
        yield "Turns", f"{usage.turns:,}" + f", and {usage.failed_turns:,} failed" * bool(usage.failed_turns)
    if usage.input_tokens is not None:
        yield "Tokens", f"{usage.input_tokens:,} in, {usage.output_tokens or 0:,} out"
    if usage.cost_usd is not None:
        yield "Cost", f"{usage.cost_usd:,.4f} USD"


def _other_results(run: LoadedRun, own: TrialRecord, task_id: str) -> list[d.OtherResult]:
    def is_paired(record: TrialRecord) -> bool:
        return record.header.attempt == own.header.attempt and record.header.setting is not own.header.setting

    others = [it for it in run.records_by_task.get(task_id, []) if it.header.trial != own.header.trial]
    others.sort(key=lambda it: (not is_paired(it), abs(it.header.attempt - own.header.attempt)))
    return [
        d.OtherResult(trial_title(it), side_of(run.design, it, task_id), is_paired(it))
        for it in others[:MAX_OTHER_RESULTS]
    ]
