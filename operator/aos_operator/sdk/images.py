"""Builds container images: those of a suite's tasks, and the bundles that carry real agents."""

import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from aos_operator.agents import presets
from aos_operator.api.preset import Contents
from aos_operator.api.problems import InvalidInputError
from aos_operator.api.suite import BUILT_REPOSITORY, Selection
from aos_operator.errors import SetupError
from aos_operator.host.home import user_cache
from aos_operator.images.bundles import build as bundles
from aos_operator.images.tasks.jobs import Outcome, Request, State, jobs_for
from aos_operator.kube.errors import ClusterError
from aos_operator.planning.resolution import apply_selection, unmatched_glob_problems
from aos_operator.sdk import embedded
from aos_operator.sdk.arguments import as_base
from aos_operator.sdk.client import Client
from aos_operator.sdk.image_records import update_records
from aos_operator.sdk.suites import SuiteSource, read_suite
from aos_operator.sdk.validation import validate
from aos_operator.suites.suite import Suite
from aos_operator.suites.task import Task


class ImageBuild(Struct, frozen=True, rename="camel"):
    image: str
    tasks: tuple[str, ...]  # all the tasks that use the image
    grader_of: tuple[str, ...]  # those of the tasks that use it only for their grader
    folder: str
    state: State
    seconds: float
    message: str
    log: str | None
    services: dict[str, str] = {}  # for each task that uses it for a service, the service's name


class SuiteBuild(NamedTuple):
    images: list[ImageBuild]
    skipped: dict[str, str]  # the reason, by task

    @property
    def has_failures(self) -> bool:
        return any(image.state is State.FAILED for image in self.images)

    def count_by_state(self) -> dict[State, int]:
        return {state: sum(image.state is state for image in self.images) for state in State}


def build_suite(
    folder: SuiteSource,
    *,
    base: str | None,
    push: str | None,
    everything: bool,
    tasks: Sequence[str],
    builder: str | None,
    timeout: float,
    lend_passwords: bool = False,
    unconfined: bool = False,
) -> SuiteBuild:
    """Build the tasks' Dockerfiles into the embedded cluster, or push them to the repository `push`.

    `base` replaces each FROM. `everything` includes the tasks that also name an image. `tasks` holds globs.
    """
    base = as_base(base)
    suite, contents, _ = read_suite(folder)
    ids = {task.id for task in suite.tasks} | {refusal.id for refusal in suite.unsupported_tasks}
    if problems := list(unmatched_glob_problems("--task", tasks, ids, "task")):
        raise InvalidInputError(problems)
    suite = apply_selection(suite, Selection.model_construct(tasks=list(tasks)))
    jobs = jobs_for(suite.tasks, contents.build_folders, push or BUILT_REPOSITORY, everything=everything)
    request = Request(jobs, base, bool(push), builder, timeout, lend_passwords, unconfined)
    outcomes = embedded.build_task_images(request) if jobs else []
    if push:
        # There may be no cluster yet. `aosctl run` then finds the images in the registry.
        with suppress(ClusterError, SetupError):
            update_records(
                Client().cluster, (it.job.image for it in outcomes if it.state is not State.FAILED)
            )
    by_id = {task.id: task for task in suite.tasks}
    return SuiteBuild([_image_build(it, by_id) for it in outcomes], _skipped(suite, everything))


def build_agent(what: str | Sequence[str], version: str | None = None, file: Path | None = None) -> str:
    """Bundle an agent and return its image's name. It goes into the embedded cluster, or else to `file`.

    `what` is a kind, a run file whose agent has a preset, or packages such as npm:NAME@VERSION.
    """
    # Check for the cluster first, because the build takes minutes.
    if file is None and not embedded.home().kubeconfig.exists():
        raise SetupError("The cluster is not up. Run `aosctl cluster up` first, or give --file FILE.")
    bundle = _bundle([what] if isinstance(what, str) else list(what), version)
    if file is None:
        embedded.load_images([bundle.archive])
        return bundle.image
    try:
        shutil.copyfile(bundle.archive, file)
    except OSError as error:
        raise SetupError(f"Cannot write {file}: {error.strerror or error}.") from None
    return bundle.image


def _bundle(what: list[str], version: str | None) -> bundles.Bundle:
    cache, report = user_cache(), embedded.print_progress
    is_file = Path(what[0]).suffix in (".yaml", ".yml", ".json")
    if len(what) == 1 and not is_file and ":" not in what[0]:
        return bundles.build(what[0], version, cache, report)
    if version is not None:
        raise SetupError("--version goes only with a kind. A package has its own, as in npm:NAME@1.2.3.")
    if len(what) > 1 or not is_file:
        return bundles.build_packages(Contents.model_construct(packages=what), cache, report)
    runs = validate(Path(what[0]))
    agents = [it.agent for _, it in runs.plans] + [presets.resolve(it.agent) for _, it in runs.unplanned]
    if len(agents) != 1 or not (agents[0].preset and agents[0].preset.packages):
        raise SetupError(f"{what[0]} must hold one run, whose agent has a preset with packages.")
    return bundles.build_packages(agents[0].preset, cache, report, agents[0].kind)


def _image_build(outcome: Outcome, tasks: dict[str, Task]) -> ImageBuild:
    job = outcome.job
    others = [tasks[it] for it in job.tasks if tasks[it].environment.build != job.digest]
    services = {
        task.id: it.name for task in others for it in task.services if it.environment.build == job.digest
    }
    grader_of = tuple(task.id for task in others if task.id not in services)
    return ImageBuild(
        job.image,
        job.tasks,
        grader_of,
        job.folder,
        outcome.state,
        outcome.seconds,
        outcome.message,
        outcome.log,
        services,
    )


def _skipped(suite: Suite, everything: bool) -> dict[str, str]:
    reasons = {refusal.id: "refused; `aosctl suite check` says why" for refusal in suite.unsupported_tasks}
    for task in suite.tasks:
        if task.recording:
            reasons[task.id] = "a recorded conversation needs no image"
        elif not everything and any(it.build and it.image for it in task.environments):
            reasons[task.id] = "an image is named, which a run uses; --all builds the Dockerfile"
        elif not any(it.build for it in task.environments):
            reasons[task.id] = "no Dockerfile"
    return reasons
