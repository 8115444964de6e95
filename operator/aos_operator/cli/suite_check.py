"""What `aosctl suite check` prints."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import typer

from aos_operator.api.units import format_bytes, format_cpu
from aos_operator.cli.options import Output, exits_on_error, show_json
from aos_operator.stream.text import one_line
from aos_operator.suites.folder import read_folder
from aos_operator.suites.suite import Suite, SuiteContents
from aos_operator.suites.support import SuiteSupport, TaskSupport, WorkloadSupport

LONGEST_LINE = 1000
_INDENT = " " * len("supported  ")


def read_or_exit(folder: Path) -> tuple[Suite, SuiteContents]:
    with exits_on_error():
        return read_folder(folder)


def show(support: SuiteSupport, output: Output) -> None:
    if output is Output.JSON:
        show_json(support)
    else:
        typer.echo("\n".join(_lines(support)))


def _lines(support: SuiteSupport) -> Iterator[str]:
    for task in support.tasks:
        needs = [f"needs: {', '.join(_needs(task))}"] if _needs(task) else []
        yield from _entry(task.id, task.reason, [*needs, *(f"note: {note}" for note in task.notes)])
    for workload in support.workloads:
        notes = [f"note: {note}" for note in workload.notes]
        yield from _entry(f"workload {workload.name}", workload.reason, [*_outline(workload), *notes])
    yield ""
    yield _count("Tasks", support.tasks)
    if support.workloads:
        yield _count("Workloads", support.workloads)
    for need, count in Counter(need for it in support.tasks if it.supported for need in _needs(it)).items():
        yield f"A run needs {need} for {count:,} of the tasks."


def _needs(task: TaskSupport) -> list[str]:
    return [*task.needs, *(f"the variable {name}" for name in task.variables)]


def _entry(name: str, reason: str, details: Sequence[str]) -> Iterator[str]:
    heading = f"{name}: {reason}" if reason else name
    yield ("refused" if reason else "supported").ljust(len(_INDENT)) + one_line(heading, LONGEST_LINE)
    for detail in details:
        yield _INDENT + one_line(detail, LONGEST_LINE)


def _outline(workload: WorkloadSupport) -> Iterator[str]:
    if not workload.releases:
        return
    parts = [
        f"tier {workload.tier}",
        f"{len(workload.releases)} released by {workload.releases[-1].due_seconds:g}s",
    ]
    if machine := workload.machine:
        parts.append(f"{format_cpu(machine.millicores)} CPU and {format_bytes(machine.memory_bytes)}")
    if workload.time_limit_seconds:
        parts.append(f"time limit {workload.time_limit_seconds / 60:g}m")
    yield ", ".join(parts)


def _count(title: str, items: Sequence[TaskSupport | WorkloadSupport]) -> str:
    supported = sum(it.supported for it in items)
    return f"{title}: {supported:,} supported, {len(items) - supported:,} refused."
