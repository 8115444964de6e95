"""A campaign at one moment: its runs' progress and scores so far, and its spending against its cap."""

from collections.abc import Collection, Iterable

from msgspec import Struct
from msgspec.structs import replace

from aos_operator.api.campaign import Account, Resource, account_of, cap_of
from aos_operator.api.names import CAMPAIGN_LABEL
from aos_operator.api.scripted import is_scripted
from aos_operator.api.status import Phase, RunStatus
from aos_operator.stream.spend import NANODOLLARS_PER_USD, nanodollars


class CampaignRun(Struct, frozen=True, rename="camel"):
    name: str
    uid: str
    status: RunStatus  # with its phase, message, progress and results; stale if it was deleted unfinished
    is_deleted: bool
    is_replaced: bool  # a retry of it is in the campaign
    has_prices: bool
    spent_usd: float | None  # None if it is unknown: the run has no prices, or left no status
    cap_usd: float | None  # the budget.campaignUsd that it states

    @property
    def is_unfinished(self) -> bool:
        return not (self.is_deleted or self.status.phase.is_final)

    @property
    def state(self) -> str:
        """Its phase, or Deleted if it was deleted before it ended."""
        return "Deleted" if self.is_deleted and not self.status.phase.is_final else self.status.phase.value


class CampaignState(Struct, frozen=True, rename="camel"):
    name: str
    runs: list[CampaignRun]  # oldest first
    spent_usd: float  # by all its runs, including those that are no longer listed
    cap_usd: float | None
    is_cap_spent: bool
    # Of the runs that are unfinished or have ended, without those that a retry replaces.
    trials: int
    trials_finished: int

    @property
    def has_failed(self) -> bool:
        """Whether a run on the cluster failed or was cancelled, and has not been retried."""
        kept = (it for it in self.runs if not (it.is_replaced or it.is_deleted))
        return any(it.status.phase in (Phase.FAILED, Phase.CANCELLED) for it in kept)


def campaign_state(
    name: str, resources: Iterable[Resource], deleted: Collection[str] = (), ledger: Iterable[Account] = ()
) -> CampaignState:
    """Sums up a campaign's BenchmarkRuns, whether live, stored or fetched.

    `deleted` has the UIDs of those that are known to be off the cluster. `ledger` is the operator's, which
    also has what was spent by runs that were pruned, relabelled, or deleted before they ended.
    """
    by_age = sorted(resources, key=lambda it: (_created(it), it["metadata"]["name"]))
    retried = {it["spec"].get("retryOf", {}).get("uid") for it in by_age}
    recorded = {it.uid: it for it in ledger}
    accounts, runs = dict(recorded), []
    for resource in by_age:
        uid, spec = resource["metadata"]["uid"], resource["spec"]
        account = account_of(resource).after(recorded.get(uid))
        if uid in deleted:
            # The stored spec may be from before the cap was last changed.
            account = recorded[uid].after(account) if uid in recorded else account
            account = replace(account, ended=account.ended or _created(resource))
        accounts[uid] = account
        has_prices = "prices" in spec.get("model", {}) and not is_scripted(spec)
        is_unpriced = "model" in spec and not has_prices and not is_scripted(spec)
        is_unknown = is_unpriced or (uid in deleted and uid not in recorded and not _has_begun(resource))
        runs.append(
            CampaignRun(
                name=account.name,
                uid=uid,
                status=RunStatus.model_validate(resource.get("status", {})),
                is_deleted=uid in deleted,
                is_replaced=uid in retried,
                has_prices=has_prices,
                spent_usd=None if is_unknown else account.nanodollars / NANODOLLARS_PER_USD,
                cap_usd=account.cap_usd,
            )
        )
    spent, cap = sum(it.nanodollars for it in accounts.values()), cap_of(accounts.values())
    counted = (it for it in runs if not it.is_replaced and (it.is_unfinished or it.status.phase.is_final))
    progress = [it.status.progress for it in counted if it.status.progress]
    return CampaignState(
        name=name,
        runs=runs,
        spent_usd=spent / NANODOLLARS_PER_USD,
        cap_usd=cap,
        is_cap_spent=cap is not None and spent >= nanodollars(cap),
        trials=sum(it.trials for it in progress),
        trials_finished=sum(it.trials_finished for it in progress),
    )


def how_to_resume(state: CampaignState, kubectl_options: str) -> str:
    """Gives the command that resumes a campaign whose cap is spent, and nothing for any other."""
    if not (state.is_cap_spent and (unfinished := [it for it in state.runs if it.is_unfinished])):
        return ""
    stating = [it.name for it in unfinished if it.cap_usd is not None]
    # Only a run with prices may state a cap.
    if not (names := stating or [it.name for it in unfinished if it.has_prices][:1]):
        runs = f"benchmarkrun {' '.join(it.name for it in unfinished)} {kubectl_options}"
        return (
            f"No unfinished run can state a cap. To free them from it: kubectl label {runs} {CAMPAIGN_LABEL}-"
        )
    patch = """'{"spec": {"budget": {"campaignUsd": USD}}}'"""
    command = f"kubectl patch benchmarkrun {' '.join(names)} {kubectl_options} --type=merge -p {patch}"
    return f"To resume, with more than {state.spent_usd:,.2f} in place of USD: {command}"


def _created(run: Resource) -> str:
    return str(run["metadata"].get("creationTimestamp", ""))


def _has_begun(run: Resource) -> bool:
    return "progress" in run.get("status", {})
