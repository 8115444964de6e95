"""aosctl suite: check, prove and upload a folder of tasks."""

import signal
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from aos_operator import sdk
from aos_operator.cli import suite_build
from aos_operator.cli.options import (
    BaseOption,
    ContextOption,
    NamespaceOption,
    Output,
    OutputOption,
    SuiteArgument,
    make_group,
    parse_duration,
)
from aos_operator.cli.output import Exit, fail, handle_errors, print_json, print_progress
from aos_operator.stream.text import one_line

if TYPE_CHECKING:
    from aos_operator.sdk.proof_verdicts import Proof
    from aos_operator.suites.support import SuiteSupport, TaskSupport, WorkloadSupport


_MAX_LINE_CHARS = 1000
_VERDICT_WIDTH = len("supported  ")

app = make_group("Check, build and upload your own tasks.")


@app.command()
def check(
    folder: SuiteArgument,
    output: OutputOption = Output.TEXT,
    gpus: Annotated[int, typer.Option(min=0, help="The most GPUs that one node can give a task.")] = 0,
    run: Annotated[
        bool, typer.Option("--run", help="Prove it on the cluster: reference scores 1, and noop less.")
    ] = False,
    template: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="With --run: a BenchmarkRun that supplies the other suite fields, grading, machine and"
            " parallelism.",
        ),
    ] = None,
    timeout: Annotated[
        float | None,
        typer.Option(metavar="DURATION", parser=parse_duration, help="With --run: for all. Default: 24h."),
    ] = None,
    base: BaseOption = None,
    namespace: NamespaceOption = None,
    context: ContextOption = None,
) -> None:
    """List each task as supported or refused.

    The JSON output has `format`, `digest`, `workloads`, and `tasks` with each one's `id`, `supported` and
    `reason`. With --run, it also has `proof`.

    Exits 1 if any is refused or unproven, 2 if PATH cannot be read, 3 without a cluster, 4 at --timeout.
    """
    if not run and (template or timeout or base):
        fail(Exit.INVALID, "--template, --timeout and --base are for the proof on a cluster; add --run")
    with handle_errors():
        client = sdk.Client(namespace, context)
        if run:
            raise typer.Exit(_prove(folder, client, template, base, gpus, timeout, output))
        support = client.check_suite(folder, gpus)
    if output is Output.JSON:
        print_json(support)
    else:
        typer.echo("\n".join(_support_lines(support)))
    raise typer.Exit(Exit.OK if support.is_complete else Exit.FAILED)


app.command()(suite_build.build)


@app.command()
def push(
    folder: SuiteArgument,
    output: OutputOption = Output.TEXT,
    namespace: NamespaceOption = None,
    context: ContextOption = None,
) -> None:
    """Upload a suite to the cluster's store, and print the value for suite.digest."""
    from aos_operator.cli.progress import upload_bar

    with handle_errors(), upload_bar() as on_upload:
        digest = sdk.Client(namespace, context).push_suite(folder, on_upload=on_upload)
    if output is Output.JSON:
        print_json({"digest": digest})
    else:
        typer.echo(digest)


def _prove(
    folder: Path,
    client: "sdk.Client",
    template: Path | None,
    base: str | None,
    gpus: int,
    timeout: float | None,
    output: Output,
) -> Exit:
    from aos_operator.cli.progress import show_progress, upload_bar
    from aos_operator.report.formats import to_builtins
    from aos_operator.sdk.proof import prove_suite

    def follow(run: sdk.Run, label: str, seconds: float) -> sdk.RunSnapshot:
        print_progress(f"{label}: {run.name} in namespace {run.namespace}")
        return show_progress(run.watch(seconds))

    # Treat SIGTERM like Ctrl-C, so that a cancelled CI job deletes its run too.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with upload_bar() as on_upload:
        support, proof, timed_out = prove_suite(
            folder,
            client,
            follow,
            template=template,
            base=base,
            gpus=gpus,
            timeout=timeout,
            on_upload=on_upload,
        )
    if output is Output.JSON:
        print_json(to_builtins(support) | {"proof": proof})
    else:
        typer.echo("\n".join([*_support_lines(support), "", *_proof_lines(proof)]))
    return Exit.OK if proof.proven else Exit.UNFINISHED if timed_out else Exit.FAILED


def _support_lines(support: "SuiteSupport") -> Iterator[str]:
    for task in support.tasks:
        needs = [f"needs: {', '.join(_needs(task))}"] if _needs(task) else []
        yield from _support_entry(task.id, task.reason, [*needs, *(f"note: {note}" for note in task.notes)])
    for workload in support.workloads:
        details = [*_describe_workload(workload), *(f"note: {note}" for note in workload.notes)]
        yield from _support_entry(f"workload {workload.name}", workload.reason, details)
    yield ""
    yield _count_line("Tasks", [it.supported for it in support.tasks], "supported", "refused")
    if support.workloads:
        yield _count_line("Workloads", [it.supported for it in support.workloads], "supported", "refused")
    for need, count in Counter(need for it in support.tasks if it.supported for need in _needs(it)).items():
        yield f"A run needs {need} for {count:,} of the tasks."


def _proof_lines(proof: "Proof") -> Iterator[str]:
    words = {True: "proven", False: "unproven"}
    for task in proof.tasks:
        noop = "no reward" if task.noop is None else f"{task.noop:g}"
        yield _line(words[task.proven], f"{task.id}: {task.reason or f'reference 1, noop {noop}'}")
    for stream in proof.workloads:
        yield _line(
            words[stream.proven], f"workload {stream.name}: {stream.reason or 'in order, each scores 1'}"
        )
        yield from (_line("", f"{failure.id}: {failure.reason}") for failure in stream.failures)
    yield ""
    if proof.tasks:
        yield _count_line("Tasks", [it.proven for it in proof.tasks], "proven", "unproven")
    if proof.workloads:
        yield _count_line("Workloads", [it.proven for it in proof.workloads], "proven", "unproven")


def _needs(task: "TaskSupport") -> list[str]:
    return [*task.needs, *(f"the variable {name}" for name in task.variables)]


def _support_entry(name: str, refusal: str, details: Sequence[str]) -> Iterator[str]:
    yield _line("refused", f"{name}: {refusal}") if refusal else _line("supported", name)
    yield from (_line("", detail) for detail in details)


def _describe_workload(workload: "WorkloadSupport") -> Iterator[str]:

    from aos_operator.api.units import format_bytes, format_cpu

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


def _line(verdict: str, text: str) -> str:
    return verdict.ljust(_VERDICT_WIDTH) + one_line(text, _MAX_LINE_CHARS)


def _count_line(title: str, verdicts: list[bool], good: str, bad: str) -> str:
    return f"{title}: {sum(verdicts):,} {good}, {verdicts.count(False):,} {bad}."
