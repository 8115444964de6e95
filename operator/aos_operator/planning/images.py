"""Applies images' configurations to tasks, and so decides which user runs a command that names none."""

from collections.abc import Mapping

from msgspec.structs import replace

from aos_operator.api.image_names import qualified
from aos_operator.suites.task import (
    DEFAULT_IMAGE,
    DESKTOP_IMAGE,
    ROOT_USERS,
    Environment,
    ImageConfig,
    Service,
    Step,
    Task,
)

# By the name that a resolved task gives its image. None if the configuration could not be read.
ImageConfigs = Mapping[str, ImageConfig | None]
# For each of OWN_IMAGES, the image that the chart puts in its place.
ChartImages = Mapping[str, str]

# Our own images for tasks, each with the value under the chart's `sandbox` that replaces it.
OWN_IMAGES = {DEFAULT_IMAGE: "defaultImage", DESKTOP_IMAGE: "desktopImage"}
OWN_IMAGE_CONFIG = ImageConfig()


def pulled_name(image: str, chart_images: ChartImages) -> str | None:
    """Return the qualified name of the image that a pod gets.

    None stands for one of our own images, which have OWN_IMAGE_CONFIG.
    """
    name = qualified(chart_images.get(image, image))
    return None if name in map(qualified, OWN_IMAGES) else name


def with_image_configs(task: Task, configs: ImageConfigs) -> Task:
    """`task` must be resolved, so that it names the images that it runs in."""

    def configured(environment: Environment) -> Environment:
        config = configs.get(environment.image or "")
        return replace(environment, image_config=config, uses_image_user=_uses_image_user(task))

    return replace(
        task,
        environment=configured(task.environment),
        grader_environment=task.grader_environment and configured(task.grader_environment),
        services=tuple(
            _configured_service(it, configs.get(it.environment.image or "")) for it in task.services
        ),
    )


def _configured_service(service: Service, config: ImageConfig | None) -> Service:
    check = service.environment.health_check
    if check and not check.command:  # it only sets the times of the image's check
        check = (
            replace(check, command=config.health_check.command) if config and config.health_check else None
        )
    environment = replace(service.environment, image_config=config, uses_image_user=True, health_check=check)
    return replace(service, environment=environment)


def grader_user(task: Task, step: Step) -> str | None:
    """None means root."""
    separate = task.grader_environment if task.is_graded_separately else None
    return step.grader.user or (separate or task.environment).default_user


def _uses_image_user(task: Task) -> bool:
    """Whether the task is in Harbor's or AOS-Bench's format.

    A task does not record its format, and a new field would change its suite's digest. So this goes by what
    only the other readers produce.
    """
    step = task.steps[0]
    is_ale = step.setup_prints_instruction
    is_inline = step.grader.exit_code_counts or (step.grader.checks is not None and not task.keeps_processes)
    return not is_ale and not is_inline


def is_root(user: str | None) -> bool:
    return user is None or user.partition(":")[0] in ROOT_USERS
