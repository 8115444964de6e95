"""Runs one of this package's modules as root, through sudo."""

import os
import shutil
import subprocess
import sys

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
