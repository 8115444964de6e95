"""Computes a replay's sweep: a point for each concurrency, which a run's status and its reports share."""

from collections.abc import Mapping

from aos_operator.api.status import Caveat, LoadPoint, Percentiles
from aos_operator.scoring.pairs import rounded
from aos_operator.scoring.times import Distribution
from aos_operator.scoring.turns import ServingStats, TallyKey, TurnTally, WindowTotals

SATURATED_PERCENT = 90
# A window that holds fewer of the turns has mostly first turns, whose prompts are short and not cached.
MIN_WINDOW_SHARE = 0.5


def compute_sweep(tallies: Mapping[TallyKey, TurnTally]) -> list[LoadPoint]:
    """Returns the isolated trials' point, and then each tier's by concurrency. Only a replay has any."""
    points = [
        _point(setting, tally.serving(), tally.window) for setting, tally in tallies.items() if tally.window
    ]
    return sorted(points, key=lambda it: (it.tier or "", it.concurrency, it.policy or ""))


def _point(setting: TallyKey, serving: ServingStats | None, window: WindowTotals) -> LoadPoint:
    busy = rounded(100 * window.client_busy / window.sampled, 1) if window.sampled else None
    caveats = {
        Caveat.CLIENT_SATURATED: busy is not None and busy >= SATURATED_PERCENT,
        Caveat.FAILED_TURNS: window.failed or window.unsent,
        Caveat.NO_TOKEN_COUNTS: serving and serving.turns_without_usage,
        Caveat.SHORT_WINDOW: window.held < MIN_WINDOW_SHARE * window.sent,
    }
    point = LoadPoint(
        tier=setting[0] or None,
        policy=setting[1] or None,
        concurrency=window.slots,
        caveats=[it for it, applies in caveats.items() if applies],
        client_busy_percent=busy,
        window_seconds=round(window.seconds, 3),
        turns_measured=serving.turns if serving else 0,
        turns_sent=window.sent,
        turns_failed=window.failed,
        turns_unsent=window.unsent,
    )
    if serving is None:
        return point
    per_token = serving.time_per_output_token
    figures = {
        "system_tps": serving.system_tps,
        "e2e_avg_interactivity": serving.e2e_avg_interactivity,
        "tps_per_user": rounded(1 / per_token.p90) if per_token and per_token.p90 else None,
        "time_to_first_token": _percentiles(serving.time_to_first_token),
        "time_per_output_token": _percentiles(per_token),
        "latency": _percentiles(serving.latency),
        "input_tokens": serving.input_tokens,
        "output_tokens": serving.output_tokens,
        "cache_reuse_percent": serving.cache_reuse_percent,
        "turns_without_usage": serving.turns_without_usage,
        "turns_without_cache_count": serving.turns_without_cache_count,
    }
    return point.model_copy(update=figures)


def _percentiles(values: Distribution | None) -> Percentiles | None:
    return Percentiles(p50=values.p50, p90=values.p90, p99=values.p99) if values else None
