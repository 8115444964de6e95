"""Lists of paired differences, which pages draw as charts and the terminal prints as tables."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from msgspec import Struct

from aos_operator.report.formats import Table, format_interval, make_table
from aos_operator.scoring.comparison import Estimate, estimate_difference
from aos_operator.scoring.pairs import Group


class Contrast(Struct, frozen=True, rename="camel"):
    label: str
    estimate: Estimate
    is_clear: bool  # it has an interval, which does not hold 0


class DifferenceChart(Struct, frozen=True, rename="camel"):
    title: str
    meaning: str  # what is subtracted from what
    of_deltas: bool  # if so, the two deltas are not shown, since they would lack their own intervals
    rows: list[Contrast]
    notes: list[str]


def is_clear(estimate: Estimate) -> bool:
    """An end that is printed as 0.0 counts as 0, so that words and figures agree."""
    low, high = (round(it, 1) for it in estimate.interval or (0, 0))
    return low > 0 or high < 0


def charts_of(
    title: str,
    meaning: str,
    estimates: Iterable[tuple[str, Estimate | None]],
    notes: Sequence[str] = (),
    *,
    of_deltas: bool = False,
) -> list[DifferenceChart]:
    """Return the chart of the labelled estimates, or no chart if there are none."""
    rows = [Contrast(label, it, is_clear(it)) for label, it in estimates if it]
    reasons = dict.fromkeys(it.estimate.note for it in rows if it.estimate.note)
    own = [f"Where none is shown, there is {it}." for it in reasons]
    if (count := sum(bool(it.estimate.interval) for it in rows)) > 1:
        own.append(f"Each interval stands alone, and is not widened for there being {count:,} of them.")
    return [DifferenceChart(title, meaning, of_deltas, rows, [*notes, *own])] if rows else []


def pool_tiers(groups: Iterable[Group]) -> list[Group]:
    """Join one run's groups into one for each policy, in which every workload weighs the same."""
    by_policy = defaultdict(list)
    for group in groups:
        by_policy[group.policy].append(group)
    return [
        replace(own[0], tier="", pairs=[pair for it in own for pair in it.pairs], streams=())
        for own in by_policy.values()
    ]


def policy_differences(groups: Sequence[Group], seed: int | None) -> Iterator[tuple[str, Estimate | None]]:
    """Set each of a run's policies against its first, which was chosen before any score was known."""
    pooled = pool_tiers(groups)
    for it in pooled[1:]:
        yield f"{it.policy} minus {pooled[0].policy}", estimate_difference([(pooled[0], it)], seed)


def difference_table(chart: DifferenceChart) -> Table:
    rows = (
        (
            *(row.label, f"{it.difference:+z.1f}"),
            format_interval(it.interval, "+z.1f") if it.interval else "none",
            *([] if chart.of_deltas else [f"{it.b:.1f} vs {it.a:.1f}"]),
            f"{it.pairs:,}",
        )
        for row in chart.rows
        for it in [row.estimate]
    )
    headings = [chart.meaning, "Difference", "95% interval", *["Scores"] * (not chart.of_deltas), "Pairs"]
    return make_table(chart.title, "", rows, labels=1, notes=chart.notes)._replace(headings=headings)
