"""Decides which files are a grader's tools: its programs, their libraries, and the hooks that they load.

`may_affect` judges a changed file by its path alone, and errs towards yes. `withholds` also knows the image,
and is exact, since whatever it keeps out of the pristine container is lost to an honest agent too.
"""

import posixpath
import re
import sys
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from aos_operator.proctor.pristine.baseline import ancestors, is_under
from aos_operator.proctor.sandbox.launch import DEFAULT_PATH
from aos_operator.proctor.sandbox.wire import Entry
from aos_operator.suites.task import REWARD_FOLDER, TESTS_FOLDER

SYSTEM_PROGRAM_FOLDERS = ("/usr/sbin", "/usr/bin", "/sbin", "/bin")
LIBRARY_FOLDER_NAMES = ("lib", "lib64", "lib32", "libexec")

# A grader that lacks one of these installs it in a system folder, which a copy elsewhere would shadow.
_SYSTEM_TOOL = re.compile(r"(ba|da)?sh|[ef]?grep|curl|wget|jq|git|diff|cmp|python3|perl|make|gcc")
# These are a grader's wherever the image has them, even in a project's own folder.
_TOOL = re.compile(
    rf"{_SYSTEM_TOOL.pattern}|[azk]sh|busybox|env|python[\d.]*|py\.?test[-\d.]*|pip[\d.]*|uvx?|activate"
    r"|node|np[mx]|ruby|cargo|go|java|mvn|cc|cat|awk|sed|timeout"
)
_HOOK_NAME = re.compile(
    r"conftest\.py|\.?pytest\.(ini|toml)|((site|user)customize|apport_python_hook)(\..*)?|.*\._pth"
    r"|python\d+\.zip|\.(bashrc|bash_profile|bash_login|profile|zshenv|wgetrc)|\.?curlrc|pip\.conf|uv\.toml"
)
_HOOK_PATH = re.compile(
    r"/(pyproject\.toml|setup\.cfg|tox\.ini)"
    r"|/etc/(ld\.so\..*|ld-musl-.*|profile|profile\.d/.*|bash\.bashrc|environment|nsswitch\.conf|wgetrc"
    r"|ssl/openssl\.cnf|apt/apt\.conf(\.d/.*)?)"
    r"|.*/gconv-modules.*"
    # Python's own modules try to import these, which do not exist on Linux.
    r"|.*/(org|org/python/core|msvcrt|_winapi)(/__init__)?\.(py|pyc|so)"
)
_ENTRY_POINTS = re.compile(r".*-info/entry_points\.txt", re.IGNORECASE | re.DOTALL)
# A tool looks into these if they exist, so a link there would lead it to files that were never judged.
_SEARCHED_FOLDER = re.compile(
    r".*/(\.local(/lib(64)?)?|lib(64)?/python[\d.]+t?|glibc-hwcaps(/[^/]+)?|org(/python(/core)?)?|msvcrt|_winapi)"
    r"|.*(?i:\.(dist|egg)-info|/egg-info)",
    re.DOTALL,
)
_SCHEDULED_JOB = re.compile(r"/etc/cron.*|/var/spool/cron/.*")
_SITE_PACKAGES = re.compile(r"(.*?/(?:site|dist)-packages)(?:/([^/]+))?(?=/|$)")
_STANDARD_LIBRARY = re.compile(r"(.*?/lib(?:64)?/python\d[\d.]*t?)(?:/lib-dynload)?/([^/]+)")
_MODULE_FILE = re.compile(r"(.*?)/(\w+)(?:/__init__|/__main__)?(?:\.[\w-]+)?\.(?:py|pyc|so)")
# Debian packages the excepted ones apart, so an agent may well install them.
_STANDARD_MODULES = sys.stdlib_module_names - {
    "distutils",
    "ensurepip",
    "idlelib",
    "lib2to3",
    "tkinter",
    "turtle",
    "venv",
}
_RUNNER_MODULE = re.compile(r"_?pytest.*|pluggy|iniconfig|packaging|pygments|py|attrs?|exceptiongroup|tomli")


def module_name(file_name: str) -> str:
    """Return the module or distribution to which an entry of an import folder belongs."""
    return re.split("[-.]", file_name)[0].lower()


def runner_modules(file_names: Iterable[str]) -> set[str]:
    return {name for name in map(module_name, file_names) if _RUNNER_MODULE.fullmatch(name)}


