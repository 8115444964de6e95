"""Finds and installs the distribution packages that the embedded cluster needs."""

import ctypes
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from aos_operator.errors import SetupError
from aos_operator.host.commands import Report, find_program, output_of, run_logged
from aos_operator.host.home import Home

DEBIAN_KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")
NFTABLES_LIBRARY = "libnftables.so.1"
_CNI_FOLDERS = (Path("/usr/lib/cni"), Path("/usr/libexec/cni"), Path("/opt/cni/bin"))
_HELPER_FOLDERS = ("/usr/lib", "/usr/libexec", "/usr/local/lib", "/usr/local/libexec")
_NETAVARK_SINCE = (1, 33)  # Ubuntu 24.04's buildah. Ubuntu 22.04 has no such package.
_CNI_PLUGINS = ("ptp", "host-local", "loopback")
# Each package's programs. Checking for those, not the package, lets Docker's own containerd and runc count.
_PROGRAMS = {
    "buildah": ("buildah",),
    "containerd": ("containerd", "ctr"),
    "iproute2": ("ip",),
    "iptables": ("iptables",),
    "mmdebstrap": ("mmdebstrap",),
    "mount": ("mount",),
    "runc": ("runc",),
    "util-linux": ("unshare", "nsenter"),
}
# Installing these packages enables their services. The node runs its own instances, so they are disabled.
_SERVICES = ("containerd", "prometheus")
_SERVICE_POLICY = Path("/usr/sbin/policy-rc.d")


def cni_folder() -> Path | None:
    complete = (folder for folder in _CNI_FOLDERS if all((folder / name).exists() for name in _CNI_PLUGINS))
    return next(complete, None)


def missing_packages() -> list[str]:
    present = {package: all(map(find_program, programs)) for package, programs in _PROGRAMS.items()}
    present["containernetworking-plugins"] = cni_folder() is not None
    present["debian-archive-keyring"] = DEBIAN_KEYRING.exists()
    # mmdebstrap only recommends gpg, but needs it to choose a keyring on Ubuntu.
    present["gpg"] = find_program("gpg") is not None
    present["ca-certificates"] = Path("/etc/ssl/certs").is_dir()
    present["libnftables1"] = _has_library(NFTABLES_LIBRARY)
    return sorted(package for package, is_present in present.items() if not is_present)


def _has_library(name: str) -> bool:
    try:
        ctypes.CDLL(name)
    except OSError:
        return False
    return True


def install(home: Home, report: Report) -> None:
    install_with_apt(home, missing_packages, report)
    install_with_apt(home, _missing_for_buildah, report)


def _missing_for_buildah() -> list[str]:
    """Recent buildahs do not start without netavark, which their packages only recommend."""
    if any(Path(folder, "podman/netavark").exists() for folder in _HELPER_FOLDERS):
        return []
    version = re.search(r"(\d+)\.(\d+)", output_of(["buildah", "--version"]))
    return ["netavark"] if version and (int(version[1]), int(version[2])) >= _NETAVARK_SINCE else []


def install_with_apt(home: Home, find_missing: Callable[[], list[str]], report: Report) -> None:
    """Install the packages that `find_missing` lists, and leave none of their services running or enabled."""
    wanted = find_missing()
    if not wanted:
        return
    names = " ".join(wanted)
    if not find_program("apt-get"):
        raise SetupError(f"There is no apt here. Install this system's equivalents of: {names}")
    report(f"Installing with apt: {names}")
    # Ignore a failed update: one broken third-party source fails it, though the install may succeed.
    script = 'apt-get update -q; exec apt-get install -q -y "$@"'
    options = ["--no-install-recommends", "--no-remove", "-o", "DPkg::Lock::Timeout=300"]
    with _services_blocked():
        run_logged(
            ["sh", "-c", script, "sh", *options, *wanted],
            action="Installing with apt",
            log=home.log("apt"),
            fix=f"Install these yourself (Ubuntu has some in universe), then try again: {names}",
            timeout=1200,
            env={"DEBIAN_FRONTEND": "noninteractive", "NEEDRESTART_SUSPEND": "1"},
        )
    for service in _SERVICES:
        if service in wanted:
            _disable(service)
    if still_missing := find_missing():
        raise SetupError(f"Files of these packages are missing. Reinstall them: {' '.join(still_missing)}")


def _disable(service: str) -> None:
    """Disable a service, and stop it in case the host's own policy-rc.d let it start."""
    if Path("/etc/init.d", service).exists():
        output_of(["update-rc.d", service, "disable"])
        output_of(["invoke-rc.d", service, "stop"])
    if find_program("systemctl"):
        now = ["--now"] if Path("/run/systemd/system").is_dir() else []
        output_of(["systemctl", "disable", *now, f"{service}.service"])


@contextmanager
def _services_blocked() -> Iterator[None]:
    """Use policy-rc.d to keep apt from starting the services. An existing policy-rc.d is left alone."""
    if _SERVICE_POLICY.exists() or _SERVICE_POLICY.is_symlink():
        yield
        return
    try:
        # Only these services are blocked, so the file does little harm if it is left behind.
        pattern = "|".join(f"*{service}*" for service in _SERVICES)
        _SERVICE_POLICY.write_text(f'#!/bin/sh\ncase "$*" in {pattern}) exit 101 ;; esac\n')
        _SERVICE_POLICY.chmod(0o755)
        yield
    finally:
        _SERVICE_POLICY.unlink(missing_ok=True)
