"""Computes a report's model serving figures (latency, tokens, cache reuse) by MLPerf's definitions."""

from array import array
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import zip_longest

from msgspec import Struct, field
from msgspec.structs import astuple

from aos_operator.scoring.pairs import rounded
from aos_operator.scoring.times import Distribution, compute_distribution
from aos_operator.scoring.window import client_load, measured_window, slots_of
from aos_operator.stream.design import Design
from aos_operator.stream.events import Event, Sampled, Turn
from aos_operator.stream.record import TrialRecord

MAX_TURN_NUMBERS = 1000

TallyKey = tuple[str, str]  # a tier and a policy, which are empty for isolated trials


class TurnNumberStats(Struct, frozen=True, rename="camel"):
    """Averages over every agent's nth turn, where n is `number`."""

    number: int
    turns: int
    latency: float
    context_tokens: float | None
    cache_reuse_percent: float | None


class ServingStats(Struct, frozen=True, rename="camel"):
    """In a replay, these cover only the measured window."""

    turns: int
    failed_turns: int
    turns_without_usage: int
    turns_without_cache_count: int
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


class WindowTotals(Struct, frozen=True):
    """The measured windows of a replay's trials, and the turns in and around them."""

    slots: int
    seconds: float
    held: int
    sent: int
    failed: int
    unsent: int
    client_busy: float  # seconds, of the `sampled` ones
    sampled: float

    def __add__(self, other: "WindowTotals") -> "WindowTotals":
        sums = map(sum, zip(astuple(self)[1:], astuple(other)[1:], strict=True))
        return WindowTotals(max(self.slots, other.slots), *sums)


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
    with_cache_count: int = 0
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
            self.with_cache_count += 1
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
        self.window: WindowTotals | None = None  # None unless the trials are a replay's

    def add_window(self, record: TrialRecord, events: Sequence[Event], design: Design) -> None:
        """Adds the turns that a replay's finished trial sent in its measured window."""
        window, turns = measured_window(record), [it for it in events if type(it) is Turn]
        held = list(filter(window.holds, turns))
        end = max((it.sent + it.latency for it in held), default=window.opens)
        self.add(held, end - window.opens)
        samples = [it for it in events if type(it) is Sampled and record.is_measured]
        busy, sampled = client_load(samples, record.header.machine.size.cores, window.opens, end)
        totals = WindowTotals(
            slots=slots_of(record),
            seconds=end - window.opens,
            held=len(held),
            sent=len(turns),
            failed=sum(map(_has_failed, turns)),
            unsent=sum(design.conversations[task].requests for task in record.tasks) - len(turns),
            client_busy=busy,
            sampled=sampled,
        )
        self._pool(totals)

    def _pool(self, totals: WindowTotals) -> None:
        self.window = self.window + totals if self.window else totals

    def add(self, turns: Iterable[Turn], seconds: float) -> None:
        """Adds one trial's turns. `seconds` is the trial's duration."""
        self._seconds += seconds
        turns_so_far: Counter[str] = Counter()  # by task, which identifies the agent
        for turn in sorted(turns, key=lambda it: it.sent):
            if turn.usd is not None:
                self._usd = (self._usd or 0.0) + turn.usd
            if _has_failed(turn):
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
        if other.window:
            self._pool(other.window)

    def serving(self) -> ServingStats | None:
        """Returns the figures, or None if there were no turns."""
        total = _sum_totals(self._by_number)
        if not (total.turns or self._failed):
            return None
        is_replay = self.window is not None
        # A replay is run for its throughput, which tokens that went uncounted would lower.
        has_tokens = total.with_usage == total.turns > 0 if is_replay else total.with_usage > 0
        return ServingStats(
            turns=total.turns,
            failed_turns=self._failed,
            turns_without_usage=total.turns - total.with_usage,
            turns_without_cache_count=total.turns - total.with_cache_count,
            latency=compute_distribution(self._latency, interpolates=not is_replay),
            time_to_first_token=compute_distribution(self._first_token, interpolates=not is_replay),
            time_per_output_token=compute_distribution(self._per_token, interpolates=not is_replay),
            system_tps=_ratio(total.output, self._seconds) if has_tokens else None,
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


def _has_failed(turn: Turn) -> bool:
    return bool(turn.error) or not turn.is_answered


def _sum_totals(parts: Iterable[_Totals]) -> _Totals:
    return _Totals(*map(sum, zip(*map(astuple, parts), strict=True)))


def _ratio(amount: float, per: float) -> float | None:
    return rounded(amount / per) if per else None
