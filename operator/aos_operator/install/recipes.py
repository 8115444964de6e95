"""What each image is built from. Its tag is a digest of that."""

from aos_operator.host import sources
from aos_operator.images import debian
from aos_operator.images import operator as operator_image
from aos_operator.install.choices import OPERATOR


def context(role: str) -> dict[str, sources.File]:
    if role == OPERATOR:
        return operator_image.build_context()
    return {"Dockerfile": sources.File(debian.sandbox_dockerfile().encode())}


def digest(role: str) -> str:
    return sources.digest(context(role))
