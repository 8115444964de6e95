"""The steps of `aosctl install` that need root.

Each step is encoded as JSON and run in a process of its own, which gets no cluster or registry login.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from aos_operator.chart import release
from aos_operator.embedded import lifecycle
from aos_operator.embedded.node import control
from aos_operator.errors import SetupError
from aos_operator.host import packages, privileges
from aos_operator.host.commands import UMASK, Report, locked
from aos_operator.host.home import Home
from aos_operator.images import debian
from aos_operator.images import operator as operator_image
from aos_operator.images.layout import Layout
from aos_operator.install import images as install_images

_BUILD_PACKAGES = {
    "buildah",
    "ca-certificates",
    "debian-archive-keyring",
    "gpg",
    "mmdebstrap",
    "mount",
    "util-linux",
}


class ExportImages(msgspec.Struct, tag=True):
    """Builds images, and writes each to FOLDER/ROLE.tar."""

    images: dict[str, str]
    folder: str


class SupplyEmbeddedCluster(msgspec.Struct, tag=True):
    """Builds and imports images into the embedded cluster, and gives it a volume for the store."""

    images: dict[str, str]
    namespace: str
    in_use: list[str]  # images to keep, in case the upgrade fails or is rolled back


RootStep = ExportImages | SupplyEmbeddedCluster


def encode_step(step: RootStep) -> str:
    return msgspec.json.encode(step).decode()


def run_step(text: str, home: Home, report: Report) -> None:
    step: RootStep = msgspec.json.decode(text, type=RootStep)
    if isinstance(step, SupplyEmbeddedCluster):
        _supply(step, home, report)
        return
    with _build_environment(home, report):
        for role, name in step.images.items():
            archive = Path(step.folder, f"{role}.tar")
            _build_image(role, home, report).write_archive(archive, name, omit_layers=())
            if caller := privileges.sudo_caller():
                os.chown(archive, *caller)


def _supply(step: SupplyEmbeddedCluster, home: Home, report: Report) -> None:
    with lifecycle.image_store(home, report) as store:
        for role, name in step.images.items():
            store.publish(name, _build_image(role, home, report))
        loaded = (it for it in store.digests() if it.startswith(f"{install_images.LOADED_PREFIX}/"))
        store.untag(set(filter(install_images.source_digest, loaded)) - {*step.images.values(), *step.in_use})
        node = control.find(home)
        if node is None:
            raise SetupError("The node has stopped. Run `aosctl cluster up`, then try again.")
        release.create_store_volume(home, node.reader(), step.namespace)


def _build_image(role: str, home: Home, report: Report) -> Layout:
    builders = {
        install_images.OPERATOR: operator_image.build,
        install_images.SANDBOX: debian.sandbox,
        install_images.DESKTOP: debian.desktop,
    }
    return builders[role](home, report)


@contextmanager
def _build_environment(home: Home, report: Report) -> Iterator[None]:
    """Prepares to build in the embedded cluster's folder and under its lock, so that builds are shared."""
    umask = os.umask(UMASK)
    try:
        home.root.mkdir(parents=True, exist_ok=True)
        with locked(home.root / "cluster.lock", report):
            home.logs.mkdir(mode=0o750, exist_ok=True)
            home.images.mkdir(mode=0o700, exist_ok=True)
            if _BUILD_PACKAGES.intersection(packages.missing_packages()):
                packages.install(home, report)
            yield
    except OSError as error:
        raise SetupError(f"{error}\nCheck that AOS_HOME ({home.root}) and TMPDIR have free space.") from None
    finally:
        os.umask(umask)
