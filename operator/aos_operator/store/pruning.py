"""Lists stored runs, and deletes runs and unused suites, for `aosctl prune`."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from graphlib import TopologicalSorter
from typing import Any, NamedTuple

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
    sources: tuple[str, ...] = ()  # the UIDs of the runs that it takes trials or outputs from

    @property
    def keys(self) -> layout.RunKeys:
        return layout.RunKeys(self.namespace, self.name, self.uid)


async def stored_runs(store: Store, namespace: str | None = None) -> list[RunEntry]:
    """Returns the runs in one namespace or in all, oldest first."""
    entries = []
    for its_namespace in [namespace] if namespace else await store.children(layout.RUNS):
        for name in await store.children(f"{layout.RUNS}/{its_namespace}"):
            entries += await runs_named(store, its_namespace, name)
    return sorted(entries, key=lambda it: it.created)


async def runs_named(store: Store, namespace: str, name: str) -> list[RunEntry]:
    """Returns the runs that have had this name, oldest first."""
    uids = await store.children(f"{layout.RUNS}/{namespace}/{name}")
    entries = [await _load_entry(store, layout.RunKeys(namespace, name, uid)) for uid in uids]
    return sorted(filter(None, entries), key=lambda it: it.created)


async def _load_entry(store: Store, keys: layout.RunKeys) -> RunEntry | None:
    """Gives an unreadable run a placeholder entry, so that it breaks no listing and can be pruned."""
    if (content := await store.get(keys.run)) is None:
        return None
    try:
        run = decode_run(content)
    except StoreError:
        return RunEntry(*keys, "1970-01-01T00:00:00Z", {}, None)
    metadata = run.resource["metadata"]
    sources = tuple(filter(None, (*_source_uids(run.resource.get("spec", {})), run.isolated_from_uid)))
    created, labels = metadata["creationTimestamp"], metadata.get("labels", {})
    return RunEntry(*keys, created, labels, run.suite_digest, sources)


def _source_uids(spec: Mapping[str, Any]) -> list[str]:
    sources = (spec.get("retryOf", {}), spec.get("grading", {}).get("outputsFrom", {}))
    return [it["uid"] for it in sources if "uid" in it]


class Selection(NamedTuple):
    removable: list[RunEntry]  # each before those that it rests on, so an interrupted prune breaks no chain
    spared: dict[str, str]  # by the UID of a run that must stay: the name of a run that rests on it
    unsure: dict[str, str]  # likewise for the others that must stay: the name of an unreadable run


def select_removable(
    stored: Sequence[RunEntry], live: Sequence[Mapping[str, Any]], unwanted: Collection[str]
) -> Selection:
    """Of one namespace's `unwanted` UIDs, picks the deleted runs that no kept run rests on, by any chain."""
    entries = {it.uid: it for it in stored}
    sources: dict[str, Sequence[str]] = {it.uid: it.sources for it in stored}
    names = {it.uid: it.name for it in stored}
    going = set(unwanted) & entries.keys()
    for run in live:
        uid = run["metadata"]["uid"]
        going.discard(uid)
        if uid not in entries:
            names[uid] = run["metadata"]["name"]
            sources[uid] = [it.uid for it in stored if is_used_by(it.keys, [run])]

    spared, kept = {}, [uid for uid in sources if uid not in going]
    while kept:
        user = kept.pop()
        for uid in going.intersection(sources[user]):
            going.remove(uid)
            spared[uid] = names[user]
            kept.append(uid)
    # What an unreadable run rests on is not known.
    unsure = {}
    if unreadable := [it.name for it in stored if it.suite_digest is None and it.uid not in going]:
        unsure = {uid: unreadable[0] for uid in going if entries[uid].suite_digest is not None}
        going -= unsure.keys() | {source for uid in unsure for source in sources[uid]}
    sources_first = TopologicalSorter({it.uid: it.sources for it in stored}).static_order()
    return Selection([entries[uid] for uid in sources_first if uid in going][::-1], spared, unsure)


def is_used_by(keys: layout.RunKeys, runs: Iterable[Mapping[str, Any]]) -> bool:
    """Whether any of these BenchmarkRuns is unfinished and takes trials or outputs from the stored run."""
    for run in runs:
        if "completionTime" in run.get("status", {}) or run["metadata"]["namespace"] != keys.namespace:
            continue
        spec = run["spec"]
        if keys.uid in _source_uids(spec) or keys.name == spec.get("isolated", {}).get("from"):
            return True
    return False


async def remove_run(store: Store, keys: layout.RunKeys) -> None:
    """Deletes a run. Its run.json goes last, so that a half-deleted run can be found and deleted again."""
    await store.delete(keys.trials)
    await store.delete(layout.ProofKeys(*keys).trials)
    await store.delete(keys.folder)


async def prune_suites(store: Store, wanted: Collection[str], *, dry_run: bool = False) -> int:
    """Deletes what `unused_suite_keys` lists, except recently claimed keys. Returns the bytes freed."""
    async with store.suite_guard.pruning() as claimed:
        unused = [(key, size) for key, size in await unused_suite_keys(store, wanted) if key not in claimed]
        for key, _ in () if dry_run else unused:
            await store.delete(key)
    return sum(size for _, size in unused)


async def unused_suite_keys(store: Store, wanted: Collection[str]) -> list[tuple[str, int]]:
    """Lists, with sizes, the suites that neither a stored run nor `wanted` names, and then their blobs."""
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
