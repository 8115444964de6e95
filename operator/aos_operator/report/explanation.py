"""Explains what went wrong in a run, and why a task scored as it did or what it is waiting for."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from aos_operator.report.following import TryFollower
from aos_operator.report.hooks import hook_title
from aos_operator.report.loading import LoadedRun, trial_title
from aos_operator.report.transcript import TranscriptTurn, speaker_for, turns_during
from aos_operator.report.transcript_text import indented, turn_lines
from aos_operator.store.archive import RunArchive
from aos_operator.stream.events import Aborted, CheckResult, StepResult
from aos_operator.stream.hooks import is_hook
from aos_operator.stream.record import TrialRecord, describe_wait
from aos_operator.stream.task_record import TaskRecord
from aos_operator.stream.terms import MANAGER, Cause, Grade, Outcome, TaskPhase
from aos_operator.stream.text import last_lines

_MEANINGS = {
    Outcome.GAVE_UP: "the agent gave up or failed",
    Outcome.OUT_OF_MEMORY: "ran out of memory",
    Outcome.OUT_OF_DISK: "ran out of disk",
    Outcome.SANDBOX_BROKEN: "the sandbox was left unusable",
    Outcome.BUDGET_EXHAUSTED: "its budget ran out",
    Outcome.TIMED_OUT: "stopped at a time limit",
    Outcome.NEVER_STARTED: "the agent never began",
}
_REPLAY_MEANINGS = {
    Outcome.GAVE_UP: "the server failed a turn, so the rest were not sent",
    Outcome.TIMED_OUT: "stopped at turnTimeout or at the trial's time limit",
    Outcome.BUDGET_EXHAUSTED: "its budget ran out",
    Outcome.NEVER_STARTED: "the trial ended before it had a slot",
}


class Failure(Struct, frozen=True):
    """One kind of failure, with its count and one example."""

    reason: str
    meaning: str
    unit: str  # what is counted: trial or task
    count: int
    trial: str
    task: str
    message: str


def summarise_failures(run: LoadedRun) -> list[Failure]:
    """Group the run's failures by kind. Lost trials come first, and then the most frequent kinds."""
    by_kind: defaultdict[tuple[str, str], list[Failure]] = defaultdict(list)
    for trial in run.trials:
        for failure in _trial_failures(trial.record):
            by_kind[failure.reason, failure.meaning].append(failure)
    merged = [replace(it[0], count=len(it)) for it in by_kind.values()]
    return sorted(merged, key=lambda it: (it.unit != "trial", -it.count, it.reason))


def _trial_failures(record: TrialRecord) -> Iterator[Failure]:
    name = record.header.trial
    if isinstance(abort := record.ending, Aborted):
        meaning = (
            "lost, and excluded from both settings" if abort.final else "invalid, and will be tried again"
        )
        meaning = "stopped, and excluded from both settings" if abort.reason == Cause.CANCELLED else meaning
        yield Failure(abort.reason, meaning, "trial", 1, name, "", abort.message)
        return
    for task in record.tasks.values():
        if failure := failure_of(task, is_replay=record.is_replay):
            yield Failure(*failure, "task", 1, name, task.id, task.message)


def failure_of(task: TaskRecord, *, is_replay: bool = False) -> tuple[str, str] | None:
    """Return the kind of a task's failure and what that means, or None if it passed or has no result yet."""
    if task.grade is Grade.GRADER_ERROR and task.is_excused:
        return task.grade.value, "the grader failed by itself, so the task is excluded"
    if task.grade is Grade.GRADER_ERROR:
        return task.grade.value, "the grader gave no reward, which counts as 0"
    if task.outcome in (Outcome.INFRASTRUCTURE_ERROR, Outcome.MODEL_ERROR):
        return task.outcome.value, "lost, and excluded from both settings"
    # An answer that differs from the recording is no failure.
    if is_replay:
        outcome = task.outcome
        return (outcome.value, _REPLAY_MEANINGS[outcome]) if outcome in _REPLAY_MEANINGS else None
    if task.outcome in _MEANINGS and task.reward != 1:
        return task.outcome.value, _MEANINGS[task.outcome]
    if task.outcome is Outcome.COMPLETED and task.reward is not None and task.reward < 1:
        return "NotPassed", "reported as done, and did not pass"
    return None


