"""Gives an image build the host's pip and apt settings for mirrors, proxies and certificates.

The settings are mounted during the build, and end up in no layer. A task's build gets them without their
passwords, unless the user lends those.
"""

import ast
import os
import re
import ssl
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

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
_PROXY_VARIABLES = ("HTTP_PROXY", "HTTPS_PROXY")
_NO_PROXY_VARIABLE = "NO_PROXY"

_APT_PROXY = re.compile(r'^(\S+::Proxy\S*) "(.*)";$', re.MULTILINE | re.IGNORECASE)
# A proxy may have no scheme, and some clients accept a password with a bare / or @.
_LOGIN = re.compile(r"^(\w+://)?(?:[^/]*|[^/:]*:(?!\d+/|//)[^@]*)@")
_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----")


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


def read_certificates(bundle: Path | None) -> str:
    """Return only the certificates, because the same file may hold a private key."""
    text = bundle.read_text("ascii", "replace") if bundle else ""
    return "".join(f"{certificate}\n" for certificate in _CERTIFICATE.findall(text))


def proxy_variables() -> dict[str, str]:
    names = (*_PROXY_VARIABLES, _NO_PROXY_VARIABLE)
    return {name: value for name, value in os.environ.items() if name.upper() in names}


def without_login(url: str) -> str:
    return _LOGIN.sub(r"\1", url)


@dataclass(frozen=True)
class Mirrors:
    """The settings that a build gets from the host."""

    pip: dict[str, str]
    apt: str
    variables: dict[str, str]
    certificates: str = ""

    @classmethod
    def of_host(cls) -> Self:
        pip = host_pip_settings()
        apt = apt_settings() if find_program("apt-config") else ""
        return cls(pip, apt, proxy_variables(), read_certificates(certificate_bundle(pip)))

    @property
    def indexes(self) -> list[str]:
        urls = (url for name in _PIP_INDEX_SETTINGS for url in self.pip.get(name, "").split())
        return [url for url in urls if url.startswith(("http:", "https:"))]

    @property
    def proxies(self) -> list[str]:
        """Each has a scheme."""
        urls = [
            self.pip.get("proxy", ""),
            *(url for _, url in _APT_PROXY.findall(self.apt) if "://" in url),
            *(url for name, url in self.variables.items() if name.upper() in _PROXY_VARIABLES),
        ]
        return [url if "://" in url else f"http://{url}" for url in urls if url]

    def without_passwords(self) -> Self:
        return replace(
            self,
            pip={name: " ".join(map(without_login, value.split())) for name, value in self.pip.items()},
            apt=_APT_PROXY.sub(lambda it: f'{it[1]} "{without_login(it[2])}";', self.apt),
            variables={name: without_login(value) for name, value in self.variables.items()},
        )

    def write(self, folder: Path) -> dict[Path, str]:
        """Write the settings into `folder`, which must be private. Return each file's path in the build."""
        pip = pip_config_for_build(self.pip, certificates=_CERTIFICATES_MOUNT if self.certificates else None)
        files = {
            # Without no-input, pip would ask for a missing password, and crash.
            "pip.conf": ("/etc/pip.conf", f"{pip}no-input = true\n"),
            "certificates.pem": (_CERTIFICATES_MOUNT, self.certificates),
            "apt.conf": ("/etc/apt/apt.conf.d/99host", self.apt),
        }
        mounts = {}
        for name, (target, text) in files.items():
            if text:
                (folder / name).write_text(text, encoding="utf-8")
                (folder / name).chmod(0o644)  # Steps after USER must read it.
                mounts[folder / name] = target
        return mounts
