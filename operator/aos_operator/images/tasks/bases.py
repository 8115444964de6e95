"""Gets the images that builds start from into the builder, each once."""

import hashlib
from pathlib import Path
from typing import NamedTuple

from aos_operator.api.names import slug
from aos_operator.errors import ClusterError
from aos_operator.host.commands import Report
from aos_operator.images import archive as archives
from aos_operator.images import names
from aos_operator.images.containerd import ImageStore
from aos_operator.images.tasks.builder import Builder

_REPOSITORY = "localhost/aos-base"


class Base(NamedTuple):
    name: str  # the builder's
    identity: str  # changes with its content


class Bases:
    def __init__(
        self, builder: Builder, cluster: ImageStore | None, *, scratch: Path, logs: Path, report: Report
    ) -> None:
        self._builder = builder
        self._cluster = cluster
        self._scratch = scratch
        self._logs = logs
        self._report = report
        self._found: dict[str, Base | ClusterError] = {}

    def named(self, name: str) -> Base:
        """The embedded cluster's image, else the builder's, else a registry's. A failure is not retried."""
        if name not in self._found:
            try:
                self._found[name] = self._find(name)
            except ClusterError as error:
                self._found[name] = error
        if isinstance(found := self._found[name], ClusterError):
            raise found
        return found

    def archived(self, archive: Path) -> Base:
        if len(held := archives.image_names(archive)) > 1:
            raise ClusterError(f"{archive} holds {', '.join(held)}. Save the base by itself, under one name.")
        with archive.open("rb") as file:
            base = _local(hashlib.file_digest(file, "sha256").hexdigest())
        if not self._builder.image_id(base.name):
            self._report(f"Reading {archive}")
            self._builder.adopt(archive, base.name, self._log(archive.name))
        return base

    def _find(self, name: str) -> Base:
        if not name:
            raise ClusterError("FROM depends on an ARG with no default. Give it one, or give --base.")
        full_name = names.qualified(name)
        if self._cluster and (digest := self._cluster.digests().get(full_name)):
            base = _local(digest.removeprefix("sha256:"))
            if not self._builder.image_id(base.name):
                self._report(f"Copying {name} from the cluster")
                self._cluster.export(full_name, archive := self._scratch / "exported.tar")
                self._builder.adopt(archive, base.name, self._log(name))
                archive.unlink()
            return base
        if names.is_ours(name):
            raise ClusterError(
                f"{name} is not in the embedded cluster, or it is and only root can read it."
                " Check the name, run `aosctl cluster up`, or run this with sudo."
            )
        if not (identity := self._builder.image_id(full_name)):
            self._report(f"Pulling {full_name}")
            self._builder.pull(full_name, self._log(name))
        return Base(full_name, identity or self._builder.image_id(full_name) or full_name)

    def _log(self, name: str) -> Path:
        return self._logs / f"base-{slug(name)}.log"


def _local(digest: str) -> Base:
    return Base(f"{_REPOSITORY}:{digest}", digest)
