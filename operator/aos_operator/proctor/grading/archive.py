"""Sanitises and extracts the tar archives of an agent's artifacts.

The agent may have replaced the sandbox's `tar`, so its output is rewritten to hold only files and folders,
and only under the declared paths. `python -m aos_operator.proctor.grading.archive RAW CLEAN ROOT...` does
that in a child process, and prints the number of files.
"""

import resource
import shutil
import sys
import tarfile
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

MAX_BYTES = 512 * 2**20
MAX_ENTRIES = 20_000
_MAX_NAME_BYTES, _MAX_PATH_BYTES, _MAX_DEPTH = 255, 2048, 100
_MAX_MEMORY_BYTES = 256 * 2**20


class ArchiveError(Exception):
    pass


def rewrite(raw: Path, clean: Path, roots: Sequence[PurePosixPath]) -> int:
    """Copy the safe entries under `roots` from `raw` to `clean`, and return the number of files."""
    try:
        return _rewrite(raw, clean, roots)
    except (tarfile.TarError, KeyError, ValueError, MemoryError, RecursionError) as error:
        raise ArchiveError(f"the sandbox's tar wrote no readable archive ({type(error).__name__})") from error


def _rewrite(raw: Path, clean: Path, roots: Sequence[PurePosixPath]) -> int:
    is_folder: dict[PurePosixPath, bool] = {}
    size = 0
    # `raw` is several archives in a row, one for each root, because each root has its own exclusions.
    with tarfile.open(raw, "r:", ignore_zeros=True) as source, tarfile.open(clean, "w") as target:
        for count, member in enumerate(source, start=1):
            if count > MAX_ENTRIES:
                raise ArchiveError(f"they are more than {MAX_ENTRIES} files and folders")
            path = PurePosixPath("/", member.name)
            if not _is_allowed(path, roots, is_folder):
                continue
            entry = tarfile.TarInfo(str(path.relative_to("/")))
            if member.isdir():
                entry.type, entry.mode = tarfile.DIRTYPE, 0o755
                target.addfile(entry)
            elif (member.isfile() or member.islnk()) and (content := source.extractfile(member)):
                entry.size, entry.mode = content.seek(0, 2), member.mode & 0o777 | 0o600
                if (size := size + entry.size) > MAX_BYTES:
                    raise ArchiveError(f"they are larger than {MAX_BYTES // 2**20} MiB")
                content.seek(0)
                target.addfile(entry, content)
            else:
                continue
            is_folder |= dict.fromkeys(path.parents, True) | {path: member.isdir()}
    return sum(not it for it in is_folder.values())


def _is_allowed(
    path: PurePosixPath, roots: Sequence[PurePosixPath], is_folder: dict[PurePosixPath, bool]
) -> bool:
    lengths = [len(part.encode(errors="surrogateescape")) for part in path.parts]
    return (
        ".." not in path.parts
        and "\0" not in str(path)
        and len(lengths) <= _MAX_DEPTH
        and max(lengths) <= _MAX_NAME_BYTES
        and sum(lengths) <= _MAX_PATH_BYTES
        and any(map(path.is_relative_to, roots))
        and path not in is_folder
        and all(is_folder.get(parent, True) for parent in path.parents)
    )


def extract(clean: Path, folder: Path) -> int:
    """Extract an archive and return the size of its files. Safe only for an archive that `rewrite` made."""
    folder.mkdir(exist_ok=True)
    with tarfile.open(clean, "r:") as archive:
        for member in archive:
            path = folder / member.name
            (path if member.isdir() else path.parent).mkdir(parents=True, exist_ok=True)
            if content := archive.extractfile(member):
                with path.open("xb") as file:
                    shutil.copyfileobj(content, file)
                path.chmod(member.mode)
        return sum(member.size for member in archive)


def write_empty(clean: Path) -> None:
    tarfile.open(clean, "w").close()


def main(raw: str, clean: str, *roots: str) -> None:
    resource.setrlimit(resource.RLIMIT_AS, (_MAX_MEMORY_BYTES, _MAX_MEMORY_BYTES))
    try:
        print(rewrite(Path(raw), Path(clean), [PurePosixPath(root) for root in roots]))
    except ArchiveError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main(*sys.argv[1:])
