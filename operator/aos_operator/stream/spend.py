"""Totals over model turns."""

from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import astuple


class Spend(Struct, frozen=True, rename="camel", omit_defaults=True):
    """Sums of the figures that the endpoint gave. `turns_without_usage` says how many are missing."""

    turns: int = 0
    turns_without_usage: int = 0
    input_tokens: int = 0
    cached_tokens: int = 0
    output_tokens: int = 0
    usd: float = 0.0
    queued_seconds: float = 0.0
    # In place of what is missing, for budgets alone.
    estimated_tokens: int = 0
    estimated_usd: float = 0.0
    provider_tool_calls: int = 0

    @property
    def charged_tokens(self) -> int:
        return self.input_tokens + self.output_tokens + self.estimated_tokens

    @property
    def charged_usd(self) -> float:
        return self.usd + self.estimated_usd

    @classmethod
    def total(cls, spends: Iterable["Spend"]) -> "Spend":
        return cls(*map(sum, zip(*map(astuple, spends), strict=True)))

    def __add__(self, other: "Spend") -> "Spend":
        return Spend.total((self, other))
