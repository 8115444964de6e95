"""The one model of money: `Spend` is what was used, `Limits` is a budget, and `remaining` subtracts them.

Journals store dollars as floats. Every comparison with a budget is made in whole nanodollars.
"""

import operator
from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import astuple

NANODOLLARS_PER_USD = 10**9


def nanodollars(usd: float) -> int:
    return round(usd * NANODOLLARS_PER_USD)


class Spend(Struct, frozen=True, rename="camel", omit_defaults=True):
    """Model usage, summed from what the endpoint reported. `turns_without_usage` counts missing reports."""

    turns: int = 0
    turns_without_usage: int = 0
    input_tokens: int = 0
    cached_tokens: int = 0
    output_tokens: int = 0
    usd: float = 0.0
    queued_seconds: float = 0.0
    # Estimates for the turns with no reported usage. Only budgets use them.
    estimated_tokens: int = 0
    estimated_usd: float = 0.0
    provider_tool_calls: int = 0

    @property
    def charged_tokens(self) -> int:
        return self.input_tokens + self.output_tokens + self.estimated_tokens

    @property
    def charged_nanodollars(self) -> int:
        """The cost as an integer, so that comparing it with a budget is exact."""
        return nanodollars(self.usd + self.estimated_usd)

    @classmethod
    def total(cls, spends: Iterable["Spend"]) -> "Spend":
        return cls(*map(sum, zip(*map(astuple, spends), strict=True)))

    def __add__(self, other: "Spend") -> "Spend":
        return Spend.total((self, other))

    def __sub__(self, other: "Spend") -> "Spend":
        return Spend(*map(operator.sub, astuple(self), astuple(other)))


class Limits(Struct, frozen=True, omit_defaults=True):
    """A budget, or what remains of one. None means no limit."""

    turns: int | None = None
    tokens: int | None = None
    nanodollars: int | None = None

    def times(self, count: int) -> "Limits":
        return Limits(*(None if limit is None else limit * count for limit in astuple(self)))

    @property
    def used_up(self) -> str | None:
        """The name of an exhausted limit, spelt as in a run's spec, or None if there is none."""
        left = zip(("turns", "tokens", "usd"), astuple(self), strict=True)
        return next((name for name, amount in left if amount is not None and amount <= 0), None)


class Funds(Struct, frozen=True):
    """What is left of a budget in dollars that several pods draw on."""

    field: str  # the budget, as a run's spec names it
    nanodollars: int  # negative if it is overspent
    pods: int

    @property
    def slice(self) -> int:
        """What each pod may spend, so that all of them together stay within the budget."""
        return self.nanodollars // max(1, self.pods)


def remaining(budget: Limits, spend: Spend) -> Limits:
    """Subtracts `spend` from each limit. An overspent limit comes out negative."""
    used = (spend.turns, spend.charged_tokens, spend.charged_nanodollars)
    pairs = zip(astuple(budget), used, strict=True)
    return Limits(*(None if limit is None else limit - amount for limit, amount in pairs))
