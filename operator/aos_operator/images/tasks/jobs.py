"""The request and the results of `aosctl suite build`. Both pass through sudo as JSON."""

from collections.abc import Mapping, Sequence
from enum import StrEnum

from msgspec import Struct

from aos_operator.suites.suite import BuildFolder
from aos_operator.suites.task import Task, built_image_name

DEFAULT_TIME_LIMIT = 1800.0


class Job(Struct, frozen=True):
    """One image to build, and the tasks that use it."""

    image: str
    digest: str  # of the folder
    folder: str
    tasks: tuple[str, ...]
    dockerfile: str = ""  # the text to build, if that is not the folder's own Dockerfile


class Request(Struct, frozen=True):
    jobs: tuple[Job, ...]
    base: str | None  # an image's name, or an archive's absolute path
    push: bool
    builder: str | None
    time_limit: float  # for each build, pull or push
    lends_passwords: bool = False  # those of the host's mirrors and proxies
    is_unconfined: bool = False  # whether Docker may build


class State(StrEnum):
    BUILT = "built"
    CACHED = "cached"
    FAILED = "failed"


class Outcome(Struct, frozen=True):
    job: Job
    state: State
    seconds: float
    message: str = ""
    log: str | None = None


def jobs_for(
    tasks: Sequence[Task], folders: Mapping[str, BuildFolder], repository: str, *, everything: bool
) -> tuple[Job, ...]:
    """Return one job for each distinct build context, however many tasks have a copy of it.

    An environment that names a prebuilt image is skipped, unless `everything` is set.
    """
    users: dict[str, dict[str, None]] = {}
    for task in tasks:
        for environment in task.environments:
            if environment.build and (everything or not environment.image):
                users.setdefault(environment.build, {})[task.id] = None
    return tuple(
        Job(
            built_image_name(repository, digest),
            digest,
            str(folders[digest].path.absolute()),
            tuple(ids),
            folders[digest].dockerfile,
        )
        for digest, ids in users.items()
    )
