"""Lists stored runs, and removes them and what only they used."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

import msgspec

from aos_operator.store import layout
from aos_operator.store.errors import StoreError
from aos_operator.store.interface import Store
from aos_operator.store.runs import decode_run
from aos_operator.store.suites import blob_sizes, load_suite, suite_keys


class RunEntry(msgspec.Struct, frozen=True):
    namespace: str
    name: str
    uid: str
    created: str
    labels: dict[str, str]
    suite_digest: str | None  # None if the run cannot be read

    @property
    def keys(self) -> layout.RunKeys:
        return layout.RunKeys(self.namespace, self.name, self.uid)


async def stored_runs(store: Store, namespace: str | None = None) -> list[RunEntry]:
    """Oldest first."""
    entries = []
    for space in [namespace] if namespace else await store.children(layout.RUNS):
        for name in await store.children(f"{layout.RUNS}/{space}"):
            entries += await runs_named(store, space, name)
    return sorted(entries, key=lambda it: it.created)


async def runs_named(store: Store, namespace: str, name: str) -> list[RunEntry]:
    """Oldest first."""
    uids = await store.children(f"{layout.RUNS}/{namespace}/{name}")
    entries = [await _entry(store, layout.RunKeys(namespace, name, uid)) for uid in uids]
    return sorted(filter(None, entries), key=lambda it: it.created)


async def _entry(store: Store, keys: layout.RunKeys) -> RunEntry | None:
    """A run that cannot be read is listed too, so that it hides no other and can itself be removed."""
    if (content := await store.get(keys.run)) is None:
        return None
    try:
        run = decode_run(content)
    except StoreError:
        return RunEntry(*keys, "1970-01-01T00:00:00Z", {}, None)
    metadata = run.resource["metadata"]
    return RunEntry(*keys, metadata["creationTimestamp"], metadata.get("labels", {}), run.suite_digest)


def is_used_by(keys: layout.RunKeys, runs: Iterable[Mapping[str, Any]]) -> bool:
    """Whether any of these BenchmarkRuns still needs its trials or its outputs."""
    for run in runs:
        if "completionTime" in run.get("status", {}) or run["metadata"]["namespace"] != keys.namespace:
            continue
        spec = run["spec"]
        named = (spec.get("retryOf", {}), spec.get("grading", {}).get("outputsFrom", {}))
        if keys.uid in (it.get("uid") for it in named) or keys.name == spec.get("isolated", {}).get("from"):
            return True
    return False


async def remove_run(store: Store, keys: layout.RunKeys) -> None:
    """Its run.json goes last, so that a run which is half removed can be found and removed again."""
    await store.delete(keys.trials)
    await store.delete(keys.folder)


async def prune_suites(store: Store, wanted: Collection[str], *, dry_run: bool = False) -> int:
    """Removes what `unused_suite_keys` lists, except what was recently claimed. Returns its size."""
    async with store.suite_guard.pruning() as claimed:
        unused = [(key, size) for key, size in await unused_suite_keys(store, wanted) if key not in claimed]
        for key, _ in () if dry_run else unused:
            await store.delete(key)
    return sum(size for _, size in unused)


async def unused_suite_keys(store: Store, wanted: Collection[str]) -> list[tuple[str, int]]:
    """Keys and sizes of the suites that no stored run and none of `wanted` names, and then of their files."""
    digests = set(wanted)
    for entry in await stored_runs(store):
        if entry.suite_digest is None:
            raise StoreError(
                f"{entry.keys.run} cannot be read, so its suite is unknown; prune that run first"
            )
        digests.add(entry.suite_digest)
    used = set()
    for digest in digests:
        if await store.has(layout.suite(digest)):
            used |= set(suite_keys(digest, blob_sizes(await load_suite(store, digest))))
    return [
        it for folder in (layout.SUITES, layout.BLOBS) for it in await store.list(folder) if it[0] not in used
    ]
