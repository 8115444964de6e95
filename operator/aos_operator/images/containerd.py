"""The images that the node's containerd holds."""

from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from aos_operator.errors import ClusterError
from aos_operator.host.commands import output_of
from aos_operator.host.home import Home
from aos_operator.images import archive as archives
from aos_operator.images.layout import Layout, architecture
from aos_operator.images.names import qualified

_IMPORT_SECONDS = 1800
_KUBELETS_NAMESPACE = "k8s.io"


class ImageStore:
    def __init__(self, home: Home, socket: Path) -> None:
        self._home = home
        self._socket = socket
        self._scratch = home.node / "import.tar"

    def publish(self, name: str, layout: Layout) -> None:
        """Imports a built image, sending only the layers that containerd lacks."""
        if self.digests().get(qualified(name)) == layout.digest:
            return
        present = self._ctr("content", "list", "--quiet").split()
        try:
            layout.write_archive(self._scratch, qualified(name), leave_out=present)
            self._import(self._scratch)
        finally:
            self._scratch.unlink(missing_ok=True)

    def load(self, archive: Path, names: list[str]) -> None:
        try:
            if archives.is_compressed(archive):
                archives.decompress(archive, self._scratch)
            self._import(self._scratch if self._scratch.exists() else archive)
            # The kubelet looks for the full name, which containerd gives only to a docker-archive's images.
            for name in self.digests().keys() & set(names):
                if (full_name := qualified(name)) != name:
                    self._ctr("images", "tag", "--force", name, full_name)
                    self._ctr("images", "delete", name)
        except ClusterError as error:
            raise ClusterError(
                f"containerd refused {archive}. {error}\n"
                f"The archive must be whole, and its image made for linux/{architecture()}."
            ) from None
        finally:
            self._scratch.unlink(missing_ok=True)

    def drop_superseded(self) -> None:
        """Frees the images that have lost their names. A container that runs one keeps its layers."""
        if nameless := superseded(self.digests()):
            self._ctr("images", "delete", *nameless)

    def untag(self, full_names: Collection[str]) -> None:
        if full_names:
            self._ctr("images", "delete", *full_names)

    def digests(self) -> dict[str, str]:
        """The digest of each image's manifest, by its full name."""
        rows = (line.split() for line in self._ctr("images", "list").splitlines()[1:])
        return {row[0]: row[2] for row in rows}

    def export(self, full_name: str, archive: Path) -> None:
        self._ctr("images", "export", archive, full_name, limit=_IMPORT_SECONDS)

    def blob_files(self, digests: Iterable[str]) -> dict[str, Path]:
        """Where containerd keeps those of these blobs that it has. They are only to be read."""
        folder = self._home.containerd / "io.containerd.content.v1.content" / "blobs"
        files = {digest: folder / digest.replace(":", "/") for digest in digests}
        return {digest: file for digest, file in files.items() if file.is_file()}

    def _import(self, archive: Path) -> None:
        # containerd 2 imports through a service by default, and 1.6 does not know the option.
        local = ["--local"] if "--local" in output_of(["ctr", "images", "import", "--help"]) else []
        self._ctr("images", "import", *local, archive, limit=_IMPORT_SECONDS)

    def _ctr(self, *arguments: str | Path, limit: float = 60) -> str:
        address = f"--address={self._socket}"
        return output_of(["ctr", address, f"--namespace={_KUBELETS_NAMESPACE}", *arguments], limit=limit)


def superseded(digests: Mapping[str, str]) -> list[str]:
    """Of containerd's names and their digests, the IDs of images that have no other name."""
    named = {digest for name, digest in digests.items() if not name.startswith("sha256:")}
    return [name for name, digest in digests.items() if digest not in named]
