"""How the host reaches its package mirrors, as files to mount during a build. A mount is in no layer."""

import ast
import os
import shutil
import ssl
import sys
from pathlib import Path

from aos_operator.errors import ClusterError
from aos_operator.host.commands import find_program, output_of

_SECTIONS = ("global", "install", ":env:")  # each overrules those before it
_PORTABLE = ("trusted-host", "proxy", "timeout", "default-timeout", "retries")
_INDEXES = ("index-url", "extra-index-url")


def of_host() -> dict[str, str]:
    try:
        return parse(output_of([sys.executable, "-B", "-P", "-m", "pip", "config", "list"]))
    except ClusterError:
        # An environment without pip.
        variables = {name: value for name, value in os.environ.items() if name.startswith("PIP_")}
        return {
            name.removeprefix("PIP_").lower().replace("_", "-"): value for name, value in variables.items()
        }


def parse(listing: str) -> dict[str, str]:
    """The settings in force, from the output of `pip config list`."""
    settings = {}
    for section in _SECTIONS:
        for line in listing.splitlines():
            if line.startswith(f"{section}."):
                name, _, value = line.removeprefix(f"{section}.").partition("=")
                settings[name] = str(ast.literal_eval(value))
    return settings


def for_build(settings: dict[str, str], *, certificates: str | None) -> str:
    """A pip.conf without whatever names the host's own files, which a build cannot see."""
    kept = {name: " ".join(settings[name].split()) for name in _PORTABLE if name in settings}
    for name in _INDEXES:
        if remote := [url for url in settings.get(name, "").split() if url.startswith(("http:", "https:"))]:
            kept[name] = " ".join(remote)
    if certificates:
        kept["cert"] = certificates
    return "[global]\n" + "".join(f"{name} = {value}\n" for name, value in kept.items())


def certificate_bundle(settings: dict[str, str]) -> Path | None:
    candidates = (
        settings.get("cert"),
        os.environ.get("REQUESTS_CA_BUNDLE"),
        ssl.get_default_verify_paths().cafile,
        "/etc/ssl/certs/ca-certificates.crt",
    )
    return next((Path(name) for name in candidates if name and Path(name).is_file()), None)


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
    settings = of_host()
    mounts = {scratch / "pip.conf": "/etc/pip.conf"}
    if bundle := certificate_bundle(settings):
        mounts[shutil.copyfile(bundle, scratch / "certificates.pem")] = _LENT_CERTIFICATES
    config = for_build(settings, certificates=_LENT_CERTIFICATES if bundle else None)
    (scratch / "pip.conf").write_text(config, encoding="utf-8")
    return mounts


def lend_apt(scratch: Path) -> dict[Path, str]:
    if not find_program("apt-config") or not (settings := apt_settings()):
        return {}
    (scratch / "apt.conf").write_text(settings, encoding="utf-8")
    return {scratch / "apt.conf": "/etc/apt/apt.conf.d/99host"}
