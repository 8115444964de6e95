"""buildah, with its storage and its settings in folders of our own."""

import json
from dataclasses import dataclass
from pathlib import Path

from aos_operator.host import privileges
from aos_operator.host.commands import CONTAINED

# Each step's layer is cached, no container is left, and no runtime or cgroup is needed.
BUILD_OPTIONS = ("--layers", "--force-rm", "--isolation=chroot")


@dataclass(frozen=True)
class Buildah:
    storage: Path
    scratch: Path

    def command(self, *arguments: str | Path) -> list[str | Path]:
        """It runs in the folder above its storage."""
        folders = [f"--root={self.storage}", f"--runroot={self.scratch / 'run'}"]
        buildah = ["env", f"--chdir={self.storage.parent}", "buildah", *folders]
        if privileges.is_root():
            return [*CONTAINED, *buildah, "--storage-driver=overlay", *arguments]
        # Without root, buildah makes its own namespaces and knows which driver works in them.
        return [*buildah, *arguments]

    def write_settings(self) -> dict[str, str]:
        """Returns the variables with which to run a command."""
        # By default buildah creates a folder for networks in the host's /etc, though our builds have none.
        settings = self.scratch / "containers.conf"
        folder = json.dumps(str(self.scratch), ensure_ascii=False)
        settings.write_text(f"[network]\nnetwork_config_dir = {folder}\n")
        return {"TMPDIR": str(self.scratch), "CONTAINERS_CONF": str(settings)}


def volume_options(mounts: dict[Path, str]) -> list[str]:
    return [f"--volume={source}:{target}:ro" for source, target in mounts.items()]
