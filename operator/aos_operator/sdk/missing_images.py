"""Finds the images that a run needs and the embedded cluster lacks, and builds them before the run starts."""

import json
import shlex
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from aos_operator.agents import presets
from aos_operator.api.agent import Agent
from aos_operator.api.image_names import qualified
from aos_operator.api.problems import InvalidInputError, Problem
from aos_operator.api.run import RunSpec
from aos_operator.api.suite import BUILT_REPOSITORY, BuiltImages
from aos_operator.client.cluster import Cluster
from aos_operator.client.operator_pod import chart_images
from aos_operator.embedded.lifecycle import is_desktop_image_current
from aos_operator.errors import SetupError
from aos_operator.host.commands import Report
from aos_operator.host.home import user_cache
from aos_operator.images.bundles import build as bundles
from aos_operator.images.tasks.jobs import DEFAULT_TIME_LIMIT, Job, Outcome, Request, State, jobs_for
from aos_operator.kube.errors import ForbiddenError
from aos_operator.planning.plan import RunPlan
from aos_operator.sdk import embedded
from aos_operator.sdk.image_records import embedded_node, images_on_node
from aos_operator.sdk.suites import SuiteFolder
from aos_operator.stream.text import one_line
from aos_operator.suites.task import DESKTOP_IMAGE

_MAX_FAILURES_SHOWN = 10


def build_missing(
    cluster: Cluster, specs: Sequence[RunSpec], folder: SuiteFolder | None, base: str | None
) -> None:
    """Build the runs' task images and agent bundles. Raises if any is still missing, or cannot be built here.

    With a `base`, an image that was built on another base counts as missing.
    """
    jobs = {job.image: job for spec in specs for job in _jobs(spec, folder)} if folder else {}
    node = embedded_node(cluster)
    if node is None:
        if folder and (jobs or base):
            raise InvalidInputError([_push_problem(folder, specs[0], base)])
        return
    agents = dict(filter(None, (_bundle_builder(it.agent) for it in specs)))
    if not jobs and not agents:
        return
    present = images_on_node(cluster, node, [qualified(it) for it in (*jobs, *agents)])
    if missing := tuple(job for image, job in jobs.items() if base or qualified(image) not in present):
        embedded.print_progress(f"Building the tasks' images: {len(missing):,}")
        request = Request(missing, base, push=False, builder=None, time_limit=DEFAULT_TIME_LIMIT)
        if failed := [it for it in embedded.build_task_images(request) if it.state is State.FAILED]:
            raise SetupError(describe_failures(failed))
    for image, build in agents.items():
        if qualified(image) not in present:
            embedded.load_images([build(user_cache(), embedded.print_progress).archive])


def supply_desktop(cluster: Cluster, images: Collection[str]) -> None:
    """Build the desktop image if it is among `images`, and missing or outdated. Raises on other clusters."""
    if DESKTOP_IMAGE not in images:
        return
    with suppress(ForbiddenError):  # A user may be allowed to create runs but not to see the operator.
        if chart_images(cluster)[DESKTOP_IMAGE] != DESKTOP_IMAGE:
            return
        if (node := embedded_node(cluster)) is None:
            message = (
                f"its tasks need {DESKTOP_IMAGE}, which this cluster lacks; run `aosctl install --desktop`,"
                " or set the chart's sandbox.desktopImage"
            )
            raise InvalidInputError([Problem("spec.suite", message)])
        is_current = is_desktop_image_current(node.home)
        if not (is_current and images_on_node(cluster, node, [qualified(DESKTOP_IMAGE)])):
            embedded.build_desktop_image()


def _bundle_builder(agent: Agent) -> tuple[str, Callable[[Path, Report], bundles.Bundle]] | None:
    """Return the agent's image and how to build it, unless the image is the user's own."""
    agent = presets.resolve(agent)
    if not agent.image:
        return None
    if name := bundles.parse_name(agent.image):
        return agent.image, partial(bundles.build, *name)
    if agent.preset and agent.preset.packages and agent.image == presets.bundle_name(agent.preset):
        return agent.image, partial(bundles.build_packages, agent.preset)
    return None


def built_tasks(cluster: Cluster, folder: SuiteFolder) -> set[str]:
    """Return the tasks whose images are all built, if `cluster` is the embedded one."""
    jobs = jobs_for(folder.suite.tasks, folder.contents.build_folders, BUILT_REPOSITORY, everything=False)
    if not jobs or not (node := embedded_node(cluster)):
        return set()
    present = images_on_node(cluster, node, [qualified(job.image) for job in jobs])
    waiting = {task for job in jobs if qualified(job.image) not in present for task in job.tasks}
    return {task for job in jobs for task in job.tasks} - waiting


def describe_failures(failed: Sequence[Outcome]) -> str:
    lines = ["No run was started, because these images could not be built:"]
    for outcome in failed[:_MAX_FAILURES_SHOWN]:
        lines.append(f"  {one_line(', '.join(outcome.job.tasks))}: {outcome.message}")
        lines += [f"    log: {outcome.log}"] if outcome.log else []
    if len(failed) > _MAX_FAILURES_SHOWN:
        lines.append(f"  and {len(failed) - _MAX_FAILURES_SHOWN:,} more, which `aosctl suite build` lists")
    tasks = dict.fromkeys(task for outcome in failed for task in outcome.job.tasks)
    return "\n".join(
        [
            *lines,
            "If a base image cannot be pulled, give --base. To leave the tasks out, add to spec.suite:",
            f"  select: {{exclude: {json.dumps(list(tasks))}}}",
        ]
    )


def _jobs(spec: RunSpec, folder: SuiteFolder) -> list[Job]:
    built = spec.suite.built or BuiltImages()
    if built.repository != BUILT_REPOSITORY:  # The nodes pull these.
        return []
    plan = RunPlan(spec, folder.suite)
    tasks = [plan.definitions[task] for task in plan.used_tasks if task in plan.definitions]
    jobs = jobs_for(tasks, folder.contents.build_folders, built.repository, everything=built.all)
    return [job for job in jobs if job.image in plan.images]  # machine.image replaces some


def _push_problem(folder: SuiteFolder, spec: RunSpec, base: str | None) -> Problem:
    options = [
        *(["--base", base] if base else []),
        *(["--all"] if spec.suite.built and spec.suite.built.all else []),
    ]
    command = shlex.join(["aosctl", "suite", "build", str(folder.path), *options, "--push", "REPOSITORY"])
    return Problem(
        "spec.suite.built.repository",
        f"a run builds images only for the embedded cluster; for this one, run `{command}`,"
        f" and set this field to REPOSITORY{', without --base on the run' if base else ''}",
    )
