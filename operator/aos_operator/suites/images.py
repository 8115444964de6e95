"""Which image a container has."""

from aos_operator.api.suite import BuiltImages, SuiteSource
from aos_operator.suites.task import DEFAULT_IMAGE, Environment


def built_image_name(repository: str, digest: str) -> str:
    """Named by the content of its Dockerfile's folder, so a run finds it without being told of it."""
    return f"{repository}:{digest.removeprefix('sha256:')[:32]}"


def resolve_image(environment: Environment, source: SuiteSource) -> str | None:
    built = source.built or BuiltImages()
    if environment.build and (built.all or not environment.image):
        return built_image_name(built.repository, environment.build)
    default = source.defaults and source.defaults.image
    return environment.image or default or (DEFAULT_IMAGE if source.tasks else None)
