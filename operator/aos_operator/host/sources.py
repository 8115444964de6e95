"""The project's own files that the cluster is built from."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from aos_operator.errors import ClusterError

PACKAGE = Path(__file__).resolve().parents[1]
PACKED = PACKAGE / "project"  # only in an installed wheel


def project_file(name: str) -> Path:
    """Finds the Dockerfile, helm, crds, examples or requirements."""
    path = (PACKED if PACKED.exists() else PACKAGE.parents[1]) / name
    if not path.exists():
        raise ClusterError(f"{path} is missing. Install aos-operator again.")
    return path


@dataclass(frozen=True)
class File:
    content: bytes
    executable: bool = False


def read_files(root: Path, paths: Iterable[Path]) -> dict[str, File]:
    """The files among the paths, by their names below the root."""
    return {
        path.relative_to(root).as_posix(): File(path.read_bytes(), bool(path.stat().st_mode & 0o100))
        for path in paths
        if path.is_file()
    }


def digest(files: Mapping[str, File]) -> str:
    total = hashlib.sha256()
    for name, file in sorted(files.items()):
        total.update(f"{name}\0{file.executable}\0{len(file.content)}\0".encode() + file.content)
    return total.hexdigest()
