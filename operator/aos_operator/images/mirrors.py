"""Gives an image build the host's pip and apt settings for mirrors, proxies and certificates.

The settings may hold passwords, so they are mounted during the build and end up in no layer.
"""

import ast
import os
import shutil
import ssl
import sys
from pathlib import Path

from aos_operator.errors import SetupError
from aos_operator.host.commands import find_program, output_of

_PIP_SECTIONS = ("global", "install", ":env:")  # each overrides those before it
_PORTABLE_PIP_SETTINGS = ("trusted-host", "proxy", "timeout", "default-timeout", "retries")
_PIP_INDEX_SETTINGS = ("index-url", "extra-index-url")

_CERTIFICATES_MOUNT = "/run/host-certificates.pem"
_APT_SETTINGS = (
    "Acquire::http::Proxy",
    "Acquire::https::Proxy",
    "Acquire::Check-Valid-Until",
    "Acquire::Check-Date",
)


def host_pip_settings() -> dict[str, str]:
    try:
        return parse_pip_settings(output_of([sys.executable, "-B", "-P", "-m", "pip", "config", "list"]))
    except SetupError:
        # pip is not installed, so only its variables can apply.
        variables = {name: value for name, value in os.environ.items() if name.startswith("PIP_")}
        return {
            name.removeprefix("PIP_").lower().replace("_", "-"): value for name, value in variables.items()
        }


def parse_pip_settings(listing: str) -> dict[str, str]:
    """Return the effective settings from the output of `pip config list`."""
    settings = {}
    for section in _PIP_SECTIONS:
        for line in listing.splitlines():
            if line.startswith(f"{section}."):
                name, _, value = line.removeprefix(f"{section}.").partition("=")
                settings[name] = str(ast.literal_eval(value))
    return settings


def pip_config_for_build(settings: dict[str, str], *, certificates: str | None) -> str:
    """Return a pip.conf without the settings that name the host's files, which a build cannot see."""
    portable = {name: " ".join(settings[name].split()) for name in _PORTABLE_PIP_SETTINGS if name in settings}
    for name in _PIP_INDEX_SETTINGS:
        if remote := [url for url in settings.get(name, "").split() if url.startswith(("http:", "https:"))]:
            portable[name] = " ".join(remote)
    if certificates:
        portable["cert"] = certificates
    return "[global]\n" + "".join(f"{name} = {value}\n" for name, value in portable.items())


def certificate_bundle(settings: dict[str, str]) -> Path | None:
    candidates = (
        settings.get("cert"),
        os.environ.get("REQUESTS_CA_BUNDLE"),
        ssl.get_default_verify_paths().cafile,
        "/etc/ssl/certs/ca-certificates.crt",
    )
    return next((Path(name) for name in candidates if name and Path(name).is_file()), None)


def apt_settings() -> str:
    return output_of(["apt-config", "dump", "--no-empty", *_APT_SETTINGS])


def pip_mounts(scratch: Path) -> dict[Path, str]:
    """Write pip's settings into `scratch`, and return each file's mount path in the build."""
    settings = host_pip_settings()
    mounts = {scratch / "pip.conf": "/etc/pip.conf"}
    if bundle := certificate_bundle(settings):
        mounts[shutil.copyfile(bundle, scratch / "certificates.pem")] = _CERTIFICATES_MOUNT
    config = pip_config_for_build(settings, certificates=_CERTIFICATES_MOUNT if bundle else None)
    (scratch / "pip.conf").write_text(config, encoding="utf-8")
    return mounts


def apt_mounts(scratch: Path) -> dict[Path, str]:
    if not find_program("apt-config") or not (settings := apt_settings()):
        return {}
    (scratch / "apt.conf").write_text(settings, encoding="utf-8")
    return {scratch / "apt.conf": "/etc/apt/apt.conf.d/99host"}
