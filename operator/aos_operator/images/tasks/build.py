"""Builds tasks' images, and pushes them or loads them into the embedded cluster.

An image that is already built is reused. One job's failure does not stop the others.
"""

import hashlib
import shutil
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from aos_operator.api.image_names import is_local_only, parse_image_name, qualified
from aos_operator.api.names import fingerprint, slug
from aos_operator.errors import SetupError
from aos_operator.host.commands import Report, locked, remove_tree
from aos_operator.host.home import Home, user_cache
from aos_operator.images import archive as archives
from aos_operator.images.containerd import ImageStore
from aos_operator.images.tasks import jail
from aos_operator.images.tasks.builder import (
    Builder,
    OpenStore,
    StepError,
    read_dockerfile,
    refuse_host_access,
)
from aos_operator.images.tasks.jobs import Job, Outcome, Request, State
from aos_operator.images.tasks.with_buildah import BuildahBuilder
from aos_operator.images.tasks.with_docker import DockerBuilder
from aos_operator.stream.text import one_line
from aos_operator.suites.dockerfile import parse
from aos_operator.suites.task import DESKTOP_IMAGE

_BASE_REPOSITORY = "localhost/aos-base"
_REPOSITORY = "localhost/aos-task"


class Base(NamedTuple):
    name: str  # its name in the builder's storage
    identity: str  # changes with its content


@dataclass(frozen=True)
class LocalCluster:
    """The running embedded cluster, which supplies base images and receives the built ones."""

    home: Home
    images: ImageStore  # for reading only
    open_store: OpenStore  # takes the cluster's lock, for adding images
    build_desktop: Callable[[], None]


class BaseImages:
    """Gets base images into the builder, each only once."""

    def __init__(
        self,
        builder: Builder,
        cluster: LocalCluster | None,
        *,
        scratch: Path,
        logs: Path,
        report: Report,
    ) -> None:
        self._builder = builder
        self._cluster = cluster
        self._scratch = scratch
        self._logs = logs
        self._report = report
        self._found: dict[str, Base | SetupError] = {}

    def by_name(self, name: str, *, is_users_choice: bool = False) -> Base:
        """Look in the embedded cluster, then in the builder, then in a registry. A failure is not retried."""
        if name not in self._found:
            try:
                self._found[name] = self._find(name, is_users_choice)
            except SetupError as error:
                self._found[name] = error
        if isinstance(found := self._found[name], SetupError):
            raise found
        return found

    def from_archive(self, archive: Path) -> Base:
        if len(image_names := archives.image_names(archive)) > 1:
            raise SetupError(
                f"{archive} holds {', '.join(image_names)}. Save the base by itself, under one name."
            )
        with archive.open("rb") as file:
            base = _local_base(hashlib.file_digest(file, "sha256").hexdigest())
        if not self._builder.image_id(base.name):
            self._report(f"Reading {archive}")
            self._builder.import_archive(archive, base.name, self._log(archive.name))
        return base

    def _find(self, name: str, is_users_choice: bool) -> Base:
        if not name:
            raise SetupError("FROM depends on an ARG with no default. Give it one, or give --base.")
        if parse_image_name(name) is None:
            raise SetupError(f"{one_line(name)} is not an image's name. Name an image in a registry.")
        full_name = qualified(name)
        if self._cluster and full_name == qualified(DESKTOP_IMAGE):
            self._cluster.build_desktop()
        if self._cluster and (digest := self._cluster.images.digests().get(full_name)):
            base = _local_base(digest.removeprefix("sha256:"))
            if not self._builder.image_id(base.name):
                self._report(f"Copying {name} from the cluster")
                self._cluster.images.export(full_name, archive := self._scratch / "exported.tar")
                self._builder.import_archive(archive, base.name, self._log(name))
                archive.unlink()
            return base
        if is_local_only(name):
            raise SetupError(
                f"{name} is not in the embedded cluster, or it is and only root can read it."
                " Check the name, run `aosctl cluster up`, or run this with sudo."
            )
        if not (identity := self._builder.image_id(full_name)):
            self._report(f"Pulling {full_name}")
            self._builder.pull(full_name, self._log(name), is_users_choice=is_users_choice)
        return Base(full_name, identity or self._builder.image_id(full_name) or full_name)

    def _log(self, name: str) -> Path:
        return self._logs / f"base-{slug(name)}.log"


def _local_base(digest: str) -> Base:
    return Base(f"{_BASE_REPOSITORY}:{digest}", digest)