LAST_LINES = 10
LAST_TURNS = 3
_MAX_DECISIONS_SHOWN = 20


class PolicyDecision(Struct, frozen=True):
    seconds: float
    what: str  # held, admitted, paused, resumed or delivered
    reason: str


class TaskExplanation(Struct, frozen=True, rename="camel"):
    trial: str
    title: str
    pod: str
    phase: TaskPhase
    outcome: Outcome | None
    grade: Grade | None
    reward: float | None
    message: str
    due_seconds: float
    released_seconds: float | None
    started_seconds: float | None
    finished_seconds: float | None
    agent_exit_code: int | None
    grader_exit_code: int | None
    rewards: dict[str, float]
    steps: Sequence[StepResult]
    checks: Sequence[CheckResult]
    last_lines: dict[str, list[str]]  # by source: "agent" or "grader", with the step after a dot
    earlier_tries: list[str]
    decisions: list[PolicyDecision]
    last_turns: Sequence[TranscriptTurn] = ()  # with only the last lines of each text


def explain_task(archive: RunArchive, record: TrialRecord, task: TaskRecord) -> TaskExplanation:
    header, graded = record.header, task.graded
    waiting = describe_wait(task, header) or _before_release(record, task)
    return TaskExplanation(
        trial=header.trial,
        title=trial_title(record),
        pod=task.pod,
        phase=task.phase,
        outcome=task.outcome,
        grade=task.grade,
        reward=task.reward if archive.stored.design.weight(task.id) else None,
        message="; ".join(filter(None, [task.message, waiting, _blocking_tasks(record, task)])),
        due_seconds=task.due,
        released_seconds=task.released,
        started_seconds=task.started,
        finished_seconds=task.ended,
        agent_exit_code=task.ending.exit_code if task.ending else None,
        grader_exit_code=graded.exit_code if graded else None,
        rewards=graded.rewards if graded else {},
        steps=graded.steps if graded else (),
        checks=graded.checks if graded else (),
        last_lines={},
        earlier_tries=[
            f"{abort.reason}: {abort.message}"
            for retry in range(header.retry)
            for events in archive.journals({header.trial: retry})
            if isinstance(abort := events[-1], Aborted)
        ],
        decisions=[PolicyDecision(it.at, type(it).__name__.lower(), it.reason) for it in task.decisions],
    )


def explain_with_excerpts(archive: RunArchive, record: TrialRecord, task: TaskRecord) -> TaskExplanation:
    """Add the ends of the task's outputs and transcript, for a reader who is not shown them whole."""
    header = record.header
    return replace(
        explain_task(archive, record, task),
        last_lines={
            source: last_lines(
                archive.read(archive.keys.output(header.trial, header.retry, owner, source)), LAST_LINES
            )
            for owner, source in record.outputs
            if owner in (task.id, "") and not is_hook(source)
        },
        last_turns=_last_turns(archive, record, task),
    )


def _last_turns(archive: RunArchive, record: TrialRecord, task: TaskRecord) -> list[TranscriptTurn]:
    """Return the last turns of the task's agent, or those of the stream's manager while it held the task."""
    if not record.header.model:
        return []
    follower = TryFollower(archive, record.header.trial, record.header.retry)
    if speaker_for(task, follower.load().turns) == MANAGER:
        turns = turns_during(task, follower.transcript(MANAGER).turns)
    else:
        turns = follower.transcript(task.id).turns

    def shortened(turn: TranscriptTurn) -> TranscriptTurn:
        parts = (it for it in turn.parts if it.role != "system")
        return replace(
            turn,
            parts=[replace(it, text="\n".join(last_lines(it.text.encode(), LAST_LINES))) for it in parts],
        )

    return list(map(shortened, turns[-LAST_TURNS:]))


