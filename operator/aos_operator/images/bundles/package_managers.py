"""npm and pip, run with the user's own configuration. Neither runs any code from what it installs."""

import hashlib
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from aos_operator.errors import ClusterError
from aos_operator.host import conda_forge
from aos_operator.host.commands import SYSTEM_PATH, Command, locked, remove_tree, run_logged
from aos_operator.images.bundles.workspace import Workshop, prune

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
            _conda_install(shop, specs, prefix, seen_as=str(prefix))
            stamp.touch()
    return prefix / "bin"


def add_runtime(shop: Workshop, specs: Sequence[str]) -> Path:
    """Installs into the bundle, off the PATH, so that a task's own python and node stay in force."""
    prefix = shop.tree / "runtime"
    with locked(shop.cache / "conda.lock", shop.report):
        _conda_install(shop, specs, prefix, seen_as=str(shop.mounted(prefix)))
    prune(prefix, *_ONLY_FOR_BUILDING)
    return prefix


def _conda_install(shop: Workshop, specs: Sequence[str], prefix: Path, *, seen_as: str) -> None:
    downloads, glibc = shop.cache / "conda", f"2.{GLIBC_MINOR}"
    conda_forge.install(specs, prefix, downloads=downloads, log=shop.log, seen_as=seen_as, glibc=glibc)


NODE = "nodejs=24"
PYTHON_VERSION = "3.12"
PYTHON = f"python={PYTHON_VERSION}"


def npm_install(shop: Workshop, package: str, version: str, *options: str) -> Path:
    """Returns a node_modules outside the tree, from which a recipe takes what it needs."""
    tools = host_tools(shop, [NODE])
    project = shop.scratch / "npm"
    quiet = ["--no-audit", "--no-fund", "--no-update-notifier"]
    options = ("--ignore-scripts", "--install-strategy=hoisted", f"--prefix={project}", *options)
    _install(
        shop,
        [tools / "npm", "install", *quiet, *options, f"{package}@{version}"],
        what=f"{package} {version}",
        not_found="No matching version found",
        env={"PATH": f"{tools}:{SYSTEM_PATH}"},
    )
    return project / "node_modules"


def host_python(shop: Workshop) -> Path:
    return host_tools(shop, [PYTHON, "pip"]) / "python"


def pip_install(shop: Workshop, requirements: Sequence[str], target: Path, *options: str) -> None:
    machine = os.uname().machine
    platforms = [
        "manylinux2014",
        *(f"manylinux_2_{minor}" for minor in range(5, GLIBC_MINOR + 1)),
    ]
    wheels = ["--only-binary=:all:", *(f"--platform={platform}_{machine}" for platform in platforms)]
    pip: list[str | Path] = [host_python(shop), "-I", "-m", "pip", "--disable-pip-version-check"]
    _install(
        shop,
        [*pip, "install", "--no-compile", f"--target={target}", *wheels, *options, *requirements],
        what=", ".join(requirements).replace("==", " "),
        # An index that cannot be reached gives "(from versions: none)".
        not_found=r"\(from versions: \d",
        env={"PIP_REQUIRE_VIRTUALENV": "0", "PIP_USER": "0", "PIP_ROOT_USER_ACTION": "ignore"},
    )


def _install(shop: Workshop, command: Command, *, what: str, not_found: str, env: Mapping[str, str]) -> None:
    try:
        run_logged(
            command,
            doing=f"Installing {what}",
            log=shop.log,
            fix="Check the network, the registry's settings and the free disk, then try again.",
            limit=1200,
            env=env,
        )
    except ClusterError:
        if shop.log.exists() and re.search(not_found, shop.log.read_text(errors="replace")):
            raise ClusterError(f"The registry has no {what}. Full log: {shop.log}") from None
        raise
