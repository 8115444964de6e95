"""Works out which files an ALE task's set-up and its grader each need, by following the imports of
main.py.

Set-up runs in the agent's sandbox, so it must get as few files as possible, and none with the answers.
"""

import posixpath
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from aos_operator.suites.ale.checkout import PACKAGE, Checkout
from aos_operator.suites.ale.source import Mentions, Source, parse_source
from aos_operator.suites.files import read_files, read_text, require_small_task
from aos_operator.suites.paths import UnsupportedError, display_path
from aos_operator.suites.suite import SuiteContents
from aos_operator.suites.task import File

MAIN = "main.py"

# A task's folder may contain a copy of its data. The answers in it must not be given to set-up.
_ANSWERS = re.compile(r"(^|/)(references?|output_test_pos)(/|\.7z$)")
_SHARED_IMPORT = re.compile(rf"^\s*(from|import)\s+({PACKAGE}\b|\.)", re.MULTILINE)


class TaskCode:
    """One task's files. All paths are sandbox paths, in which the task is at tasks/DOMAIN/NAME."""

    def __init__(
        self, task_id: str, folder: Path, root: Path, checkout: Checkout | None, contents: SuiteContents
    ) -> None:
        self.task_path = f"{PACKAGE}/{task_id}"
        self._folder, self._root, self._checkout, self._contents = folder, root, checkout, contents
        self._sources: dict[str, Source] = {}
        self.main = self._source(f"{self.task_path}/{MAIN}")
        files = read_files(folder, root, contents)
        require_small_task(files, folder, root)
        self._own_files = {
            f"{self.task_path}/{it.path}": File(
                f"{self.task_path}/{it.path}", it.digest, it.size, it.executable
            )
            for it in files
        }

    def for_setup(self, start: Mentions) -> tuple[File, ...]:
        """Return the files that main.py imports or names outside evaluate(), directly or indirectly.

        `start` is what start() leads to. It also gets all of a folder that it names, which it may list.
        """
        folders = tuple(f"{self.task_path}/{it}/" for it in start.strings)
        paths = self._dependencies([f"{self.task_path}/{MAIN}"], for_setup=True)
        paths |= {it for it in self._own_files if it.startswith(folders)}
        return self._files(it for it in paths if not _ANSWERS.search(it.removeprefix(self.task_path)))

    def for_grader(self) -> tuple[File, ...]:
        """Return all of the task's own files, and the shared modules that they import."""
        scripts = [it for it in self._own_files if it.endswith(".py") and self._may_import_shared(it)]
        return self._files({*self._own_files, *self._dependencies(scripts, for_setup=False)})

    def own_modules(self) -> list[Source]:
        """Return main.py, followed by the task's own modules that it imports."""
        paths = [f"{self.task_path}/{MAIN}"]
        for path in paths:
            for name in sorted(self._source(path).everywhere.imports):
                found = self._resolve_import(name, path)
                paths += [it for it in dict.fromkeys(found) if it in self._own_files and it not in paths]
        return [self._source(path) for path in paths]

    def _files(self, paths: Iterable[str]) -> tuple[File, ...]:
        return tuple(
            self._own_files.get(it) or self._require_checkout().file(it, self._contents)
            for it in sorted(paths)
        )

    def _dependencies(self, starts: list[str], *, for_setup: bool) -> set[str]:
        reached, pending = set(starts), list(starts)
        while pending:
            path = pending.pop()
            source = self._source(path)
            mentions = source.before_grading if for_setup else source.everywhere
            imported = {it for name in sorted(mentions.imports) for it in self._resolve_import(name, path)}
            named = self._files_named_in(mentions) if for_setup and path in self._own_files else set()
            for it in sorted((imported | named) - reached):
                reached.add(it)
                if it.endswith(".py"):
                    pending.append(it)
        return reached

    def _files_named_in(self, mentions: Mentions) -> set[str]:
        """Return the task's files whose names appear as strings in the code."""
        names = {it.rpartition("/")[2] for it in mentions.strings}
        return {it for it in self._own_files if it.rpartition("/")[2] in names}

    def _resolve_import(self, name: str, importer: str) -> list[str]:
        """Return the files that an import executes. A library has none, because the image must provide it."""
        parts = name.lstrip(".").split(".")
        if level := len(name) - len(name.lstrip(".")):
            bases = [posixpath.normpath(importer + "/.." * level)]
        elif parts[0] == PACKAGE:
            bases, parts = [PACKAGE], parts[1:]
        else:
            return [
                it
                for it in _candidates([self.task_path, f"{self.task_path}/scripts"], parts)
                if it in self._own_files
            ]
        found = [it for it in _candidates(bases, parts) if self._has_file(it)]
        if not found and not level and parts:
            raise UnsupportedError(
                f"{importer} imports {name}, which is not there; keep the task in "
                f"{PACKAGE}/DOMAIN/NAME of a copy of ALE's repository, with the modules that its tasks share"
            )
        return found

    def _has_file(self, path: str) -> bool:
        if path.startswith(f"{self.task_path}/"):
            return path in self._own_files
        return path.startswith(f"{PACKAGE}/") and self._checkout is not None and self._checkout.has_file(path)

    def _may_import_shared(self, path: str) -> bool:
        """A cheap test that avoids parsing, the slowest part of reading a task. Most scripts need no
        parsing."""
        return path in self._sources or bool(
            _SHARED_IMPORT.search(read_text(self._local_path(path), self._root))
        )

    def _source(self, path: str) -> Source:
        if not path.startswith(f"{self.task_path}/"):
            return self._require_checkout().source(path)
        if path not in self._sources:
            local_path = self._local_path(path)
            self._sources[path] = parse_source(
                read_text(local_path, self._root), display_path(local_path, self._root)
            )
        return self._sources[path]

    def _local_path(self, path: str) -> Path:
        return self._folder / path.removeprefix(f"{self.task_path}/")

    def _require_checkout(self) -> Checkout:
        assert self._checkout, "only a checkout holds files that are not the task's own"
        return self._checkout


def _candidates(bases: list[str], parts: list[str]) -> Iterator[str]:
    for base in bases:
        for count in range(1, len(parts) + 1):
            stem = "/".join([base, *parts[:count]])
            yield from (f"{stem}.py", f"{stem}/__init__.py")
