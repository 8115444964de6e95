"""Gets the suite that a run names into the store."""

import asyncio
from typing import NamedTuple

from aos_operator.api.problems import InvalidInputError, Problem
from aos_operator.api.suite import SuiteSource
from aos_operator.controller.git.fetch import fetch_suite
from aos_operator.controller.kube.work_queue import stepping_aside
from aos_operator.controller.services import Services
from aos_operator.store import layout
from aos_operator.store.interface import Store
from aos_operator.store.suites import blob_sizes, claim_suite, load_suite, save_suite
from aos_operator.suites.sources import read_inline_or_builtin
from aos_operator.suites.suite import Suite


class ObtainedSuite(NamedTuple):
    suite: Suite
    digest: str
    commit: str | None


async def obtain_suite(services: Services, source: SuiteSource) -> ObtainedSuite:
    """Raises InvalidInputError for what the user must mend. With git it can take minutes."""
    store = services.store
    if source.git is not None:
        async with stepping_aside():
            digest, commit = await fetch_suite(store, source.git, services.settings.git)
        return ObtainedSuite(await load_suite(store, digest), digest, commit)
    if source.digest is not None:
        return ObtainedSuite(await pushed_suite(store, source.digest), source.digest, None)
    suite, contents = await asyncio.to_thread(read_inline_or_builtin, source)
    return ObtainedSuite(suite, await save_suite(store, suite, contents), None)


async def pushed_suite(store: Store, digest: str) -> Suite:
    """Checks that the suite is whole, and protects it from pruning until the run's record names it."""
    async with store.suite_guard.claiming([layout.suite(digest)]):
        if not await store.has(layout.suite(digest)):
            raise _not_found(f"{digest} is not in this cluster's store; upload it: aosctl suite push DIR")
        suite = await load_suite(store, digest)
    if missing := await claim_suite(store, digest, blob_sizes(suite)):
        raise _not_found(
            f"{len(missing):,} file(s) of {digest} are missing from this cluster's store, or damaged;"
            " push the suite again (aosctl suite push DIR), then create the run again"
        )
    return suite


def _not_found(message: str) -> InvalidInputError:
    return InvalidInputError([Problem("spec.suite.digest", message, "SuiteNotFound")])
