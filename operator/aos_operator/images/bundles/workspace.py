"""The folders of one bundle's build."""

from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from aos_operator.errors import ClusterError
from aos_operator.host.commands import Report, remove_tree

# Where the image holds the agent, and where the sandbox sees it.
MOUNT = PurePosixPath("/opt/agent")


@dataclass(frozen=True)
class Workshop:
    cache: Path  # shared with other builds, which may be running
    scratch: Path
    log: Path
    report: Report

    @property
    def tree(self) -> Path:
        """What becomes /opt/agent."""
        return self.scratch / "agent"

    def mounted(self, path: Path) -> PurePosixPath:
        """What a path in the tree is called in the sandbox."""
        return MOUNT / path.relative_to(self.tree)

    def add_launcher(self, name: str, *command: Path | str) -> None:
        """Puts a command on the sandbox's PATH. Paths are files in the tree."""
        words = []
        for word in command:
            if isinstance(word, Path) and not word.is_file():
                raise ClusterError(f"This version has no {self.mounted(word)}. Choose another --version.")
            words.append(str(self.mounted(word)) if isinstance(word, Path) else word)
        launcher = self.tree / "bin" / name
        launcher.parent.mkdir(exist_ok=True)
        launcher.write_text(f'#!/bin/sh\nexec {" ".join(words)} "$@"\n')
        launcher.chmod(0o755)


def prune(folder: Path, *patterns: str) -> None:
    for path in [path for pattern in patterns for path in folder.glob(pattern)]:
        if path.is_dir() and not path.is_symlink():
            remove_tree(path)
        else:
            path.unlink(missing_ok=True)
