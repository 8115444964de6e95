"""What each agent's bundle takes from its maker's package."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from aos_operator.errors import ClusterError
from aos_operator.host.commands import run_logged
from aos_operator.images.bundles import package_managers
from aos_operator.images.bundles.workspace import Workshop, prune


@dataclass(frozen=True)
class Recipe:
    package: str
    version: str  # the default, with which the adapter is tested
    fill: Callable[[Workshop, str, str], None]


def _claude_code(shop: Workshop, package: str, version: str) -> None:
    modules = package_managers.npm_install(shop, package, version, "--include=optional", "--libc=glibc")
    program = _take(shop, modules, f"{package}-linux-*64/claude", "claude-code")
    shop.add_launcher("claude", program)


def _codex(shop: Workshop, package: str, version: str) -> None:
    # The package's Node script only finds this program and starts it.
    modules = package_managers.npm_install(shop, package, version, "--include=optional")
    manifest = _take(shop, modules, f"{package}-linux-*/vendor/*/codex-package.json", "codex")
    prune(manifest.parent, "codex-resources/voice")
    shop.add_launcher("codex", manifest.parent / "bin" / "codex")


def _kimi_code(shop: Workshop, package: str, version: str) -> None:
    # The optional packages serve the clipboard and the web terminal.
    modules = package_managers.npm_install(shop, package, version, "--omit=optional").rename(
        shop.tree / "node_modules"
    )
    prune(modules, f"{package}/dist-web", ".bin", ".package-lock.json")
    # Its search tools would download ripgrep if they found none.
    runtime = package_managers.add_runtime(shop, [package_managers.NODE, "ripgrep"])
    prune(runtime, "lib/node_modules", "bin/np[mx]", "bin/corepack")
    shop.add_launcher("kimi", runtime / "bin" / "node", modules / package / "dist" / "main.mjs")
    shop.add_launcher("rg", runtime / "bin" / "rg")


def _mini_swe_agent(shop: Workshop, package: str, version: str) -> None:
    packages = shop.scratch / "site-packages"
    package_managers.pip_install(shop, [f"{package}=={version}"], packages, "--no-deps")
    (installed,) = metadata.distributions(path=[str(packages)])
    # Only its SWE-bench runner imports datasets, which would double the bundle.
    needs = [need for need in installed.requires or [] if not re.search(r"^datasets\b|\bextra *==", need)]
    package_managers.pip_install(shop, needs, packages)

    runtime = package_managers.add_runtime(shop, [package_managers.PYTHON])
    library = runtime / "lib" / f"python{package_managers.PYTHON_VERSION}"
    # The interpreter is linked statically, and nothing here compiles against it.
    prune(runtime, "lib/libpython*", "lib/t[ck]*", "lib/libt[ck]*", "share/terminfo", "lib/terminfo")
    prune(library, "site-packages", "test", "idlelib", "ensurepip", "lib2to3", "config-*", "**/__pycache__")
    prune(packages, "bin")
    packages.rename(library / "site-packages")
    _compile(shop, library)
    # -I keeps the task's files and PYTHON* variables out of the agent's imports.
    shop.add_launcher("mini", runtime / "bin" / "python", "-I", "-m", "minisweagent")


def _compile(shop: Workshop, library: Path) -> None:
    """A read-only bundle cannot cache bytecode, and copying it changes the times that would validate it."""
    compileall = ["-I", "-m", "compileall", "-q", "-j0", "--invalidation-mode=unchecked-hash"]
    run_logged(
        [package_managers.host_python(shop), *compileall, "-d", str(shop.mounted(library)), library],
        doing="Compiling the agent's Python",
        log=shop.log,
        fix="Check the free disk, or choose another --version.",
        limit=600,
    )


def _take(shop: Workshop, modules: Path, pattern: str, name: str) -> Path:
    """Moves the folder of the file that matches into the tree, and returns the file's new path."""
    found = next(modules.glob(pattern), None)
    if found is None:
        raise ClusterError(
            f"npm installed no {pattern}. Either its download failed, which npm does not report for "
            "an optional package, or this version is packed in another way. Try again, or choose "
            "another --version."
        )
    return found.parent.rename(shop.tree / name) / found.name


RECIPES = {
    "claude-code": Recipe("@anthropic-ai/claude-code", "2.1.358", _claude_code),
    "codex": Recipe("@openai/codex", "0.177.3", _codex),
    "kimi-code": Recipe("@moonshot-ai/kimi-code", "2.1.0", _kimi_code),
    "mini-swe-agent": Recipe("mini-swe-agent", "2.4.6", _mini_swe_agent),
}
