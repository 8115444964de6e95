"""Installs a bundle's contents with conda, npm and pip.

conda-forge supplies Node and Python, both on the host and inside bundles. npm and pip use the user's own
configuration, and run no code from the packages that they install.
"""

import hashlib
import json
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
PYTHON = "python=3.12"

# --only-binary does not hold for a dependency that is given as a URL, whose build code pip would run.
_PIP_WITHOUT_BUILDS = """
import runpy, sys

def refuse_builds(event, details):
    if event == "subprocess.Popen" and details[0] in (sys.executable, "git", "hg", "svn", "bzr"):
        sys.exit("A dependency is not a wheel")

sys.addaudithook(refuse_builds)
runpy.run_module("pip", run_name="__main__")
"""
_NEEDS_BUILD = "A dependency is not a wheel|EALLOWGIT"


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


def add_runtime(workspace: Workspace, specs: Sequence[str], owners: Sequence[str] = ()) -> list[Path]:
    """Install packages into the bundle's `runtime`, and return the programs of those named in `owners`.

    They are not on PATH, so they hide no python or node of the task's.
    """
    prefix = workspace.tree / "runtime"
    with locked(workspace.cache / "conda.lock", workspace.report):
        _conda_install(workspace, specs, prefix, runtime_prefix=str(workspace.sandbox_path(prefix)))
    records = (json.loads(it.read_bytes()) for it in prefix.glob("conda-meta/*.json"))
    files = [prefix / file for it in records if it["name"] in owners for file in it["files"]]
    prune(prefix, *_BUILD_ONLY_FILES, "lib/node_modules/npm", "bin/np[mx]")
    return [it for it in files if it.parent == prefix / "bin"]


def add_site_packages(workspace: Workspace, packages: Path) -> Path:
    """Move what pip installed into the runtime's Python, and return that Python's library folder."""
    runtime = workspace.tree / "runtime"
    library = next(runtime.glob("lib/python3.*/os.py")).parent.resolve()
    # The interpreter is linked statically, and nothing here compiles against it.
    prune(runtime, "lib/libpython*", "lib/t[ck]*", "lib/libt[ck]*", "share/terminfo", "lib/terminfo")
    prune(library, "site-packages", "test", "idlelib", "ensurepip", "lib2to3", "config-*", "**/__pycache__")
    packages.rename(library / "site-packages")
    return library


def compile_python(workspace: Workspace, library: Path, python: str = PYTHON) -> None:
    """Precompile bytecode, which a read-only bundle cannot cache.

    The bytecode is not validated by modification time, because copying the bundle changes those times.
    A file that does not compile, such as a template, is passed over.
    """
    script = (
        "import compileall, py_compile, sys; compileall.compile_dir(sys.argv[1], ddir=sys.argv[2], quiet=1,"
        " workers=0, invalidation_mode=py_compile.PycInvalidationMode.UNCHECKED_HASH)"
    )
    run_logged(
        [_host_python(workspace, python), "-I", "-c", script, library, str(workspace.sandbox_path(library))],
        action="Compiling the agent's Python",
        log=workspace.log,
        fix="Check the free disk, or choose another --version.",
        timeout=600,
    )


def _conda_install(workspace: Workspace, specs: Sequence[str], prefix: Path, *, runtime_prefix: str) -> None:
    downloads, glibc = workspace.cache / "conda", f"2.{GLIBC_MINOR}"
    conda_forge.install(
        specs, prefix, downloads=downloads, log=workspace.log, runtime_prefix=runtime_prefix, glibc=glibc
    )


def npm_install(workspace: Workspace, packages: Sequence[str], *options: str) -> Path:
    """Install each NAME@VERSION outside the bundle, and return the node_modules for a recipe to pick from."""
    tools = host_tools(workspace, [NODE])
    project = workspace.scratch / "npm"
    quiet = ["--no-audit", "--no-fund", "--no-update-notifier"]
    # npm prepares a dependency from Git with that repository's own settings, which can name a program.
    no_code = ["--ignore-scripts", "--allow-git=none", "--git=false"]
    options = (*no_code, "--install-strategy=hoisted", f"--prefix={project}", *options)
    _run_installer(
        workspace,
        [tools / "npm", "install", *quiet, *options, *packages],
        what=", ".join(" ".join(it.rsplit("@", 1)) for it in packages),
        not_found="No matching version found|code E404",
        env={"PATH": f"{tools}:{SYSTEM_PATH}"},
    )
    return project / "node_modules"


def _host_python(workspace: Workspace, python: str) -> Path:
    return host_tools(workspace, [python, "pip"]) / "python"


def pip_install(
    workspace: Workspace, requirements: Sequence[str], target: Path, *options: str, python: str = PYTHON
) -> None:
    machine = os.uname().machine
    platforms = [
        "manylinux2014",
        *(f"manylinux_2_{minor}" for minor in range(5, GLIBC_MINOR + 1)),
    ]
    wheels = ["--only-binary=:all:", *(f"--platform={platform}_{machine}" for platform in platforms)]
    pip: list[str | Path] = [_host_python(workspace, python), "-I", "-c", _PIP_WITHOUT_BUILDS]
    pip.append("--disable-pip-version-check")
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
        log = workspace.log.read_text(errors="replace") if workspace.log.exists() else ""
        if re.search(_NEEDS_BUILD, log):
            raise SetupError(
                f"{what} needs a dependency to be built from source, and no package's code is run on this"
                f" machine. Install it in agent.setup, or in an image of your own. Full log: {workspace.log}"
            ) from None
        if re.search(not_found, log):
            lacking = re.search(r"No matching (?:distribution|version) found for (\S+[^.\s])", log)
            if lacking and lacking[1] not in command:
                what = f"{lacking[1]}, which {what} needs"
            wheels = " Only wheels are installed." * ("from versions" in log)
            raise SetupError(f"The registry has no {what}.{wheels} Full log: {workspace.log}") from None
        raise
