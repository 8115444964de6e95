"""What the tasks of one copy of ALE share: modules and lists. Each is read once for a suite."""

import os
from functools import cached_property
from pathlib import Path
from weakref import WeakKeyDictionary

from aos_operator.suites.ale.source import Source, parse_source
from aos_operator.suites.files import read_file, read_text
from aos_operator.suites.paths import display_path
from aos_operator.suites.suite import SuiteContents
from aos_operator.suites.task import File

PACKAGE = "tasks"
RUNTIME_PACKAGE = "aos_ale_runtime"

_SHARED_MODULES = ("common_config.py", "common_setup.py", "linux_runtime.py")
_LISTS = (("list", "selected_tasks"), ("tier", "selected_tasks/full"))


class Checkout:
    """A path in a sandbox starts with tasks/, whatever that folder is called here."""

    def __init__(self, tasks: Path) -> None:
        self.tasks = tasks
        self.root = tasks.parent
        self._files: dict[str, File] = {}
        self._sources: dict[str, Source] = {}
        self._present: dict[str, bool] = {}

    def holds(self, path: str) -> bool:
        if path not in self._present:
            self._present[path] = os.path.isfile(self._place(path))  # noqa: PTH113 (a long name is no error)
        return self._present[path]

    def file(self, path: str, contents: SuiteContents) -> File:
        if path not in self._files:
            self._files[path] = read_file(self._place(path), self.root, contents, path)
        return self._files[path]

    def source(self, path: str) -> Source:
        if path not in self._sources:
            place = self._place(path)
            self._sources[path] = parse_source(read_text(place, self.root), display_path(place, self.root))
        return self._sources[path]

    @cached_property
    def list_tags(self) -> dict[str, list[str]]:
        """By task id."""
        tags: dict[str, list[str]] = {}
        for kind, folder in _LISTS:
            for path in sorted((self.root / folder).glob("*.txt")):
                lines = read_text(path, self.root).splitlines()
                for task in {line.partition("#")[0].strip() for line in lines}:
                    tags.setdefault(task, []).append(f"{kind}:{path.stem}")
        return tags

    def _place(self, path: str) -> Path:
        return self.tasks / path.removeprefix(f"{PACKAGE}/")


_checkouts: WeakKeyDictionary[SuiteContents, dict[Path, Checkout | None]] = WeakKeyDictionary()
_runtimes: WeakKeyDictionary[SuiteContents, tuple[File, ...]] = WeakKeyDictionary()


def find_checkout(folder: Path, contents: SuiteContents) -> Checkout | None:
    """The one in which this folder is tasks/DOMAIN/NAME. It may lie above the folder that was given."""
    known, tasks = _checkouts.setdefault(contents, {}), folder.parent.parent
    if tasks not in known:
        is_checkout = any((tasks / name).is_file() for name in _SHARED_MODULES)
        known[tasks] = Checkout(tasks) if is_checkout else None
    return known[tasks]


def runtime_files(contents: SuiteContents) -> tuple[File, ...]:
    if contents not in _runtimes:
        paths = sorted(Path(__file__).with_name("runtime").glob("*.py"))
        _runtimes[contents] = tuple(
            contents.add(f"{RUNTIME_PACKAGE}/{path.name}", path.read_bytes()) for path in paths
        )
    return _runtimes[contents]
