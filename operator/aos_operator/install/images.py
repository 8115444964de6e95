"""Decides which images `aosctl install` builds, and what they are named."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from aos_operator.errors import SetupError
from aos_operator.host import sources
from aos_operator.images import debian
from aos_operator.images import operator as operator_image
from aos_operator.images.names import OPERATOR_IMAGE, SANDBOX_IMAGE
from aos_operator.planning.images import OWN_IMAGES
from aos_operator.suites.task import DESKTOP_IMAGE

Values = Mapping[str, Any]

# The roles that an image can have.
OPERATOR, SANDBOX, DESKTOP = "operator", "sandbox", "desktop"
# The name under which tasks ask for the image of each role.
_TASK_IMAGES = {SANDBOX: SANDBOX_IMAGE, DESKTOP: DESKTOP_IMAGE}
# Images that are loaded into nodes are named under localhost. If a node loses one, it then cannot pull
# someone else's image of the same name from a public registry.
LOADED_PREFIX = "localhost/aos-operator"
DIGEST_LENGTH = 12
_BUILT_IMAGE_NAME = re.compile(
    rf"(?P<prefix>.+)/(?:{OPERATOR}|{SANDBOX}|{DESKTOP}):src-(?P<digest>[0-9a-f]{{{DIGEST_LENGTH}}})-[a-z0-9]+"
)


@dataclass(frozen=True)
class ImagePlan:
    roles: tuple[str, ...]  # the images to build
    registry: str | None  # None to load them into the nodes
    lacks_sandbox: bool = False  # the cluster will have no default sandbox image

    def name(self, role: str, digest: str, architecture: str) -> str:
        return f"{self.registry or LOADED_PREFIX}/{role}:src-{digest[:DIGEST_LENGTH]}-{architecture}"


def plan_images(
    given: Values, earlier: Values, registry: str | None, *, can_load: bool, desktop: bool = False
) -> ImagePlan:
    """Decides which images to build, from the values given now and those of the earlier installation.

    An image named in `given` is never built. One named in `earlier` is kept, unless `registry` is set or an
    earlier installation built it. The desktop image is built once it has been asked for.
    """
    given_images, earlier_images = images_in(given), images_in(earlier)
    built = {role: _BUILT_IMAGE_NAME.fullmatch(name) for role, name in earlier_images.items()}
    roles = tuple(
        role
        for role in (OPERATOR, SANDBOX)
        if role not in given_images and (registry or built.get(role, True))
    )
    if DESKTOP not in given_images and (desktop or built.get(DESKTOP)):
        roles += (DESKTOP,)
    prefixes = (it["prefix"] for it in built.values() if it and it["prefix"] != LOADED_PREFIX)
    registry = registry or next(prefixes, None)
    if registry or can_load:
        return ImagePlan(roles, registry)
    if OPERATOR in roles or DESKTOP in roles:
        raise SetupError(
            "No image of aos-operator is published, and this cluster is not kind, minikube or the embedded"
            " one, so it needs a registry.\nAdd --registry HOST/PATH, naming one that you can push to and the"
            " nodes can pull from.\nOr use your own images: --set image.repository=NAME"
            " --set image.tag=TAG --set sandbox.defaultImage=NAME:TAG"
        )
    return ImagePlan((), None, lacks_sandbox=SANDBOX in roles)


def images_in(values: Values) -> dict[str, str]:
    """Returns the images that the values name, by role.

    The chart's defaults are ignored, even if copied into a values file, because no node can pull them.
    """
    image, (repository, _, tag) = _section(values, "image"), OPERATOR_IMAGE.partition(":")
    named = {
        OPERATOR: f"{image.get('repository', repository)}:{image.get('tag', tag)}",
        **{
            role: str(_section(values, "sandbox").get(OWN_IMAGES[it], it))
            for role, it in _TASK_IMAGES.items()
        },
    }
    return {role: name for role, name in named.items() if name not in (OPERATOR_IMAGE, *OWN_IMAGES)}


def values_for(images: Mapping[str, str]) -> dict[str, Any]:
    """Returns the chart values that select these images, which are given by role."""
    values: dict[str, Any] = {}
    if OPERATOR in images:
        repository, _, tag = images[OPERATOR].rpartition(":")
        values["image"] = {"repository": repository, "tag": tag}
    if sandbox := {OWN_IMAGES[it]: images[role] for role, it in _TASK_IMAGES.items() if role in images}:
        values["sandbox"] = sandbox
    return values


def source_digest(image: str) -> str | None:
    """Returns the digest in an image's tag, or None if `aosctl install` did not build the image."""
    return found["digest"] if (found := _BUILT_IMAGE_NAME.fullmatch(image)) else None


def _section(values: Values, name: str) -> Values:
    """Returns one section of the values. A section of the wrong type is left for the schema to reject."""
    section = values.get(name)
    return section if isinstance(section, Mapping) else {}


def build_context(role: str) -> dict[str, sources.File]:
    if role == OPERATOR:
        return operator_image.build_context()
    dockerfile = debian.desktop_dockerfile() if role == DESKTOP else debian.sandbox_dockerfile()
    return {"Dockerfile": sources.File(dockerfile.encode())}


def context_digest(role: str) -> str:
    return sources.digest(build_context(role))