def build_all(request: Request, cluster: LocalCluster | None, report: Report) -> list[Outcome]:
    """Run every job. Raises SetupError only for a problem that would fail them all."""
    if cluster is None and not request.push:
        raise SetupError("The cluster is not up. Run `aosctl cluster up` first, or give --push REPOSITORY.")
    folder = cluster.home.images / "tasks" if cluster else user_cache() / "tasks"
    logs = cluster.home.logs / "tasks" if cluster else folder / "logs"
    scratch = folder / "scratch"
    try:
        # The folder is private, because images hold setuid programs and mirror settings may hold passwords.
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        logs.mkdir(exist_ok=True)
        with locked(folder / "lock", report):
            remove_tree(scratch)
            scratch.mkdir()
            try:
                builder = _choose_builder(request, folder, scratch)
                bases = BaseImages(builder, cluster, scratch=scratch, logs=logs, report=report)
                loader = None
                if cluster and not request.push:
                    loader = _Loader(cluster.images, cluster.open_store, folder / "loaded")
                worker = _Worker(builder, bases, _base_override(request.base, bases), loader, logs)
                return worker.run_jobs(request.jobs, report)
            finally:
                remove_tree(scratch)
    except OSError as error:
        raise SetupError(f"Cannot build in {folder}: {error}.") from None


def _choose_builder(request: Request, folder: Path, scratch: Path) -> Builder:
    missing = " ".join(jail.missing_packages())
    limit, lends = request.time_limit, request.lends_passwords
    if request.builder == "docker" or (missing and request.builder is None and request.is_unconfined):
        if not request.is_unconfined:
            raise SetupError(
                "Docker runs a Dockerfile's commands as root, on a network that reaches this machine's."
                " Leave out --builder, or add --unconfined if you trust the Dockerfiles."
            )
        if not (docker := shutil.which("docker")):
            raise SetupError("There is no docker here. Install it.")
        return DockerBuilder(docker, scratch, limit, lends_passwords=lends)
    if missing:
        raise SetupError(
            f"A confined build needs Linux and these packages: {missing}. Install them."
            " For Dockerfiles that you trust, you can give --builder docker --unconfined instead."
        )
    if reason := jail.why_unavailable():
        raise SetupError(reason)
    return BuildahBuilder(folder, scratch, limit, lends_passwords=lends)


def _base_override(base: str | None, bases: BaseImages) -> Base | None:
    if base is None:
        return None
    try:
        return (
            bases.from_archive(Path(base))
            if base.startswith("/")
            else bases.by_name(base, is_users_choice=True)
        )
    except StepError as error:
        raise SetupError(f"--base: {error}\nFull log: {error.log}") from None


@dataclass(frozen=True)
class _Loader:
    """Loads images into the cluster, and records what each was built from.

    The record is needed because an image's name in the cluster does not depend on its base image.
    """

    cluster_images: ImageStore
    open_store: OpenStore
    records: Path

    def is_loaded(self, job: Job, cache_tag: str) -> bool:
        record = self.records / job.digest
        return record.exists() and record.read_text() == self._entry(job, cache_tag)

    def load(self, job: Job, cache_tag: str, builder: Builder, log: Path) -> None:
        builder.load(cache_tag, job.image, self.cluster_images, self.open_store, log)
        self.records.mkdir(exist_ok=True)
        (self.records / job.digest).write_text(self._entry(job, cache_tag))

    def _entry(self, job: Job, cache_tag: str) -> str:
        return f"{cache_tag} {self.cluster_images.digests().get(qualified(job.image))}"


@dataclass(frozen=True)
class _Worker:
    builder: Builder
    bases: BaseImages
    base: Base | None  # from --base
    loader: _Loader | None  # None to push
    logs: Path

    def run_jobs(self, jobs: tuple[Job, ...], report: Report) -> list[Outcome]:
        outcomes = []
        for count, job in enumerate(jobs, start=1):
            started, message, log = time.monotonic(), "", None
            try:
                state = self._run_job(job)
            except SetupError as error:
                state, message = State.FAILED, one_line(str(error), limit=600)
                log = str(error.log) if isinstance(error, StepError) else None
            outcomes.append(Outcome(job, state, round(time.monotonic() - started, 1), message, log))
            report(f"[{count}/{len(jobs)}] {one_line(job.tasks[0])}: {state} ({outcomes[-1].seconds} s)")
        return outcomes

    def _run_job(self, job: Job) -> State:
        dockerfile = (
            parse(job.dockerfile) if job.dockerfile else read_dockerfile(Path(job.folder) / "Dockerfile")
        )
        refuse_host_access(dockerfile)
        bases = {
            image: self.base if self.base and image == dockerfile.main_image else self.bases.by_name(image)
            for image in dockerfile.base_images
        }
        inputs = fingerprint(job.digest, *(base.identity for base in bases.values()), length=32)
        cache_tag = f"{_REPOSITORY}:{inputs}"
        if self.loader and self.loader.is_loaded(job, cache_tag):
            return State.CACHED
        stem = f"{slug(job.tasks[0])}-{job.digest[-8:]}"
        is_cached = self.builder.image_id(cache_tag) is not None
        if not is_cached:
            rebased = dockerfile.with_base_images({image: base.name for image, base in bases.items()})
            self.builder.build(rebased, Path(job.folder), cache_tag, self.logs / f"{stem}.log")
        if self.loader:
            self.loader.load(job, cache_tag, self.builder, self.logs / f"{stem}-load.log")
        else:
            # Always push, because only the registry knows what it has. It is not sent layers that it has.
            self.builder.push(cache_tag, qualified(job.image), self.logs / f"{stem}-push.log")
        return State.CACHED if is_cached else State.BUILT
