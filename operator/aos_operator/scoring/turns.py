"""How the model served the agent, by MLPerf's definitions. Accuracy plays no part here."""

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
    """Over the agents' turns of one number."""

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
    # Of turns that came with their usage.
    with_usage: int = 0
    context: int = 0
    input: int = 0
    output: int = 0
    output_seconds: float = 0.0
    # Of turns whose endpoint said how much was cached.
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
    def reuse(self) -> float | None:
        return rounded(100 * self.cached / self.cacheable) if self.cacheable else None


class TurnTally:
    """Takes in one trial at a time, since a run can have millions of turns."""

    def __init__(self) -> None:
        self._by_number: list[_Totals] = []  # and after those, one for all later turns
        self._latency, self._first, self._per_token = array("d"), array("d"), array("d")
        self._failed = 0
        self._seconds = 0.0
        self._usd: float | None = None

    def add(self, turns: Iterable[Turn], seconds: float) -> None:
        self._seconds += seconds
        taken: Counter[str] = Counter()  # by agent
        for turn in sorted(turns, key=lambda it: it.sent):
            if turn.usd is not None:
                self._usd = (self._usd or 0.0) + turn.usd
            if turn.error or not turn.is_answered:
                self._failed += 1
                continue
            self._latency.append(turn.latency)
            if turn.time_to_first_token is not None:
                self._first.append(turn.time_to_first_token)
            if turn.time_per_output_token is not None:
                self._per_token.append(turn.time_per_output_token)
            if (index := min(taken[turn.task], MAX_TURN_NUMBERS)) == len(self._by_number):
                self._by_number.append(_Totals())
            self._by_number[index].add(turn)
            taken[turn.task] += 1

    def take_in(self, other: "TurnTally") -> None:
        pairs = zip_longest(self._by_number, other._by_number, fillvalue=_Totals())
        self._by_number = list(map(_sum, pairs))
        self._latency += other._latency
        self._first += other._first
        self._per_token += other._per_token
        self._failed += other._failed
        self._seconds += other._seconds
        if other._usd is not None:
            self._usd = (self._usd or 0.0) + other._usd

    def serving(self) -> ServingStats | None:
        total = _sum(self._by_number)
        if not (total.turns or self._failed):
            return None
        return ServingStats(
            turns=total.turns,
            failed_turns=self._failed,
            turns_without_usage=total.turns - total.with_usage,
            latency=compute_distribution(self._latency),
            time_to_first_token=compute_distribution(self._first),
            time_per_output_token=compute_distribution(self._per_token),
            system_tps=_ratio(total.output, self._seconds) if total.with_usage else None,
            e2e_avg_interactivity=_ratio(total.output, total.output_seconds),
            input_tokens=total.input if total.with_usage else None,
            output_tokens=total.output if total.with_usage else None,
            cache_reuse_percent=total.reuse,
            cost_usd=None if self._usd is None else round(self._usd, 6),
            by_turn=tuple(
                TurnNumberStats(
                    n, it.turns, round(it.seconds / it.turns, 4), _ratio(it.context, it.with_usage), it.reuse
                )
                for n, it in enumerate(self._by_number[:MAX_TURN_NUMBERS], start=1)
            ),
        )


def _sum(parts: Iterable[_Totals]) -> _Totals:
    return _Totals(*map(sum, zip(*map(astuple, parts), strict=True)))


def _ratio(amount: float, per: float) -> float | None:
    return rounded(amount / per) if per else None
