"""Compares two runs task by task, and decides whether the comparison is valid and shows a regression."""

from collections.abc import Iterator, Sequence
from enum import StrEnum

from msgspec import Struct

from aos_operator.api.scripted import is_scripted
from aos_operator.api.status import Result
from aos_operator.report.card import MUST_MATCH, card_differences
from aos_operator.report.changes import (
    Change,
    PartsBySuite,
    changes_table,
    conditions_of,
    describe_changes,
    unlike_subjects,
)
from aos_operator.report.contrasts import DifferenceChart, charts_of, is_clear
from aos_operator.report.document import ISOLATED, run_notes, run_results
from aos_operator.report.finding import (
    Fact,
    Finding,
    RunSummary,
    caveat_clauses,
    cost_fact,
    difference_fact,
    notes_by_title,
    state_difference,
    summarise_run,
    with_distinct_titles,
)
from aos_operator.report.formats import Table, format_list, format_number, make_table
from aos_operator.report.loading import LoadedRun
from aos_operator.report.servers import compare_servers
from aos_operator.report.sweep import Curve
from aos_operator.report.tables import accuracy_table, labelled_scores_table
from aos_operator.scoring.comparison import Difference, Estimate, compute_difference, estimate_difference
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
    deltas: Estimate | None  # B's delta minus A's, where both have one


class CsvRow(Struct, frozen=True):
    """A ComparedRow without its list of tasks, which no cell could hold."""

    tier: str
    setting: str
    scores: Estimate
    deltas: Estimate | None


class Comparison(Struct, frozen=True, rename="camel"):
    runs: list[str]
    finding: Finding
    summaries: list[RunSummary]
    verdict: Verdict
    reasons: list[str]
    notes: list[str]
    rows: list[ComparedRow]
    results: list[list[Result]]  # each run's own, over all its pairs
    charts: list[DifferenceChart]
    changes: list[Change]  # how B differs from A, in words
    card_differences: dict[str, list[str]]
    curves: list[Curve] = []  # if both runs are replays. The other figures are then their accuracy check.

    @property
    def warnings(self) -> list[str]:
        return [*(f"{self.verdict.capitalize()}: {it}." for it in self.reasons), *self.notes]

    @property
    def heading(self) -> str:
        return f"{self.summaries[1].title} against {self.summaries[0].title}"


def compare_runs(a: LoadedRun, b: LoadedRun, gate: Gate, suites: PartsBySuite) -> Comparison:
    summaries = with_distinct_titles([summarise_run(a), summarise_run(b)])
    old, new = conditions_of(a, suites), conditions_of(b, suites)
    differing = card_differences([old.card, new.card])
    seed = a.design.seed if a.is_whole and b.is_whole else None
    mismatched = [] if gate.allows_differences else list(_mismatches(differing))
    matched = [] if mismatched else list(matched_groups(a, b))
    found = [(label, one, other, compute_difference(one, other, seed)) for label, one, other in matched]
    rows = [
        ComparedRow(one.tier, label, scores, estimate_difference([(one, other)], seed, of_delta=True))
        for label, one, other, scores in found
        if scores
    ]
    invalid = [
        *mismatched,
        *(f"run {run.name} is {run.incomplete_reason}" for run in (a, b) if run.incomplete_reason),
    ]
    curves = _curves(summaries, [a, b])
    # Replays have their curves even with no turn to score, but a gate would then check nothing.
    if not mismatched and not rows and (not curves or gate.max_drop is not None):
        invalid.append("the runs scored no task in common")
    drops = []
    if gate.max_drop is not None:
        if a.stored.resource["metadata"]["uid"] == b.stored.resource["metadata"]["uid"]:
            invalid.append("A and B are the same run")
        invalid += [
            f"{one.tier}/{label} has nothing to pair"
            for label, one, _, scores in found
            if rows and not scores
        ]
        if bool(a.design.simulated) != bool(b.design.simulated):
            invalid.append("one run is simulated and the other is real, so neither can gate the other")
        if is_scripted(a.stored.resource["spec"]) != is_scripted(b.stored.resource["spec"]):
            invalid.append("only one run's model is scripted, so neither can gate the other")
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
    unlike = unlike_subjects(differing)
    paired = [(one, other) for _, one, other, scores in found if scores]
    if curves and not mismatched:
        accuracy = estimate_difference([it for it in paired if it[0].policy] or paired, seed)
        facts = [difference_fact("Accuracy check", accuracy)] if accuracy else []
        finding = compare_servers(curves, summaries, unlike, facts)
    elif rows:
        finding = _finding(summaries, paired, rows, seed, unlike)
    else:
        why = f"they differ in {unlike}" if mismatched else "they scored no task in common"
        sentence = f"{summaries[1].title} cannot be compared with {summaries[0].title}, since {why}"
        finding = Finding(
            "; ".join([sentence, *caveat_clauses(summaries)]) + ".", None, [cost_fact(summaries, summaries)]
        )
    return Comparison(
        runs=[a.name, b.name],
        finding=finding,
        summaries=summaries,
        verdict=verdict,
        reasons=invalid or drops,
        notes=notes_by_title({it.title: run_notes(run) for it, run in zip(summaries, (a, b), strict=True)}),
        rows=rows,
        results=[run_results(a), run_results(b)],
        charts=_charts(rows, summaries[0].title, summaries[1].title, of_replays=bool(curves)),
        changes=describe_changes(old, {summaries[1].title: new}),
        card_differences=differing,
        curves=curves,
    )


