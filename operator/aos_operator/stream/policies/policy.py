"""What a policy may see, and what it answers."""

from collections.abc import Collection
from typing import NamedTuple, Protocol


class View(NamedTuple):
    """The queue as it stands. It holds nothing about tasks that are not yet released."""

    waiting: Collection[str]  # oldest first; never empty
    active: Collection[str]  # admitted and not ended

    @property
    def oldest(self) -> str:
        return next(iter(self.waiting))


class Policy(Protocol):
    def pick(self, view: View) -> str | None:
        """The waiting task to admit now, if any. It is asked again after each admission."""
