"""Where the embedded cluster keeps its state."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self

DEFAULT_ROOT = Path("/var/lib/aos-operator")
TAG_PREFIX = "aos-"


def user_cache() -> Path:
    """For what is built or installed without root."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "aos-operator"


@dataclass(frozen=True)
class Home:
    root: Path

    @classmethod
    def default(cls) -> Self:
        return cls(Path(os.environ.get("AOS_HOME") or DEFAULT_ROOT).expanduser().resolve())

    @property
    def kubeconfig(self) -> Path:
        return self.root / "kubeconfig"

    @property
    def store(self) -> Path:
        return self.root / "store"

    @property
    def metrics(self) -> Path:
        """Prometheus's data."""
        return self.root / "metrics"

    @property
    def tools(self) -> Path:
        """The conda prefix."""
        return self.root / "tools"

    @property
    def bin(self) -> Path:
        """Only kubectl and helm, so that it can go first on a user's PATH."""
        return self.root / "bin"

    @property
    def kubectl(self) -> Path:
        return self.bin / "kubectl"

    @property
    def helm(self) -> Path:
        return self.bin / "helm"

    @property
    def pki(self) -> Path:
        return self.root / "pki"

    @property
    def images(self) -> Path:
        """Built images and the builder's layer cache."""
        return self.root / "images"

    @property
    def containerd(self) -> Path:
        """Imported images."""
        return self.root / "containerd"

    @property
    def node(self) -> Path:
        """All that lasts only as long as one start of the node, the cluster's objects included."""
        return self.root / "node"

    @property
    def node_record(self) -> Path:
        return self.root / "node.json"

    @property
    def logs(self) -> Path:
        return self.root / "logs"

    @property
    def tag(self) -> str:
        """Sets this home's link and cgroups apart from another's. Short enough for a link's name."""
        return TAG_PREFIX + hashlib.sha256(bytes(self.root)).hexdigest()[:8]

    def log(self, name: str) -> Path:
        return self.logs / f"{name}.log"

    def program(self, name: str) -> Path:
        return self.tools / "bin" / name
