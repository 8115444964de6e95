"""File helpers for the Harbor and AOS-Bench exports."""

import json
import shutil
import tarfile
import tempfile
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from aos_operator.store.archive import RunArchive
from aos_operator.store.errors import ArchiveError
from aos_operator.suites.task import Artifact


def write_artifacts(
    archive: RunArchive, key: str, declared: Sequence[Artifact], workdir: str, trial: Path
) -> None:
    """Extract the stored tar at `key` into the trial's folder, honouring each artifact's destination."""
    destinations = {PurePosixPath(workdir, it.source): it.destination for it in declared if it.destination}
    with tempfile.TemporaryFile() as copy:
        for chunks in archive.read_all([key]):
            copy.writelines(chunks)
        if not copy.tell():
            raise archive.missing_error(key)
        copy.seek(0)
        try:
            with tarfile.open(fileobj=copy, mode="r:") as tar:
                for member in tar:
                    target = _destination_of(PurePosixPath("/", member.name), destinations)
                    if member.isfile() and ".." not in target.parts and (content := tar.extractfile(member)):
                        path = trial.joinpath("artifacts", *target.parts[1:])
                        path.parent.mkdir(parents=True, exist_ok=True)
                        with path.open("wb") as file:
                            shutil.copyfileobj(content, file)
        except tarfile.TarError as error:
            raise ArchiveError(f"{archive.display_name(key)} is truncated; fetch the run again") from error


def _destination_of(path: PurePosixPath, destinations: dict[PurePosixPath, str]) -> PurePosixPath:
    source = next(filter(path.is_relative_to, destinations), None)
    return PurePosixPath("/", destinations[source], path.relative_to(source)) if source else path


def write(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


def write_json(path: Path, document: object) -> None:
    write(path, json.dumps(document, indent=2).encode() + b"\n")
