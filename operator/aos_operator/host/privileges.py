"""Checks whether this machine and user can run the embedded cluster, and runs steps through sudo."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from aos_operator.errors import SetupError
from aos_operator.host import cgroups
from aos_operator.host.home import Home

# The variables that downloads and the cluster's settings depend on. sudo drops all others.
_PRESERVED_PREFIXES = ("AOS_", "PIP_", "SSL_CERT_", "CONTAINERS_REGISTRIES_", "REGISTRY_AUTH_")
_PRESERVED_NAMES = ("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "REQUESTS_CA_BUNDLE")

_CAPABILITY_BITS = {"CAP_NET_ADMIN": 12, "CAP_SYS_ADMIN": 21}


def run_module_as_root(home: Home, module: str, *arguments: str) -> None:
    """Run `python -m module` through sudo, which may ask for a password."""
    if not shutil.which("sudo"):
        raise SetupError("This step needs root, and there is no sudo here. Run it as root.")
    environment = {**os.environ, "AOS_HOME": str(home.root)}
    # Pass only names, because a value on the command line could show a proxy's password to other users.
    preserved = [
        name
        for name in environment
        if name.startswith(_PRESERVED_PREFIXES) or name.upper() in _PRESERVED_NAMES
    ]
    # -B, or root would leave bytecode in the user's checkout.
    python = [sys.executable, "-B", "-P", "-m", module]
    command = ["sudo", f"--preserve-env={','.join(preserved)}", *python, *arguments]
    if subprocess.run(command, env=environment).returncode != 0:
        raise SetupError("The step that runs through sudo failed, for the reason above.")


def why_unavailable() -> str | None:
    """Return why the embedded cluster cannot run here without a password prompt, or None if it can."""
    if reason := why_host_unsupported():
        return reason
    if not is_root() and not _has_passwordless_sudo():
        return "the embedded cluster needs root, or sudo without a password"
    return None


def why_host_unsupported() -> str | None:
    """Return why not even root could run the embedded cluster here, or None."""
    if sys.platform != "linux":
        return "the embedded cluster needs Linux"
    if missing := missing_capabilities(Path("/proc/self/status").read_text(), as_root=is_root()):
        return f"the embedded cluster needs {' and '.join(missing)}; a container must be privileged"
    if not any(hierarchy.is_writable() for hierarchy in cgroups.own_hierarchies()):
        return "the embedded cluster needs a writable /sys/fs/cgroup; a container must be privileged"
    return None


def missing_capabilities(status: str, *, as_root: bool) -> list[str]:
    """`status` is the text of /proc/self/status. Through sudo, a user gains only the bounding set."""
    fields = dict(line.split(":", 1) for line in status.splitlines() if ":" in line)
    capabilities = int(fields["CapEff" if as_root else "CapBnd"], 16)
    return [name for name, bit in _CAPABILITY_BITS.items() if not capabilities >> bit & 1]


def is_root() -> bool:
    return os.geteuid() == 0


def sudo_caller() -> tuple[int, int] | None:
    """Return the UID and GID of the user who called sudo, or None."""
    user, group = os.environ.get("SUDO_UID", ""), os.environ.get("SUDO_GID", "")
    return (int(user), int(group)) if user.isdigit() and group.isdigit() else None


def _has_passwordless_sudo() -> bool:
    if not shutil.which("sudo"):
        return False
    try:
        return subprocess.run(["sudo", "-n", "true"], capture_output=True, timeout=20).returncode == 0
    except subprocess.TimeoutExpired:
        return False
