"""Resolves references to runs (handles, names and fetched folders) to the archives of their files."""

from collections.abc import Iterable, Iterator
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from aos_operator.api.problems import InvalidInputError, Problem
from aos_operator.sdk.arguments import as_path, wrong_type
from aos_operator.store.archive import RUN_FILE, FolderArchive, RunArchive
from aos_operator.store.redacted_archive import RedactedArchive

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
    folder, because the import is slow. `with_secrets` is for commands that only print, to debug a run.
    """

    def __init__(
        self,
        runs: "Iterable[RunRef]",
        campaign: str | None = None,
        client: "Client | None" = None,
        *,
        with_secrets: bool = False,
    ) -> None:
        self._client = client
        self._stores: dict[tuple[object, str], StoreClient] = {}  # by connection, hence user, and namespace
        try:
            opened = self._open_all(list(runs), campaign)
            self._archives = [it if with_secrets else RedactedArchive(it) for it in opened]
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
        if folder := _folder_of(run):
            return FolderArchive(folder)
        from aos_operator.client.stored_runs import find_run
        from aos_operator.sdk.run import Run

        if isinstance(run, str):
            cluster = self._default_cluster()
            return find_run(cluster, self._store(cluster), run)
        if not isinstance(run, Run):
            raise wrong_type(run, "one run, as a Run, a name or a folder")
        return find_run(run.cluster, self._store(run.cluster), run.name, run.uid)

    def _default_cluster(self) -> "Cluster":
        from aos_operator.sdk.client import Client

        self._client = self._client or Client()
        return self._client.cluster

    def _store(self, cluster: "Cluster") -> "StoreClient":
        from aos_operator.client.store import StoreClient

        return self._stores.setdefault((cluster.api, cluster.namespace), StoreClient.for_cluster(cluster))


def flatten(runs: "Iterable[RunRef | Iterable[RunRef]]") -> "Iterator[RunRef]":
    """Let a function take its runs either as separate arguments or as a list."""
    for run in runs:
        if isinstance(run, Iterable) and not isinstance(run, str):
            yield from run
        else:
            yield run


def expand_sweeps(runs: "Iterable[RunRef]") -> "Iterator[RunRef]":
    """Replace a folder that holds runs, such as a simulated sweep, by the runs' own folders."""
    for run in runs:
        folder = _folder_of(run)
        inside = sorted(folder.glob(f"*/{RUN_FILE}")) if folder and not (folder / RUN_FILE).exists() else []
        if inside:
            yield from (file.parent for file in inside)
        else:
            yield run


def _folder_of(run: "RunRef") -> Path | None:
    """A run's name has no slash. A bare word is a folder only if that folder holds a run or a sweep."""
    if not isinstance(run, str | PathLike):
        return None
    path = as_path(run)
    looks_like_path = not isinstance(run, str) or "/" in run or run.startswith((".", "~"))
    is_folder = looks_like_path or (path / RUN_FILE).is_file() or any(path.glob(f"*/{RUN_FILE}"))
    return path if is_folder else None


def _check_count(count: int) -> None:
    if count > MAX_RUNS:
        raise InvalidInputError(
            [Problem("", f"that is {count} runs, and the limit is {MAX_RUNS}; name fewer")]
        )
