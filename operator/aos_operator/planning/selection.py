"""suite.select: which of a suite's tasks and workloads a run takes."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence

from msgspec.structs import replace

from aos_operator.api.problems import Problem, suggestion
from aos_operator.api.suite import Selection
from aos_operator.suites.suite import Refusal, Suite
from aos_operator.suites.task import Task


def matcher(globs: Sequence[str]) -> Callable[[str], bool]:
    """Only * and ? are special, since ids are free text and may hold brackets."""
    literal = {glob for glob in globs if not {"*", "?"} & set(glob)}
    patterns = [re.compile(_pattern(glob), re.DOTALL) for glob in globs if glob not in literal]
    return lambda text: text in literal or any(pattern.fullmatch(text) for pattern in patterns)


def _pattern(glob: str) -> str:
    first, *parts = (re.escape(part).replace(r"\?", ".") for part in glob.split("*"))
    # Atomic groups, or a glob with many stars would take exponential time to fail.
    middle = "".join(f"(?>.*?{part})" for part in parts[:-1])
    return first + middle + (f".*{parts[-1]}" if parts else "")


def selected(suite: Suite, select: Selection) -> Suite:
    """A workload keeps the times of the tasks that remain, and goes if none does."""
    by_id, by_tag, excluded, by_name = map(
        matcher, (select.tasks, select.tags, select.exclude, select.workloads)
    )
    workloads = [it for it in suite.workloads if not select.workloads or by_name(it.name) or by_name(it.tier)]
    scheduled = {release.task for workload in workloads for release in workload.releases}

    def is_taken(task: Task | Refusal) -> bool:
        return (
            (not select.tasks or by_id(task.id))
            and (not select.tags or any(map(by_tag, task.tags)))
            and (not select.workloads or task.id in scheduled)
            and not excluded(task.id)
        )

    tasks, refusals = tuple(filter(is_taken, suite.tasks)), tuple(filter(is_taken, suite.refusals))
    ids = {task.id for task in tasks} | {refusal.id for refusal in refusals}
    thinned = (replace(it, releases=tuple(r for r in it.releases if r.task in ids)) for it in workloads)
    return Suite(suite.format, tasks, refusals, tuple(it for it in thinned if it.releases or it.refusal))


def selection_problems(suite: Suite, select: Selection) -> Iterator[Problem]:
    """A glob that matches nothing is most likely misspelt, and would quietly change what is measured."""
    everything: list[Task | Refusal] = [*suite.tasks, *suite.refusals]
    ids, tags = {it.id for it in everything}, {tag for it in everything for tag in it.tags}
    names = {name for workload in suite.workloads for name in (workload.name, workload.tier)}
    for field, globs, known, what in (
        ("tasks", select.tasks, ids, "task"),
        ("exclude", select.exclude, ids, "task"),
        ("tags", select.tags, tags, "tag"),
        ("workloads", select.workloads, names, "workload or tier"),
    ):
        yield from unmatched(f"spec.suite.select.{field}", globs, known, what)


def unmatched(field: str, globs: Iterable[str], known: set[str], what: str) -> Iterator[Problem]:
    """Only the first, since a suggestion compares with every name."""
    for glob in globs:
        if glob not in known and not any(map(matcher([glob]), known)):
            yield Problem(
                field, f"{glob!r} matches no {what}{suggestion(glob, sorted(known))}", "UnknownTask"
            )
            return
