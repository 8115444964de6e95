"""Finds and hashes the project's own files, in a checkout or in an installed wheel."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from aos_operator.errors import SetupError

PACKAGE = Path(__file__).resolve().parents[1]
BUNDLED_PROJECT = PACKAGE / "project"  # exists only in an installed wheel


def project_file(name: str) -> Path:
    """Return the path of a file or folder at the project's root, such as Dockerfile, helm or crds."""
    path = (BUNDLED_PROJECT if BUNDLED_PROJECT.exists() else PACKAGE.parents[1]) / name
    if not path.exists():
        raise SetupError(f"{path} is missing. Install aos-operator again.")
    return path


@dataclass(frozen=True)
class File:
    content: bytes
    executable: bool = False


def read_files(root: Path, paths: Iterable[Path]) -> dict[str, File]:
    """Read those of `paths` that are files, keyed by their paths relative to `root`."""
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
