"""A run's report as data. `--output json` prints it, and the other formats are rendered from it."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from operator import attrgetter

from msgspec import Struct

from aos_operator.api.scripted import SCRIPTED_NOTE, is_scripted
from aos_operator.api.status import LoadPoint, Phase, Result
from aos_operator.report.card import Card, build_card
from aos_operator.report.context import StreamContext, stream_contexts
from aos_operator.report.explanation import Failure, summarise_failures
from aos_operator.report.loading import LoadedRun, TaskUsage
from aos_operator.report.sweep import REPLAY_NOTE, caveat_notes
from aos_operator.scoring.results import Rates, compute_rates, compute_result, compute_results
from aos_operator.scoring.times import Stopping, Times, compute_times, count_stopping_points
from aos_operator.scoring.turns import ServingStats, TallyKey, TurnTally
from aos_operator.store.runs import StoredRun
from aos_operator.stream.design import Design
from aos_operator.stream.events import Aborted
from aos_operator.stream.proof import PreflightRecord
from aos_operator.stream.record import TrialRecord
from aos_operator.stream.task_record import TaskRecord
from aos_operator.stream.terms import Enforcement, Grade, Outcome, Setting, Sharing

MAX_TAGS = 50
# The tags under which a run that has both kinds of task reports each apart.
COMMAND_LINE, DESKTOP = "needs:command-line", "needs:desktop"
ISOLATED = Setting.ISOLATED.value
_STAND_INS = {
    "reference": "The agent is each task's reference solution: a stand-in, not a model.",
    "noop": "The agent does nothing: it is a stand-in, not a model.",
}


class Detail(Struct, frozen=True, rename="camel"):
    """Rates and times of one tier, either isolated or under one policy."""

    tier: str
    policy: str | None  # None for the isolated trials
    rates: Rates
    times: Times
    stopping: Stopping


class Performance(Struct, frozen=True, rename="camel"):
    tier: str | None  # both are None for the isolated trials, which tiers share
    policy: str | None
    serving: ServingStats


class TagResult(Struct, frozen=True):
    tag: str
    result: Result


class TaskRow(Struct, frozen=True, rename="camel"):
    """One task in one trial. The released, started and finished times are on the trial's clock."""

    task: str
    setting: Setting
    tier: str
    workload: str
    policy: str
    attempt: int
    trial: str
    outcome: Outcome | None
    grade: Grade | None
    reward: float | None
    excluded: bool
    released_seconds: float | None
    started_seconds: float | None
    finished_seconds: float | None
    message: str
    credit: float | None  # the reward as scores count it: 0 after a grader error, None if the task was lost
    wait_seconds: float | None
    duration_seconds: float | None
    turns: int | None
    failed_turns: int | None
    turns_without_usage: int | None
    input_tokens: int | None
    cached_tokens: int | None
    output_tokens: int | None
    cost_usd: float | None
    model_seconds: float | None
    reused: bool  # copied from an earlier run, which paid for it
    # Of its own containers, so None on a Container machine.
    cpu_seconds: float | None
    peak_memory_bytes: int | None
    scored_turns: int | None = None  # in a replay: its weight in a score. With none it has no reward.
    needs_desktop: bool = False


class Report(Struct, frozen=True, rename="camel"):
    name: str
    title: str  # spec.displayName, or else the name
    author_notes: str  # spec.notes
    namespace: str
    uid: str
    phase: Phase
    state: str  # the phase and the reason for it, in a line
    notes: list[str]
    results: list[Result]
    details: list[Detail]
    performance: list[Performance]
    cost_usd: float | None  # including the judge and invalid tries
    invalid_tries_cost_usd: float | None
    tags: list[TagResult]
    troubles: list[Failure]
    card: Card
    prompts: dict[str, str]
    tasks: list[TaskRow]
    preflight: PreflightRecord | None = None
    context: Sequence[StreamContext] = ()  # of the streams that were delivered as messages
    is_replay: bool = False  # if so, its scores are the accuracy check, and it has no details
    sweep: Sequence[LoadPoint] = ()
    subsets: Sequence[TagResult] = ()  # if some tasks need a desktop and some do not

    @property
    def heading(self) -> str:
        return f"Run {self.name}" if self.title == self.name else f"{self.title} (run {self.name})"


