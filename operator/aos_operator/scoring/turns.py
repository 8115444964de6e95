"""Computes a report's model serving figures (latency, tokens, cache reuse) by MLPerf's definitions."""

from array import array
from collections import Counter
from collections.abc import Iterable
from itertools import zip_longest

from msgspec import Struct, field
from msgspec.structs import astuple

from aos_operator.scoring.pairs import rounded
from aos_operator.scoring.times import Distribution, compute_distribution
from aos_operator.stream.events import Turn

MAX_TURN_NUMBERS = 1000


class TurnNumberStats(Struct, frozen=True, rename="camel"):
    """Averages over every agent's nth turn, where n is `number`."""

    number: int
    turns: int
    latency: float
    context_tokens: float | None
    cache_reuse_percent: float | None


class ServingStats(Struct, frozen=True, rename="camel"):
    turns: int
    failed_turns: int
    turns_without_usage: int
    latency: Distribution | None
    time_to_first_token: Distribution | None
    time_per_output_token: Distribution | None
    system_tps: float | None = field(name="system_tps")
    e2e_avg_interactivity: float | None = field(name="e2e_avg_interactivity")
    input_tokens: int | None
    output_tokens: int | None
    cache_reuse_percent: float | None
    cost_usd: float | None
    by_turn: tuple[TurnNumberStats, ...]


class _Totals(Struct):
    turns: int = 0
    seconds: float = 0.0
    # These cover only the turns that have token counts.
    with_usage: int = 0
    context: int = 0
    input: int = 0
    output: int = 0
    output_seconds: float = 0.0
    # These cover only the turns that have a count of cached tokens.
    cached: int = 0
    cacheable: int = 0

    def add(self, turn: Turn) -> None:
        self.turns += 1
        self.seconds += turn.latency
        if turn.context_tokens is not None:
            self.with_usage += 1
            self.context += turn.context_tokens
            self.input += turn.input_tokens or 0
            self.output += turn.output_tokens or 0
            self.output_seconds += turn.latency
        if turn.cached_tokens is not None:
            self.cached += turn.cached_tokens
            self.cacheable += turn.input_tokens or 0

    @property
    def cache_reuse_percent(self) -> float | None:
        return rounded(100 * self.cached / self.cacheable) if self.cacheable else None


class TurnTally:
    """Accumulates turns one trial at a time, because a run can have millions of them."""

    def __init__(self) -> None:
        self._by_number: list[_Totals] = []  # turns past MAX_TURN_NUMBERS share a last entry
        self._latency, self._first_token, self._per_token = array("d"), array("d"), array("d")
        self._failed = 0
        self._seconds = 0.0
        self._usd: float | None = None

    def add(self, turns: Iterable[Turn], seconds: float) -> None:
        """Adds one trial's turns. `seconds` is the trial's duration."""
        self._seconds += seconds
        turns_so_far: Counter[str] = Counter()  # by task, which identifies the agent
        for turn in sorted(turns, key=lambda it: it.sent):
            if turn.usd is not None:
                self._usd = (self._usd or 0.0) + turn.usd
            if turn.error or not turn.is_answered:
                self._failed += 1
                continue
            self._latency.append(turn.latency)
            if turn.time_to_first_token is not None:
                self._first_token.append(turn.time_to_first_token)
            if turn.time_per_output_token is not None:
                self._per_token.append(turn.time_per_output_token)
            if (index := min(turns_so_far[turn.task], MAX_TURN_NUMBERS)) == len(self._by_number):
                self._by_number.append(_Totals())
            self._by_number[index].add(turn)
            turns_so_far[turn.task] += 1

    def merge(self, other: "TurnTally") -> None:
        pairs = zip_longest(self._by_number, other._by_number, fillvalue=_Totals())
        self._by_number = list(map(_sum_totals, pairs))
        self._latency += other._latency
        self._first_token += other._first_token
        self._per_token += other._per_token
        self._failed += other._failed
        self._seconds += other._seconds
        if other._usd is not None:
            self._usd = (self._usd or 0.0) + other._usd

    def serving(self) -> ServingStats | None:
        """Returns the figures, or None if there were no turns."""
        total = _sum_totals(self._by_number)
        if not (total.turns or self._failed):
            return None
        return ServingStats(
            turns=total.turns,
            failed_turns=self._failed,
            turns_without_usage=total.turns - total.with_usage,
            latency=compute_distribution(self._latency),
            time_to_first_token=compute_distribution(self._first_token),
            time_per_output_token=compute_distribution(self._per_token),
            system_tps=_ratio(total.output, self._seconds) if total.with_usage else None,
            e2e_avg_interactivity=_ratio(total.output, total.output_seconds),
            input_tokens=total.input if total.with_usage else None,
            output_tokens=total.output if total.with_usage else None,
            cache_reuse_percent=total.cache_reuse_percent,
            cost_usd=None if self._usd is None else round(self._usd, 6),
            by_turn=tuple(
                TurnNumberStats(
                    n,
                    it.turns,
                    round(it.seconds / it.turns, 4),
                    _ratio(it.context, it.with_usage),
                    it.cache_reuse_percent,
                )
                for n, it in enumerate(self._by_number[:MAX_TURN_NUMBERS], start=1)
            ),
        )


def _sum_totals(parts: Iterable[_Totals]) -> _Totals:
    return _Totals(*map(sum, zip(*map(astuple, parts), strict=True)))


def _ratio(amount: float, per: float) -> float | None:
    return rounded(amount / per) if per else None
