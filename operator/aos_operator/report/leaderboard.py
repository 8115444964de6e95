"""Ranks several runs. Runs that differ in suite, machine or limits are ranked in separate divisions."""

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from aos_operator.api.status import Intervals, LoadPoint, Result
from aos_operator.report.card import MUST_MATCH, Card, card_differences
from aos_operator.report.changes import (
    Change,
    Conditions,
    PartsBySuite,
    changes_table,
    conditions_of,
    describe_changes,
    unlike_subjects,
)
from aos_operator.report.contrasts import DifferenceChart
from aos_operator.report.document import ISOLATED, run_notes, run_results
from aos_operator.report.finding import (
    Finding,
    RunSummary,
    notes_by_title,
    summarise_run,
    unique_name,
    with_distinct_titles,
)
from aos_operator.report.formats import Table, format_interval, format_number, make_table
from aos_operator.report.leaders import Entrant, division_charts, find_leader
from aos_operator.report.loading import LoadedRun
from aos_operator.report.servers import compare_servers
from aos_operator.report.sweep import Curve
from aos_operator.report.tables import (
    accuracy_table,
    format_delta_interval,
    interval_notes,
    labelled_scores_table,
)
from aos_operator.scoring.comparison import compute_spread
from aos_operator.scoring.pairs import Group


class Standing(Struct, frozen=True, rename="camel"):
    division: int  # Runs can be compared only within a division.
    rank: int  # within its division and tier
    run: str
    harness: str
    model: str
    cost_usd: float | None  # of the whole run
    result: Result
    title: str


class SpreadRow(Struct, frozen=True, rename="camel"):
    """The range of a figure when only the model changes, and when only the harness (the agent) does."""

    division: int
    tier: str
    setting: str
    figure: str  # score or passRate
    due_to_model: float | None
    due_to_harness: float | None


class Leaderboard(Struct, frozen=True, rename="camel"):
    name: str
    runs: list[str]
    finding: Finding
    summaries: list[RunSummary]  # in the order of `runs`
    notes: list[str]
    charts: list[DifferenceChart]
    standings: list[Standing]
    so_far: list[Standing]  # of the unranked runs, whose division and rank are 0
    spread: list[SpreadRow]
    unranked: dict[str, str]  # why, by run
    baseline: str  # the title of the leading run, or else of the first
    changes: list[Change]  # how the other runs differ from the baseline, in words
    card_differences: dict[str, list[str]]  # in the order of `runs`
    has_unlike_runs: bool = False  # some differ in suite, machine or limits, and were not forced together
    curves: list[Curve] = []  # of the replays, which are not ranked
    accuracy: list[Standing] = []  # of the replays, whose division and rank are 0

    @property
    def heading(self) -> str:
        return f"{'Replays' if len(self.curves) == len(self.runs) > 0 else 'Leaderboard'}: {self.name}"


class _KeptRun(NamedTuple):
    """What a leaderboard needs of a run, which is far less than its journals."""

    summary: RunSummary
    conditions: Conditions
    groups: list[Group]
    results: list[Result]
    notes: list[str]
    incomplete_reason: str
    sweep: list[LoadPoint]


