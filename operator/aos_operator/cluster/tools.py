"""Kubernetes, etcd and Helm, installed from conda-forge."""

import asyncio
import os
import sys
from pathlib import Path

from aos_operator.cluster.commands import Report, locked, remove_tree, run_logged
from aos_operator.cluster.home import Home

SPECS = (
    "kubernetes-server==1.34.3",
    "kubernetes-node==1.34.3",
    "kubernetes-client==1.34.3",
    "kubernetes-helm==4.2.0",
    "etcd==3.4.16",
)


def are_installed(home: Home) -> bool:
    try:
        return _stamp(home).read_text().split() == list(SPECS) and home.kubectl.exists()
    except OSError:
        return False


def install(home: Home, report: Report) -> None:
    if are_installed(home):
        return
    home.logs.mkdir(parents=True, exist_ok=True)
    with locked(home.root / "tools.lock", report):
        if are_installed(home):
            return
        report("Installing Kubernetes, etcd and Helm from conda-forge")
        downloads = home.root / "downloads"
        remove_tree(home.tools)
        # A process of its own can be given a limit and a log.
        run_logged(
            [sys.executable, "-B", "-P", "-m", __name__, home.tools, downloads],
            doing="Installing from conda-forge",
            log=home.log("tools"),
            fix="Check the network and that 1 GB of disk is free, then try again.",
            limit=1200,
        )
        remove_tree(downloads)
        home.bin.mkdir(exist_ok=True)
        for link in (home.kubectl, home.helm):
            link.unlink(missing_ok=True)
            link.symlink_to(home.program(link.name))
        _stamp(home).write_text("\n".join(SPECS))


def _stamp(home: Home) -> Path:
    return home.tools / "installed"


async def _solve_and_link(prefix: Path, downloads: Path) -> None:
    import rattler

    records = await rattler.solve(
        ["conda-forge"],
        SPECS,
        gateway=rattler.Gateway(cache_dir=downloads / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=downloads / "packages", show_progress=False)


if __name__ == "__main__":
    sys.tracebacklimit = 0
    asyncio.run(_solve_and_link(Path(sys.argv[1]), Path(sys.argv[2])))
    os._exit(0)  # rattler's threads can crash an interpreter that is shutting down
