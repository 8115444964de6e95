"""Inspects and unpacks image archives. They are checked here because containerd's own errors say little."""

import io
import json
import tarfile
from pathlib import Path
from typing import Any

from aos_operator.errors import SetupError

_FIX = "Make one with `docker save NAME:TAG -o FILE` or `buildah push NAME docker-archive:FILE:NAME:TAG`."
_MAX_INDEX_BYTES = 4 << 20


def image_names(archive: Path) -> list[str]:
    """Return the names of the images in a Docker or OCI archive, which may be compressed."""
    try:
        with tarfile.open(archive) as tar:
            members = {member.name.removeprefix("./"): member for member in tar}
            if "oci-layout" in members and "index.json" in members:
                names = _oci_names(_read(tar, members["index.json"]))
            elif "manifest.json" in members:
                names = _docker_names(_read(tar, members["manifest.json"]))
            else:
                raise SetupError(f"{archive} is a tar file, but not an image archive. {_FIX}")
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise SetupError(f"Cannot read {archive}: {error.strerror}.") from None
    except (tarfile.TarError, EOFError, OSError, ValueError, KeyError, TypeError, AttributeError):
        raise SetupError(f"{archive} is not an image archive, or is damaged. {_FIX}") from None
    if not names:
        raise SetupError(f"{archive} gives its image no NAME:TAG, so no pod could use it. {_FIX}")
    return names


def has_docker_manifest(archive: Path) -> bool:
    with tarfile.open(archive) as tar:
        return any(member.name.removeprefix("./") == "manifest.json" for member in tar)


def is_compressed(archive: Path) -> bool:
    try:
        tarfile.open(archive, "r:").close()
    except tarfile.ReadError:
        return True
    return False


def decompress(archive: Path, target_path: Path) -> None:
    with tarfile.open(archive) as source, tarfile.open(target_path, "w") as target:
        for member in source:
            target.addfile(member, source.extractfile(member) if member.isfile() else None)


def add_text(tar: tarfile.TarFile, filename: str, text: str) -> None:
    entry = tarfile.TarInfo(filename)
    entry.size = len(text.encode())
    tar.addfile(entry, io.BytesIO(text.encode()))


def _read(tar: tarfile.TarFile, member: tarfile.TarInfo) -> Any:
    file = tar.extractfile(member)
    return json.loads(file.read(_MAX_INDEX_BYTES) if file else b"")


def _docker_names(manifest: Any) -> list[str]:
    return [str(name) for image in manifest for name in image.get("RepoTags") or []]


def _oci_names(index: Any) -> list[str]:
    annotations = (image.get("annotations") or {} for image in index["manifests"])
    names = (
        each.get("io.containerd.image.name") or each.get("org.opencontainers.image.ref.name")
        for each in annotations
    )
    # ref.name often holds only a tag, which is not a usable name.
    return [name for name in names if name and ":" in name]
