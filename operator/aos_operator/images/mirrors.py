"""How the host reaches its package mirrors, as files to mount during a build. A mount is in no layer."""

import shutil
from pathlib import Path

from aos_operator.host.commands import find_program, output_of
from aos_operator.images import pip_settings

_LENT_CERTIFICATES = "/run/host-certificates.pem"
_APT_SETTINGS = (
    "Acquire::http::Proxy",
    "Acquire::https::Proxy",
    "Acquire::Check-Valid-Until",
    "Acquire::Check-Date",
)


def apt_settings() -> str:
    return output_of(["apt-config", "dump", "--no-empty", *_APT_SETTINGS])


def lend_pip(scratch: Path) -> dict[Path, str]:
    """Writes files into the folder, and returns where each belongs in the build."""
    settings = pip_settings.of_host()
    mounts = {scratch / "pip.conf": "/etc/pip.conf"}
    if bundle := pip_settings.certificate_bundle(settings):
        mounts[shutil.copyfile(bundle, scratch / "certificates.pem")] = _LENT_CERTIFICATES
    config = pip_settings.for_build(settings, certificates=_LENT_CERTIFICATES if bundle else None)
    (scratch / "pip.conf").write_text(config, encoding="utf-8")
    return mounts


def lend_apt(scratch: Path) -> dict[Path, str]:
    if not find_program("apt-config") or not (settings := apt_settings()):
        return {}
    (scratch / "apt.conf").write_text(settings, encoding="utf-8")
    return {scratch / "apt.conf": "/etc/apt/apt.conf.d/99host"}
