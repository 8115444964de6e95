"""The money of a campaign: what each of its runs has spent, and which cap holds. It has no I/O.

The operator enforces the cap with these functions, and `aosctl` shows it with the same ones.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from aos_operator.api.names import CAMPAIGN_LABEL
from aos_operator.api.scripted import has_pretend_cost
from aos_operator.stream.spend import nanodollars

Resource = Mapping[str, Any]  # a BenchmarkRun


class Account(Struct, frozen=True, rename="camel", omit_defaults=True):
    """One run's part in its campaign's money."""

    uid: str
    name: str
    nanodollars: int = 0  # what its budgets were charged
    cap_usd: float | None = None  # its budget.campaignUsd
    ended: str = ""  # when it ended, was deleted or lost the label

    def after(self, earlier: "Account | None") -> "Account":
        """Returns this account, with no less spent than in an earlier one of the same run."""
        return replace(self, nanodollars=max(self.nanodollars, earlier.nanodollars)) if earlier else self


def campaign_of(run: Resource) -> str:
    """Returns the name of the run's campaign, which is empty if it has none."""
    return str((run["metadata"].get("labels") or {}).get(CAMPAIGN_LABEL) or "")


def account_of(run: Resource) -> Account:
    status = run.get("status", {})
    model, preflight = (
        {} if has_pretend_cost(run["spec"]) else status.get("model", {}),
        status.get("preflight", {}),
    )
    return Account(
        uid=run["metadata"]["uid"],
        name=run["metadata"]["name"],
        nanodollars=nanodollars(
            model.get("costUsd", 0) + model.get("estimatedUsd", 0) + preflight.get("costUsd", 0)
        ),
        cap_usd=run["spec"].get("budget", {}).get("campaignUsd"),
        ended=status.get("completionTime", ""),
    )


def cap_of(accounts: Iterable[Account]) -> float | None:
    """Returns the lowest cap that an unfinished run states, or else that of the last to end with one.

    So no run goes on past its own figure, and the runs that state none are not freed when the others end.
    """
    stated = [(it.ended, it.cap_usd) for it in accounts if it.cap_usd is not None]
    latest = "" if any(not ended for ended, _ in stated) else max((ended for ended, _ in stated), default="")
    return min((cap for ended, cap in stated if ended == latest), default=None)
