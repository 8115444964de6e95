"""Finds what on this host can build the images."""

import shutil

from aos_operator.errors import ClusterError
from aos_operator.host import privileges
from aos_operator.host.commands import output_of, users_path
from aos_operator.images import layout

ENGINES = ("docker", "podman")
_ANSWER_SECONDS = 20


def choose(wanted: str | None, architecture: str) -> str | None:
    """The path of an engine's client, or None for buildah over mmdebstrap."""
    for name in (it for it in ENGINES if wanted in (None, it)):
        if (program := shutil.which(name)) and _answers(program):
            return program
    if wanted in ENGINES:
        raise ClusterError(f"{wanted} is not installed, or its engine does not answer. See: {wanted} info")
    if privileges.why_machine_cannot():
        raise ClusterError(
            "Nothing here can build the images: no Docker or Podman engine answers, and buildah needs Linux"
            " and, in a container, privileges.\nInstall or start Docker or Podman, then try again."
        )
    if architecture != layout.architecture():
        raise ClusterError(
            f"The nodes are {architecture}, and buildah builds only for the host's {layout.architecture()}.\n"
            f"Start Docker or Podman, which can emulate another, or run this on an {architecture} host."
        )
    return None


def _answers(program: str) -> bool:
    try:
        output_of([program, "info"], limit=_ANSWER_SECONDS, env=users_path())
    except ClusterError:
        return False
    return True