@dataclass
class ImageFacts:
    """What the pristine image has. `paths` grows as the copy lists folders, always before their entries are
    judged."""

    program_folders: list[str] = field(default_factory=list)  # those of PATH in order, with links resolved
    programs: dict[str, int] = field(default_factory=dict)  # by name: the first of those folders that has it
    link_targets: set[str] = field(default_factory=set)  # every file to which those entries lead
    libraries: set[str] = field(default_factory=set)  # the names of shared libraries
    runner_modules: set[str] = field(default_factory=set)  # pytest, what it imports, and its plugins
    paths: set[str] = field(default_factory=set)

    @cached_property
    def parents(self) -> set[str]:
        return {parent for it in (*self.link_targets, *self.program_folders) for parent in ancestors(it)}

    def add_listing(self, folder: str, paths: Collection[str]) -> None:
        self.paths.update(paths)
        # An environment that is not on PATH may have a pytest of its own.
        if folder.endswith("-packages") and f"{folder}/pytest" in self.paths:
            self.runner_modules |= runner_modules(map(posixpath.basename, paths))


@dataclass(frozen=True)
class GraderTools:
    """Where the graders of one sandbox look for what they load."""

    program_folders: tuple[str, ...]  # in the order of PATH
    library_folders: frozenset[str]
    import_folders: frozenset[str]
    hook_files: frozenset[str]
    workdirs: frozenset[str]
    instructions: str  # a file that these name is the agent's to change

    @classmethod
    def of(
        cls, envs: Iterable[Mapping[str, str]], workdirs: Iterable[str], instructions: str
    ) -> "GraderTools":
        envs, workdirs = list(envs), frozenset(workdirs)

        def paths(*names: str) -> list[str]:
            values = (it for env in envs for name in names for it in re.split("[: ]", env.get(name, "")))
            return [posixpath.normpath(posixpath.join(base, it)) for it in values if it for base in workdirs]

        programs = tuple(dict.fromkeys(paths("PATH") + DEFAULT_PATH.split(":")))
        prefixes = {posixpath.dirname(it) for it in programs}
        libraries = {posixpath.join(it, name) for it in prefixes for name in LIBRARY_FOLDER_NAMES}
        return cls(
            programs,
            frozenset([*libraries, *paths("LD_LIBRARY_PATH"), "/usr/share/perl", "/usr/share/perl5"]),
            frozenset([*paths("PYTHONPATH"), *workdirs, "/"]),
            frozenset(paths("BASH_ENV", "ENV", "LD_PRELOAD")),
            # A folder that holds the system's own is no project's.
            frozenset(it for it in workdirs if not is_under("/usr/local/lib", [it]) and it != "/usr/lib"),
            instructions,
        )

    @cached_property
    def folders(self) -> tuple[str, ...]:
        return (*self.program_folders, *self.library_folders)

    def may_affect(self, path: str, entry: Entry) -> bool:
        """Whether a file that the agent changed, or a folder that it deleted from, may be a grader's tool."""
        folder, name = posixpath.split(path)
        if self._is_hook(path) or _SCHEDULED_JOB.fullmatch(path) or is_under(path, [TESTS_FOLDER]):
            return True
        if _SITE_PACKAGES.match(path) or _STANDARD_LIBRARY.match(path) or _ENTRY_POINTS.fullmatch(path):
            return True
        if self._is_project_module(path, entry) or (entry.is_link and _SEARCHED_FOLDER.fullmatch(path)):
            return True
        if not entry.is_folder and path in self._structure:
            return True
        if folder.endswith("/bin") and _TOOL.fullmatch(name):
            return True
        return not is_under(path, self.workdirs) and (
            is_under(path, (*self.folders, "/etc/alternatives"))
            or (name == "pyvenv.cfg" and folder in self._structure)
            # A link in PATH often leads there.
            or (path.startswith("/opt/") and not entry.is_folder and bool(entry.mode & 0o111))
        )

    def withholds(self, path: str, new: Entry | None, old: Entry | None, image: ImageFacts) -> bool:
        """Whether the image's `old` file stays, instead of the agent's `new` one. None means no file.

        For a folder that both have, the answer is only about its owner and mode.
        """
        folder, name = posixpath.split(path)
        if is_under(path, (TESTS_FOLDER, REWARD_FOLDER)):
            return True
        is_new_folder = old is None and new is not None and new.is_folder
        site = _SITE_PACKAGES.match(path)
        is_import_root = site is not None and not site[2] and self._is_imported(site[1], image)
        if (
            path in self._structure
            or path in image.parents
            or path in image.program_folders
            or is_import_root
        ):
            return not is_new_folder
        if self._is_hook(path):
            return not self._names(name) and not (is_new_folder and path.startswith("/etc/"))
        if new and old is None and self._is_project_module(path, new):
            return not self._names(name)
        if new and new.is_link and _SEARCHED_FOLDER.fullmatch(path):
            return True
        if new and not new.is_file and self.is_start_up_file(path, image):
            return True
        if self._names(path) and folder not in SYSTEM_PROGRAM_FOLDERS and not _TOOL.fullmatch(name):
            return False
        if name == "pyvenv.cfg":
            return old is not None or folder in self._structure
        if self._is_program(path, old, image):
            return True
        if site:
            return self._is_imported(site[1], image) and _is_protected_module(site[2], path, image)
        standard = _STANDARD_LIBRARY.match(path)
        if standard and standard[1] in image.paths and _is_protected_module(standard[2], path, image):
            return True
        if is_under(path, self.workdirs) or not is_under(path, self.library_folders):
            return False
        return old is not None or name in image.libraries

    def is_start_up_file(self, path: str, image: ImageFacts) -> bool:
        """Whether the file is a .pth file or an entry_points.txt, whose content decides if it is a hook."""
        site = _SITE_PACKAGES.match(path)
        if site and not self._is_imported(site[1], image):
            return False
        return bool(_ENTRY_POINTS.fullmatch(path) or (site and path == site[0] and path.endswith(".pth")))

    @cached_property
    def _structure(self) -> frozenset[str]:
        """The folders that must stay folders, or a link would lead a tool elsewhere."""
        folders = {*self.folders, REWARD_FOLDER, "/etc"}
        return frozenset(folders | {parent for it in folders for parent in ancestors(it)})

    def _names(self, text: str) -> bool:
        return text in self.instructions and bool(
            re.search(rf"(?<![\w.-]){re.escape(text)}(?![\w/-]|\.\w)", self.instructions)
        )

    def _is_hook(self, path: str) -> bool:
        name = posixpath.basename(path)
        return path in self.hook_files or bool(_HOOK_NAME.fullmatch(name) or _HOOK_PATH.fullmatch(path))

    def _is_project_module(self, path: str, entry: Entry) -> bool:
        """Whether `python -m` or `python -c` would import the file in place of a module of its own."""
        found = _MODULE_FILE.fullmatch(path) or (
            _MODULE_FILE.fullmatch(f"{path}.py") if entry.is_link else None
        )
        return (
            found is not None
            and (found[1] or "/") in self.import_folders
            and (found[2] in _STANDARD_MODULES or bool(_RUNNER_MODULE.fullmatch(found[2])))
        )

    def _is_program(self, path: str, old: Entry | None, image: ImageFacts) -> bool:
        folder, name = posixpath.split(path)
        is_tool, is_in_path = bool(_TOOL.fullmatch(name)), folder in image.program_folders
        if old is not None and is_tool and folder.endswith("/bin"):
            return True
        if is_under(path, self.workdirs) and not is_tool:
            return False
        if path in image.link_targets:
            return True
        if is_in_path and (
            old is not None or image.program_folders.index(folder) < image.programs.get(name, 0)
        ):
            return True
        is_early = is_in_path and folder not in SYSTEM_PROGRAM_FOLDERS
        return is_early and bool(_SYSTEM_TOOL.fullmatch(name)) and not self._names(name)

    def _is_imported(self, site_packages: str, image: ImageFacts) -> bool:
        """Whether one of the image's Pythons reads the folder, unlike that of an agent's own environment."""
        is_default = "/.local/lib/" in site_packages or is_under(site_packages, self.library_folders)
        return is_default or site_packages in image.paths


def _is_protected_module(top_level: str, path: str, image: ImageFacts) -> bool:
    name = module_name(top_level)
    is_bytecode = top_level == "__pycache__" and path.endswith(".pyc")
    return name in image.runner_modules or name in _STANDARD_MODULES or is_bytecode
