"""Which images to build, under which names."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from aos_operator.errors import ClusterError
from aos_operator.host import sources
from aos_operator.images import debian
from aos_operator.images import operator as operator_image
from aos_operator.images.names import OPERATOR_IMAGE, SANDBOX_IMAGE

Values = Mapping[str, Any]

OPERATOR, SANDBOX = "operator", "sandbox"
# A node that has lost such an image asks no public registry, where the name would be a stranger's.
LOADED_PREFIX = "localhost/aos-operator"
DIGEST_LENGTH = 12
_BUILT = re.compile(
    rf"(?P<prefix>.+)/(?:{OPERATOR}|{SANDBOX}):src-(?P<digest>[0-9a-f]{{{DIGEST_LENGTH}}})-[a-z0-9]+"
)


@dataclass(frozen=True)
class ImagePlan:
    roles: tuple[str, ...]  # of the images to build
    registry: str | None  # None to load them into the nodes
    lacks_sandbox: bool = False

    def name(self, role: str, digest: str, architecture: str) -> str:
        return f"{self.registry or LOADED_PREFIX}/{role}:src-{digest[:DIGEST_LENGTH]}-{architecture}"


def plan_images(given: Values, earlier: Values, registry: str | None, *, can_load: bool) -> ImagePlan:
    """An image given now wins, then --registry, then an image given earlier."""
    now, before = images_in(given), images_in(earlier)
    built = {role: _BUILT.fullmatch(name) for role, name in before.items()}
    roles = tuple(
        role for role in (OPERATOR, SANDBOX) if role not in now and (registry or built.get(role, True))
    )
    prefixes = (it["prefix"] for it in built.values() if it and it["prefix"] != LOADED_PREFIX)
    registry = registry or next(prefixes, None)
    if registry or can_load:
        return ImagePlan(roles, registry)
    if OPERATOR in roles:
        raise ClusterError(
            "No image of aos-operator is published, and this cluster is not kind, minikube or the embedded"
            " one, so it needs a registry.\nAdd --registry HOST/PATH, naming one that you can push to and the"
            " nodes can pull from.\nOr give images of your own: --set image.repository=NAME"
            " --set image.tag=TAG --set sandbox.defaultImage=NAME:TAG"
        )
    return ImagePlan((), None, lacks_sandbox=SANDBOX in roles)


def images_in(values: Values) -> dict[str, str]:
    """By role. The chart's own defaults, as in a copy of values.yaml, name no image that a node can pull."""
    image, (repository, _, tag) = _section(values, "image"), OPERATOR_IMAGE.partition(":")
    named = {
        OPERATOR: f"{image.get('repository', repository)}:{image.get('tag', tag)}",
        SANDBOX: str(_section(values, "sandbox").get("defaultImage", SANDBOX_IMAGE)),
    }
    return {role: name for role, name in named.items() if name not in (OPERATOR_IMAGE, SANDBOX_IMAGE)}


def values_for(images: Mapping[str, str]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    if OPERATOR in images:
        repository, _, tag = images[OPERATOR].rpartition(":")
        values["image"] = {"repository": repository, "tag": tag}
    if SANDBOX in images:
        values["sandbox"] = {"defaultImage": images[SANDBOX]}
    return values


def source_digest(image: str) -> str | None:
    """None unless `aosctl install` built it."""
    return found["digest"] if (found := _BUILT.fullmatch(image)) else None


def _section(values: Values, name: str) -> Values:
    """One of the wrong type is left for the chart's schema to refuse."""
    section = values.get(name)
    return section if isinstance(section, Mapping) else {}


def build_context(role: str) -> dict[str, sources.File]:
    if role == OPERATOR:
        return operator_image.build_context()
    return {"Dockerfile": sources.File(debian.sandbox_dockerfile().encode())}


def context_digest(role: str) -> str:
    return sources.digest(build_context(role))
