"""Saves and loads a campaign's ledger. It outlives the runs, so deleting or pruning one frees no money."""

from collections.abc import Iterable

import msgspec

from aos_operator.api.campaign import Account
from aos_operator.store import layout
from aos_operator.store.interface import Store

LEDGER_FORMAT = 1


class _StoredLedger(msgspec.Struct, frozen=True):
    format: int
    accounts: list[Account]


async def save_ledger(store: Store, namespace: str, campaign: str, accounts: Iterable[Account]) -> None:
    content = msgspec.json.encode(_StoredLedger(LEDGER_FORMAT, list(accounts)))
    await store.put(layout.ledger(namespace, campaign), content)


async def load_ledger(store: Store, namespace: str, campaign: str) -> list[Account]:
    content = await store.get(key := layout.ledger(namespace, campaign))
    return [] if content is None else decode_ledger(content, key)


def decode_ledger(content: bytes, key: str) -> list[Account]:
    return layout.decode_stored(content, _StoredLedger, LEDGER_FORMAT, key).accounts
