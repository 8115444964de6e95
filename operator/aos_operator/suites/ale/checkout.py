"""Reads and caches what the tasks in a checkout of ALE's repository share: Python modules and task lists."""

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
JUDGE_MODULE = f"{PACKAGE}.utils.evaluation"
JUDGE_KEY = "JUDGE_API_KEY"

_LISTS = (("list", "selected_tasks"), ("tier", "selected_tasks/full"))
# v1 has no list of them, and their cards do not say that the 3D Slicer in their data is an Apptainer image.
_VM_ONLY_IN_V1 = {"psychology_neuro/scene2_resample", "health_medicine/scene3_skullstrip_qc"}


class Checkout:
    """One checkout. Its methods take sandbox paths, which start with tasks/ whatever the folder's real
    name."""

    def __init__(self, tasks: Path) -> None:
        self.tasks = tasks
        self.root = tasks.parent
        self._files: dict[str, File] = {}
        self._sources: dict[str, Source] = {}
        self._present: dict[str, bool] = {}

    def has_file(self, path: str) -> bool:
        if path not in self._present:
            self._present[path] = os.path.isfile(self._local_path(path))  # noqa: PTH113 (allows long names)
        return self._present[path]

    def file(self, path: str, contents: SuiteContents) -> File:
        if path not in self._files:
            self._files[path] = read_file(self._local_path(path), self.root, contents, path)
        return self._files[path]

    def source(self, path: str) -> Source:
        if path not in self._sources:
            local_path = self._local_path(path)
            self._sources[path] = parse_source(
                read_text(local_path, self.root), display_path(local_path, self.root)
            )
        return self._sources[path]

    @cached_property
    def list_tags(self) -> dict[str, list[str]]:
        """For each task id, a tag for every list in selected_tasks/ that names the task."""
        tags: dict[str, list[str]] = {}
        for kind, folder in _LISTS:
            for path in sorted((self.root / folder).glob("*.txt")):
                lines = read_text(path, self.root).splitlines()
                for task in {line.partition("#")[0].strip() for line in lines}:
                    tags.setdefault(task, []).append(f"{kind}:{path.stem}")
        return tags

    @cached_property
    def has_judge_key(self) -> bool:
        """Whether the shared judge reads JUDGE_KEY, as since v1.1, and not OPENAI_API_KEY."""
        path = f"{JUDGE_MODULE.replace('.', '/')}.py"
        return self.has_file(path) and JUDGE_KEY in self.source(path).everywhere.strings

    @cached_property
    def vm_only_tasks(self) -> set[str]:
        """The Linux tasks that ALE itself does not run in a container."""
        linux, docker = (
            {task for task, tags in self.list_tags.items() if f"list:{name}" in tags}
            for name in ("ale_cli", "docker_support")
        )
        return linux - docker if docker else _VM_ONLY_IN_V1

    def _local_path(self, path: str) -> Path:
        return self.tasks / path.removeprefix(f"{PACKAGE}/")


# These caches last as long as the SuiteContents of the suite that is being read.
_checkouts: WeakKeyDictionary[SuiteContents, dict[Path, Checkout | None]] = WeakKeyDictionary()
_runtimes: WeakKeyDictionary[SuiteContents, tuple[File, ...]] = WeakKeyDictionary()


def find_checkout(folder: Path, contents: SuiteContents) -> Checkout | None:
    """Return the checkout in which `folder` is tasks/DOMAIN/NAME. It may be above the suite's root."""
    known, tasks = _checkouts.setdefault(contents, {}), folder.parent.parent
    if tasks not in known:
        is_checkout = any((tasks / name).is_file() for name in _SHARED_MODULES)
        known[tasks] = Checkout(tasks) if is_checkout else None
    return known[tasks]


def runtime_files(contents: SuiteContents) -> tuple[File, ...]:
    """Add the files of runtime/ to the suite.

    They become part of every ALE task, so any edit to them changes the digest of every ALE suite.
    """
    if contents not in _runtimes:
        paths = sorted(Path(__file__).with_name("runtime").glob("*.py"))
        _runtimes[contents] = tuple(
            contents.add(f"{RUNTIME_PACKAGE}/{path.name}", path.read_bytes()) for path in paths
        )
    return _runtimes[contents]
