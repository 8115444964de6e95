"""The commands that copy or remove stored runs: fetch, export and prune."""

import sys
from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from aos_operator import sdk
from aos_operator.cli.options import (
    CampaignOption,
    ContextOption,
    NamespaceOption,
    Output,
    OutputOption,
    RunsArgument,
)
from aos_operator.cli.output import Exit, fail, handle_errors, print_json, print_progress

if TYPE_CHECKING:
    from aos_operator.report.export.mlperf import Traffic


class Layout(StrEnum):
    HARBOR = "harbor"
    AOS_BENCH = "aos-bench"
    MLPERF = "mlperf"


def fetch(
    run: Annotated[str, typer.Argument(metavar="RUN", help="It may still be running, or have been deleted.")],
    to: Annotated[Path | None, typer.Option(metavar="DIR", help="Default: results/RUN.")] = None,
    journals_only: Annotated[
        bool, typer.Option("--journals-only", help="Enough for reports: no output, artifacts or turns.")
    ] = False,
    with_secrets: Annotated[
        bool, typer.Option("--with-secrets", help="The originals, with nothing masked.")
    ] = False,
    output: OutputOption = Output.TEXT,
    namespace: NamespaceOption = None,
    context: ContextOption = None,
) -> None:
    """Copy a run from the store into a folder. A second fetch copies only what is new."""
    from aos_operator.sdk import reports

    with handle_errors():
        folder, phase, files, size = reports.fetch(
            run,
            to,
            journals_only=journals_only,
            with_secrets=with_secrets,
            client=sdk.Client(namespace, context),
        )
    if output is Output.JSON:
        print_json({"folder": str(folder), "phase": phase, "files": files, "bytes": size})
    else:
        typer.echo(
            f"Copied {files:,} new file(s), {_mebibytes(size)}, to {folder}. The run is {phase or 'Pending'}."
        )


def export(
    runs: RunsArgument = None,
    layout: Annotated[Layout, typer.Option("--format", case_sensitive=False)] = Layout.HARBOR,
    to: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A new or empty folder. Default: RUN-FORMAT.")
    ] = None,
    campaign: CampaignOption = None,
    output: OutputOption = Output.TEXT,
    namespace: NamespaceOption = None,
    context: ContextOption = None,
) -> None:
    """Write runs' finished trials as Harbor's jobs, AOS-Bench's files or MLPerf's trajectories.

    The format harbor has a job for each setting, with each task's result, output, artifacts and trajectory.
    Trajectories merge subagents' turns. Their images are in agent/images/, and a step's latencies in
    `metrics.extra`. A managing agent's trajectory is filed under its stream's first task. Excluded tasks
    are not exported.

    The format aos-bench has verifier/reward.json for each trial, and for a stream also
    dispatcher/events.jsonl and verifier/scheduling_metrics.json. It skips trials that lost a task, because
    AOS-Bench would read the gap as 0. With several runs, each has its own subfolder.

    The format mlperf has the agent's requests, from any API, as Chat Completions to replay with `aosctl run
    --suite`. Each setting gets a file, isolated.jsonl or stream-POLICY.jsonl, and files can be joined with
    cat. A subagent, a side call or a compacted history is a conversation of its own. A delay is the time from
    an answer to the next request. The summary counts the requests that were left out or changed, by reason.
    """
    from aos_operator.report.formats import to_builtins
    from aos_operator.sdk.reports import TrafficExport

    with handle_errors():
        client = sdk.Client(namespace, context)
        result = sdk.export(runs or [], to=to, format=layout.value, campaign=campaign, client=client)
    (folder, trials), traffic = result, result.traffic if isinstance(result, TrafficExport) else None
    if output is Output.JSON:
        more = to_builtins(traffic) if traffic else {}
        print_json({"folder": str(folder), "layout": layout, "trials": trials} | more)
    else:
        typer.echo(f"Wrote {trials:,} trial(s) to {folder}.")
        if traffic:
            typer.echo("\n".join(_traffic_lines(traffic)))


def _traffic_lines(traffic: "Traffic") -> Iterator[str]:
    for file in traffic.files:
        yield f"  {file.path}: {file.conversations:,} conversation(s), {file.requests:,} request(s)"
    for title, counts in (
        ("Requests left out, because:", traffic.left_out),
        ("Notes, with the number of requests that each concerns:", traffic.notes),
    ):
        if counts:
            yield title
            yield from (f"{count:>8,}  {text}" for text, count in counts.items())
    if not any(it.scored_turns for it in traffic.files):
        yield "A replay will have no accuracy score: MLPerf's check looks only at calls of a tool named bash."


def prune(
    names: Annotated[
        list[str] | None, typer.Argument(metavar="[RUN]...", help="Every run with this name.")
    ] = None,
    days: Annotated[
        int | None, typer.Option("--older-than-days", min=0, max=36500, help="Only runs older than this.")
    ] = None,
    suites: Annotated[
        bool, typer.Option("--suites", help="Also the suites that no run of any namespace uses.")
    ] = False,
    proofs: Annotated[
        bool, typer.Option("--proofs", help="Also the namespace's proofs, so that tasks are proven again.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list what would be removed.")] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
    output: OutputOption = Output.TEXT,
    namespace: NamespaceOption = None,
    context: ContextOption = None,
) -> None:
    """Remove runs from the store permanently. They must first have been deleted from the cluster.

    A run stays if a kept run rests on it, through any chain of retryOf, isolated.from and
    grading.outputsFrom. --suites spares those pushed or opened in the last 10 minutes, unless the operator
    has restarted since. If a run then fails as SuiteNotFound, push its suite again.
    """
    if not (names or days is not None or suites or proofs):
        fail(Exit.INVALID, "say what to remove: name runs, or give --older-than-days, --suites or --proofs")
    with handle_errors():
        client = sdk.Client(namespace, context)
        plan = client.plan_prune(names or [], older_than_days=days, suites=suites, proofs=proofs)
        for entry, size in plan.runs:
            print_progress(f"{entry.name}, made {entry.created}: {_mebibytes(size)}")
        if (plan.runs or suites) and not (dry_run or yes):
            _confirm_removal(f"{len(plan.runs)} run(s)" + (" and every unused suite" if suites else ""))
        freed = plan.total_bytes if dry_run else client.prune(plan)
    if dry_run and suites and plan.runs:
        print_progress("Suites that only these runs use would go too, and are not in the size.")
    if output is Output.JSON:
        listed = [
            {"name": it.name, "uid": it.uid, "created": it.created, "bytes": size} for it, size in plan.runs
        ]
        print_json({"removed": not dry_run, "runs": listed, "bytes": freed})
    else:
        what = f"{len(plan.runs)} run(s)" + " and the namespace's proofs" * proofs
        typer.echo(f"{'Would remove' if dry_run else 'Removed'} {what}: {_mebibytes(freed)}.")


def _confirm_removal(what: str) -> None:
    if not sys.stdin.isatty():
        fail(Exit.INVALID, f"this would remove {what} for good; give --yes, or --dry-run")
    typer.confirm(f"Remove {what} for good?", abort=True, err=True)


def _mebibytes(size: int) -> str:
    return f"{size / 2**20:.1f} MiB"
