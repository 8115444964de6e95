"""Copies a run from the store into a folder. Files are written atomically, so a fetch can be resumed."""

from collections.abc import Iterable
from pathlib import Path

import msgspec
from msgspec.structs import replace

from aos_operator.store import layout
from aos_operator.store.archive import JOURNAL_FILE, RUN_FILE, SUITE_FILE, FolderArchive, RunArchive
from aos_operator.store.errors import ArchiveError
from aos_operator.store.redacted_archive import RedactedArchive


def fetch_run(source: RunArchive, folder: Path, *, journals_only: bool) -> tuple[int, int]:
    """Copy the trial files that the folder lacks. Return their count and their size in bytes."""
    archive = RedactedArchive(source)
    try:
        if (folder / RUN_FILE).exists():
            if FolderArchive(folder).keys != archive.keys:
                raise ArchiveError(
                    f"{folder} holds another run, perhaps of the same name; give another with --to"
                )
        elif folder.exists() and any(folder.iterdir()):
            raise ArchiveError(f"{folder} is not empty, and holds no run; give another with --to")
        else:
            # Claim the folder for this run. The status is written last, so a partial copy shows as such.
            unfinished = {name: it for name, it in archive.stored.resource.items() if name != "status"}
            _write_atomically(
                folder / RUN_FILE, [msgspec.json.encode(replace(archive.stored, resource=unfinished))]
            )
        local_sizes = FolderArchive(folder).sizes()
        sizes = archive.sizes(JOURNAL_FILE if journals_only else "")
        new = [key for key, size in sizes.items() if local_sizes.get(key) != size]
        for key, chunks in zip(new, archive.read_all(new), strict=True):
            if ".." in key.split("/") or not key.startswith(f"{archive.keys.trials}/"):
                raise ArchiveError(f"the store lists {key!r}, which is not a file of this run")
            _write_atomically(folder / archive.relative_path(key), chunks)
        if digest := archive.stored.suite_digest:
            _write_atomically(folder / SUITE_FILE, [archive.read(layout.suite(digest))])
        _write_atomically(folder / RUN_FILE, [msgspec.json.encode(archive.stored)])
    except OSError as error:
        raise ArchiveError(f"{folder} cannot be written: {error.strerror}; give another with --to") from error
    return len(new), sum(sizes[key] for key in new)


def _write_atomically(path: Path, chunks: Iterable[bytes]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(".partial")
    try:
        with partial.open("wb") as file:
            file.writelines(chunks)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
