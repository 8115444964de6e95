"""aosctl prune."""

import sys
from typing import Annotated

import typer

from aos_operator.cli.options import (
    ContextOption,
    Exit,
    NamespaceOption,
    Output,
    OutputOption,
    connect,
    exits_on_error,
    fail,
    show_json,
)


def prune(
    names: Annotated[list[str] | None, typer.Argument(metavar="[RUN]...", help="Every run so named.")] = None,
    days: Annotated[
        int | None, typer.Option("--older-than-days", min=0, max=36500, help="Runs made before that.")
    ] = None,
    suites: Annotated[
        bool, typer.Option("--suites", help="Also the suites that no run of any namespace uses.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list what would go.")] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
    output: OutputOption = Output.TEXT,
    namespace: NamespaceOption = None,
    context: ContextOption = None,
) -> None:
    """Remove runs from the store for good. Only runs that have been deleted from the cluster can go."""
    from aos_operator.client.store import open_store
    from aos_operator.client.stored_runs import prunable

    if not (names or days is not None or suites):
        fail(Exit.INVALID, "say what to remove: name runs, or give --older-than-days or --suites")
    with exits_on_error():
        cluster = connect(namespace, context)
        with open_store(cluster) as store:
            runs = prunable(cluster, store, names or [], days)
            if suites:
                store.remove_unused_suites(dry_run=True)  # If that cannot be done, nothing is removed.
            for entry, size in runs:
                typer.echo(f"{entry.name}, made {entry.created}: {size / 2**20:.1f} MiB", err=True)
            if (runs or suites) and not (dry_run or yes):
                what = f"{len(runs)} run(s)" + " and every unused suite" * suites
                if not sys.stdin.isatty():
                    fail(Exit.INVALID, f"this would remove {what} for good; give --yes, or --dry-run")
                typer.confirm(f"Remove {what} for good?", abort=True, err=True)
            for entry, _ in () if dry_run else runs:
                store.remove_run(entry.keys)
            freed = sum(size for _, size in runs) + (
                store.remove_unused_suites(dry_run=dry_run) if suites else 0
            )
    if dry_run and suites and runs:
        typer.echo("Suites that only these runs use would go too, and are not in the size.", err=True)
    if output is Output.JSON:
        listed = [{"name": it.name, "uid": it.uid, "created": it.created, "bytes": size} for it, size in runs]
        show_json({"removed": not dry_run, "runs": listed, "bytes": freed})
    else:
        typer.echo(f"{'Would remove' if dry_run else 'Removed'} {len(runs)} run(s): {freed / 2**20:.1f} MiB.")
