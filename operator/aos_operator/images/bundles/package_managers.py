"""Installs a bundle's contents with conda, npm and pip.

conda-forge supplies Node and Python, both on the host and inside bundles. npm and pip use the user's own
configuration, and run no code from the packages that they install.
"""

import hashlib
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from aos_operator.errors import SetupError
from aos_operator.host import conda_forge
from aos_operator.host.commands import SYSTEM_PATH, Command, locked, remove_tree, run_logged
from aos_operator.images.bundles.workspace import Workspace, prune

# The oldest glibc that a task's image may have, whatever the host has: Debian 10, RHEL 8.
GLIBC_MINOR = 28
_BUILD_ONLY_FILES = (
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

NODE = "nodejs=24"
PYTHON_VERSION = "3.12"
PYTHON = f"python={PYTHON_VERSION}"


def host_tools(workspace: Workspace, specs: Sequence[str]) -> Path:
    """Install programs for use on the host, once for all builds, and return their bin folder."""
    prefix = workspace.cache / "tools" / hashlib.sha256(" ".join(specs).encode()).hexdigest()[:12]
    stamp = prefix / "installed"
    with locked(workspace.cache / "conda.lock", workspace.report):
        if not stamp.exists():
            remove_tree(prefix)
            _conda_install(workspace, specs, prefix, runtime_prefix=str(prefix))
            stamp.touch()
    return prefix / "bin"


def add_runtime(workspace: Workspace, specs: Sequence[str]) -> Path:
    """Install packages into the bundle.

    They are not on PATH, so they hide no python or node of the task's.
    """
    prefix = workspace.tree / "runtime"
    with locked(workspace.cache / "conda.lock", workspace.report):
        _conda_install(workspace, specs, prefix, runtime_prefix=str(workspace.sandbox_path(prefix)))
    prune(prefix, *_BUILD_ONLY_FILES)
    return prefix


def _conda_install(workspace: Workspace, specs: Sequence[str], prefix: Path, *, runtime_prefix: str) -> None:
    downloads, glibc = workspace.cache / "conda", f"2.{GLIBC_MINOR}"
    conda_forge.install(
        specs, prefix, downloads=downloads, log=workspace.log, runtime_prefix=runtime_prefix, glibc=glibc
    )


def npm_install(workspace: Workspace, package: str, version: str, *options: str) -> Path:
    """Install a package outside the bundle, and return its node_modules for a recipe to pick from."""
    tools = host_tools(workspace, [NODE])
    project = workspace.scratch / "npm"
    quiet = ["--no-audit", "--no-fund", "--no-update-notifier"]
    options = ("--ignore-scripts", "--install-strategy=hoisted", f"--prefix={project}", *options)
    _run_installer(
        workspace,
        [tools / "npm", "install", *quiet, *options, f"{package}@{version}"],
        what=f"{package} {version}",
        not_found="No matching version found",
        env={"PATH": f"{tools}:{SYSTEM_PATH}"},
    )
    return project / "node_modules"


def host_python(workspace: Workspace) -> Path:
    return host_tools(workspace, [PYTHON, "pip"]) / "python"


def pip_install(workspace: Workspace, requirements: Sequence[str], target: Path, *options: str) -> None:
    machine = os.uname().machine
    platforms = [
        "manylinux2014",
        *(f"manylinux_2_{minor}" for minor in range(5, GLIBC_MINOR + 1)),
    ]
    wheels = ["--only-binary=:all:", *(f"--platform={platform}_{machine}" for platform in platforms)]
    pip: list[str | Path] = [host_python(workspace), "-I", "-m", "pip", "--disable-pip-version-check"]
    _run_installer(
        workspace,
        [*pip, "install", "--no-compile", f"--target={target}", *wheels, *options, *requirements],
        what=", ".join(requirements).replace("==", " "),
        # Require a digit, because an unreachable index gives "(from versions: none)".
        not_found=r"\(from versions: \d",
        env={"PIP_REQUIRE_VIRTUALENV": "0", "PIP_USER": "0", "PIP_ROOT_USER_ACTION": "ignore"},
    )


def _run_installer(
    workspace: Workspace, command: Command, *, what: str, not_found: str, env: Mapping[str, str]
) -> None:
    try:
        run_logged(
            command,
            action=f"Installing {what}",
            log=workspace.log,
            fix="Check the network, the registry's settings and the free disk, then try again.",
            timeout=1200,
            env=env,
        )
    except SetupError:
        if workspace.log.exists() and re.search(not_found, workspace.log.read_text(errors="replace")):
            raise SetupError(f"The registry has no {what}. Full log: {workspace.log}") from None
        raise
