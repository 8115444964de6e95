"""From what a command line calls a run to its files."""

import gc
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from aos_operator.api.problems import InvalidInputError, Problem, did_you_mean
from aos_operator.cli.options import Exit, connect, exits_on_error, fail
from aos_operator.store.archive import RUN_FILE, FolderArchive, RunArchive

if TYPE_CHECKING:
    from aos_operator.client.cluster import Cluster
    from aos_operator.client.store import StoreClient

MOST_RUNS = 200


@contextmanager
def opened_runs(
    names: Sequence[str], namespace: str | None, context: str | None, campaign: str | None = None
) -> Iterator[list[RunArchive]]:
    """Folders need no cluster, and none of the time that it takes to import a client."""
    if not names and not campaign:
        fail(Exit.INVALID, "name a run or a folder, or give --campaign NAME")
    # Journals make millions of objects and no cycles, so frequent collections would only cost time.
    gc.set_threshold(200_000)
    with exits_on_error(), ExitStack() as connections:

        @cache
        def reach() -> tuple["Cluster", "StoreClient"]:
            from aos_operator.client.store import open_store

            cluster = connect(namespace, context)
            return cluster, connections.enter_context(open_store(cluster))

        def opened(name: str) -> RunArchive:
            if is_folder(name):
                return FolderArchive(Path(name))
            from aos_operator.client.stored_runs import find_run

            return find_run(*reach(), name)

        archives = list(map(opened, names))
        if campaign:
            from aos_operator.client.stored_runs import find_campaign

            archives += [it for it in find_campaign(*reach(), campaign) if it.keys.name not in names]
        if len(archives) > MOST_RUNS:
            fail(Exit.INVALID, f"that is {len(archives)} runs, and the limit is {MOST_RUNS}; name fewer")
        yield archives


def is_folder(name: str) -> bool:
    """`fetch` puts no folder where a run's name would find it, unless it is told to."""
    return "/" in name or name.startswith(".") or Path(name, RUN_FILE).is_file()


def require_task(archive: RunArchive, task: str) -> None:
    known = dict.fromkeys(it for workload in archive.stored.design.workloads for it in workload.tasks)
    if known and task not in known:
        hint = did_you_mean(task, known) or f"; its first is {next(iter(known))!r}"
        raise InvalidInputError([Problem("--task", f"run {archive.keys.name} has no task {task!r}{hint}")])