def build_leaderboard(
    name: str, runs: Iterable[LoadedRun], suites: PartsBySuite, *, as_one_division: bool = False
) -> Leaderboard:
    """Rank the runs. `runs` can be a generator, so that only one run's journals are in memory at a time."""
    kept, repeats = [_keep(run, suites) for run in runs], Counter[str]()
    names = [unique_name(it.summary.name, repeats) for it in kept]
    summaries = with_distinct_titles([it.summary for it in kept])
    cards = [it.conditions.card for it in kept]
    numbers: dict[tuple[str, ...], int] = {}
    divisions: defaultdict[int, list[Entrant]] = defaultdict(list)
    entries: defaultdict[tuple[int, str], list[Standing]] = defaultdict(list)
    so_far, accuracy = [], []
    for run, label, summary, card, harness in zip(
        kept, names, summaries, cards, _harnesses(cards), strict=True
    ):
        rows = [
            Standing(0, 0, label, harness, card.get("model", ""), summary.cost_usd, row, summary.title)
            for row in run.results
        ]
        if run.conditions.design.is_replay:
            accuracy += rows
            continue
        if run.incomplete_reason:
            so_far += [it for it in rows if it.result.scored]
            continue
        required = tuple(card.get(field, "") for field in MUST_MATCH)
        division = numbers.setdefault(() if as_one_division else required, len(numbers) + 1)
        divisions[division].append(Entrant(summary, run.groups, run.conditions.design.seed, required))
        for it in rows:
            entries[division, it.result.tier].append(replace(it, division=division))
    standings = [it for key in sorted(entries) for it in _ranked(entries[key])]
    notes = notes_by_title({it.title: run.notes for it, run in zip(summaries, kept, strict=True)})
    if len(divisions) > 1:
        scripting = ", or in having a scripted model" * (len({it.get("scripted") for it in cards}) > 1)
        differences = f"suite, machine or limits{scripting}"
        notes.append(f"The runs differ in {differences}, so they are ranked in separate divisions.")
    replays = [(it, run) for it, run in zip(summaries, kept, strict=True) if run.conditions.design.is_replay]
    curves, replayed = [Curve(it.title, run.sweep) for it, run in replays], [it for it, _ in replays]
    unlike = unlike_subjects(card_differences(run.conditions.card for _, run in replays))
    if replays and len(replays) == len(kept):
        finding, baseline = compare_servers(curves, summaries, unlike), summaries[0].title
    else:
        finding, baseline = find_leader(divisions, [it for it in summaries if it not in replayed])
    if replays:
        notes.append("Replays measure servers, so they are not ranked by score. For a CSV, add --rows sweep.")
    others = {it.title: run.conditions for it, run in zip(summaries, kept, strict=True)}
    return Leaderboard(
        name=name,
        runs=names,
        finding=finding,
        summaries=summaries,
        notes=notes,
        charts=division_charts(divisions),
        standings=standings,
        so_far=so_far,
        spread=list(_spreads(standings)),
        unranked={
            label: it.incomplete_reason for label, it in zip(names, kept, strict=True) if it.incomplete_reason
        },
        baseline=baseline,
        changes=describe_changes(others.pop(baseline), others) if others else [],
        card_differences=card_differences(cards),
        has_unlike_runs=len(divisions) > 1 or (bool(unlike) and not as_one_division),
        curves=curves,
        accuracy=accuracy,
    )


def _keep(run: LoadedRun, suites: PartsBySuite) -> _KeptRun:
    groups = [dataclasses.replace(it, streams=()) for it in run.groups]
    conditions, notes = conditions_of(run, suites), list(run_notes(run))
    return _KeptRun(
        summarise_run(run), conditions, groups, run_results(run), notes, run.incomplete_reason, run.sweep
    )


def _ranking_score(row: Result) -> float | None:
    return row.stream_score if row.policy else row.isolated_score


def _ranking_interval(row: Result) -> list[float] | None:
    intervals = row.intervals or Intervals()
    return intervals.stream_score if row.policy else intervals.isolated_score


