"""Applies a run's spec to its suite: selects tasks and workloads, and fills in defaults and overrides."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence

from msgspec.structs import replace

from aos_operator.agents.desktop import desktop_server
from aos_operator.api import units
from aos_operator.api.grading import GradingMode
from aos_operator.api.problems import Problem, did_you_mean
from aos_operator.api.run import RunSpec
from aos_operator.api.suite import BuiltImages, Defaults, Overrides, Selection, SuiteSource
from aos_operator.api.workload import ArrivalProcess, Arrivals, ScheduledTask, Workload
from aos_operator.stream.terms import Sharing
from aos_operator.suites.suite import Suite, SuiteWorkload, UnsupportedTask
from aos_operator.suites.task import (
    DEFAULT_IMAGE,
    DESKTOP_IMAGE,
    Artifact,
    Environment,
    Task,
    built_image_name,
)


def glob_matcher(globs: Sequence[str]) -> Callable[[str], bool]:
    """Return a predicate that tests text against the globs.

    Only * and ? are special, unlike in fnmatch, because ids are free text and may contain brackets.
    """
    literal = {glob for glob in globs if not {"*", "?"} & set(glob)}
    patterns = [re.compile(_glob_to_regex(glob), re.DOTALL) for glob in globs if glob not in literal]
    return lambda text: text in literal or any(pattern.fullmatch(text) for pattern in patterns)


def _glob_to_regex(glob: str) -> str:
    first, *parts = (re.escape(part).replace(r"\?", ".") for part in glob.split("*"))
    # Without atomic groups, a glob with many stars would take exponential time to fail.
    middle = "".join(f"(?>.*?{part})" for part in parts[:-1])
    return first + middle + (f".*{parts[-1]}" if parts else "")


def apply_selection(suite: Suite, select: Selection) -> Suite:
    """Return the selected part of the suite.

    A workload's remaining tasks keep their release times. A workload with no remaining task is dropped.
    """
    by_id, by_tag, excluded, by_name = map(
        glob_matcher, (select.tasks, select.tags, select.exclude, select.workloads)
    )
    workloads = [it for it in suite.workloads if not select.workloads or by_name(it.name) or by_name(it.tier)]
    scheduled = {release.task for workload in workloads for release in workload.releases}

    def is_selected(task: Task | UnsupportedTask) -> bool:
        return (
            (not select.tasks or by_id(task.id))
            and (not select.tags or any(map(by_tag, task.tags)))
            and (not select.workloads or task.id in scheduled)
            and not excluded(task.id)
        )

    tasks, unsupported = (
        tuple(filter(is_selected, suite.tasks)),
        tuple(filter(is_selected, suite.unsupported_tasks)),
    )
    ids = {task.id for task in tasks} | {task.id for task in unsupported}
    narrowed = (replace(it, releases=tuple(r for r in it.releases if r.task in ids)) for it in workloads)
    return Suite(
        suite.format, tasks, unsupported, tuple(it for it in narrowed if it.releases or it.unsupported_reason)
    )


def selection_problems(suite: Suite, select: Selection) -> Iterator[Problem]:
    """Report globs that match nothing. They are probably typos, and would silently change what is
    measured."""
    everything: list[Task | UnsupportedTask] = [*suite.tasks, *suite.unsupported_tasks]
    ids, tags = {it.id for it in everything}, {tag for it in everything for tag in it.tags}
    names = {name for workload in suite.workloads for name in (workload.name, workload.tier)}
    for field, globs, known, what in (
        ("tasks", select.tasks, ids, "task"),
        ("exclude", select.exclude, ids, "task"),
        ("tags", select.tags, tags, "tag"),
        ("workloads", select.workloads, names, "workload or tier"),
    ):
        yield from unmatched_glob_problems(f"spec.suite.select.{field}", globs, known, what)


def unmatched_glob_problems(
    field: str, globs: Iterable[str], known: set[str], what: str
) -> Iterator[Problem]:
    """Report only the first glob that matches nothing, because finding a suggestion is slow."""
    for glob in globs:
        if glob not in known and not any(map(glob_matcher([glob]), known)):
            yield Problem(
                field, f"{glob!r} matches no {what}{did_you_mean(glob, sorted(known))}", "UnknownTask"
            )
            return


def resolve_task(task: Task, spec: RunSpec) -> Task:
    mode, run_artifacts = spec.grading.mode, tuple(map(Artifact, spec.grading.artifacts))
    environment = _resolve_environment(task.environment, spec.suite)
    if task.needs_desktop and environment.image == DEFAULT_IMAGE and not task.environment.image:
        environment = replace(environment, image=DESKTOP_IMAGE)
    shared_image = None if spec.machine.sharing is Sharing.POD else spec.machine.image
    return replace(
        task,
        environment=replace(environment, image=shared_image or environment.image),
        grader_environment=task.grader_environment
        and _resolve_environment(task.grader_environment, spec.suite),
        # A run's sizes and `machine.image` are for agents and graders, and would not suit a service.
        services=tuple(
            replace(it, environment=replace(it.environment, image=resolve_image(it.environment, spec.suite)))
            for it in task.services
        ),
        is_graded_separately=bool(spec.grading.outputs_from)
        or (mode is GradingMode.SEPARATE if mode else task.is_graded_separately),
        steps=tuple(replace(step, artifacts=step.artifacts + run_artifacts) for step in task.steps),
        mcp_servers=(*task.mcp_servers, desktop_server(spec)) if task.desktop else task.mcp_servers,
    )


def _resolve_environment(environment: Environment, source: SuiteSource) -> Environment:
    size, overrides = (source.defaults or Defaults()).resources, source.overrides or Overrides()
    cpu = overrides.cpu or (None if environment.millicores else size.cpu)
    memory = overrides.memory or (None if environment.memory_bytes else size.memory)
    return replace(
        environment,
        image=resolve_image(environment, source),
        millicores=units.parse_millicores(cpu) if cpu else environment.millicores,
        memory_bytes=units.parse_bytes(memory) if memory else environment.memory_bytes,
    )


def resolve_workload(suite_workload: SuiteWorkload, source: SuiteSource) -> Workload:
    def scaled(seconds: float) -> str:
        return f"{min(seconds * (source.time_scale or 1), units.MAX_DURATION_HOURS * 3600):.3f}s"

    # Skip pydantic's validation: an unsupported workload has no releases, and build_plan reports it later.
    schedule = [
        ScheduledTask.model_construct(task=it.task, after=scaled(it.due)) for it in suite_workload.releases
    ]
    workload = Workload.model_construct(
        name=suite_workload.name,
        tier=suite_workload.tier,
        arrivals=Arrivals.model_construct(process=ArrivalProcess.SCHEDULE, schedule=schedule),
    )
    override = source.overrides and source.overrides.time_limit
    limit = override or (scaled(suite_workload.time_limit) if suite_workload.time_limit else None)
    return workload.model_copy(update={"time_limit": limit})


def resolve_image(environment: Environment, source: SuiteSource) -> str | None:
    built = source.built or BuiltImages()
    if environment.build and (built.all or not environment.image):
        return built_image_name(built.repository, environment.build)
    default = source.defaults and source.defaults.image
    return environment.image or default or (DEFAULT_IMAGE if source.tasks else None)
