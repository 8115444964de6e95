"""Chooses which of a run and its retries counts."""

from typing import TypeVar

from aos_operator.api.status import Phase
from aos_operator.store.archive import RunArchive

A = TypeVar("A", bound=RunArchive)


def without_superseded(runs: list[A]) -> list[A]:
    """Keep one run from each chain of retries.

    A retry replaces its run only if it is the first retry of that run to succeed. If a later one counted,
    a team could retry until it got a lucky score.
    """
    by_age = sorted(runs, key=lambda it: it.stored.resource["metadata"]["creationTimestamp"])
    origins: dict[str, str] = {}
    chosen: dict[str, A] = {}
    for run in by_age:
        retried = run.stored.resource["spec"].get("retryOf", {}).get("uid")
        origin = origins[run.keys.uid] = origins.get(retried, retried or run.keys.uid)
        best = chosen.get(origin)
        if best is None or (_has_succeeded(run) and (not _has_succeeded(best) or best.keys.uid == retried)):
            chosen[origin] = run
    return [run for run in runs if run in chosen.values()]


def _has_succeeded(run: RunArchive) -> bool:
    return bool(run.stored.resource.get("status", {}).get("phase") == Phase.SUCCEEDED)