def leaderboard_tables(board: Leaderboard) -> list[Table]:
    """The tables that follow the charts of differences."""
    sections = defaultdict(list)
    for it in board.standings:
        sections[_section(board, it.division, it.result.tier)].append(it)
    spreads = (
        (
            _section(board, it.division, it.tier),
            it.setting,
            it.figure,
            format_number(it.due_to_model),
            format_number(it.due_to_harness),
        )
        for it in board.spread
    )
    agents = {it.run: (it.harness, it.model) for it in (*board.standings, *board.so_far, *board.accuracy)}
    named = list(zip(board.runs, board.summaries, strict=True))
    runs = ((it.title, name, *agents.get(name, ("", "")), it.cost) for name, it in named)
    unranked = ((it.title, board.unranked[name]) for name, it in named if name in board.unranked)
    tables = [
        *(_standings_table(title, own) for title, own in sections.items()),
        _standings_table("Scores so far, which are not ranked", board.so_far),
        labelled_scores_table(
            "Accuracy check", "Run", [(it.title, it.result) for it in board.accuracy], accuracy_table
        ),
        make_table("Not ranked", "Run|Why", unranked),
        make_table("Runs", "Run|Name|Harness|Model|Cost", runs, labels=5),
        changes_table(board.changes, board.baseline),
        make_table(
            "Spread, in points", "Where|Setting|Figure|Due to the model|Due to the harness", spreads, labels=3
        ),
    ]
    return [it for it in tables if it.rows]


def _standings_table(title: str, standings: Sequence[Standing]) -> Table:
    rows = (
        (
            *(it.rank or row.tier, it.title, row.policy or ISOLATED),
            *(format_number(_ranking_score(row)), format_interval(_ranking_interval(row))),
            format_number(row.stream_pass_rate if row.policy else row.isolated_pass_rate, unit="%"),
            *(
                format_number(row.isolated_score),
                format_number(row.delta, "+z.1f"),
                format_delta_interval(row),
            ),
            *(format_number(row.throughput, ".2f", "x"), f"{row.scored:,}"),
        )
        for it in standings
        for row in [it.result]
    )
    first = "Rank" if any(it.rank for it in standings) else "Tier"
    headings = "Run|Policy|Score|95% interval|Pass rate|Alone|Delta|95% interval of delta|Throughput|Pairs"
    notes = list(interval_notes([it.result for it in standings]))
    if len(standings) > 1 and any(_ranking_interval(it.result) for it in standings):
        notes.append(
            "Two scores whose intervals overlap can still differ clearly. See the paired differences."
        )
    return make_table(title, f"{first}|{headings}", rows, labels=3, notes=notes)


def _section(board: Leaderboard, division: int, tier: str) -> str:
    return f"Tier {tier}" + (f", division {division}" if board.standings[-1].division > 1 else "")


def _harnesses(cards: Sequence[Card]) -> Iterator[str]:
    """Name each run's agent. Users' own agents share the kinds `command` and `acp`, so those are numbered."""
    own = [(it["agent"], it.get("agentSettings"), it.get("agentPreset")) for it in cards]
    for card, setup in zip(cards, own, strict=True):
        if (kind := card["agent"]) in ("command", "acp"):
            variants = list(dict.fromkeys(it for it in own if it[0] == kind))
            yield kind + f" {variants.index(setup) + 1}" * (len(variants) > 1)
        else:
            yield f"{kind} {card.get('agentVersion', '')}".strip()


def _ranked(entries: Sequence[Standing]) -> list[Standing]:
    """Equal scores share a rank."""
    scores = [_ranking_score(it.result) or 0.0 for it in entries]
    ranked = (
        replace(it, rank=1 + sum(other > own for other in scores))
        for it, own in zip(entries, scores, strict=True)
    )
    return sorted(ranked, key=lambda it: (it.rank, it.run))


def _spreads(standings: Sequence[Standing]) -> Iterator[SpreadRow]:
    cells: defaultdict[tuple[int, str, str, str], dict[str, tuple[str, str, float]]] = defaultdict(dict)
    for it in standings:
        row = it.result
        for setting, name, value in (
            (ISOLATED, "score", row.isolated_score),
            (ISOLATED, "passRate", row.isolated_pass_rate),
            (row.policy or "", "score", row.stream_score),
            (row.policy or "", "passRate", row.stream_pass_rate),
        ):
            if value is not None:
                cells[it.division, row.tier, setting, name][it.run] = (it.model, it.harness, value)
    for place, by_run in cells.items():
        if (found := compute_spread(by_run.values())) != (None, None):
            yield SpreadRow(*place, *found)
