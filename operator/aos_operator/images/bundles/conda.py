"""Node and Python from conda-forge: on the host to run npm and pip, and in a bundle to run its agent."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

from aos_operator.host import conda_forge
from aos_operator.host.commands import locked, remove_tree
from aos_operator.images.bundles.workshop import Workshop, prune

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
    downloads, glibc = shop.cache / "conda", f"2.{GLIBC_MINOR}"
    conda_forge.install(specs, prefix, downloads=downloads, log=shop.log, seen_as=seen_as, glibc=glibc)
