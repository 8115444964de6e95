"""Compares two runs task by task, and decides whether the comparison is valid and shows a regression."""

from collections.abc import Iterator
from enum import StrEnum

from msgspec import Struct

from aos_operator.report.card import MUST_MATCH, build_card, card_differences
from aos_operator.report.document import ISOLATED, run_notes
from aos_operator.report.formats import Table, format_interval, format_number, make_table
from aos_operator.report.loading import LoadedRun
from aos_operator.scoring.comparison import Difference, compute_difference
from aos_operator.scoring.pairs import Group

_MAX_TASKS_SHOWN = 10


class Verdict(StrEnum):
    OK = "ok"
    REGRESSION = "regression"
    INVALID = "invalid"


class Gate(Struct, frozen=True):
    """When a comparison is invalid, and when it counts as a regression."""

    allows_differences: bool  # in the result cards' MUST_MATCH fields
    max_drop: float | None  # in points; None disables the regression check
    max_doubtful: float  # the percentage of a score that may be unpaired or a grader error, given a max_drop


class ComparedRow(Struct, frozen=True):
    tier: str
    setting: str
    scores: Difference


class Comparison(Struct, frozen=True, rename="camel"):
    runs: list[str]
    verdict: Verdict
    reasons: list[str]
    notes: list[str]
    rows: list[ComparedRow]
    card_differences: dict[str, list[str]]


def compare_runs(a: LoadedRun, b: LoadedRun, gate: Gate) -> Comparison:
    differing = card_differences([build_card(a), build_card(b)])
    mismatched = [] if gate.allows_differences else list(_mismatches(differing))
    matched = [] if mismatched else list(_matched(a, b))
    found = [
        (one.tier, label, compute_difference(one, other, a.design.seed)) for label, one, other in matched
    ]
    rows = [ComparedRow(tier, label, scores) for tier, label, scores in found if scores]
    invalid = [
        *mismatched,
        *(f"run {run.name} is {run.incomplete_reason}" for run in (a, b) if run.incomplete_reason),
    ]
    if not mismatched and not rows:
        invalid.append("the runs scored no task in common")
    drops = []
    if gate.max_drop is not None:
        if a.stored.resource["metadata"]["uid"] == b.stored.resource["metadata"]["uid"]:
            invalid.append("A and B are the same run")
        invalid += [
            f"{tier}/{label} has nothing to pair" for tier, label, scores in found if rows and not scores
        ]
        if bool(a.design.simulated) != bool(b.design.simulated):
            invalid.append("one run is simulated and the other is real, so neither can gate the other")
        invalid += [
            *_too_few_pairs(rows, gate.max_doubtful),
            *(_settings_missing_from_b(a, matched) if rows else ()),
        ]
        drops = [
            f"{it.tier}/{it.setting} fell by {-it.scores.difference:g} points, more than {gate.max_drop:g}"
            for it in rows
            if it.scores.difference < -gate.max_drop
        ]
    verdict = Verdict.INVALID if invalid else Verdict.REGRESSION if drops else Verdict.OK
    notes = [f"{run.name}: {note}" for run in (a, b) for note in run_notes(run)]
    return Comparison([a.name, b.name], verdict, invalid or drops, notes, rows, differing)


def _mismatches(differing: dict[str, list[str]]) -> Iterator[str]:
    if fields := [name for name in MUST_MATCH if name in differing]:
        yield f"the runs differ in {', '.join(fields)}; give --force to compare them anyway"


def comparison_tables(comparison: Comparison) -> list[Table]:
    scores = (
        (
            *(it.tier, it.setting, format_number(it.scores.a), format_number(it.scores.b)),
            *(format_number(it.scores.difference, "+.1f"), format_interval(it.scores.interval, "+.1f")),
            *(format_number(it.scores.pass_rate_difference, "+.1f"), it.scores.pairs, it.scores.unpaired),
            it.scores.grader_errors,
        )
        for it in comparison.rows
    )
    notes = dict.fromkeys(f"There is {it.scores.note}." for it in comparison.rows if it.scores.note)
    moved = [
        (it.tier, it.setting, task, by) for it in comparison.rows for task, by in it.scores.tasks.items()
    ]
    largest = [(*it[:3], format_number(it[3], "+.1f")) for it in sorted(moved, key=lambda it: -abs(it[3]))]
    headings = "Tier|Setting|A|B|B - A|95% interval|Pass rate, B - A|Pairs|Unpaired|Grader errors"
    tables = [
        make_table("Scores, paired by task", headings, scores, notes=notes),
        make_table("Tasks that moved most", "Tier|Setting|Task|B - A", largest[:_MAX_TASKS_SHOWN], labels=3),
        make_table(
            "Differences between the result cards",
            "Field|A|B",
            ((name, *values) for name, values in comparison.card_differences.items()),
            labels=3,
        ),
    ]
    return [it for it in tables if it.rows]


def _matched(a: LoadedRun, b: LoadedRun) -> Iterator[tuple[str, Group, Group]]:
    """Pair the runs' groups by tier and policy name. If each run has one policy, pair those."""
    is_single = len(a.design.policies) == len(b.design.policies) == 1
    for one in a.setting_groups:
        for other in b.setting_groups:
            is_alike = one.policy == other.policy or (is_single and one.policy and other.policy)
            if one.tier == other.tier and is_alike:
                yield " to ".join(dict.fromkeys([one.policy, other.policy])) or ISOLATED, one, other


def _too_few_pairs(rows: list[ComparedRow], max_percent: float) -> Iterator[str]:
    for it in rows:
        if (share := it.scores.doubtful_percent) > max_percent:
            why = f"{share:.0f}% of the score has no pair or a grader error"
            yield f"{it.tier}/{it.setting}: {why}; see --max-doubtful"


def _settings_missing_from_b(a: LoadedRun, matched: list[tuple[str, Group, Group]]) -> Iterator[str]:
    """A regression check must not pass merely because run B lacks a setting in which it is worse."""
    compared = {(one.tier, one.policy) for _, one, _ in matched}
    for group in a.setting_groups:
        if (group.tier, group.policy) not in compared:
            yield f"only A has {group.tier}/{group.policy or ISOLATED}, so a drop there would go unseen"
