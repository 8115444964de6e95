"""Packs an agent's files, and a cp that can copy them out, as an image."""

import os
import re
import stat
import tarfile
from pathlib import Path, PurePosixPath

from aos_operator.errors import ClusterError
from aos_operator.host.commands import find_program, output_of
from aos_operator.images.bundles.workshop import MOUNT
from aos_operator.images.layout import Layout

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