def build_report(run: LoadedRun) -> Report:
    metadata, design = run.stored.resource["metadata"], run.design
    tags = _tag_counts(run)
    invalid_spends = [_invalid_tries_usd(trial.record) for trial in run.trials]
    return Report(
        name=run.name,
        title=run.title,
        author_notes=run.author_notes,
        namespace=metadata["namespace"],
        uid=metadata["uid"],
        phase=run.status.phase,
        state=run.state,
        notes=[
            *run_notes(run),
            *[f"Only the {MAX_TAGS} commonest tags have rows."] * (len(tags) > MAX_TAGS),
        ],
        results=run_results(run),
        details=[] if design.is_replay else list(_details(run)),
        performance=[
            Performance(tier or None, policy or None, serving)
            for (tier, policy), tally in sorted(run.turns.items(), key=_tally_order)
            if (serving := tally.serving())
        ],
        cost_usd=run_cost(run),
        invalid_tries_cost_usd=round(sum(invalid_spends), 6) or None,
        tags=tag_results(run),
        troubles=summarise_failures(run),
        card=build_card(run),
        prompts={policy or ISOLATED: text for policy, text in design.prompts.items()},
        tasks=list(task_rows(run)),
        preflight=run.stored.preflight,
        context=list(stream_contexts(run)),
        is_replay=design.is_replay,
        sweep=run.sweep,
        subsets=subset_results(run),
    )


def _tally_order(item: tuple[TallyKey, TurnTally]) -> tuple[str, int, str]:
    (tier, policy), tally = item
    return tier, tally.window.slots if tally.window else 0, policy


def run_cost(run: LoadedRun) -> float | None:
    """The run's cost in US dollars, with the judge and invalid tries. None if nothing was counted."""
    return round(sum(trial.record.spend_in_all_tries.usd for trial in run.trials), 6) or None


def run_results(run: LoadedRun) -> list[Result]:
    return compute_results(run.design, run.groups, with_intervals=run.is_whole)


def tag_results(run: LoadedRun) -> list[TagResult]:
    tags = sorted(tag for tag, _ in _tag_counts(run).most_common(MAX_TAGS))
    tasks = {tag: {task for task, its in run.design.tags.items() if tag in its} for tag in tags}
    return [row for tag in tags for row in _results_of(run, tag, tasks[tag])]


def subset_results(run: LoadedRun) -> list[TagResult]:
    """Score the tasks that need a desktop apart from the rest, if the run scores both kinds."""
    tasks = {task for it in run.design.workloads for task in it.tasks} - set(run.design.excluded)
    desktop = tasks.intersection(run.design.desktop_tasks)
    if not desktop or desktop == tasks:
        return []
    return [*_results_of(run, COMMAND_LINE, tasks - desktop), *_results_of(run, DESKTOP, desktop)]


def simulation_note(source: str) -> str:
    return (
        f"SIMULATED from {source}: nothing was run. The model knows queues, cores and memory. It does not"
        " predict how an agent manages a stream, or any loss in the quality of its work."
    )


def stand_in_notes(stored: StoredRun) -> Iterator[str]:
    """Say what in the run is not real. Even one task's figures must be shown with this."""
    if stored.design.simulated:
        yield simulation_note(stored.design.simulated)
    if stand_in := _STAND_INS.get(stored.resource["spec"]["agent"]["kind"]):
        yield stand_in
    if is_scripted(stored.resource["spec"]):
        yield SCRIPTED_NOTE
    if stored.design.is_replay:
        yield REPLAY_NOTE


def run_notes(run: LoadedRun) -> Iterator[str]:
    """Yield the caveats that must accompany the run's figures in every format."""
    yield from stand_in_notes(run.stored)
    if run.design.is_replay:
        yield from caveat_notes(run.sweep)
    elif run.stored.resource["spec"]["agent"]["kind"] not in _STAND_INS:
        yield from _network_notes(run)
    if (preflight := run.stored.preflight) and preflight.has_passed:
        yield from _preflight_notes(preflight)
    progress = run.status.progress
    if progress and len(run.summaries) < progress.trials_finished:
        yield f"{progress.trials_finished - len(run.summaries):,} finished trial(s) have no journal here."
    if not run.is_whole and run.trials:
        finished = len(run.summaries) - (progress.trials_cancelled if progress else 0)
        yield f"The figures cover only {finished:,} finished trial(s), and have no intervals."
    for source, count in Counter(trial.record.header.reused for trial in run.trials).items():
        if source:
            yield f"{count:,} trial(s) were run earlier, in run {source}, and are not in this run's cost."
    retried = [trial.record.header.earlier for trial in run.trials if trial.record.header.retry]
    for reason, count in Counter(it.reason for it in retried).items():
        example = next(it.message for it in retried if it.reason == reason)
        why = f" The reason was {reason}, such as: {example}." * bool(reason)
        yield f"{count:,} trial(s) were started again, and only the last try of each is scored.{why}"


