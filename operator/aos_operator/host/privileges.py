"""Whether this machine and this user can run real pods."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from aos_operator.errors import ClusterError
from aos_operator.host.home import Home

# What downloads and the cluster's own settings depend on. sudo drops the rest of the environment.
_KEPT_PREFIXES = ("AOS_", "PIP_", "SSL_CERT_", "CONTAINERS_REGISTRIES_", "REGISTRY_AUTH_")
_KEPT_NAMES = ("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "REQUESTS_CA_BUNDLE")


def run_module(home: Home, module: str, *arguments: str) -> None:
    if not shutil.which("sudo"):
        raise ClusterError("This step needs root, and there is no sudo here. Run it as root.")
    environment = {**os.environ, "AOS_HOME": str(home.root)}
    # Kept by name, because a value on the command line could show a proxy's password to other users.
    kept = [name for name in environment if name.startswith(_KEPT_PREFIXES) or name.upper() in _KEPT_NAMES]
    # -B, or root would leave bytecode in the user's checkout.
    python = [sys.executable, "-B", "-P", "-m", module]
    command = ["sudo", f"--preserve-env={','.join(kept)}", *python, *arguments]
    if subprocess.run(command, env=environment).returncode != 0:
        raise ClusterError("The step that runs through sudo failed, for the reason above.")


_CAPABILITY_BITS = {"CAP_NET_ADMIN": 12, "CAP_SYS_ADMIN": 21}


def why_unavailable() -> str | None:
    """Why real pods cannot be had here without asking for a password, or None if they can."""
    if reason := why_machine_cannot():
        return reason
    if not is_root() and not _has_passwordless_sudo():
        return "the embedded cluster needs root, or sudo without a password"
    return None


def why_machine_cannot() -> str | None:
    """Why not even root could run the node here."""
    if sys.platform != "linux":
        return "the embedded cluster needs Linux"
    if missing := missing_capabilities(Path("/proc/self/status").read_text(), as_root=is_root()):
        return f"the embedded cluster needs {' and '.join(missing)}; a container must be privileged"
    from aos_operator.host import cgroups

    if not any(hierarchy.is_writable() for hierarchy in cgroups.of_this_process()):
        return "the embedded cluster needs a writable /sys/fs/cgroup; a container must be privileged"
    return None


def missing_capabilities(status: str, *, as_root: bool) -> list[str]:
    """Reads /proc/self/status. Through sudo, a user can gain only what the bounding set allows."""
    fields = dict(line.split(":", 1) for line in status.splitlines() if ":" in line)
    held = int(fields["CapEff" if as_root else "CapBnd"], 16)
    return [name for name, bit in _CAPABILITY_BITS.items() if not held >> bit & 1]


def is_root() -> bool:
    return os.geteuid() == 0


def sudo_caller() -> tuple[int, int] | None:
    """The user and group that called sudo, if anyone did."""
    user, group = os.environ.get("SUDO_UID", ""), os.environ.get("SUDO_GID", "")
    return (int(user), int(group)) if user.isdigit() and group.isdigit() else None


def _has_passwordless_sudo() -> bool:
    if not shutil.which("sudo"):
        return False
    try:
        return subprocess.run(["sudo", "-n", "true"], capture_output=True, timeout=20).returncode == 0
    except subprocess.TimeoutExpired:
        return False
