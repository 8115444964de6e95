"""Interprets the names of container images."""

import re
from typing import NamedTuple

DEFAULT_REGISTRY = "docker.io"
LOOPBACK_HOSTS = ("localhost", "127.0.0.1")
MOUNTABLE_LABEL = "aos-operator.dev/mountable"  # of a bundle that has the agent at its root too
_MAX_NAME_CHARS = 600

_PATH_PART = "[a-z0-9]+(?:(?:[.]|__?|-+)[a-z0-9]+)*"
_QUALIFIED_NAME = re.compile(
    rf"(?P<registry>[A-Za-z0-9][-A-Za-z0-9.]*(?::[0-9]{{1,5}})?)/(?P<repository>{_PATH_PART}(?:/{_PATH_PART})*)"
    r"(?::(?P<tag>\w[\w.-]{0,127}))?(?:@(?P<digest>sha256:[0-9a-f]{64}))?",
    re.ASCII,
)


def qualified(name: str) -> str:
    """Add the registry, path and tag that Docker and Kubernetes assume. buildah assumes none."""
    registry, slash, path = name.partition("/")
    if not slash or not (set(registry) & set(".:") or registry == "localhost"):
        registry, path = DEFAULT_REGISTRY, name
    if registry == DEFAULT_REGISTRY and "/" not in path:
        path = f"library/{path}"
    return f"{registry}/{path}" if ":" in path else f"{registry}/{path}:latest"


def is_on_loopback(name: str) -> bool:
    return qualified(name).partition("/")[0].partition(":")[0] in LOOPBACK_HOSTS


def is_local_only(name: str) -> bool:
    """Whether the name is under aos-operator/. Never pull such an image: it would be a stranger's."""
    return qualified(name).startswith(f"{DEFAULT_REGISTRY}/aos-operator/")


class ImageName(NamedTuple):
    registry: str  # HOST or HOST:PORT
    repository: str
    reference: str  # the digest if the name has one, or else the tag


def parse_image_name(name: str) -> ImageName | None:
    """Return None if no container runtime would accept the name."""
    if len(name) > _MAX_NAME_CHARS or not (match := _QUALIFIED_NAME.fullmatch(qualified(name))):
        return None
    return ImageName(match["registry"], match["repository"], match["digest"] or match["tag"])


def is_in_a_registry(name: str) -> bool:
    """Whether a registry may have the image. Podman and buildah name their own images localhost/NAME."""
    return not is_local_only(name) and not name.startswith("localhost/")
