"""Builds an agent's bundle as an image archive, or finds it in the cache. This needs no root.

The image holds the agent under /opt/agent, and a `cp` with which an init container copies it out. It has the
agent at its root too, as hard links, so that it can be mounted whole: containerd 2.1 ignores an image
volume's subPath, and an ephemeral container may have none.
"""

import os
import re
import stat
import sys
import tarfile
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from aos_operator.agents import presets
from aos_operator.agents.launch import MOUNT_MARKER
from aos_operator.api.image_names import MOUNTABLE_LABEL
from aos_operator.api.names import fingerprint
from aos_operator.api.preset import EXACT_VERSION, PACKAGE_PATTERN, Contents, Package
from aos_operator.errors import SetupError
from aos_operator.host import sources
from aos_operator.host.commands import Report, find_program, locked, output_of, remove_tree
from aos_operator.images.bundles import packages
from aos_operator.images.bundles.recipes import RECIPES
from aos_operator.images.bundles.workspace import MOUNT, Workspace, prune
from aos_operator.images.layout import Layout
from aos_operator.registry.architecture import own_architecture

_CP = PurePosixPath("/usr/bin/cp")
_NOBODY = "65532:65532"
KINDS = sorted([*RECIPES, *presets.KINDS])


def write_archive(tree: Path, name: str, archive: Path, *, scratch: Path) -> None:
    cp_files = _host_cp_files()
    agent = {MOUNT / path.relative_to(tree): path for path in tree.rglob("*")}
    layer = scratch / "layer.tar"
    (marker := scratch / "marker").touch()
    marker.chmod(0o755)
    agent[PurePosixPath(MOUNT_MARKER)] = marker
    links = {"/" / name.relative_to(MOUNT): name for name in agent}
    if clashes := [it for it in cp_files if it in links]:
        raise SetupError(f"The agent has a file {clashes[0]}, which its bundle needs for cp.")
    write_layer(cp_files | agent, layer, links)
    libraries = sorted({str(path.parent) for path in cp_files if path != _CP})
    environment = [f"PATH={_CP.parent}", f"LD_LIBRARY_PATH={':'.join(libraries)}"]
    layout = Layout(scratch / "image")
    layout.create()
    settings = {"Env": environment, "User": _NOBODY, "Labels": {MOUNTABLE_LABEL: "true"}}
    layout.write_single_layer(layer, settings, made_by="aosctl agent build")
    layout.write_archive(archive, name, omit_layers=())


def write_layer(
    files: dict[PurePosixPath, Path], layer: Path, links: Mapping[PurePosixPath, PurePosixPath] = {}
) -> None:
    """Write the files as a tar layer that is world-readable and records no owner or time.

    `links` gives further names of the files, and the name that each repeats.
    """
    folders = {folder for name in files for folder in name.parents[:-1]}
    with tarfile.open(layer, "w") as tar:
        for path in (*sorted(folders | files.keys()), *sorted(links.keys() - folders)):
            entry, name = tarfile.TarInfo(str(path.relative_to("/"))), links.get(path, path)
            entry.mode = 0o755
            status = files[name].lstat() if name in files else None
            if status is None or stat.S_ISDIR(status.st_mode):
                entry.type = tarfile.DIRTYPE
                tar.addfile(entry)
            elif stat.S_ISLNK(status.st_mode):
                entry.type, entry.linkname = tarfile.SYMTYPE, os.fspath(files[name].readlink())
                tar.addfile(entry)
            else:
                entry.mode = 0o755 if status.st_mode & 0o100 else 0o644
                if name != path:
                    entry.type, entry.linkname = tarfile.LNKTYPE, str(name.relative_to("/"))
                    tar.addfile(entry)
                    continue
                entry.size = status.st_size
                with files[name].open("rb") as content:
                    tar.addfile(entry, content)


