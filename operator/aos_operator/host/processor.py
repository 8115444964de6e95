"""Names this machine's processor as container images do."""

import os

_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}


def architecture() -> str:
    machine = os.uname().machine
    return _ARCHITECTURES.get(machine, machine)
