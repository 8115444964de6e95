"""Saves and loads the results of proofs, which a namespace's runs share.

They are per namespace, because a run's Secrets, volumes and Services are.
"""

from contextlib import suppress

import msgspec

from aos_operator.store import layout
from aos_operator.store.errors import StoreError
from aos_operator.store.interface import Store
from aos_operator.stream.proof import TrialEvidence

PROOF_FORMAT = 1


class StoredProof(msgspec.Struct, frozen=True, rename="camel"):
    format: int
    proven_at: float  # a Unix time
    trials: list[TrialEvidence]


async def save_proof(store: Store, namespace: str, key: str, trials: list[TrialEvidence], now: float) -> None:
    await store.put(layout.proof(namespace, key), msgspec.json.encode(StoredProof(PROOF_FORMAT, now, trials)))


async def load_proof(store: Store, namespace: str, key: str) -> StoredProof | None:
    """A damaged proof counts as missing, so that it is made again."""
    if (content := await store.get(layout.proof(namespace, key))) is not None:
        with suppress(StoreError):
            return layout.decode_stored(content, StoredProof, PROOF_FORMAT, "a proof")
    return None


async def remove_proof(store: Store, namespace: str, key: str) -> None:
    await store.delete(layout.proof(namespace, key))


async def prune_proofs(store: Store, namespace: str, *, dry_run: bool) -> int:
    """Deletes a namespace's proofs, and returns the bytes freed."""
    folder = f"{layout.PROOFS}/{namespace}"
    size = sum(size for _, size in await store.list(folder))
    if not dry_run:
        await store.delete(folder)
    return size
