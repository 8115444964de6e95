"""A run's spec, suite and journals in the store."""

import itertools
from typing import Any, TypeVar

import msgspec

from aos_operator.store import layout
from aos_operator.store.layout import RunKeys
from aos_operator.store.volume import StoreError, VolumeStore
from aos_operator.stream import journal
from aos_operator.stream.events import Event
from aos_operator.suites.contents import Contents, digest_of
from aos_operator.suites.task import FORMAT as SUITE_FORMAT
from aos_operator.suites.task import Suite

RUN_FORMAT = 1

T = TypeVar("T")


class StoredRun(msgspec.Struct, frozen=True, rename="camel"):
    format: int
    operator_version: str
    suite_digest: str
    resource: dict[str, Any]  # the BenchmarkRun; with its status once it has ended


async def save_suite(store: VolumeStore, suite: Suite, contents: Contents) -> str:
    digest = digest_of(suite)
    if not await store.has(layout.suite(digest)):
        for content_digest, content in contents.by_digest.items():
            if not await store.has(layout.blob(content_digest)):
                await store.put(layout.blob(content_digest), content)
        # Last, so that a suite which exists is whole.
        await store.put(layout.suite(digest), msgspec.json.encode(suite))
    return digest


async def load_suite(store: VolumeStore, digest: str) -> Suite:
    content = await store.get(layout.suite(digest))
    if content is None:
        raise StoreError(f"suite {digest} is not in the store")
    return _decode(content, Suite, SUITE_FORMAT)


async def save_run(store: VolumeStore, keys: RunKeys, run: StoredRun) -> None:
    await store.put(keys.run, msgspec.json.encode(run))


async def load_run(store: VolumeStore, keys: RunKeys) -> StoredRun | None:
    content = await store.get(keys.run)
    return None if content is None else _decode(content, StoredRun, RUN_FORMAT)


async def load_latest_try(store: VolumeStore, keys: RunKeys, trial: str) -> tuple[list[Event], int]:
    """The journal of the trial's latest try, and how many bytes of it are whole. Empty if it has none."""
    for tries in itertools.count():
        if not await store.has(keys.journal(trial, tries)):
            break
    content = await store.get(keys.journal(trial, tries - 1)) if tries else None
    whole = journal.whole_lines(content or b"")
    return journal.decode(whole), len(whole)


def _decode(content: bytes, kind: type[T], newest: int) -> T:
    try:
        journal.check_format(content, newest)
        return msgspec.json.decode(content, type=kind)
    except (journal.JournalError, msgspec.DecodeError) as error:
        raise StoreError(f"a stored {kind.__name__} cannot be read: {error}") from error
