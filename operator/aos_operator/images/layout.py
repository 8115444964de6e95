"""Stores one image in a folder, in the OCI layout, with a record of the inputs that it was built from."""

import hashlib
import json
import tarfile
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from aos_operator.images.archive import add_text
from aos_operator.registry.architecture import own_architecture

_MEDIA = "application/vnd.oci.image"
_MARKER = json.dumps({"imageLayoutVersion": "1.0.0"})


@dataclass(frozen=True)
class Layout:
    """An OCI layout that doubles as a build cache."""

    folder: Path

    def is_built_from(self, inputs: str) -> bool:
        return self._stamp.exists() and self._stamp.read_text() == inputs

    def create(self) -> None:
        """Create the folder, and mark any image in it as out of date."""
        self._blob_folder.mkdir(parents=True, exist_ok=True)
        self._stamp.unlink(missing_ok=True)

    @contextmanager
    def building(self, inputs: str) -> Iterator[None]:
        """Write an image inside this block. If the block succeeds, the image is cached under `inputs`."""
        self.create()
        yield
        self._index.write_text(_index_json(self._descriptor()))
        # Delete the blobs of earlier images.
        used = {self.blob(digest) for digest in self._blobs()}
        for blob in set(self._blob_folder.iterdir()) - used:
            blob.unlink()
        self._stamp.write_text(inputs)

    def write_single_layer(
        self, rootfs: Path, settings: Mapping[str, Any], *, made_by: str = "mmdebstrap"
    ) -> None:
        """Write an image whose only layer is the tar file `rootfs`, which is hard-linked, not copied."""
        with rootfs.open("rb") as file:
            digest = "sha256:" + hashlib.file_digest(file, "sha256").hexdigest()
        if not self.blob(digest).exists():
            self.blob(digest).hardlink_to(rootfs)
        config = {
            "architecture": own_architecture(),
            "os": "linux",
            "config": settings,
            "rootfs": {"type": "layers", "diff_ids": [digest]},
            "created": "1970-01-01T00:00:00Z",
            "history": [{"created": "1970-01-01T00:00:00Z", "created_by": made_by}],
        }
        manifest = {
            "schemaVersion": 2,
            "mediaType": f"{_MEDIA}.manifest.v1+json",
            "config": self._add("config", config),
            "layers": [
                {"mediaType": f"{_MEDIA}.layer.v1.tar", "digest": digest, "size": rootfs.stat().st_size}
            ],
        }
        (self.folder / "oci-layout").write_text(_MARKER)
        self._index.write_text(_index_json(self._add("manifest", manifest)))

    def add_settings(self, settings: Mapping[str, Any]) -> None:
        """Add to the object in the image's configuration that holds Entrypoint and Env."""
        config = json.loads(self.blob(self.image_id).read_text())
        config["config"] = {**config.get("config", {}), **settings}
        manifest = self._manifest() | {"config": self._add("config", config)}
        self._index.write_text(_index_json(self._add("manifest", manifest)))

    def adopt_blobs(self, files: Iterable[Path]) -> None:
        """Move in files that are named by their digests."""
        for file in list(files):
            file.replace(self._blob_folder / file.name)

    def write_archive(self, archive: Path, name: str, *, omit_layers: Collection[str]) -> None:
        """Write the image as a tar archive, without `omit_layers`, which the receiver already has."""
        annotations = {"org.opencontainers.image.ref.name": name, "io.containerd.image.name": name}
        index = _index_json({**self._descriptor(), "annotations": annotations})
        omitted = set(self.layers) & set(omit_layers)
        with tarfile.open(archive, "w", dereference=True) as tar:
            add_text(tar, "oci-layout", _MARKER)
            add_text(tar, "index.json", index)
            if not omitted:
                # Add Docker's manifest, as `docker save` does, for readers that know only that format.
                add_text(tar, "manifest.json", self._docker_manifest(name))
            for digest in sorted(self._blobs() - omitted):
                tar.add(self.blob(digest), self.blob(digest).relative_to(self.folder))

    def blob(self, digest: str) -> Path:
        return self.folder / "blobs" / digest.replace(":", "/")

    @property
    def digest(self) -> str:
        return str(self._descriptor()["digest"])

    @property
    def image_id(self) -> str:
        """The digest of the image's configuration, which a container's status shows as imageID."""
        return str(self._manifest()["config"]["digest"])

    @property
    def layers(self) -> list[str]:
        return [layer["digest"] for layer in self._manifest()["layers"]]

    @property
    def _blob_folder(self) -> Path:
        return self.folder / "blobs" / "sha256"

    @property
    def _stamp(self) -> Path:
        return self.folder / "inputs"

    @property
    def _index(self) -> Path:
        return self.folder / "index.json"

    def _descriptor(self) -> Any:
        # buildah appends to the index, so the newest image is the last.
        return json.loads(self._index.read_text())["manifests"][-1]

    def _manifest(self) -> Any:
        return json.loads(self.blob(self.digest).read_text())

    def _docker_manifest(self, name: str) -> str:
        config, *layers = (f"blobs/{it.replace(':', '/')}" for it in (self.image_id, *self.layers))
        return json.dumps([{"Config": config, "RepoTags": [name], "Layers": layers}])

    def _blobs(self) -> set[str]:
        return {self.digest, self.image_id, *self.layers}

    def _add(self, kind: str, document: Mapping[str, Any]) -> dict[str, Any]:
        content = json.dumps(document).encode()
        digest = "sha256:" + hashlib.sha256(content).hexdigest()
        self.blob(digest).write_bytes(content)
        return {"mediaType": f"{_MEDIA}.{kind}.v1+json", "digest": digest, "size": len(content)}


def _index_json(descriptor: Mapping[str, Any]) -> str:
    return json.dumps({"schemaVersion": 2, "manifests": [descriptor]})
