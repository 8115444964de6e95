"""Lists stored runs, and removes them and what only they used."""

from collections.abc import Collection

import msgspec

from aos_operator.store import layout
from aos_operator.store.runs import load_run
from aos_operator.store.suites import load_suite
from aos_operator.store.volume import VolumeStore


class RunEntry(msgspec.Struct, frozen=True):
    namespace: str
    name: str
    uid: str
    created: str
    labels: dict[str, str]
    suite_digest: str

    @property
    def keys(self) -> layout.RunKeys:
        return layout.RunKeys(self.namespace, self.name, self.uid)


async def stored_runs(store: VolumeStore, namespace: str | None = None) -> list[RunEntry]:
    """Oldest first."""
    entries = []
    for space in [namespace] if namespace else await store.children(layout.RUNS):
        for name in await store.children(f"{layout.RUNS}/{space}"):
            for uid in await store.children(f"{layout.RUNS}/{space}/{name}"):
                if run := await load_run(store, layout.RunKeys(space, name, uid)):
                    metadata = run.resource["metadata"]
                    created, labels = metadata["creationTimestamp"], metadata.get("labels", {})
                    entries.append(RunEntry(space, name, uid, created, labels, run.suite_digest))
    return sorted(entries, key=lambda it: it.created)


async def remove_run(store: VolumeStore, keys: layout.RunKeys) -> None:
    """Its run.json goes last, so that a run which is half removed can be found and removed again."""
    await store.delete(keys.trials)
    await store.delete(keys.folder)


async def unused_by_suites(store: VolumeStore, wanted: Collection[str]) -> list[tuple[str, int]]:
    """Keys and sizes of the suites that no stored run and none of `wanted` names, and then of their files."""
    digests = {*wanted, *(entry.suite_digest for entry in await stored_runs(store))}
    used = set()
    for digest in digests:
        if await store.has(layout.suite(digest)):
            files = (await load_suite(store, digest)).files()
            used |= {layout.suite(digest), *(layout.blob(file.digest) for file in files)}
    return [
        it for folder in (layout.SUITES, layout.BLOBS) for it in await store.list(folder) if it[0] not in used
    ]
