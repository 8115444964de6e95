"""Lists, reads, imports and deletes the images in an embedded node's containerd, by running `ctr`."""

import json
import re
import tarfile
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from aos_operator.api.image_names import parse_image_name, qualified
from aos_operator.errors import SetupError
from aos_operator.host.commands import output_of
from aos_operator.images import archive as archives
from aos_operator.images.layout import Layout
from aos_operator.registry.architecture import own_architecture
from aos_operator.registry.manifests import MAX_DOCUMENT_BYTES, UnreadableImageError, read_config
from aos_operator.store.images import IMAGE_FORMAT, ImageRecord, Source

_IMPORT_TIMEOUT_SECONDS = 1800
_KUBELET_NAMESPACE = "k8s.io"
# On a full disk the kubelet deletes every unused image without this label, which containerd 1.6.20 ignores.
_PINNED = "io.cri-containerd.pinned=pinned"


def can_mount_images() -> bool:
    """Whether the host's containerd has image volumes, which came with 2.1."""
    version = re.search(r" v?(\d+)\.(\d+)\.", output_of(["containerd", "--version"]))
    return version is not None and (int(version[1]), int(version[2])) >= (2, 1)


class ImageStore:
    def __init__(self, root: Path, socket: Path, scratch_folder: Path) -> None:
        self._root = root
        self._socket = socket
        self._scratch = scratch_folder / "import.tar"

    def publish(self, name: str, layout: Layout) -> None:
        """Import an image that we built, sending only the layers that containerd lacks."""
        if self.digests().get(qualified(name)) == layout.digest:
            return
        present = self._ctr("content", "list", "--quiet").split()
        try:
            layout.write_archive(self._scratch, qualified(name), omit_layers=present)
            self._import(self._scratch)
            self._ctr("images", "label", qualified(name), _PINNED)
        finally:
            self._scratch.unlink(missing_ok=True)

    def load(self, archive: Path, names: list[str]) -> None:
        """Import an archive that holds the images called `names`."""
        try:
            if archives.is_compressed(archive):
                archives.decompress(archive, self._scratch)
            self._import(self._scratch if self._scratch.exists() else archive)
            # The kubelet looks for the full name, which containerd gives only to a docker-archive's images.
            for name in self.digests().keys() & set(names):
                if (full_name := qualified(name)) != name:
                    self._ctr("images", "tag", "--force", name, full_name)
                    self._ctr("images", "delete", name)
            for full_name in self.digests().keys() & set(map(qualified, names)):
                self._ctr("images", "label", full_name, _PINNED)
        except SetupError as error:
            raise SetupError(
                f"containerd rejected {archive}. {error}\n"
                f"The archive must be whole, and its image made for linux/{own_architecture()}."
            ) from None
        finally:
            self._scratch.unlink(missing_ok=True)

    def mirror(self, source: "ImageStore") -> None:
        """Hold the same built and loaded images as `source`. Pulled ones stay where they are."""
        wanted, held = source._pinned(), self._pinned()
        self.untag(held.keys() - wanted.keys())
        if missing := {name: target for name, target in wanted.items() if held.get(name) != target}:
            try:
                source._write_archive(missing, self._scratch, self._ctr("content", "list", "--quiet").split())
                self._import(self._scratch)
            finally:
                self._scratch.unlink(missing_ok=True)
            for name in missing:
                self._ctr("images", "label", name, _PINNED)
        self.prune_unnamed()

    def is_answering(self) -> bool:
        try:
            return self._socket.exists() and bool(self._ctr("version"))
        except SetupError:
            return False

    def prune_unnamed(self) -> None:
        """Delete images whose names have moved to newer ones. A running container keeps its layers."""
        if unnamed := unnamed_images(self.digests()):
            self._ctr("images", "delete", *unnamed)

    def untag(self, full_names: Collection[str]) -> None:
        if full_names:
            self._ctr("images", "delete", *full_names)

    def digests(self) -> dict[str, str]:
        """Return the digest of each image's manifest, by the image's full name."""
        rows = (line.split() for line in self._ctr("images", "list").splitlines()[1:])
        return {row[0]: row[2] for row in rows}

    def records(self, full_names: Collection[str] | None = None) -> dict[str, ImageRecord]:
        """Return the configurations of these images, or of all. One that is absent or damaged is left out."""
        records = {}
        for name, digest in self.digests().items():
            if (
                (full_names is None or name in full_names)
                and parse_image_name(name)
                and qualified(name) == name
            ):
                with suppress(UnreadableImageError):
                    config = read_config(self._blob(digest), self._blob, self._blob, own_architecture())
                    records[name] = ImageRecord(IMAGE_FORMAT, name, config, Source.NODE, digest)
        return records

    def export(self, full_name: str, archive: Path) -> None:
        self._ctr("images", "export", archive, full_name, timeout=_IMPORT_TIMEOUT_SECONDS)

    def blob_files(self, digests: Iterable[str]) -> dict[str, Path]:
        """Return the files of those blobs that containerd has. The caller must not modify them."""
        folder = self._root / "io.containerd.content.v1.content" / "blobs"
        files = {digest: folder / digest.replace(":", "/") for digest in digests}
        return {digest: file for digest, file in files.items() if file.is_file()}

    def _pinned(self) -> dict[str, tuple[str, str]]:
        """Return the media type and the digest of each image that was built or loaded, by its name."""
        rows = (line.split() for line in self._ctr("images", "list").splitlines()[1:])
        return {row[0]: (row[1], row[2]) for row in rows if _PINNED in row[-1] and not _is_id(row[0])}

    def _write_archive(
        self, images: Mapping[str, tuple[str, str]], archive: Path, omit: Collection[str]
    ) -> None:
        """`ctr images export` cannot leave out the layers that the receiver has."""
        files = self.blob_files(blob for _, digest in images.values() for blob in self._parts(digest))
        manifests = [
            {"mediaType": kind, "digest": digest, "size": files[digest].stat().st_size}
            | {"annotations": {"io.containerd.image.name": name}}
            for name, (kind, digest) in images.items()
        ]
        with tarfile.open(archive, "w") as tar:
            archives.add_text(tar, "oci-layout", json.dumps({"imageLayoutVersion": "1.0.0"}))
            archives.add_text(tar, "index.json", json.dumps({"schemaVersion": 2, "manifests": manifests}))
            for digest in files.keys() - set(omit):
                tar.add(files[digest], f"blobs/{digest.replace(':', '/')}")

    def _parts(self, digest: str) -> Iterator[str]:
        """Yield the digests of an index or a manifest and of all that it names, for the platforms held."""
        for file in self.blob_files([digest]).values():
            document = json.loads(file.read_bytes())
            yield digest
            for manifest in document.get("manifests", ()):
                yield from self._parts(manifest["digest"])
            if "config" in document:
                yield from (part["digest"] for part in (document["config"], *(document.get("layers") or ())))

    def _blob(self, digest: str) -> bytes:
        try:
            with self.blob_files([digest])[digest].open("rb") as file:
                return file.read(MAX_DOCUMENT_BYTES)
        except (KeyError, OSError):
            raise UnreadableImageError(f"containerd lacks {digest}") from None

    def _import(self, archive: Path) -> None:
        # containerd 2 imports through a service by default, and 1.6 does not know the option.
        local = ["--local"] if "--local" in output_of(["ctr", "images", "import", "--help"]) else []
        self._ctr("images", "import", *local, archive, timeout=_IMPORT_TIMEOUT_SECONDS)

    def _ctr(self, *arguments: str | Path, timeout: float = 60) -> str:
        address = f"--address={self._socket}"
        return output_of(["ctr", address, f"--namespace={_KUBELET_NAMESPACE}", *arguments], timeout=timeout)


def _is_id(name: str) -> bool:
    return name.startswith("sha256:")


def unnamed_images(digests: Mapping[str, str]) -> list[str]:
    """Given `ImageStore.digests()`, return the IDs of the images that are listed only by ID."""
    named = {digest for name, digest in digests.items() if not _is_id(name)}
    return [name for name, digest in digests.items() if digest not in named]
