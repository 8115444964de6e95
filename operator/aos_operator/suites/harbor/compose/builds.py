"""Reads a service's `build`, and decides which image each service runs."""

from typing import NamedTuple

from aos_operator.suites.dockerfile import parse
from aos_operator.suites.files import DOCKERFILE, add_build_context, read_dockerfile_text
from aos_operator.suites.harbor.compose.project import MAIN_IMAGE, Project
from aos_operator.suites.paths import display_path
from aos_operator.suites.suite import BuildFolder
from aos_operator.suites.task import MAIN_SERVICE
from aos_operator.suites.variables import expand_value


class ImageSource(NamedTuple):
    """The fields of an Environment that say where its image comes from."""

    image: str | None
    build: str | None


def build_folder(project: Project, name: str) -> BuildFolder | None:
    """Return None for a service without a `build`, or whose `build` is what Harbor gives main anyway."""
    if (build := project.services[name].build) is None:
        return None
    field, root = f"services.{name}.build", project.reader.root
    context = project.path(build.context, f"{field}.context")
    if not context.is_relative_to(project.folder) and (context / ".git").exists():
        problem = "holds .git, which may have credentials; use a copy of the task without it"
        raise project.error(f"{field}.context", problem)
    path = project.path(build.dockerfile or DOCKERFILE, f"{field}.dockerfile", context)
    args = {
        key: expand_value(project.variables[key], {}) if value is None else value
        for key, value in build.args.items()
        if value is not None or key in project.variables
    }
    if path == context / DOCKERFILE and not (args or build.target or build.dockerfile_inline):
        if name == MAIN_SERVICE and context == project.path(".", field):
            return None
        read_dockerfile_text(path, root)
        return BuildFolder(context)
    if key := next((key for key, value in args.items() if "\n" in value or value == MAIN_IMAGE), None):
        raise project.error(
            f"{field}.args.{key}", "has a line break or main's image; write it in the Dockerfile"
        )
    dockerfile = parse(build.dockerfile_inline or read_dockerfile_text(path, root)).with_arguments(args)
    if dockerfile.problems:
        raise project.error(field, f"cannot use {display_path(path, root)}: {dockerfile.problems[0]}")
    if not (staged := dockerfile.up_to_stage(build.target) if build.target else dockerfile):
        raise project.error(f"{field}.target", f"is no stage of {display_path(path, root)}; name one that is")
    return BuildFolder(context, str(staged))


def image_sources(project: Project, main: ImageSource) -> dict[str, ImageSource]:
    """Beside a `build`, `image` only names the result, which other services may then run."""
    reader, sources = project.reader, {MAIN_SERVICE: main}
    for name in project.services:
        if name != MAIN_SERVICE and (folder := build_folder(project, name)):
            sources[name] = ImageSource(None, add_build_context(folder, reader.root, reader.contents))
    by_image = {project.services[name].image.removesuffix(":latest"): it for name, it in sources.items()}
    if not main.build:
        by_image = {image: it for image, it in by_image.items() if it is not main}
    by_image[MAIN_IMAGE] = main
    for name, service in project.services.items():
        if name not in sources and not service.image:
            raise project.error(f"services.{name}", "has neither image nor build; give it one")
        own = ImageSource(service.image, None)
        sources.setdefault(name, by_image.get(service.image.removesuffix(":latest"), own))
    return sources