def _curves(summaries: Sequence[RunSummary], runs: Sequence[LoadedRun]) -> list[Curve]:
    are_replays = all(it.design.is_replay for it in runs)
    return [Curve(it.title, run.sweep) for it, run in zip(summaries, runs, strict=True) if are_replays]


def _finding(
    runs: Sequence[RunSummary],
    paired: Sequence[tuple[Group, Group]],
    rows: Sequence[ComparedRow],
    seed: int | None,
    unlike: str,
) -> Finding:
    """The sentence is about the mean of all streams, so that no tier or policy is picked for its result."""
    streams, alone = ([it for it in paired if bool(it[0].policy) is is_stream] for is_stream in (True, False))
    main = estimate_difference(streams or alone, seed)
    assert main is not None
    tiers, policies = ({getattr(it, name) for it, _ in streams or alone} for name in ("tier", "policy"))
    counts = {"tiers": len(tiers), "policies": len(policies)}
    mean_of = format_list(f"{count} {what}" for what, count in counts.items() if count > 1)
    where = ("in streams" if streams else "on tasks run alone") + f", averaged over {mean_of}" * bool(mean_of)
    opening = f"So far {where}" if seed is None else where.capitalize()
    clauses = [f"{opening}, {state_difference(runs[1].title, runs[0].title, main)}", *caveat_clauses(runs)]
    clear = [it.scores.difference for it in rows if is_clear(it.scores)]
    higher, lower = sum(it > 0 for it in clear), sum(it < 0 for it in clear)
    if higher and lower:
        clauses.append("which run is ahead depends on the tier or setting")
    if unlike:
        clauses.append(f"the runs differ in {unlike}, so this is not like for like")
    facts = [difference_fact("Paired difference", main)]
    if streams and (isolated := estimate_difference(alone, seed)):
        facts.append(difference_fact("Alone", isolated))
    if deltas := estimate_difference(streams, seed, of_delta=True):
        facts.append(difference_fact("Difference of the deltas", deltas, of_deltas=True))
    if mean_of and any(it.scores.interval for it in rows):
        text = f"Of {len(rows)} rows, {runs[1].title} is clearly higher in {higher} and lower in {lower}."
        facts.append(Fact("By tier and setting", text))
    unpaired, errors = sum(it.scores.unpaired for it in rows), sum(it.scores.grader_errors for it in rows)
    if unpaired or errors:
        text = f"{unpaired:,} result(s) have no pair, and {errors:,} pair(s) count a grader error as 0."
        facts.append(Fact("In doubt", text))
    return Finding("; ".join(clauses) + ".", main, [*facts, cost_fact(runs, runs)])


def _charts(rows: Sequence[ComparedRow], a: str, b: str, *, of_replays: bool) -> list[DifferenceChart]:
    has_tiers = len({it.tier for it in rows}) > 1
    labels = [f"{it.tier} / {it.setting}" if has_tiers else it.setting for it in rows]
    scores, deltas = (
        [(label, getattr(it, name)) for label, it in zip(labels, rows, strict=True)]
        for name in ("scores", "deltas")
    )
    if of_replays:
        return charts_of("Accuracy check, paired by conversation", f"{b} minus {a}", scores)
    note = f"A delta is the stream score minus the score alone. Below 0, {b} loses more in a stream."
    return [
        *charts_of("Scores, paired by task", f"{b} minus {a}", scores),
        *charts_of("Deltas, paired by task", f"{b} minus {a}", deltas, [note], of_deltas=True),
    ]


def _mismatches(differing: dict[str, list[str]]) -> Iterator[str]:
    if fields := [name for name in MUST_MATCH if name in differing]:
        yield f"the runs differ in {', '.join(fields)}; give --force to compare them anyway"


def csv_rows(comparison: Comparison) -> list[CsvRow]:
    return [CsvRow(it.tier, it.setting, it.scores, it.deltas) for it in comparison.rows]


def comparison_tables(comparison: Comparison) -> list[Table]:
    """The tables that follow the charts of differences."""
    a, b = (it.title for it in comparison.summaries)
    own = [(title, it) for title, rows in zip((a, b), comparison.results, strict=True) for it in rows]
    changes = changes_table(comparison.changes, a, b)
    if comparison.curves:
        accuracy = labelled_scores_table("Each run's accuracy check", "Run", own, accuracy_table)
        return [it for it in (changes, accuracy) if it.rows]
    counts = (
        (
            *(it.tier, it.setting, format_number(it.scores.pass_rate_difference, "+z.1f")),
            *(it.scores.pairs, it.scores.unpaired, it.scores.grader_errors),
        )
        for it in comparison.rows
    )
    moved = [
        (it.tier, it.setting, task, by) for it in comparison.rows for task, by in it.scores.tasks.items()
    ]
    largest = [(*it[:3], format_number(it[3], "+z.1f")) for it in sorted(moved, key=lambda it: -abs(it[3]))]
    tables = [
        changes,
        labelled_scores_table("Each run's own scores", "Run", own),
        make_table(
            "Tasks that moved most", "Tier|Setting|Task|Difference", largest[:_MAX_TASKS_SHOWN], labels=3
        ),
        make_table(
            "Pass rates and pairs",
            "Tier|Setting|Difference in pass rate|Pairs|Unpaired|Grader errors",
            counts,
        ),
    ]
    return [it for it in tables if it.rows]


def matched_groups(a: LoadedRun, b: LoadedRun) -> Iterator[tuple[str, Group, Group]]:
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