def output_title(source: str) -> str:
    """Name a command in words, given its output's source."""
    if is_hook(source):
        return f"{hook_title(source)}, which failed"
    name, _, step = source.partition(".")
    return f"the {name.replace('-', ' ')}" + f", in step {step}" * bool(step)


def read_outputs(archive: RunArchive, record: TrialRecord, owner: str) -> dict[str, str]:
    """Return what a task's commands printed, by title. With MANAGER, the commands that belong to no task."""
    header, outputs = record.header, {}
    for (task, source), kept in record.outputs.items():
        if task == owner:
            content = archive.read(archive.keys.output(header.trial, header.retry, task, source))
            outputs[output_title(source)] = content.decode(errors="replace") or "[not fetched]" * bool(
                kept.size
            )
    return outputs


def explanation_lines(it: TaskExplanation) -> Iterator[str]:
    # A grader's message must not be able to start a line that passes for one of ours.
    return (line.replace("\n", " ") for line in _explanation_lines(it))


def _explanation_lines(it: TaskExplanation) -> Iterator[str]:
    state = it.phase if it.phase is not TaskPhase.FINISHED else "no reward" if it.reward is None else None
    yield f"{it.title}: {state or f'reward {it.reward:g}'}"
    times = {"released": it.released_seconds, "started": it.started_seconds, "ended": it.finished_seconds}
    codes = {"agent": it.agent_exit_code, "grader": it.grader_exit_code}
    facts = {
        "trial": it.trial,
        "outcome": ", ".join(filter(None, [it.outcome, it.grade])),
        "why": it.message,
        "times": ", ".join(f"{name} at {at:.1f}s" for name, at in times.items() if at is not None),
        "exit codes": ", ".join(f"{who} {code}" for who, code in codes.items() if code is not None),
        "rewards": ", ".join(f"{name} {value:g}" for name, value in it.rewards.items()),
    }
    yield from (f"  {name + ':':<12}{text}" for name, text in facts.items() if text)
    yield from (f"  try {number} was invalid: {why}" for number, why in enumerate(it.earlier_tries, start=1))
    if unshown := max(0, len(it.decisions) - _MAX_DECISIONS_SHOWN):
        yield f"  {unshown:,} earlier decision(s) are in --output json"
    yield from (f"  {one.what} at {one.seconds:.1f}s: {one.reason}" for one in it.decisions[unshown:])
    yield from (f"  step {step.name}: {_score(step.reward)}: {step.message}" for step in it.steps)
    for check in it.checks:
        role = f"{'gate' if check.gate else 'check'} {check.name} (weight {check.weight:g})"
        yield f"  {role}: {_score(check.score)}: {check.message}"
    yield from indented([line for turn in it.last_turns for line in turn_lines(turn)])
    for source, lines in it.last_lines.items():
        yield f"  last lines of the {source}:"
        yield from (f"    {line}" for line in lines)


def _score(score: float | None) -> str:
    return "error" if score is None else f"{score:g}"


def _before_release(record: TrialRecord, task: TaskRecord) -> str:
    if task.phase is not TaskPhase.PENDING:
        return ""
    return "the trial's clock has not started" if record.clock_origin is None else f"due at {task.due:g}s"


def _blocking_tasks(record: TrialRecord, task: TaskRecord) -> str:
    """For a task that never started, describe the tasks that ran while it waited."""
    if task.outcome is not Outcome.NEVER_STARTED or task.released is None:
        return ""
    ahead = [it for it in record.tasks.values() if it.started is not None and (it.ended or 0) > task.released]
    if not ahead:
        return ""
    longest = max(ahead, key=lambda it: (it.ended or 0) - (it.started or 0))
    took = (longest.ended or 0) - (longest.started or 0)
    return f"{len(ahead)} other task(s) ran while it waited, the longest {longest.id} for {took:.0f}s"
