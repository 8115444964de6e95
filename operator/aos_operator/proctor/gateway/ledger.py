"""Keeps a pod within its allowance, and journals its turns."""

from dataclasses import dataclass

from msgspec.structs import replace

from aos_operator.link.messages import Allowance
from aos_operator.proctor.journal import PodJournal
from aos_operator.store.exchanges import Exchange, Packer
from aos_operator.stream.events import Turn
from aos_operator.stream.spend import Spend

# Of requests and responses in one pod's journal, packed. Past it, turns are recorded without their bodies.
KEPT_BYTES = 256 * 2**20


@dataclass
class Caller:
    """One agent process."""

    task: str
    in_flight: int = 0
    idle_since: float | None = None


def used_up(allowance: Allowance, spent: Spend, in_flight: int) -> str | None:
    """Which part of the trial's budget is gone, if any."""
    for name, limit, used in (
        ("turns", allowance.turns, spent.turns + in_flight),
        ("tokens", allowance.tokens, spent.charged_tokens),
        ("usd", allowance.usd, spent.charged_usd),
    ):
        if limit is not None and used >= limit:
            return name
    return None


class Ledger:
    def __init__(self, journal: PodJournal) -> None:
        self._journal = journal
        self._packer = Packer()
        self._kept_bytes = 0
        self._count = 0
        self.spent = Spend()

    def record(self, turn: Turn, exchange: Exchange | None) -> None:
        self._count += 1
        self.spent += turn.spend
        packed = b""
        if exchange is not None and self._kept_bytes < KEPT_BYTES:
            packed = self._packer.pack(self._count, exchange)
            self._kept_bytes += len(packed)
        self._journal.add(replace(turn, number=self._count, size=len(packed)), packed)
