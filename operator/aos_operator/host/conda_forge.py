"""Installs packages from conda-forge, in a child process that has a timeout and a log."""

import asyncio
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from aos_operator.host.commands import run_logged

_INSTALL_SECONDS = 1200


def install(
    specs: Sequence[str],
    prefix: Path,
    *,
    downloads: Path,
    log: Path,
    runtime_prefix: str = "",
    glibc: str = "",
) -> None:
    """Install `specs` into `prefix`.

    For programs that will run elsewhere, give the prefix there as `runtime_prefix`, and the glibc version.
    """
    run_logged(
        [sys.executable, "-B", "-P", "-m", __name__, prefix, downloads, runtime_prefix, glibc, *specs],
        action=f"Installing {', '.join(specs)} from conda-forge",
        log=log,
        fix="Check the network and that 3 GB of disk is free, then try again.",
        timeout=_INSTALL_SECONDS,
    )


async def _solve_and_link(prefix: str, downloads: str, runtime_prefix: str, glibc: str, *specs: str) -> None:
    import rattler

    overrides = rattler.VirtualPackageOverrides(libc=rattler.Override.string(glibc) if glibc else None)
    records = await rattler.solve(
        ["conda-forge"],
        specs,
        gateway=rattler.Gateway(cache_dir=Path(downloads, "index")),
        virtual_packages=rattler.VirtualPackage.detect(overrides),
    )
    await rattler.install(
        records,
        prefix,
        cache_dir=Path(downloads, "packages"),
        alternative_target_prefix=runtime_prefix or prefix,
        show_progress=False,
    )


if __name__ == "__main__":
    sys.tracebacklimit = 0
    asyncio.run(_solve_and_link(*sys.argv[1:]))
    os._exit(0)  # rattler's threads can crash an interpreter that is shutting down
