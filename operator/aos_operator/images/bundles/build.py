"""Builds a bundle, or finds it already built. None of this needs root."""

import os
import re
import stat
import sys
import tarfile
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from aos_operator.errors import ClusterError
from aos_operator.host import sources
from aos_operator.host.commands import Report, find_program, locked, output_of, remove_tree
from aos_operator.images.bundles.recipes import RECIPES
from aos_operator.images.bundles.workspace import MOUNT, Workshop, prune
from aos_operator.images.layout import Layout, architecture

_CP = PurePosixPath("/usr/bin/cp")
_NOBODY = "65532:65532"


def write_archive(tree: Path, name: str, archive: Path, *, scratch: Path) -> None:
    copier = _host_copier()
    agent = {MOUNT / path.relative_to(tree): path for path in tree.rglob("*")}
    layer = scratch / "layer.tar"
    write_layer(copier | agent, layer)
    libraries = sorted({str(path.parent) for path in copier if path != _CP})
    environment = [f"PATH={_CP.parent}", f"LD_LIBRARY_PATH={':'.join(libraries)}"]
    layout = Layout(scratch / "image")
    layout.unseal()
    layout.compose(layer, {"Env": environment, "User": _NOBODY}, made_by="aosctl agent build")
    layout.write_archive(archive, name, leave_out=())


def write_layer(files: dict[PurePosixPath, Path], layer: Path) -> None:
    """Anyone can read the result, and it keeps no trace of who made it or when."""
    folders = {folder for name in files for folder in name.parents[:-1]}
    with tarfile.open(layer, "w") as tar:
        for name in sorted(folders | files.keys()):
            entry = tarfile.TarInfo(str(name.relative_to("/")))
            entry.mode = 0o755
            status = files[name].lstat() if name in files else None
            if status is None or stat.S_ISDIR(status.st_mode):
                entry.type = tarfile.DIRTYPE
                tar.addfile(entry)
            elif stat.S_ISLNK(status.st_mode):
                entry.type, entry.linkname = tarfile.SYMTYPE, os.fspath(files[name].readlink())
                tar.addfile(entry)
            else:
                entry.size = status.st_size
                entry.mode = 0o755 if status.st_mode & 0o100 else 0o644
                with files[name].open("rb") as content:
                    tar.addfile(entry, content)


def _host_copier() -> dict[PurePosixPath, Path]:
    """The host's cp and its libraries. A base image would need root or a registry, and no agent sees them."""
    cp, ldd = find_program("cp"), find_program("ldd")
    if not cp or not ldd:
        raise ClusterError("A bundle takes its cp from this machine, which must have cp and ldd.")
    libraries = re.findall(r"(/\S+) \(0x", output_of([ldd, cp]))
    return {_CP: Path(cp).resolve()} | {PurePosixPath(path): Path(path).resolve() for path in libraries}


# One release, never a range or a tag, and valid as an image's tag.
_VERSION = r"[0-9]+\.[0-9]+\.[0-9]+([-.a-z][-.0-9a-z]{0,60})?"


class Bundle(NamedTuple):
    image: str
    archive: Path


def build(kind: str, version: str | None, cache: Path, report: Report) -> Bundle:
    """Any number of processes may call this at once."""
    if kind not in RECIPES:
        raise ClusterError(f"There is no bundle for {kind!r}. The kinds are {', '.join(RECIPES)}.")
    recipe = RECIPES[kind]
    version = recipe.version if version is None else version
    if not re.fullmatch(_VERSION, version):
        raise ClusterError(f"{version!r} is not an exact version, such as {recipe.version}.")
    if sys.platform != "linux":
        raise ClusterError("A bundle is built on Linux, on the architecture of the nodes that will run it.")

    folder = cache / "bundles" / f"{kind}-{version}-{architecture()}"
    bundle = Bundle(f"aos-operator/agent-{kind}:{version}", folder / f"{_recipes_digest()}.tar")
    shop = Workshop(cache, folder / "scratch", folder / "build.log", report)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with locked(folder / "lock", report):
            if bundle.archive.exists():
                return bundle
            report(f"Building {bundle.image} from {recipe.package}")
            prune(folder, "scratch", "*.tar")
            try:
                shop.tree.mkdir(parents=True)
                recipe.fill(shop, recipe.package, version)
                unfinished = shop.scratch / "bundle.tar"
                write_archive(shop.tree, bundle.image, unfinished, scratch=shop.scratch)
                unfinished.replace(bundle.archive)
            finally:
                remove_tree(shop.scratch)
    except OSError as error:
        raise ClusterError(f"Cannot build in {cache}: {error}. XDG_CACHE_HOME moves that folder.") from None
    return bundle


def _recipes_digest() -> str:
    here = Path(__file__).parent
    return sources.digest(sources.read_files(here, here.glob("*.py")))[:16]
