"""Resolves references to runs (handles, names and fetched folders) to the archives of their files."""

from collections.abc import Iterable, Iterator
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from aos_operator.api.problems import InvalidInputError, Problem
from aos_operator.store.archive import RUN_FILE, FolderArchive, RunArchive

if TYPE_CHECKING:
    from aos_operator.client.cluster import Cluster
    from aos_operator.client.store import StoreClient
    from aos_operator.sdk.client import Client
    from aos_operator.sdk.run import Run

MAX_RUNS = 200

RunRef: TypeAlias = "Run | str | PathLike[str]"


class Archives:
    """The archives of some runs. Read them inside `with`, whose end closes the connections to the store.

    The `with` block can be entered again later. Kubernetes code is imported only for a run that is not a
    folder, because the import is slow.
    """

    def __init__(
        self, runs: "Iterable[RunRef]", campaign: str | None = None, client: "Client | None" = None
    ) -> None:
        self._client = client
        self._stores: dict[tuple[str, str], StoreClient] = {}  # by API server and namespace
        try:
            self._archives = self._open_all(list(runs), campaign)
        except BaseException:
            self.__exit__()
            raise

    def __enter__(self) -> list[RunArchive]:
        return self._archives

    def __exit__(self, *_: object) -> None:
        for store in self._stores.values():
            store.close()

    def _open_all(self, runs: "list[RunRef]", campaign: str | None) -> list[RunArchive]:
        if not runs and not campaign:
            raise InvalidInputError([Problem("", "name a run or a folder, or give --campaign NAME")])
        _check_count(len(runs))
        archives = list(map(self._open, runs))
        if campaign:
            from aos_operator.client.stored_runs import find_campaign

            named = {archive.keys for archive in archives}
            cluster = self._default_cluster()
            archives += [
                it for it in find_campaign(cluster, self._store(cluster), campaign) if it.keys not in named
            ]
        _check_count(len(archives))
        return archives

    def _open(self, run: "RunRef") -> RunArchive:
        if isinstance(run, PathLike) or (isinstance(run, str) and _is_folder(run)):
            return FolderArchive(Path(fspath(run)))
        from aos_operator.client.stored_runs import find_run

        if isinstance(run, str):
            cluster = self._default_cluster()
            return find_run(cluster, self._store(cluster), run)
        return find_run(run.cluster, self._store(run.cluster), run.name, run.uid)

    def _default_cluster(self) -> "Cluster":
        from aos_operator.sdk.client import Client

        self._client = self._client or Client()
        return self._client.cluster

    def _store(self, cluster: "Cluster") -> "StoreClient":
        from aos_operator.client.store import StoreClient

        return self._stores.setdefault((cluster.api.url, cluster.namespace), StoreClient.for_cluster(cluster))


def flatten(runs: "Iterable[RunRef | Iterable[RunRef]]") -> "Iterator[RunRef]":
    """Let a function take its runs either as separate arguments or as a list."""
    for run in runs:
        if isinstance(run, Iterable) and not isinstance(run, str):
            yield from run
        else:
            yield run


def _is_folder(text: str) -> bool:
    """A run's name has no slash. A bare word is a folder only if a fetched run is in that folder."""
    return "/" in text or text.startswith(".") or Path(text, RUN_FILE).is_file()


def _check_count(count: int) -> None:
    if count > MAX_RUNS:
        raise InvalidInputError(
            [Problem("", f"that is {count} runs, and the limit is {MAX_RUNS}; name fewer")]
        )
