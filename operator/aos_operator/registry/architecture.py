"""Names this machine's architecture as container images do."""

import os

_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}


def own_architecture() -> str:
    machine = os.uname().machine
    return _ARCHITECTURES.get(machine, machine)
