"""Node and Python from conda-forge: on the host to run npm and pip, and in a bundle to run its agent."""

import asyncio
import hashlib
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from aos_operator.cluster.bundles.workshop import Workshop, prune
from aos_operator.cluster.commands import locked, remove_tree, run_logged

# The oldest glibc that a task's image may have, whatever the host has: Debian 10, RHEL 8.
GLIBC_MINOR = 28
_ONLY_FOR_BUILDING = (
    "conda-meta",
    "include",
    "man",
    "share/doc",
    "share/info",
    "share/man",
    "lib/*.a",
    "lib/cmake",
    "lib/pkgconfig",
)


def host_tools(shop: Workshop, specs: Sequence[str]) -> Path:
    """A folder of programs, installed once and shared by all builds."""
    prefix = shop.cache / "tools" / hashlib.sha256(" ".join(specs).encode()).hexdigest()[:12]
    stamp = prefix / "installed"
    with locked(shop.cache / "conda.lock", shop.report):
        if not stamp.exists():
            remove_tree(prefix)
            _install(shop, specs, prefix, seen_as=str(prefix))
            stamp.touch()
    return prefix / "bin"


def add_runtime(shop: Workshop, specs: Sequence[str]) -> Path:
    """Installs into the bundle, off the PATH, so that a task's own python and node stay in force."""
    prefix = shop.tree / "runtime"
    with locked(shop.cache / "conda.lock", shop.report):
        _install(shop, specs, prefix, seen_as=str(shop.mounted(prefix)))
    prune(prefix, *_ONLY_FOR_BUILDING)
    return prefix


def _install(shop: Workshop, specs: Sequence[str], prefix: Path, *, seen_as: str) -> None:
    # A process of its own can be given a limit and a log.
    run_logged(
        [sys.executable, "-B", "-P", "-m", __name__, prefix, seen_as, shop.cache / "conda", *specs],
        doing=f"Installing {', '.join(specs)} from conda-forge",
        log=shop.log,
        fix="Check the network and that 3 GB of disk is free, then try again.",
        limit=1200,
    )


async def _solve_and_link(prefix: str, seen_as: str, downloads: Path, specs: Sequence[str]) -> None:
    import rattler

    oldest = rattler.VirtualPackageOverrides(libc=rattler.Override.string(f"2.{GLIBC_MINOR}"))
    records = await rattler.solve(
        ["conda-forge"],
        specs,
        gateway=rattler.Gateway(cache_dir=downloads / "index"),
        virtual_packages=rattler.VirtualPackage.detect(oldest),
    )
    await rattler.install(
        records,
        prefix,
        cache_dir=downloads / "packages",
        alternative_target_prefix=seen_as,
        show_progress=False,
    )


if __name__ == "__main__":
    sys.tracebacklimit = 0
    asyncio.run(_solve_and_link(sys.argv[1], sys.argv[2], Path(sys.argv[3]), sys.argv[4:]))
    os._exit(0)  # rattler's threads can crash an interpreter that is shutting down
