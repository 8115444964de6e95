"""Adds up what each campaign's runs spend, as they spend it, and keeps the sums in the store.

A turn costs the same here however many runs the campaign has. The other runs are reconciled only when the
campaign's cap starts or stops holding them back.
"""

import asyncio
import time
from collections.abc import Callable
from typing import NamedTuple

from msgspec.structs import replace

from aos_operator.api.campaign import Account, account_of, campaign_of, cap_of
from aos_operator.api.scripted import has_pretend_cost
from aos_operator.controller.kube.objects import Key, Object, is_being_deleted, timestamp, uid_of
from aos_operator.controller.kube.work_queue import log_failure
from aos_operator.store.campaigns import load_ledger, save_ledger
from aos_operator.store.errors import StoreError
from aos_operator.store.interface import Store
from aos_operator.stream.spend import Funds, Spend, nanodollars

# A ledger is written at most this often.
SAVE_SECONDS = 1.0


class Campaign:
    """One campaign's ledger. Its figures are whole once `load` has returned."""

    def __init__(self, namespace: str, name: str, wake: Callable[[Key], None]) -> None:
        self.namespace = namespace
        self.name = name
        self._wake = wake
        self._accounts: dict[str, Account] = {}  # by the run's UID, as are the next two
        self._stored: dict[str, Account] | None = None  # None until it is loaded
        self._pods: dict[str, int] = {}
        self._all_pods = 0
        self._spent = 0  # in nanodollars
        self._loading = asyncio.Lock()
        self._has_changed = False  # since it was last saved
        self.cap_usd: float | None = None

    @property
    def funds(self) -> Funds | None:
        """What is left of its cap, if it has one."""
        if self.cap_usd is None:
            return None
        return Funds("budget.campaignUsd", nanodollars(self.cap_usd) - self._spent, self._all_pods)

    @property
    def spent_cap_usd(self) -> float | None:
        """Its cap, if that is spent."""
        return self.cap_usd if (funds := self.funds) and funds.nanodollars <= 0 else None

    def enter(self, account: Account) -> None:
        earlier, was = self._accounts.get(account.uid), (self.cap_usd is None, self.spent_cap_usd)
        account = self._accounts[account.uid] = account.after(earlier)
        self._has_changed |= account != earlier
        earlier = earlier or Account(account.uid, account.name)
        self._spent += account.nanodollars - earlier.nanodollars
        if (account.cap_usd, account.ended) != (earlier.cap_usd, earlier.ended):
            self.cap_usd = cap_of(self._accounts.values())
        if (self.cap_usd is None, self.spent_cap_usd) != was:
            for it in self._accounts.values():
                if not it.ended:
                    self._wake(Key(self.namespace, it.name))

    def charge(self, uid: str, spend: Spend) -> None:
        """Takes all that a run has spent so far."""
        self.enter(replace(self._accounts[uid], nanodollars=spend.charged_nanodollars))

    def hold(self, uid: str, pods: int) -> None:
        self._all_pods += pods - self._pods.get(uid, 0)
        self._pods[uid] = pods

    def close(self, uid: str) -> None:
        """Keeps the account of a run that has left the campaign."""
        self.hold(uid, 0)
        self.enter(_closed(self._accounts[uid]))

    async def load(self, store: Store) -> None:
        async with self._loading:
            if self._stored is None:
                stored = await load_ledger(store, self.namespace, self.name)
                for it in stored:
                    known = self._accounts.get(it.uid)
                    self.enter(known.after(it) if known else _closed(it))
                self._stored = {it.uid: it for it in stored}

    async def save(self, store: Store) -> None:
        if not self._has_changed:
            return
        await self.load(store)
        accounts = dict(self._accounts)
        kept = {uid: it for uid, it in accounts.items() if it.nanodollars or it.cap_usd is not None}
        if kept != self._stored:
            await save_ledger(store, self.namespace, self.name, kept.values())
            self._stored = kept
        self._has_changed = accounts != self._accounts


def _closed(account: Account) -> Account:
    return replace(account, ended=account.ended or timestamp(time.time()))


class Member(NamedTuple):
    """A run's place in its campaign."""

    campaign: Campaign
    uid: str


class Campaigns:
    def __init__(self, store: Store, wake: Callable[[Key], None]) -> None:
        self._store = store
        self._wake = wake
        self._campaigns: dict[tuple[str, str], Campaign] = {}  # by namespace and name
        self._members: dict[Key, Member] = {}
        self._pods: dict[Key, int] = {}

    def observe(self, key: Key, run: Object | None) -> None:
        """Takes a run as it is now, or None if it is gone. Call it at each change, from the start."""
        member = None
        # Pretend dollars are not the campaign's, and its cap does not hold back a run that is free.
        if (
            run
            and not is_being_deleted(run)
            and not has_pretend_cost(run["spec"])
            and (name := campaign_of(run))
        ):
            if (key.namespace, name) not in self._campaigns:
                self._campaigns[key.namespace, name] = Campaign(key.namespace, name, self._wake)
            member = Member(self._campaigns[key.namespace, name], uid_of(run))
            member.campaign.enter(account_of(run))
            member.campaign.hold(member.uid, self._pods.get(key, 0))
        if (former := self._members.pop(key, None)) and former != member:
            former.campaign.close(former.uid)
        if member:
            self._members[key] = member

    def hold(self, key: Key, pods: int) -> None:
        """Takes the most pods that a run's trials may have now, each of which gets a slice of the cap."""
        self._pods.pop(key, None)
        if pods:
            self._pods[key] = pods
        if member := self._members.get(key):
            member.campaign.hold(member.uid, pods)

    async def member(self, key: Key) -> Member | None:
        """Returns a run's place in its campaign. Raises StoreError if the ledger cannot be read."""
        if member := self._members.get(key):
            await member.campaign.load(self._store)
        return member

    async def save(self) -> None:
        """Stores the ledgers that have changed."""
        for campaign in list(self._campaigns.values()):
            try:
                await campaign.save(self._store)
            except StoreError as error:
                log_failure("a campaign's ledger was not stored", error)

    async def keep_stored(self) -> None:
        while True:
            await asyncio.sleep(SAVE_SECONDS)
            await self.save()
