"""The paths of the embedded cluster's state, all under one folder, AOS_HOME, except for its results."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self

DEFAULT_ROOT = Path("/var/lib/aos-operator")
TAG_PREFIX = "aos-"
STORE_SUFFIX = "-store"


def user_cache() -> Path:
    """Return the folder for anything that is built or installed without root."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "aos-operator"


@dataclass(frozen=True)
class Home:
    """One embedded cluster's state folder."""

    root: Path

    @classmethod
    def default(cls) -> Self:
        return cls(Path(os.environ.get("AOS_HOME") or DEFAULT_ROOT).expanduser().resolve())

    @property
    def kubeconfig(self) -> Path:
        return self.root / "kubeconfig"

    @property
    def store(self) -> Path:
        """Normally a link to `lasting_store`."""
        return self.root / "store"

    @property
    def lasting_store(self) -> Path:
        return Path(f"{self.root}{STORE_SUFFIX}")

    @property
    def desktop_inputs(self) -> Path:
        """What the desktop image was built from. It is outside `images`, which only root can read."""
        return self.root / "desktop-inputs"

    @property
    def metrics(self) -> Path:
        """Prometheus's data."""
        return self.root / "metrics"

    @property
    def tools(self) -> Path:
        """The conda prefix that holds Kubernetes, etcd and Helm."""
        return self.root / "tools"

    @property
    def bin(self) -> Path:
        """Holds only kubectl and helm, so that it can go first on a user's PATH."""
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
        """containerd's data, with the images imported into the cluster."""
        return self.root / "containerd"

    @property
    def node(self) -> Path:
        """Everything that is deleted when the node stops, including the cluster's objects."""
        return self.root / "node"

    @property
    def node_record(self) -> Path:
        return self.root / "node.json"

    @property
    def logs(self) -> Path:
        return self.root / "logs"

    @property
    def tag(self) -> str:
        """A name for this cluster's network interface and cgroups. It is unique to the folder, and short."""
        return TAG_PREFIX + hashlib.sha256(bytes(self.root)).hexdigest()[:8]

    def log(self, name: str) -> Path:
        return self.logs / f"{name}.log"

    def program(self, name: str) -> Path:
        return self.tools / "bin" / name
