"""Finds who leads a leaderboard, and sets every other run and policy against the leader, paired by task."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from aos_operator.report.contrasts import DifferenceChart, charts_of, is_clear, policy_differences, pool_tiers
from aos_operator.report.finding import (
    Fact,
    Finding,
    RunSummary,
    caveat_clauses,
    cost_fact,
    difference_fact,
    state_difference,
)
from aos_operator.report.formats import format_list
from aos_operator.scoring.comparison import Estimate, estimate_difference
from aos_operator.scoring.pairs import Group, isolated_credit, mean_points, rounded, stream_credit

_PICKED = "The leader was picked by these same scores, which flatters its lead a little."


class Entrant(NamedTuple):
    """A run that is ranked."""

    run: RunSummary
    groups: Sequence[Group]
    seed: int
    conditions: tuple[str, ...]  # those that runs must share to be compared, unless the user forces it


class _Entry(NamedTuple):
    """A run under one of its policies."""

    label: str
    entrant: Entrant
    group: Group
    score: float

    def minus(self, other: "_Entry", *, of_delta: bool = False) -> Estimate | None:
        # The smaller seed, so that turning a difference round only mirrors its interval.
        seed = min(self.entrant.seed, other.entrant.seed)
        return estimate_difference([(other.group, self.group)], seed, of_delta=of_delta)


def find_leader(
    divisions: Mapping[int, Sequence[Entrant]], runs: Sequence[RunSummary]
) -> tuple[Finding, str]:
    """Return the finding of the largest division, and the title of the run that leads it."""
    number = max(divisions, key=lambda it: len(divisions[it]), default=0)
    entrants = divisions.get(number, [])
    if not (entries := _entries(entrants)):
        sentence = "No run is complete, so none is ranked."
        return Finding(sentence, None, [cost_fact([], runs)]), runs[0].title if runs else ""
    leader = entries[0]
    rivals = [it for it in entries[1:] if len(entrants) == 1 or it.entrant is not leader.entrant]
    named = list({it.entrant.run.title: it.entrant.run for it in (leader, *rivals[:1])}.values())
    lead, facts = leader.minus(rivals[0]) if rivals else None, []
    if len(divisions) > 1 and len(entrants) == 1:
        lead, named = None, []
        clauses = ["No two runs have the same suite, machine and limits, so none is compared with another"]
    elif lead is None:
        clauses = [f"{leader.label} scored {leader.score:.1f}, and there is nothing to pair it with"]
    else:
        field = _field(entrants, entries, f" in division {number}" * (len(divisions) > 1))
        clauses = [f"{field}, {state_difference(leader.label, rivals[0].label, lead)}"]
        facts = list(_facts(leader, rivals, lead))
    clauses += caveat_clauses(named)
    if len({it.conditions for it in entrants}) > 1:
        clauses.append("the runs differ in suite, machine or limits, so this is not like for like")
    if unranked := len(runs) - sum(map(len, divisions.values())):
        clauses.append(f"{unranked} incomplete run(s) are not ranked")
    return Finding("; ".join(clauses) + ".", lead, [*facts, cost_fact(named, runs)]), leader.entrant.run.title


def _field(entrants: Sequence[Entrant], entries: Sequence[_Entry], where: str) -> str:
    """Say from how many the two in the sentence were picked, and how."""
    count, what = (len(entrants), "runs") if len(entrants) > 1 else (len(entries), "policies")
    tiers = len(_tiers(entrants))
    how = {
        "each under its best policy": 1 < len(entrants) < len(entries),
        f"averaged over {tiers} tiers": tiers > 1,
    }
    field = f"At the top of {count} {what}" if count > 2 else f"Of the two {what}"
    return ", ".join(filter(None, [field + where, format_list(it for it in how if how[it])]))


def _facts(leader: _Entry, rivals: Sequence[_Entry], lead: Estimate) -> Iterator[Fact]:
    yield difference_fact("Paired difference", lead)
    if deltas := leader.minus(rivals[0], of_delta=True):
        yield difference_fact("Difference of the deltas", deltas, of_deltas=True)
    best = {it.entrant.run.title: it for it in reversed(rivals)}
    if len(best) > 1 and lead.interval:
        leads = (leader.minus(it) for it in best.values())
        behind = sum(bool(it and is_clear(it) and it.difference > 0) for it in leads)
        yield Fact("The rest", f"{leader.label} is clearly ahead of {behind} of the {len(best)} other runs.")


def division_charts(divisions: Mapping[int, Sequence[Entrant]]) -> list[DifferenceChart]:
    """The largest division comes first, since the finding is about it."""
    charts = []
    for number, entrants in sorted(divisions.items(), key=lambda it: -len(it[1])):
        division, tiers = f", division {number}" * (len(divisions) > 1), _tiers(entrants)
        where = f", averaged over {len(tiers)} tiers" * (len(tiers) > 1) + division
        entries = _entries(entrants)
        policies = (
            (f"{it.run.title}: {label}", estimate)
            for it in entrants
            for label, estimate in policy_differences(it.groups, it.seed)
        )
        charts += _against_leader(f"Scores against the leader{where}", entries)
        charts += charts_of(f"Policies within each run{where}", "A policy minus its run's first", policies)
        if len(entrants) > 1:
            charts += _against_leader(f"Deltas against the leader{where}", entries, of_delta=True)
        for tier in tiers if len(tiers) > 1 else ():
            charts += _against_leader(
                f"Scores against the leader of tier {tier}{division}", _entries(entrants, tier)
            )
    return charts


def _against_leader(
    title: str, entries: Sequence[_Entry], *, of_delta: bool = False
) -> list[DifferenceChart]:
    if not entries:
        return []
    leader, *others = entries
    notes = [_PICKED] * (len(others) > 1)
    if of_delta:
        notes = [
            "A delta is the stream score minus the score alone. Below 0, more is lost than by the leader."
        ]
    estimates = ((it.label, it.minus(leader, of_delta=of_delta)) for it in others)
    return charts_of(title, f"Each minus {leader.label}", estimates, notes, of_deltas=of_delta)


def _tiers(entrants: Sequence[Entrant]) -> list[str]:
    return list(dict.fromkeys(group.tier for it in entrants for group in it.groups))


def _entries(entrants: Sequence[Entrant], tier: str | None = None) -> list[_Entry]:
    """Every run under each of its policies, the best first. Without a tier, all tiers are averaged."""
    has_policies = len({group.policy for it in entrants for group in it.groups}) > 1
    entries = []
    for it in entrants:
        for group in pool_tiers(own for own in it.groups if tier in (None, own.tier)):
            if group.scored:
                setting = f" under {group.policy}" if group.policy else " alone"
                score = rounded(mean_points(group.scored, stream_credit if group.policy else isolated_credit))
                entries.append(_Entry(it.run.title + setting * has_policies, it, group, score))
    return sorted(entries, key=lambda it: (-it.score, it.label))
