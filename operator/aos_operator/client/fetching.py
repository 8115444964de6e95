"""Copies a run from the store into a folder. Files are written atomically, so a fetch can be resumed."""

import re
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec
from msgspec.structs import replace

from aos_operator.errors import AosWarning
from aos_operator.store import layout
from aos_operator.store.archive import JOURNAL_FILE, RUN_FILE, SUITE_FILE, FolderArchive, RunArchive
from aos_operator.store.errors import ArchiveError
from aos_operator.store.redacted_archive import RedactedArchive

# A line for each masked file: its size in the store, which its copy may not have, and its path.
_MASKED_LIST = "masked.txt"
_SECRETS_MARK = "with-secrets"


def fetch_run(
    source: RunArchive, folder: Path, *, journals_only: bool, with_secrets: bool = False
) -> tuple[int, int]:
    """Copy the trial files that the folder lacks. Return their count and their size in bytes."""
    archive = source if with_secrets else RedactedArchive(source)
    masked_now = archive.masked if isinstance(archive, RedactedArchive) else set()
    try:
        _claim(folder, archive, with_secrets=with_secrets)
        local_sizes, masked = FolderArchive(folder).sizes(), _read_masked(folder, archive)
        for key in masked.keys() & local_sizes.keys():
            local_sizes[key] = -1 if with_secrets else masked[key]
        sizes = archive.sizes(JOURNAL_FILE if journals_only else "")
        new = [key for key, size in sizes.items() if local_sizes.get(key) != size]

        def listing_if_masked(key: str, chunks: Iterator[bytes]) -> Iterator[bytes]:
            """Lists the file before it is in place, so that it can never pass for an original."""
            yield from chunks
            if key in masked_now:
                with (folder / _MASKED_LIST).open("a") as file:
                    file.write(f"{sizes[key]} {archive.relative_path(key)}\n")

        for key, chunks in zip(new, archive.read_all(new), strict=True):
            if ".." in key.split("/") or not key.startswith(f"{archive.keys.trials}/"):
                raise ArchiveError(f"the store lists {key!r}, which is not a file of this run")
            _write_atomically(folder / archive.relative_path(key), listing_if_masked(key, chunks))
        if digest := archive.stored.suite_digest:
            _write_atomically(folder / SUITE_FILE, [archive.read(layout.suite(digest))])
        _write_atomically(folder / RUN_FILE, [msgspec.json.encode(archive.stored)])
        if with_secrets and masked.keys() <= set(new):
            (folder / _MASKED_LIST).unlink(missing_ok=True)
    except OSError as error:
        raise ArchiveError(f"{folder} cannot be written: {error.strerror}; give another with --to") from error
    if count := len(masked.keys() - new | masked_now):
        message = (
            f"credentials are masked in {count:,} file(s) of {folder}; --with-secrets fetches the originals"
        )
        warnings.warn(message, AosWarning, stacklevel=3)
    return len(new), sum(sizes[key] for key in new)


def _claim(folder: Path, archive: RunArchive, *, with_secrets: bool) -> None:
    if (folder / RUN_FILE).exists():
        if FolderArchive(folder).keys != archive.keys:
            raise ArchiveError(
                f"{folder} holds another run, perhaps of the same name; give another with --to"
            )
    elif folder.exists() and any(folder.iterdir()):
        raise ArchiveError(f"{folder} is not empty, and holds no run; give another with --to")
    else:
        # The status is written last, so a partial copy shows as such.
        unfinished = {name: it for name, it in archive.stored.resource.items() if name != "status"}
        _write_atomically(
            folder / RUN_FILE, [msgspec.json.encode(replace(archive.stored, resource=unfinished))]
        )
    if with_secrets:
        (folder / _SECRETS_MARK).touch()
    elif (folder / _SECRETS_MARK).exists():
        raise ArchiveError(f"{folder} holds secrets; repeat --with-secrets, or give another with --to")


def _read_masked(folder: Path, archive: RunArchive) -> dict[str, int]:
    listed = path.read_text(errors="replace") if (path := folder / _MASKED_LIST).exists() else ""
    lines = re.findall(r"^([0-9]+) (.+)\n", listed, re.MULTILINE)
    return {f"{archive.keys.folder}/{name}": int(size) for size, name in lines}


def _write_atomically(path: Path, chunks: Iterable[bytes]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(".partial")
    try:
        with partial.open("wb") as file:
            file.writelines(chunks)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
