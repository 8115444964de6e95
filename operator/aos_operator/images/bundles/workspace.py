"""The folders in which one bundle is built."""

import re
import shlex
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from aos_operator.errors import SetupError
from aos_operator.host.commands import Report, remove_tree

# Where the image holds the agent, and where the sandbox sees it.
MOUNT = PurePosixPath("/opt/agent")


@dataclass(frozen=True)
class Workspace:
    cache: Path  # shared with other builds, which may be running
    scratch: Path
    log: Path
    report: Report

    @property
    def tree(self) -> Path:
        """The folder that becomes /opt/agent."""
        return self.scratch / "agent"

    def sandbox_path(self, path: Path) -> PurePosixPath:
        """Return the path that a file in `tree` has in the sandbox."""
        return MOUNT / path.relative_to(self.tree)

    def has_file(self, path: Path) -> bool:
        return path.is_file() and _is_within(path, self.tree)

    def add_launcher(self, name: str, *command: Path | str) -> None:
        """Add a script called `name` to the sandbox's PATH.

        Each Path in `command` must be a file in `tree`.
        """
        if not re.fullmatch(r"\w[\w.+-]*", name):
            raise SetupError(f"{name!r} cannot be a program's name. Use letters, digits and any of _.+-")
        words = []
        for word in command:
            if isinstance(word, Path) and not self.has_file(word):
                raise SetupError(f"This version has no {self.sandbox_path(word)}. Choose another --version.")
            words.append(str(self.sandbox_path(word)) if isinstance(word, Path) else word)
        if isinstance(command[0], Path):
            command[0].chmod(0o755)  # An install script may have done this.
        launcher = self.tree / "bin" / name
        launcher.parent.mkdir(exist_ok=True)
        launcher.write_text(f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n')
        launcher.chmod(0o755)


def _is_within(path: Path, folder: Path) -> bool:
    """A package chooses its paths and links, so they may lead anywhere on the host."""
    return path.resolve().is_relative_to(folder.resolve())


def prune(folder: Path, *patterns: str) -> None:
    """Delete everything in `folder` that matches one of the glob patterns."""
    for path in [path for pattern in patterns for path in folder.glob(pattern)]:
        if not _is_within(path.parent, folder):
            continue
        if path.is_dir() and not path.is_symlink():
            remove_tree(path)
        else:
            path.unlink(missing_ok=True)
