"""A report as data. `--output json` is this, and every other form is drawn from it."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from operator import attrgetter

from msgspec import Struct

from aos_operator.api.status import Phase, Result
from aos_operator.report.card import Card, build_card
from aos_operator.report.explanation import Failure
from aos_operator.report.explanation import summarise_failures as troubles
from aos_operator.report.loading import LoadedRun
from aos_operator.scoring.results import Rates
from aos_operator.scoring.results import compute_rates as rates
from aos_operator.scoring.results import compute_result as result
from aos_operator.scoring.results import compute_results as results
from aos_operator.scoring.times import Stopping, Times
from aos_operator.scoring.times import compute_times as times
from aos_operator.scoring.times import count_stopping_points as stopping
from aos_operator.scoring.turns import ServingStats
from aos_operator.stream.terms import Grade, Outcome, Setting

MAX_TAGS = 50
ISOLATED = Setting.ISOLATED.value
_STAND_INS = {
    "reference": "The agent is each task's reference solution: a stand-in, not a model.",
    "noop": "The agent does nothing: it is a stand-in, not a model.",
}


class Detail(Struct, frozen=True, rename="camel"):
    """One tier in one setting."""

    tier: str
    policy: str | None  # None for the tasks alone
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


class Report(Struct, frozen=True, rename="camel"):
    name: str
    namespace: str
    uid: str
    phase: Phase
    state: str  # the phase and the reason for it, in a line
    notes: list[str]
    results: list[Result]
    details: list[Detail]
    performance: list[Performance]
    cost_usd: float | None  # of spoiled tries too
    tags: list[TagResult]
    troubles: list[Failure]
    card: Card
    prompts: dict[str, str]
    tasks: list[TaskRow]


def build_report(run: LoadedRun) -> Report:
    metadata, design = run.stored.resource["metadata"], run.design
    tags = Counter(tag for tags in design.tags.values() for tag in tags)
    spends = [trial.record.spend_in_all_tries.usd for trial in run.trials]
    return Report(
        name=run.name,
        namespace=metadata["namespace"],
        uid=metadata["uid"],
        phase=run.status.phase,
        state=run.state,
        notes=[
            *run_notes(run),
            *[f"Only the {MAX_TAGS} commonest tags have rows."] * (len(tags) > MAX_TAGS),
        ],
        results=results(design, run.groups, with_intervals=run.is_whole),
        details=list(_details(run)),
        performance=[
            Performance(tier or None, policy or None, serving)
            for (tier, policy), tally in sorted(run.turns.items())
            if (serving := tally.serving())
        ],
        cost_usd=round(sum(spends), 6) or None,
        tags=[row for tag, _ in sorted(tags.most_common(MAX_TAGS)) for row in _tag_results(run, tag)],
        troubles=troubles(run),
        card=build_card(run),
        prompts={policy or ISOLATED: text for policy, text in design.prompts.items()},
        tasks=list(task_rows(run)),
    )


def simulation_note(source: str) -> str:
    return (
        f"SIMULATED from {source}: nothing was run. The model knows queues, cores and memory. It does not"
        " predict how an agent manages a stream, or any loss in the quality of its work."
    )


def run_notes(run: LoadedRun) -> Iterator[str]:
    """What nobody should read the figures without."""
    if run.design.simulated:
        yield simulation_note(run.design.simulated)
    if stand_in := _STAND_INS.get(run.stored.resource["spec"]["agent"]["kind"]):
        yield stand_in
    progress = run.status.progress
    if progress and len(run.summaries) < progress.trials_finished:
        yield f"{progress.trials_finished - len(run.summaries):,} finished trial(s) have no journal here."
    if not run.is_whole and run.trials:
        finished = len(run.summaries) - (progress.trials_cancelled if progress else 0)
        yield f"The figures cover only {finished:,} finished trial(s), and have no intervals."
    for source, count in Counter(trial.record.header.reused for trial in run.trials).items():
        if source:
            yield f"{count:,} trial(s) were run earlier, in run {source}, and are not in this run's cost."
    if retried := sum(trial.record.header.retry > 0 for trial in run.trials):
        yield f"{retried:,} trial(s) were started again, and only the last try of each is scored."


def task_rows(run: LoadedRun) -> Iterator[TaskRow]:
    excluded = set(run.design.excluded)
    for record in (trial.record for trial in run.trials):
        header = record.header
        place = (header.setting, header.tier, header.workload, header.policy.name if header.policy else "")
        for it in record.tasks.values():
            stamps = (it.released, it.started, None if it.started is None else it.ended)
            released, started, finished = (None if at is None else round(at, 3) for at in stamps)
            yield TaskRow(
                it.id,
                *place,
                header.attempt,
                header.trial,
                it.outcome,
                it.grade,
                it.reward,
                it.id in excluded,
                released,
                started,
                finished,
                it.message,
            )


def _details(run: LoadedRun) -> Iterator[Detail]:
    rows = run.setting_groups
    tiers = list(dict.fromkeys(group.tier for group in rows))
    for group in sorted(rows, key=lambda it: tiers.index(it.tier)):
        side = attrgetter("stream" if group.policy else "isolated")
        # A task that several workloads share ran alone only once.
        once = {(it.workload if group.policy else "", it.task, it.attempt): side(it) for it in group.scored}
        if own := list(once.values()):
            figures = rates(group.scored, side, run.design.attempts), times(own, group.streams), stopping(own)
            yield Detail(group.tier, group.policy or None, *figures)


def _tag_results(run: LoadedRun, tag: str) -> Iterator[TagResult]:
    """With no figure of whole streams, such as throughput, since a tag has only part of each."""
    tasks = {task for task, tags in run.design.tags.items() if tag in tags}
    for group in run.groups:
        if pairs := [pair for pair in group.pairs if pair.task in tasks]:
            seed = run.design.seed if run.is_whole else None
            yield TagResult(tag, result(replace(group, pairs=pairs, streams=()), seed))