def _network_notes(run: LoadedRun) -> Iterator[str]:
    is_accepted = run.design.accepts_open_network
    # A run that accepts no open network may still have copied trials from one that had it.
    records = (it.record for it in run.trials if is_accepted or it.record.header.reused)
    pods = (pod for it in records for pod in it.pods.values() if pod.agent_has_run)
    if any(pod.ready and pod.ready.network is not Enforcement.ENFORCED for pod in pods):
        accepted = ", which the run accepted" * is_accepted
        yield f"Agents ran on an open network{accepted}: nothing limited what they could reach."


def _preflight_notes(preflight: PreflightRecord) -> Iterator[str]:
    for findings, what in (
        (preflight.left_out, "cannot be passed here, and are left out of both settings"),
        (preflight.unproven, "are not proven to be passable here"),
    ):
        if findings:
            yield f"{len(findings):,} of {preflight.tasks:,} task(s) {what}, such as {findings[0].task!r}."
    if preflight.judge_usd:
        yield f"The judge cost {preflight.judge_usd:g} USD in the preflight, which is not in this run's cost."


def task_rows(run: LoadedRun) -> Iterator[TaskRow]:
    design, excluded = run.design, run.design.excluded_with_repeats
    desktop_tasks = set(design.desktop_tasks)
    for trial in run.trials:
        header = trial.record.header
        # The turns of an agent that manages the whole stream belong to a task only if `usage` says so.
        is_managed = header.policy and header.policy.is_managed_by_agent
        counts_turns = header.model and (not is_managed or header.machine.sharing is Sharing.POD)
        no_requests = (
            TaskUsage(turns=0, failed_turns=0, turns_without_usage=0) if counts_turns else TaskUsage()
        )
        for task in trial.record.tasks.values():
            finished = None if task.started is None else task.ended
            yield TaskRow(
                task=task.id,
                setting=header.setting,
                tier=header.tier,
                workload=header.workload,
                policy=header.policy.name if header.policy else "",
                attempt=header.attempt,
                trial=header.trial,
                outcome=task.outcome,
                grade=task.grade,
                reward=task.reward if design.weight(task.id) else None,
                excluded=task.id in excluded,
                released_seconds=elapsed(0, task.released),
                started_seconds=elapsed(0, task.started),
                finished_seconds=elapsed(0, finished),
                message=task.message,
                reused=bool(header.reused),
                credit=shown_credit(design, task),
                wait_seconds=elapsed(task.released, task.started),
                duration_seconds=elapsed(task.started, finished),
                cpu_seconds=task.usage.cpu_seconds if task.usage else None,
                peak_memory_bytes=task.usage.peak_memory_bytes if task.usage else None,
                scored_turns=design.weight(task.id) if design.is_replay else None,
                needs_desktop=task.id in desktop_tasks,
                **trial.usage.get(task.id, no_requests)._asdict(),
            )


def shown_credit(design: Design, task: TaskRecord) -> float | None:
    """A recorded conversation that has no turn to score is journalled with a 0, which means nothing."""
    return task.credit if design.weight(task.id) else None


def elapsed(start: float | None, end: float | None, digits: int = 3) -> float | None:
    return None if start is None or end is None else round(end - start, digits)


def _invalid_tries_usd(record: TrialRecord) -> float:
    """The cost of a trial's earlier tries, plus that of its latest try if that was aborted too."""
    if isinstance(record.ending, Aborted):
        return record.spend_in_all_tries.usd
    return 0.0 if record.header.reused else record.header.earlier.spend.usd


def _tag_counts(run: LoadedRun) -> Counter[str]:
    return Counter(tag for tags in run.design.tags.values() for tag in tags)


def _details(run: LoadedRun) -> Iterator[Detail]:
    rows = run.setting_groups
    tiers = list(dict.fromkeys(group.tier for group in rows))
    for group in sorted(rows, key=lambda it: tiers.index(it.tier)):
        side = attrgetter("stream" if group.policy else "isolated")
        # Count an isolated task once, even if several workloads include it.
        once = {(it.workload if group.policy else "", it.task, it.attempt): side(it) for it in group.scored}
        if own := list(once.values()):
            figures = (
                compute_rates(group.scored, side, run.design.attempts),
                compute_times(own, group.streams),
                count_stopping_points(own),
            )
            yield Detail(group.tier, group.policy or None, *figures)


def _results_of(run: LoadedRun, tag: str, tasks: Collection[str]) -> Iterator[TagResult]:
    """Score only these tasks. Figures of whole streams, such as throughput, do not apply."""
    for group in run.groups:
        if pairs := [pair for pair in group.pairs if pair.task in tasks]:
            seed = run.design.seed if run.is_whole else None
            yield TagResult(tag, compute_result(replace(group, pairs=pairs, streams=()), seed))
