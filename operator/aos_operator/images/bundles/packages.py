"""Fills a bundle from any packages of npm, PyPI and conda-forge, and puts their programs on its PATH."""

import json
import re
from collections.abc import Iterator, Sequence
from importlib import metadata
from pathlib import Path

from aos_operator.api.preset import Contents, Package
from aos_operator.errors import SetupError
from aos_operator.images.bundles import package_managers
from aos_operator.images.bundles.workspace import Workspace, prune

_INTERPRETERS = {"nodejs": package_managers.NODE, "python": package_managers.PYTHON}


def populate(workspace: Workspace, contents: Contents) -> None:
    packages = [Package.parse(it) for it in contents.packages]
    npm, pypi, conda = ([it for it in packages if it.source == name] for name in ("npm", "pypi", "conda"))
    specs = {it.name: f"{it.name}=={it.version}" for it in conda}
    for interpreter, users in (("nodejs", npm), ("python", pypi)):
        if users:
            specs.setdefault(interpreter, _INTERPRETERS[interpreter])

    # The registries come first, since a mistyped name should not wait for the runtime.
    programs: dict[str, Path] = {}
    if npm:
        requested = [f"{it.name}@{it.version}" for it in npm]
        modules = package_managers.npm_install(workspace, requested, "--include=optional", "--libc=glibc")
        modules = modules.rename(workspace.tree / "node_modules")
        programs.update(it for package in npm for it in _npm_programs(modules / package.name))
    wheels = workspace.scratch / "site-packages"
    if pypi:
        requested = [f"{it.name}=={it.version}" for it in pypi]
        package_managers.pip_install(workspace, requested, wheels, python=specs["python"])
    own = [it.name for it in conda if it.name not in _INTERPRETERS]
    programs.update((it.name, it) for it in package_managers.add_runtime(workspace, [*specs.values()], own))
    if pypi:
        library = package_managers.add_site_packages(workspace, wheels)
        programs.update((it.name, it) for it in _python_programs(library / "site-packages", pypi))

    programs |= {name: _only_match(workspace.tree, name, glob) for name, glob in contents.programs.items()}
    prune(workspace.tree, *contents.omit)
    if pypi:
        package_managers.compile_python(workspace, library, python=specs["python"])
    if not (programs := {name: it for name, it in programs.items() if workspace.has_file(it)}):
        raise SetupError(f"{packages[0]} has no program. Name its file in the preset's `programs`.")
    for name, program in programs.items():
        workspace.add_launcher(name, *_interpreter(workspace, program), program)


def _npm_programs(folder: Path) -> Iterator[tuple[str, Path]]:
    declared = json.loads((folder / "package.json").read_bytes()).get("bin") or {}
    for name, path in declared.items() if isinstance(declared, dict) else [(folder.name, declared)]:
        yield name.rpartition("/")[2], folder / str(path)


def _python_programs(site_packages: Path, packages: Sequence[Package]) -> Iterator[Path]:
    for package in packages:
        for installed in metadata.distributions(name=package.name.split("[")[0], path=[str(site_packages)]):
            scripts = (it for it in installed.files or () if it.parts[:-1] == ("..", "..", "bin"))
            yield from (site_packages / "bin" / it.name for it in scripts)


def _only_match(tree: Path, name: str, glob: str) -> Path:
    if len(found := [it for it in tree.glob(glob) if it.is_file()]) != 1:
        raise SetupError(
            f"programs.{name} must match one file, and {glob} matches {len(found)}. Correct it, or try again:"
            " npm does not report a failed download of an optional package."
        )
    return found[0]


def _interpreter(workspace: Workspace, program: Path) -> tuple[Path | str, ...]:
    """Return the bundle's own interpreter for a script, which would otherwise get the task's, or none."""
    with program.open("rb") as file:
        start = file.read(512)
    folder = workspace.tree / "runtime" / "bin"
    if re.match(rb"#!.*\bnode\b", start) or program.suffix in (".js", ".mjs", ".cjs"):
        return (folder / "node",)
    # pip starts Python through sh if its path is long. -I keeps the task's files out of the agent's imports.
    if re.match(rb"#!(/bin/sh\n'''exec')?.*\bpython", start):
        return folder / "python", "-I"
    return ()
