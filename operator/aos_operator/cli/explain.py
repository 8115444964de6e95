"""The commands for debugging a run: explain and logs."""

import codecs
import json
import shlex
from collections import defaultdict
from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated

import typer

from aos_operator import sdk
from aos_operator.cli.options import (
    AttemptOption,
    ContextOption,
    NamespaceOption,
    Output,
    OutputOption,
    PolicyOption,
    RunArgument,
    TaskOption,
    WorkloadOption,
)
from aos_operator.cli.output import (
    Exit,
    fail,
    handle_errors,
    print_json,
    print_progress,
    print_tables,
)
from aos_operator.stream.text import escape_controls, one_line

if TYPE_CHECKING:
    from aos_operator.client.logs import LogChunk
    from aos_operator.report.hooks import FailedHook
    from aos_operator.sdk.inspection import RunExplanation, TaskHistory

_MAX_TRIALS_LISTED = 50


def explain(
    run: RunArgument,
    task: Annotated[str | None, typer.Option(metavar="ID", help="Why this task scored as it did.")] = None,
    output: OutputOption = Output.TEXT,
    namespace: NamespaceOption = None,
    context: ContextOption = None,
) -> None:
    """Say what a run is waiting for, or what went wrong in it."""
    from aos_operator.sdk.inspection import explain_run, explain_task

    with handle_errors():
        client = sdk.Client(namespace, context)
        if output is Output.JSON:
            print_json(explain_task(run, task, client) if task else explain_run(run, client))
        elif task:
            _print_task_history(explain_task(run, task, client))
        else:
            _print_run_explanation(explain_run(run, client), client)


def logs(
    run: RunArgument,
    task: TaskOption = None,
    grader: Annotated[bool, typer.Option("--grader", help="The grader's output, not the agent's.")] = False,
    policy_output: Annotated[
        bool, typer.Option("--policy-output", help="A Custom policy's output, once its stream has ended.")
    ] = False,
    policy: PolicyOption = None,
    workload: WorkloadOption = None,
    attempt: AttemptOption = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Continue until those trials end.")] = False,
    raw: Annotated[bool, typer.Option("--raw", help="Leave control characters as they are.")] = False,
    output: OutputOption = Output.TEXT,
    namespace: NamespaceOption = None,
    context: ContextOption = None,
) -> None:
    """Print what agents or graders printed, including those that are running. JSON is one object a line."""
    from aos_operator.planning.trial_filter import TrialFilter
    from aos_operator.sdk import inspection

    if grader and policy_output:
        fail(Exit.INVALID, "give either --grader or --policy-output")
    role = "grader" if grader else "policy" if policy_output else "agent"
    with handle_errors():
        client = sdk.Client(namespace, context)
        wanted = TrialFilter(task, policy, workload, attempt)
        _print_logs(inspection.logs(run, client, wanted, role=role, follow=follow), output, raw=raw)


def _print_run_explanation(run: "RunExplanation", client: "sdk.Client") -> None:
    from aos_operator.cli.progress import progress_line
    from aos_operator.report.formats import make_table
    from aos_operator.report.tables import failures_table, preflight_table

    lines = [f"Run {run.name} is {run.state}"]
    if run.progress:
        lines.append(progress_line(sdk.RunStatus(progress=run.progress)))
    unfinished = (
        (it.trial, it.state, "; ".join(f"{count} {reason}" for reason, count in it.tasks.items()))
        for it in run.unfinished[:_MAX_TRIALS_LISTED]
    )
    shells = ((pod, f"kubectl exec -it {client.cluster.cli_options} {pod} -- sh") for pod in run.kept_pods)
    hints = [
        f"For one task: aosctl explain RUN --task {shlex.quote(it.task)}" for it in run.troubles if it.task
    ]
    tables = [
        make_table(
            f"Unfinished trials: {len(run.unfinished):,}", "Trial|State|Its tasks", unfinished, labels=3
        ),
        failures_table(run.troubles)._replace(notes=list(map(escape_controls, hints[:1]))),
        preflight_table(run.preflight),
        make_table("Kept pods", "Pod|To look inside", shells),
    ]
    print_tables([*lines, *run.waits_for], [table for table in tables if table.rows])
    if run.fix:
        typer.echo(f"\n{run.fix}")  # not wrapped, so that it can be pasted
    _print_failed_hooks(run.failed_hooks)


def _print_failed_hooks(hooks: Iterable["FailedHook"]) -> None:
    from aos_operator.report.hooks import hook_lines

    for hook in hooks:
        typer.echo(escape_controls("\n".join(["", *hook_lines(hook)])))


def _print_task_history(history: "TaskHistory") -> None:
    from aos_operator.report.explanation import explanation_lines

    title = f"Task {history.task}" + (" (excluded from the scores)" if history.excluded else "")
    if it := history.preflight:
        title += f"\nPreflight: {'; '.join(filter(None, [it.reason, it.fix]))}"
    trials = ["\n".join(explanation_lines(it)) for it in history.trials] or ["No trial with it has started."]
    typer.echo(escape_controls("\n\n".join([title, *trials])))
    _print_failed_hooks(history.failed_hooks)


def _print_logs(chunks: Iterable["LogChunk"], output: Output, *, raw: bool) -> None:
    """Print as `tail` does for several files, with a heading on stderr whenever the origin changes."""
    # A chunk can end in the middle of a character, so each origin has its own incremental decoder.
    decoders: defaultdict[object, codecs.IncrementalDecoder] = defaultdict(
        lambda: codecs.getincrementaldecoder("utf-8")("replace")
    )
    last_origin, is_mid_line = None, False
    for origin, content in chunks:
        text = decoders[origin].decode(content)
        if output is Output.JSON:
            typer.echo(json.dumps(origin._asdict() | {"text": text}))
        else:
            if origin != last_origin:
                heading = one_line(f"{origin.source} of {origin.task or 'the stream'} in {origin.trial}")
                retry = f", try {origin.retry + 1}" if origin.retry else ""
                print_progress(("\n" if is_mid_line else "") + f"==> {heading}{retry} <==")
            typer.echo(content if raw else escape_controls(text).encode(), nl=False)
        last_origin, is_mid_line = origin, not content.endswith(b"\n")
    if last_origin is None:
        print_progress("Nothing has been printed there. `aosctl explain` says what ran.")