def _host_cp_files() -> dict[PurePosixPath, Path]:
    """Return the host's cp and its libraries, by their paths in the image.

    Taking them from a base image would need root or a registry. No agent sees these files.
    """
    cp, ldd = find_program("cp"), find_program("ldd")
    if not cp or not ldd:
        raise SetupError("A bundle takes its cp from this machine, which must have cp and ldd.")
    libraries = re.findall(r"(/\S+) \(0x", output_of([ldd, cp]))
    return {_CP: Path(cp).resolve()} | {PurePosixPath(path): Path(path).resolve() for path in libraries}


class Bundle(NamedTuple):
    image: str
    archive: Path


def parse_name(image: str) -> tuple[str, str] | None:
    """Return the kind and version for which `build` makes this image, if it does."""
    match = re.fullmatch(rf"{presets.BUNDLE_PREFIX}([^:]+):({EXACT_VERSION})", image)
    return (match[1], match[2]) if match and match[1] in (*RECIPES, *presets.KINDS) else None


def build(kind: str, version: str | None, cache: Path, report: Report) -> Bundle:
    """Return a kind's bundle, building it if needed. Several processes may call this at once."""
    if kind in presets.KINDS:
        tested = Package.parse(presets.shipped_preset(kind).packages[0]).version
        return build_packages(presets.shipped_preset(kind, _exact(version, tested)), cache, report, kind)
    if kind not in RECIPES:
        raise SetupError(
            f"There is no bundle for {kind!r}. Give a package such as npm:NAME@VERSION, a run file, or one of"
            f" the kinds {', '.join(KINDS)}."
        )
    recipe = RECIPES[kind]
    exact = _exact(version, recipe.version)
    image = f"{presets.BUNDLE_PREFIX}{kind}:{exact}"
    return _build(image, recipe.package, lambda it: recipe.populate(it, recipe.package, exact), cache, report)


def build_packages(contents: Contents, cache: Path, report: Report, kind: str = "") -> Bundle:
    """Like `build`, for any packages."""
    for package in contents.packages:
        if not re.fullmatch(PACKAGE_PATTERN, package):
            raise SetupError(
                f"{package!r} is not a package at an exact version. Write npm:NAME@1.2.3, pypi:NAME@1.2.3 or"
                " conda:NAME@1.2.3."
            )
    populate, key = partial(packages.populate, contents=contents), presets.bundle_name(contents)
    return _build(presets.bundle_name(contents, kind), contents.packages[0], populate, cache, report, key)


def _exact(version: str | None, tested: str) -> str:
    if version is not None and not (re.fullmatch(EXACT_VERSION, version) and version.count(".") >= 2):
        raise SetupError(f"{version!r} is not an exact version, such as {tested}.")
    return version or tested


def _build(
    image: str, origin: str, populate: Callable[[Workspace], None], cache: Path, report: Report, key: str = ""
) -> Bundle:
    """A cached archive is used only if it was built by this code and with the same `key`."""
    if sys.platform != "linux":
        raise SetupError("A bundle is built on Linux, on the architecture of the nodes that will run it.")

    name = image.removeprefix(presets.BUNDLE_PREFIX).replace(":", "-")
    folder = cache / "bundles" / f"{name}-{own_architecture()}"
    bundle = Bundle(image, folder / f"{fingerprint(_recipes_digest(), key, length=16)}.tar")
    workspace = Workspace(cache, folder / "scratch", folder / "build.log", report)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with locked(folder / "lock", report):
            if bundle.archive.exists():
                return bundle
            report(f"Building {bundle.image} from {origin}")
            prune(folder, "scratch", "*.tar")
            try:
                workspace.tree.mkdir(parents=True)
                populate(workspace)
                unfinished = workspace.scratch / "bundle.tar"
                write_archive(workspace.tree, bundle.image, unfinished, scratch=workspace.scratch)
                unfinished.replace(bundle.archive)
            finally:
                remove_tree(workspace.scratch)
    except OSError as error:
        raise SetupError(f"Cannot build in {cache}: {error}. XDG_CACHE_HOME moves that folder.") from None
    return bundle


def _recipes_digest() -> str:
    here = Path(__file__).parent
    return sources.digest(sources.read_files(here, here.glob("*.py")))
