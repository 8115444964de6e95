"""Builds buildah's command lines for the project's own images, with storage and settings in our folders.

Tasks' images are not trusted, and are built in tasks/jail.py.
"""

import json
import resource
from dataclasses import dataclass
from pathlib import Path

from aos_operator.host import privileges
from aos_operator.host.commands import ISOLATING_PREFIX

# Cache each step's layer, leave no container behind, and use no container runtime or cgroup.
BUILD_OPTIONS = ("--layers", "--force-rm", "--isolation=chroot")


@dataclass(frozen=True)
class Buildah:
    storage: Path
    scratch: Path

    def command(self, *arguments: str | Path) -> list[str | Path]:
        """Return a command line that runs buildah in the parent folder of its storage."""
        folders = [f"--root={self.storage}", f"--runroot={self.scratch / 'run'}"]
        buildah = ["env", f"--chdir={self.storage.parent}", "buildah", *folders]
        if privileges.is_root():
            return [*ISOLATING_PREFIX, *buildah, "--storage-driver=overlay", *arguments]
        # Without root, buildah makes its own namespaces and knows which driver works in them.
        return [*buildah, *arguments]

    def write_settings(self) -> dict[str, str]:
        """Write buildah's configuration, and return the environment variables that select it."""
        # By default buildah creates a folder for networks in the host's /etc, though our builds have none.
        settings = self.scratch / "containers.conf"
        folder = json.dumps(str(self.scratch), ensure_ascii=False)
        settings.write_text(f"[network]\nnetwork_config_dir = {folder}\n")
        return {"TMPDIR": str(self.scratch), "CONTAINERS_CONF": str(settings)}


def limit_options() -> list[str]:
    """Keep the caller's limits. Recent buildahs raise them, and fail without CAP_SYS_RESOURCE."""
    kinds = {"nofile": resource.RLIMIT_NOFILE, "nproc": resource.RLIMIT_NPROC}
    return ["--ulimit={}={}:{}".format(name, *resource.getrlimit(kind)) for name, kind in kinds.items()]


def volume_options(mounts: dict[Path, str]) -> list[str]:
    return [f"--volume={source}:{target}:ro" for source, target in mounts.items()]
