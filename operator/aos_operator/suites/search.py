"""Finds the folders of a suite that are tasks or workloads, and those that only look like one."""

import os
from collections.abc import Collection, Iterator
from itertools import count
from pathlib import Path
from typing import NamedTuple

from aos_operator.suites.listing import SKIPPED_NAMES
from aos_operator.suites.paths import RefusedError, require_inside, shown

DEEPEST_SEARCH = 32
MOST_FOLDERS = 100_000

_UNSEARCHED = SKIPPED_NAMES | {"node_modules", "lost+found"}


class Sighting(NamedTuple):
    folder: Path
    marker: str = ""
    fault: str = ""  # in place of a marker: why what may be a task cannot be read as one


def search(root: Path, markers: Collection[str]) -> list[Sighting]:
    """In the order of their paths. Nothing is looked for inside a task, or in a hidden folder."""
    try:
        os.scandir(root).close()
    except FileNotFoundError as error:
        raise RefusedError("there is no such folder") from error
    except NotADirectoryError as error:
        raise RefusedError("is a file; give the folder that holds it") from error
    except OSError as error:
        raise RefusedError(f"cannot be read: {error.strerror}") from error
    return _Search(root, markers, count()).under(root, depth=0, is_link=False)


class _Search(NamedTuple):
    root: Path
    markers: Collection[str]
    visits: Iterator[int]

    def under(self, folder: Path, depth: int, is_link: bool) -> list[Sighting]:
        if depth > DEEPEST_SEARCH or next(self.visits) > MOST_FOLDERS:
            raise RefusedError(
                f"is over {DEEPEST_SEARCH} folders deep, or has over {MOST_FOLDERS:,}; "
                "give a folder that holds only tasks"
            )
        try:
            if is_link:
                require_inside(folder, self.root)
            with os.scandir(folder) as listing:
                entries = {entry.name: entry for entry in listing}
        except RefusedError as error:
            return [Sighting(folder, fault=error.reason)]
        except OSError as error:
            return [Sighting(folder, fault=f"{shown(folder, self.root)} cannot be read: {error.strerror}")]
        if marker := next((it for it in self.markers if it in entries), None):
            return [Sighting(folder, marker)]
        below = []
        # What a link leads to is inside the suite, and so is searched where it stands.
        for name, entry in sorted(entries.items()) if not is_link else ():
            if not name.startswith(".") and name not in _UNSEARCHED and os.path.isdir(entry):  # noqa: PTH112
                below += self.under(folder / name, depth + 1, entry.is_symlink())
        if not any(it.marker for it in below) and (fault := self._near_miss(entries.keys())):
            return [Sighting(folder, fault=f"{shown(folder, self.root)} {fault}")]
        return below

    def _near_miss(self, names: Collection[str]) -> str:
        for name in sorted(names):
            if name.lower() in self.markers:
                return f"has {name}; rename it to {name.lower()}"
        if "task.yaml" in names and ("run-tests.sh" in names or "tests" in names):
            return "is in Terminal-Bench 1's layout, with a task.yaml; convert it with `harbor task migrate`"
        if "instruction.md" in names and any(it in names for it in ("tests", "environment", "checks.yaml")):
            return "has an instruction.md and no task.toml; add one, which may be empty"
        return ""
