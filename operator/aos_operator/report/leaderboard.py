"""Several runs, ranked. Runs of different suites, machines or limits are ranked apart."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from aos_operator.api.names import fingerprint
from aos_operator.api.status import Intervals, Result
from aos_operator.report.card import MUST_MATCH, Card, build_card
from aos_operator.report.card import card_differences as differences
from aos_operator.report.document import ISOLATED, run_notes
from aos_operator.report.formats import Table, format_interval, make_table
from aos_operator.report.formats import format_number as figure
from aos_operator.report.loading import LoadedRun
from aos_operator.scoring.comparison import compute_spread as spread
from aos_operator.scoring.results import compute_results


class Standing(Struct, frozen=True, rename="camel"):
    division: int  # those of one division can be compared
    rank: int  # within its division and tier
    run: str
    harness: str
    model: str
    cost_usd: float | None  # of the whole run
    result: Result


class SpreadRow(Struct, frozen=True, rename="camel"):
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
    """Each run is let go before the next is loaded."""
    names, cards, notes, unranked = [], [], defaultdict(list), {}
    repeats: Counter[str] = Counter()
    divisions: dict[tuple[str, ...], int] = {}
    entries: defaultdict[tuple[int, str], list[Standing]] = defaultdict(list)
    for run in runs:
        repeats[run.name] += 1
        names.append(own := run.name + (f" ({repeats[run.name]})" if repeats[run.name] > 1 else ""))
        cards.append(card := build_card(run))
        for note in run_notes(run):
            notes[note].append(own)
        if run.flaw:
            unranked[own] = run.flaw
            continue
        examination = () if as_one_division else tuple(card.get(field, "") for field in MUST_MATCH)
        division = divisions.setdefault(examination, len(divisions) + 1)
        cost = run.status.model.cost_usd if run.status.model else None
        for row in compute_results(run.design, run.groups):
            standing = Standing(division, 0, own, _harness(card), card.get("model", ""), cost, row)
            entries[division, row.tier].append(standing)
    standings = [it for key in sorted(entries) for it in _ranked(entries[key])]
    said = [f"{', '.join(which)}: {note}" for note, which in notes.items()]
    if len(divisions) > 1:
        said.append("The runs differ in suite, machine or limits, so they are ranked in separate divisions.")
    return Leaderboard(name, names, said, standings, list(_spreads(standings)), unranked, differences(cards))


def ranking_score(row: Result) -> float | None:
    return row.stream_score if row.policy else row.isolated_score


def ranking_interval(row: Result) -> list[float] | None:
    ends = row.intervals or Intervals()
    return ends.stream_score if row.policy else ends.isolated_score


def leaderboard_tables(board: Leaderboard) -> list[Table]:
    sections = defaultdict(list)
    for it in board.standings:
        row = it.result
        sections[_section(board, it.division, row.tier)].append(
            (
                *(it.rank, it.run, it.harness, it.model, row.policy or ISOLATED),
                *(figure(ranking_score(row)), format_interval(ranking_interval(row))),
                figure(row.stream_pass_rate if row.policy else row.isolated_pass_rate, unit="%"),
                *(figure(row.isolated_score), figure(row.delta, "+.1f"), figure(row.throughput, ".2f", "x")),
                *(row.scored, figure(it.cost_usd, ",.2f")),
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
            figure(it.due_to_model),
            figure(it.due_to_harness),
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
    made = [
        *(make_table(title, headings, rows, labels=5) for title, rows in sections.items()),
        make_table(
            "Spread, in points", "Where|Setting|Figure|Due to the model|Due to the harness", spreads, labels=3
        ),
        make_table("Not ranked", "Run|Why", board.unranked.items()),
        make_table("Differences between the result cards", "Field|Value|Runs", differing, labels=3),
    ]
    return [it for it in made if it.rows]


def _section(board: Leaderboard, division: int, tier: str) -> str:
    return f"Tier {tier}" + (f", division {division}" if board.standings[-1].division > 1 else "")


def _harness(card: Card) -> str:
    """In-house agents all have the kind command, and only their settings tell them apart."""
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
        if (found := spread(by_run.values())) != (None, None):
            yield SpreadRow(*place, *found)
