"""For each agent that has no preset, a recipe that says what its bundle takes from the vendor's package."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from aos_operator.errors import SetupError
from aos_operator.images.bundles import package_managers
from aos_operator.images.bundles.workspace import Workspace, prune


@dataclass(frozen=True)
class Recipe:
    package: str
    version: str  # the default version, which the agent's adapter is tested with
    populate: Callable[[Workspace, str, str], None]


def _claude_code(workspace: Workspace, package: str, version: str) -> None:
    modules = package_managers.npm_install(
        workspace, [f"{package}@{version}"], "--include=optional", "--libc=glibc"
    )
    program = _move_into_bundle(workspace, modules, f"{package}-linux-*64/claude", "claude-code")
    workspace.add_launcher("claude", program)


def _codex(workspace: Workspace, package: str, version: str) -> None:
    # The package's Node script only finds this program and starts it.
    modules = package_managers.npm_install(workspace, [f"{package}@{version}"], "--include=optional")
    manifest = _move_into_bundle(
        workspace, modules, f"{package}-linux-*/vendor/*/codex-package.json", "codex"
    )
    prune(manifest.parent, "codex-resources/voice")
    workspace.add_launcher("codex", manifest.parent / "bin" / "codex")


def _kimi_code(workspace: Workspace, package: str, version: str) -> None:
    # The optional packages serve the clipboard and the web terminal.
    modules = package_managers.npm_install(workspace, [f"{package}@{version}"], "--omit=optional").rename(
        workspace.tree / "node_modules"
    )
    prune(modules, f"{package}/dist-web", ".bin", ".package-lock.json")
    # Kimi's search tools would download ripgrep if it were missing.
    package_managers.add_runtime(workspace, [package_managers.NODE, "ripgrep"])
    runtime = workspace.tree / "runtime"
    prune(runtime, "lib/node_modules", "bin/corepack")
    workspace.add_launcher("kimi", runtime / "bin" / "node", modules / package / "dist" / "main.mjs")
    workspace.add_launcher("rg", runtime / "bin" / "rg")


def _mini_swe_agent(workspace: Workspace, package: str, version: str) -> None:
    packages = workspace.scratch / "site-packages"
    package_managers.pip_install(workspace, [f"{package}=={version}"], packages, "--no-deps")
    (installed,) = metadata.distributions(path=[str(packages)])
    # Only its SWE-bench runner imports datasets, which would double the bundle.
    requirements = [
        requirement
        for requirement in installed.requires or []
        if not re.search(r"^datasets\b|\bextra *==", requirement)
    ]
    package_managers.pip_install(workspace, requirements, packages)

    prune(packages, "bin")
    package_managers.add_runtime(workspace, [package_managers.PYTHON])
    package_managers.compile_python(workspace, package_managers.add_site_packages(workspace, packages))
    # -I keeps the task's files and PYTHON* variables out of the agent's imports.
    workspace.add_launcher("mini", workspace.tree / "runtime/bin/python", "-I", "-m", "minisweagent")


def _move_into_bundle(workspace: Workspace, modules: Path, pattern: str, name: str) -> Path:
    """Move the folder of the file that matches `pattern` into the bundle, and return the file's new path."""
    found = next(modules.glob(pattern), None)
    if found is None:
        raise SetupError(
            f"npm installed no {pattern}. Either its download failed, which npm does not report for "
            "an optional package, or this version is packed in another way. Try again, or choose "
            "another --version."
        )
    return found.parent.rename(workspace.tree / name) / found.name


RECIPES = {
    "claude-code": Recipe("@anthropic-ai/claude-code", "2.1.358", _claude_code),
    "codex": Recipe("@openai/codex", "0.177.3", _codex),
    "kimi-code": Recipe("@moonshot-ai/kimi-code", "2.1.0", _kimi_code),
    "mini-swe-agent": Recipe("mini-swe-agent", "2.4.6", _mini_swe_agent),
}
