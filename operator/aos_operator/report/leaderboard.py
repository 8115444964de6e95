"""Ranks several runs. Runs that differ in suite, machine or limits are ranked in separate divisions."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from aos_operator.api.names import fingerprint
from aos_operator.api.status import Intervals, Result
from aos_operator.report.card import MUST_MATCH, Card, build_card, card_differences
from aos_operator.report.document import ISOLATED, run_notes
from aos_operator.report.formats import Table, format_interval, format_number, make_table
from aos_operator.report.loading import LoadedRun
from aos_operator.scoring.comparison import compute_spread
from aos_operator.scoring.results import compute_results


class Standing(Struct, frozen=True, rename="camel"):
    division: int  # Runs can be compared only within a division.
    rank: int  # within its division and tier
    run: str
    harness: str
    model: str
    cost_usd: float | None  # of the whole run
    result: Result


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
    notes: list[str]
    standings: list[Standing]
    spread: list[SpreadRow]
    unranked: dict[str, str]  # why, by run
    card_differences: dict[str, list[str]]  # in the order of `runs`


def build_leaderboard(name: str, runs: Iterable[LoadedRun], *, as_one_division: bool = False) -> Leaderboard:
    """Rank the runs. `runs` can be a generator, so that only one run is in memory at a time."""
    names, cards, notes, unranked = [], [], defaultdict(list), {}
    repeats: Counter[str] = Counter()
    divisions: dict[tuple[str, ...], int] = {}
    entries: defaultdict[tuple[int, str], list[Standing]] = defaultdict(list)
    for run in runs:
        names.append(label := unique_name(run.name, repeats))
        cards.append(card := build_card(run))
        for note in run_notes(run):
            notes[note].append(label)
        if run.incomplete_reason:
            unranked[label] = run.incomplete_reason
            continue
        conditions = () if as_one_division else tuple(card.get(field, "") for field in MUST_MATCH)
        division = divisions.setdefault(conditions, len(divisions) + 1)
        cost = run.status.model.cost_usd if run.status.model else None
        for row in compute_results(run.design, run.groups):
            standing = Standing(division, 0, label, _harness(card), card.get("model", ""), cost, row)
            entries[division, row.tier].append(standing)
    standings = [it for key in sorted(entries) for it in _ranked(entries[key])]
    note_lines = [f"{', '.join(which)}: {note}" for note, which in notes.items()]
    if len(divisions) > 1:
        note_lines.append(
            "The runs differ in suite, machine or limits, so they are ranked in separate divisions."
        )
    return Leaderboard(
        name, names, note_lines, standings, list(_spreads(standings)), unranked, card_differences(cards)
    )


def unique_name(name: str, seen: Counter[str]) -> str:
    """Return the name, with a suffix such as " (2)" if it is in `seen`, and count it there."""
    seen[name] += 1
    return name if seen[name] == 1 else f"{name} ({seen[name]})"


def ranking_score(row: Result) -> float | None:
    return row.stream_score if row.policy else row.isolated_score


def ranking_interval(row: Result) -> list[float] | None:
    intervals = row.intervals or Intervals()
    return intervals.stream_score if row.policy else intervals.isolated_score


def leaderboard_tables(board: Leaderboard) -> list[Table]:
    sections = defaultdict(list)
    for it in board.standings:
        row = it.result
        sections[_section(board, it.division, row.tier)].append(
            (
                *(it.rank, it.run, it.harness, it.model, row.policy or ISOLATED),
                *(format_number(ranking_score(row)), format_interval(ranking_interval(row))),
                format_number(row.stream_pass_rate if row.policy else row.isolated_pass_rate, unit="%"),
                *(
                    format_number(row.isolated_score),
                    format_number(row.delta, "+.1f"),
                    format_number(row.throughput, ".2f", "x"),
                ),
                *(row.scored, format_number(it.cost_usd, ",.2f")),
            )
        )
    headings = (
        "Rank|Run|Harness|Model|Policy|Score|95% interval|Pass rate|Alone|Delta|Throughput|Pairs|Run's USD"
    )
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
    differing = (
        (
            name,
            value or "(none)",
            ", ".join(run for run, own in zip(board.runs, values, strict=True) if own == value),
        )
        for name, values in board.card_differences.items()
        for value in dict.fromkeys(values)
    )
    tables = [
        *(make_table(title, headings, rows, labels=5) for title, rows in sections.items()),
        make_table(
            "Spread, in points", "Where|Setting|Figure|Due to the model|Due to the harness", spreads, labels=3
        ),
        make_table("Not ranked", "Run|Why", board.unranked.items()),
        make_table("Differences between the result cards", "Field|Value|Runs", differing, labels=3),
    ]
    return [it for it in tables if it.rows]


def _section(board: Leaderboard, division: int, tier: str) -> str:
    return f"Tier {tier}" + (f", division {division}" if board.standings[-1].division > 1 else "")


def _harness(card: Card) -> str:
    """Name the agent. In-house agents all have the kind `command`, so a digest of their settings is added."""
    own = (
        fingerprint(card.get("agentSettings", "")) if card["agent"] == "command" else card.get("agentVersion")
    )
    return " ".join(filter(None, [card["agent"], own]))


def _ranked(entries: Sequence[Standing]) -> list[Standing]:
    """Equal scores share a rank."""
    scores = [ranking_score(it.result) or 0.0 for it in entries]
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
