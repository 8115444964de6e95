"""The parts of an installation that need root. They hold no login to any other cluster or registry."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from aos_operator.chart import release
from aos_operator.embedded import lifecycle
from aos_operator.embedded.node import control
from aos_operator.errors import ClusterError
from aos_operator.host import packages, privileges
from aos_operator.host.commands import UMASK, Report, locked
from aos_operator.host.home import Home
from aos_operator.images import debian
from aos_operator.images import operator as operator_image
from aos_operator.images.layout import Layout
from aos_operator.install import images as choices

_FOR_BUILDS = {
    "buildah",
    "ca-certificates",
    "debian-archive-keyring",
    "gpg",
    "mmdebstrap",
    "mount",
    "util-linux",
}


class Export(msgspec.Struct, tag=True):
    """Builds images, and writes each to FOLDER/ROLE.tar."""

    images: dict[str, str]
    folder: str


class Supply(msgspec.Struct, tag=True):
    """Gives the embedded cluster images, and a volume for the store."""

    images: dict[str, str]
    namespace: str
    in_use: list[str]  # images to keep, in case the upgrade fails or is rolled back


RootStep = Export | Supply


def encode_step(step: RootStep) -> str:
    return msgspec.json.encode(step).decode()


def run_step(text: str, home: Home, report: Report) -> None:
    step: RootStep = msgspec.json.decode(text, type=RootStep)
    if isinstance(step, Supply):
        _supply(step, home, report)
        return
    with _building(home, report):
        for role, name in step.images.items():
            archive = Path(step.folder, f"{role}.tar")
            _built(role, home, report).write_archive(archive, name, leave_out=())
            if caller := privileges.sudo_caller():
                os.chown(archive, *caller)


def _supply(step: Supply, home: Home, report: Report) -> None:
    with lifecycle.image_store(home, report) as store:
        for role, name in step.images.items():
            store.publish(name, _built(role, home, report))
        loaded = (it for it in store.digests() if it.startswith(f"{choices.LOADED_PREFIX}/"))
        store.untag(set(filter(choices.source_digest, loaded)) - {*step.images.values(), *step.in_use})
        node = control.find(home)
        if node is None:
            raise ClusterError("The node has stopped. Run `aosctl cluster up`, then try again.")
        release.provide_store(home, node.reader(), step.namespace)


def _built(role: str, home: Home, report: Report) -> Layout:
    return (operator_image.build if role == choices.OPERATOR else debian.sandbox)(home, report)


@contextmanager
def _building(home: Home, report: Report) -> Iterator[None]:
    """In the embedded cluster's folder and under its lock, so that the two share what is built."""
    umask = os.umask(UMASK)
    try:
        home.root.mkdir(parents=True, exist_ok=True)
        with locked(home.root / "cluster.lock", report):
            home.logs.mkdir(mode=0o750, exist_ok=True)
            home.images.mkdir(mode=0o700, exist_ok=True)
            if _FOR_BUILDS.intersection(packages.missing()):
                packages.install(home, report)
            yield
    except OSError as error:
        raise ClusterError(
            f"{error}\nCheck that AOS_HOME ({home.root}) and TMPDIR have free space."
        ) from None
    finally:
        os.umask(umask)
