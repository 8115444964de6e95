"""One task's Python, and which files its set-up and its grader each need."""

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

# A copy of a task's data may lie in its folder. Answers must not reach set-up from there.
_ANSWERS = re.compile(r"(^|/)(references?|output_test_pos)(/|\.7z$)")
_SHARED_IMPORT = re.compile(rf"^\s*(from|import)\s+({PACKAGE}\b|\.)", re.MULTILINE)


class TaskCode:
    """Paths are those of a sandbox, where the task is in tasks/DOMAIN/NAME as it is in a checkout."""

    def __init__(
        self, task_id: str, folder: Path, root: Path, checkout: Checkout | None, contents: SuiteContents
    ) -> None:
        self.home = f"{PACKAGE}/{task_id}"
        self._folder, self._root, self._checkout, self._contents = folder, root, checkout, contents
        self._sources: dict[str, Source] = {}
        self.main = self._source(f"{self.home}/{MAIN}")
        files = read_files(folder, root, contents)
        require_small_task(files, folder, root)
        self._own = {
            f"{self.home}/{it.path}": File(f"{self.home}/{it.path}", it.digest, it.size, it.executable)
            for it in files
        }

    def for_setup(self) -> tuple[File, ...]:
        """What main.py imports or names outside evaluate(), and so on from there."""
        paths = self._reached([f"{self.home}/{MAIN}"], for_setup=True)
        return self._files(it for it in paths if not _ANSWERS.search(it.removeprefix(self.home)))

    def for_grader(self) -> tuple[File, ...]:
        scripts = [it for it in self._own if it.endswith(".py") and self._may_import_shared(it)]
        return self._files({*self._own, *self._reached(scripts, for_setup=False)})

    def own_modules(self) -> list[Source]:
        """main.py first, then the task's own modules that it imports."""
        paths = [f"{self.home}/{MAIN}"]
        for path in paths:
            for name in sorted(self._source(path).everywhere.imports):
                found = self._modules(name, path)
                paths += [it for it in dict.fromkeys(found) if it in self._own and it not in paths]
        return [self._source(path) for path in paths]

    def _files(self, paths: Iterable[str]) -> tuple[File, ...]:
        return tuple(self._own.get(it) or self._shared().file(it, self._contents) for it in sorted(paths))

    def _reached(self, starts: list[str], *, for_setup: bool) -> set[str]:
        reached, pending = set(starts), list(starts)
        while pending:
            path = pending.pop()
            source = self._source(path)
            mentions = source.before_grading if for_setup else source.everywhere
            imported = {it for name in sorted(mentions.imports) for it in self._modules(name, path)}
            named = self._named(mentions) if for_setup and path in self._own else set()
            for it in sorted((imported | named) - reached):
                reached.add(it)
                if it.endswith(".py"):
                    pending.append(it)
        return reached

    def _named(self, mentions: Mentions) -> set[str]:
        names = {it.rpartition("/")[2] for it in mentions.strings}
        return {it for it in self._own if it.rpartition("/")[2] in names}

    def _modules(self, name: str, importer: str) -> list[str]:
        """The files that an import runs. There are none for a library, which the image must hold."""
        parts = name.lstrip(".").split(".")
        if level := len(name) - len(name.lstrip(".")):
            bases = [posixpath.normpath(importer + "/.." * level)]
        elif parts[0] == PACKAGE:
            bases, parts = [PACKAGE], parts[1:]
        else:
            return [it for it in _candidates([self.home, f"{self.home}/scripts"], parts) if it in self._own]
        found = [it for it in _candidates(bases, parts) if self._holds(it)]
        if not found and not level and parts:
            raise UnsupportedError(
                f"{importer} imports {name}, which is not there; keep the task in "
                f"{PACKAGE}/DOMAIN/NAME of a copy of ALE's repository, with the modules that its tasks share"
            )
        return found

    def _holds(self, path: str) -> bool:
        if path.startswith(f"{self.home}/"):
            return path in self._own
        return path.startswith(f"{PACKAGE}/") and self._checkout is not None and self._checkout.holds(path)

    def _may_import_shared(self, path: str) -> bool:
        """Most scripts stand alone, and parsing is what reading a task mostly costs."""
        return path in self._sources or bool(_SHARED_IMPORT.search(read_text(self._place(path), self._root)))

    def _source(self, path: str) -> Source:
        if not path.startswith(f"{self.home}/"):
            return self._shared().source(path)
        if path not in self._sources:
            place = self._place(path)
            self._sources[path] = parse_source(read_text(place, self._root), display_path(place, self._root))
        return self._sources[path]

    def _place(self, path: str) -> Path:
        return self._folder / path.removeprefix(f"{self.home}/")

    def _shared(self) -> Checkout:
        assert self._checkout, "only a checkout holds files that are not the task's own"
        return self._checkout


def _candidates(bases: list[str], parts: list[str]) -> Iterator[str]:
    for base in bases:
        for count in range(1, len(parts) + 1):
            stem = "/".join([base, *parts[:count]])
            yield from (f"{stem}.py", f"{stem}/__init__.py")
