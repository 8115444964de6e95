"""Lays out replays' points as tables, and says in words how they were measured and why one may mislead."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from msgspec import Struct

from aos_operator.api.status import Caveat, LoadPoint, Percentiles
from aos_operator.report.formats import NO_VALUE, Table, format_list, format_number, make_table
from aos_operator.scoring.sweep import SATURATED_PERCENT
from aos_operator.stream.terms import Setting

REPLAY_NOTE = (
    "This is a replay, and not an MLPerf result. Each request holds the recorded history, and each answer is"
    " the server's own."
)
_MARKS = {
    Caveat.CLIENT_SATURATED: "client saturated",
    Caveat.FAILED_TURNS: "failed turns",
    Caveat.NO_TOKEN_COUNTS: "no token counts",
    Caveat.SHORT_WINDOW: "short window",
}
_WARNINGS = {
    Caveat.CLIENT_SATURATED: f"the client was at least {SATURATED_PERCENT}% busy, so the figures are the"
    " client's and not the server's, and are left off the curve. It can use one core: see that it has one,"
    " or use fewer slots.",
    Caveat.FAILED_TURNS: "turns failed or were never sent, so the server carried less than the recorded load."
    " `aosctl explain` says why.",
    Caveat.NO_TOKEN_COUNTS: "the server did not count every turn's tokens, so system_tps is not known. It"
    " must obey stream_options.include_usage.",
    Caveat.SHORT_WINDOW: "the measured window holds under half of the turns, mostly early ones. Set"
    " agent.replay.conversations to several times the slots of a Fixed policy.",
}
_WINDOW = (
    "The window closes when a slot first finds no conversation left. A turn counts if it was sent before"
    " then, and the seconds run until the last such turn ended."
)
_RATES = (
    "Rates are in output tokens a second, by the server's own counts, over all attempts. Interactivity is"
    " e2e_avg_interactivity, which leaves out tools' delays."
)
_LATENCIES = (
    "A percentile is the lower neighbour. The time per token is that after the first fragment, over n - 1"
    " output tokens, or over the answer alone if the server hides its reasoning."
)


class Curve(Struct, frozen=True):
    """One replay's points."""

    title: str  # of its run; empty if it is shown alone
    points: list[LoadPoint]


def point_name(point: LoadPoint, points: Iterable[LoadPoint]) -> str:
    """Name a point, with its tier only if the points have several."""
    has_tiers = len({it.tier for it in points if it.tier}) > 1
    return "/".join(filter(None, [point.tier if has_tiers else None, point.policy or Setting.ISOLATED]))


def caveat_notes(points: Sequence[LoadPoint]) -> Iterator[str]:
    for caveat, warning in _WARNINGS.items():
        if names := [point_name(it, points) for it in points if caveat in it.caveats]:
            yield f"In {format_list(names)}, {warning}"


def sweep_tables(curves: Sequence[Curve]) -> list[Table]:
    """The tables of throughput, latency and turns, or none if there is no point."""
    if not (points := [it for curve in curves for it in curve.points]):
        return []
    has_runs = any(it.title for it in curves)

    def table(
        title: str, headings: str, cells: Callable[[LoadPoint], Iterable[str]], notes: Iterable[str]
    ) -> Table:
        rows = (
            (*[curve.title] * has_runs, _marked_name(it, curve.points), *cells(it))
            for curve in curves
            for it in curve.points
        )
        return make_table(title, f"{'Run|' * has_runs}Setting|{headings}", rows, 1 + has_runs, notes)

    return [
        table(
            "Throughput and interactivity",
            "At once|system_tps|Interactivity|tps_per_user|Client busy",
            _rates,
            [_RATES],
        ),
        table(
            "Latency, p50 / p90",
            "First token, s|Per output token, ms|Turn, s|Cache reuse",
            _latencies,
            [_LATENCIES, *_cache_notes(points)],
        ),
        table(
            "The measured window",
            "Seconds|Turns measured|Turns sent|Failed|Never sent|Input tokens|Output tokens",
            _counts,
            [_WINDOW],
        ),
    ]


def _marked_name(point: LoadPoint, points: Iterable[LoadPoint]) -> str:
    marks = ", ".join(_MARKS[it] for it in point.caveats)
    return point_name(point, points) + f" ({marks})" * bool(marks)


def _rates(it: LoadPoint) -> list[str]:
    rates = (
        format_number(rate, ",.1f") for rate in (it.system_tps, it.e2e_avg_interactivity, it.tps_per_user)
    )
    return [f"{it.concurrency:,}", *rates, format_number(it.client_busy_percent, unit="%")]


def _latencies(it: LoadPoint) -> list[str]:
    def cell(seconds: Percentiles | None, form: str, scale: float = 1) -> str:
        return f"{seconds.p50 * scale:{form}} / {seconds.p90 * scale:{form}}" if seconds else NO_VALUE

    return [
        cell(it.time_to_first_token, ",.3f"),
        cell(it.time_per_output_token, ",.1f", 1000),
        cell(it.latency, ",.2f"),
        format_number(it.cache_reuse_percent, unit="%"),
    ]


def _counts(it: LoadPoint) -> list[str]:
    turns = (it.turns_measured, it.turns_sent, it.turns_failed, it.turns_unsent)
    counts = (format_number(count, ",d") for count in (*turns, it.input_tokens, it.output_tokens))
    return [f"{it.window_seconds:,.1f}", *counts]


def _cache_notes(points: Sequence[LoadPoint]) -> Iterator[str]:
    if unknown := sum(it.turns_without_cache_count for it in points):
        measured = sum(it.turns_measured for it in points)
        yield f"Cache reuse leaves out {unknown:,} of {measured:,} turn(s), which had no count of it."
