"""Archives of an agent's artifacts.

The sandbox's `tar` may be the agent's own, so what it writes is rewritten to hold only files and folders,
and only under the declared paths. Run as `python -m aos_operator.proctor.grading.archive RAW CLEAN ROOT...`,
it does that and prints the number of files.
"""

import resource
import shutil
import sys
import tarfile
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

MOST_BYTES = 512 * 2**20
MOST_ENTRIES = 20_000
_LONGEST_NAME, _LONGEST_PATH, _DEEPEST = 255, 2048, 100
_MEMORY_LIMIT = 256 * 2**20


class ArchiveError(Exception):
    pass


def rewrite(raw: Path, clean: Path, roots: Sequence[PurePosixPath]) -> int:
    try:
        return _rewrite(raw, clean, roots)
    except (tarfile.TarError, KeyError, ValueError, MemoryError, RecursionError) as error:
        raise ArchiveError(f"the sandbox's tar wrote no readable archive ({type(error).__name__})") from error


def _rewrite(raw: Path, clean: Path, roots: Sequence[PurePosixPath]) -> int:
    is_folder: dict[PurePosixPath, bool] = {}
    size = 0
    # One archive follows another, since each root has exclusions of its own.
    with tarfile.open(raw, "r:", ignore_zeros=True) as source, tarfile.open(clean, "w") as target:
        for count, member in enumerate(source, start=1):
            if count > MOST_ENTRIES:
                raise ArchiveError(f"they are more than {MOST_ENTRIES} files and folders")
            path = PurePosixPath("/", member.name)
            if not _belongs(path, roots, is_folder):
                continue
            entry = tarfile.TarInfo(str(path.relative_to("/")))
            if member.isdir():
                entry.type, entry.mode = tarfile.DIRTYPE, 0o755
                target.addfile(entry)
            elif (member.isfile() or member.islnk()) and (content := source.extractfile(member)):
                entry.size, entry.mode = content.seek(0, 2), member.mode & 0o777 | 0o600
                if (size := size + entry.size) > MOST_BYTES:
                    raise ArchiveError(f"they are larger than {MOST_BYTES // 2**20} MiB")
                content.seek(0)
                target.addfile(entry, content)
            else:
                continue
            is_folder |= dict.fromkeys(path.parents, True) | {path: member.isdir()}
    return sum(not it for it in is_folder.values())


def _belongs(
    path: PurePosixPath, roots: Sequence[PurePosixPath], is_folder: dict[PurePosixPath, bool]
) -> bool:
    lengths = [len(part.encode(errors="surrogateescape")) for part in path.parts]
    return (
        ".." not in path.parts
        and "\0" not in str(path)
        and len(lengths) <= _DEEPEST
        and max(lengths) <= _LONGEST_NAME
        and sum(lengths) <= _LONGEST_PATH
        and any(map(path.is_relative_to, roots))
        and path not in is_folder
        and all(is_folder.get(parent, True) for parent in path.parents)
    )


def extract(clean: Path, folder: Path) -> int:
    """For an archive that `rewrite` made. Returns the size of its files."""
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
    resource.setrlimit(resource.RLIMIT_AS, (_MEMORY_LIMIT, _MEMORY_LIMIT))
    try:
        print(rewrite(Path(raw), Path(clean), [PurePosixPath(root) for root in roots]))
    except ArchiveError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main(*sys.argv[1:])
