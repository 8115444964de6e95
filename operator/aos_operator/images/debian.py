"""Builds Debian 12 images with mmdebstrap, without a registry: sandbox, desktop, pause, operator's base."""

import json
import os
from collections.abc import Sequence
from typing import Any

from aos_operator.host.commands import ISOLATING_PREFIX, SYSTEM_PATH, Report, remove_tree, run_logged
from aos_operator.host.home import Home
from aos_operator.images import keyring
from aos_operator.images.layout import Layout
from aos_operator.images.mirrors import apt_settings as host_apt_settings

_SUITE = "bookworm"
_SANDBOX_PACKAGES = (
    "ca-certificates",
    "python3",
    "python3-pytest",
    "gcc",
    "libc6-dev",
    "make",
    "git",
    "procps",
)
_DESKTOP_PACKAGES = (
    *("ca-certificates", "procps", "python3", "python3-pil"),
    # The screen. GTK needs librsvg for its icons.
    *("xvfb", "openbox", "xterm", "dbus-x11", "fonts-dejavu-core", "librsvg2-common"),
    # The programs of the built-in suite.
    *("gnumeric", "gpicview", "mousepad", "mtpaint", "pcmanfm", "xarchiver", "unzip", "zip"),
)
_BASE_PACKAGES = ("python3", "python3-pip")
_ENVIRONMENT = [f"PATH={SYSTEM_PATH}", "LANG=C.UTF-8"]
_TASK_SETTINGS = {"Env": _ENVIRONMENT, "WorkingDir": "/workspace", "Cmd": ["/bin/bash"]}
_OPTIONS = (
    "--mode=root",
    "--variant=apt",
    "--dpkgopt=path-exclude=/usr/share/man/*",
    "--dpkgopt=path-exclude=/usr/share/locale/*",
    "--dpkgopt=path-exclude=/usr/share/doc/*",
    "--dpkgopt=path-include=/usr/share/doc/*/copyright",
    '--customize-hook=mkdir "$1/workspace"',
    # mmdebstrap copies these two from the host.
    '--customize-hook=rm -f "$1/etc/resolv.conf" "$1/etc/hostname"',
)


def sandbox(home: Home, report: Report) -> Layout:
    return _bootstrap(home, "sandbox", _SANDBOX_PACKAGES, _TASK_SETTINGS, report)


def desktop(home: Home, report: Report) -> Layout:
    return _bootstrap(home, "desktop", _DESKTOP_PACKAGES, _TASK_SETTINGS, report)


def desktop_inputs() -> str:
    """Return a text that changes whenever the desktop image's recipe does."""
    return _inputs(_DESKTOP_PACKAGES, _TASK_SETTINGS)


def sandbox_dockerfile() -> str:
    return _dockerfile(_SANDBOX_PACKAGES)


def desktop_dockerfile() -> str:
    return _dockerfile(_DESKTOP_PACKAGES)


def _dockerfile(packages: Sequence[str]) -> str:
    """Return an image's recipe for Docker or Podman, which start from Debian's official image."""
    return (
        f"FROM debian:{_SUITE}-slim\n"
        f"RUN apt-get update && apt-get install -y --no-install-recommends {' '.join(packages)}"
        " && rm -rf /var/lib/apt/lists/*\n"
        f"ENV {' '.join(_ENVIRONMENT)}\n"
        "WORKDIR /workspace\n"
        'CMD ["/bin/bash"]\n'
    )


def operator_base(home: Home, report: Report) -> Layout:
    return _bootstrap(home, "base", _BASE_PACKAGES, {"Env": _ENVIRONMENT}, report)


def pause(home: Home, sandbox_image: Layout) -> Layout:
    """Build the pause image, which holds a pod's namespaces open. It reuses the sandbox's layer."""
    layout = Layout(home.images / "pause")
    # With SIGCHLD ignored the kernel reaps orphans, as a pod that shares its processes needs.
    settings = {"Env": _ENVIRONMENT, "Entrypoint": ["env", "--ignore-signal=CHLD", "sleep", "infinity"]}
    inputs = json.dumps([sandbox_image.layers, settings])
    if not layout.is_built_from(inputs):
        with layout.building(inputs):
            layout.write_single_layer(sandbox_image.blob(sandbox_image.layers[0]), settings)
    return layout


def _inputs(packages: Sequence[str], settings: dict[str, Any]) -> str:
    return json.dumps([_SUITE, _OPTIONS, packages, settings])


def _bootstrap(
    home: Home, name: str, packages: Sequence[str], settings: dict[str, Any], report: Report
) -> Layout:
    layout = Layout(home.images / name)
    inputs = _inputs(packages, settings)
    if layout.is_built_from(inputs):
        return layout
    report(f"Building the {name} image from Debian 12")
    with layout.building(inputs):
        # This is outside the root-only images folder, because apt downloads as its own user.
        scratch = home.root / f"bootstrap-{name}"
        remove_tree(scratch)
        scratch.mkdir(mode=0o711)
        try:
            rootfs, apt_settings = scratch / "rootfs.tar", scratch / "apt.conf"
            apt_settings.touch(mode=0o600)
            # mmdebstrap does not read the host's settings.
            apt_settings.write_text(host_apt_settings(), encoding="utf-8")
            mirrors = os.environ.get("AOS_DEBIAN_MIRROR", "").split()
            # Empty these files in the image, because a proxy's or a mirror's URL may hold a password.
            private = [
                '"$1/etc/apt/apt.conf.d/99mmdebstrap"',
                *(['"$1/etc/apt/sources.list"'] if mirrors else []),
            ]
            options = [
                *_OPTIONS,
                f"--aptopt={apt_settings}",
                f"--include={','.join(packages)}",
                f"--customize-hook=truncate --size=0 {' '.join(private)}",
            ]
            launcher = [*ISOLATING_PREFIX, *keyring.launcher(home, report)]
            run_logged(
                [*launcher, "mmdebstrap", *options, _SUITE, rootfs, *mirrors],
                action=f"Building the {name} image",
                log=home.log(f"image-{name}"),
                fix="Check the network and the free disk. AOS_DEBIAN_MIRROR names another Debian mirror.",
                timeout=1800,
                env={"TMPDIR": str(scratch)},
            )
            layout.write_single_layer(rootfs, settings)
        finally:
            remove_tree(scratch)
    return layout
