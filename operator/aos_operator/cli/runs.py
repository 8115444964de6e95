"""The commands that start or follow a run: run, watch, retry and regrade."""

from pathlib import Path
from typing import Annotated

import typer

from aos_operator import sdk
from aos_operator.cli.options import (
    BaseOption,
    CampaignOption,
    ContextOption,
    NamespaceOption,
    Output,
    OutputOption,
    ParamsOption,
    PolicyFilesOption,
    RunNameOption,
    SuiteOption,
    TimeoutOption,
    parse_params,
)
from aos_operator.cli.output import Exit, fail, handle_errors, print_progress

EXIT_CODES = (
    "Exits 0 if the run succeeded, whatever the agent scored; 1 if it failed or was cancelled; 2 for invalid"
    " input; 3 for a problem with the cluster; 4 if the time is up or the run is suspended; 130 on Ctrl-C."
)


def run(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="One BenchmarkRun, and any TaskArrivals.")],
    suite: SuiteOption = None,
    policy: PolicyFilesOption = None,
    param: ParamsOption = None,
    base: BaseOption = None,
    name: RunNameOption = None,
    timeout: TimeoutOption = None,
    output: OutputOption = Output.TEXT,
    namespace: NamespaceOption = None,
    context: ContextOption = None,
) -> None:
    """Check a run, build its missing images, start it, follow it and print its results."""
    from aos_operator.cli.progress import upload_bar

    with handle_errors():
        with upload_bar() as on_upload:
            client = sdk.Client(namespace, context)
            started = client.submit(
                file,
                suite=suite,
                policy=policy,
                params=parse_params(param),
                base=base,
                name=name,
                on_upload=on_upload,
            )
        _follow_and_exit(started, timeout, output, pushed_suite=bool(suite))


def watch(
    name: Annotated[str | None, typer.Argument(metavar="RUN")] = None,
    campaign: CampaignOption = None,
    timeout: TimeoutOption = None,
    output: OutputOption = Output.TEXT,
    namespace: NamespaceOption = None,
    context: ContextOption = None,
) -> None:
    """Follow a run or a campaign, and print its results.

    Following survives a lost connection for 10 minutes.

    A campaign is followed, with the runs that join it, until each has ended or is suspended. It counts as
    suspended if any run is, and else as failed if a run on the cluster failed or was cancelled, and has no
    retry.
    """
    from aos_operator.cli.campaign import follow_campaign
    from aos_operator.cli.progress import follow_run, show_results

    if bool(name) == bool(campaign):
        fail(Exit.INVALID, "name one run, or give --campaign NAME")
    with handle_errors():
        client = sdk.Client(namespace, context)
        if not name:
            raise typer.Exit(follow_campaign(client, str(campaign), timeout, output))
        found = client.get_run(name)
        raise typer.Exit(show_results(found, follow_run(found, timeout), output))


def retry(
    earlier: Annotated[str, typer.Argument(metavar="RUN", help="It may have been deleted since.")],
    file: Annotated[
        Path | None,
        typer.Option("--file", "-f", metavar="FILE", help="A corrected version of the run's file."),
    ] = None,
    name: RunNameOption = None,
    timeout: TimeoutOption = None,
    output: OutputOption = Output.TEXT,
    namespace: NamespaceOption = None,
    context: ContextOption = None,
) -> None:
    """Finish a run in a new one, which keeps all its results, even low scores, and runs only the rest.

    Streams that lost a task are run again. If a separate grader or the judge failed, the stored artifacts are
    regraded. A grader error in the agent's own sandbox stands, because the agent may have caused it. Runs
    with External arrivals cannot be retried.

    --file may raise `attempts`, and change the model's address and key, `pod`, `network.allow`, `budget.usd`,
    `parallelism` and `retries`, but nothing else that affects a score.
    """
    with handle_errors():
        if started := sdk.Client(namespace, context).retry(earlier, file=file, name=name):
            _follow_and_exit(started, timeout, output)
        print_progress(f"Run {earlier} has every result, so there is nothing to retry.")


def regrade(
    earlier: Annotated[str, typer.Argument(metavar="RUN", help="It may have been deleted since.")],
    file: Annotated[
        Path | None,
        typer.Option("--file", "-f", metavar="FILE", help="The run's file, with new tests or grading."),
    ] = None,
    suite: SuiteOption = None,
    name: RunNameOption = None,
    timeout: TimeoutOption = None,
    output: OutputOption = Output.TEXT,
    namespace: NamespaceOption = None,
    context: ContextOption = None,
) -> None:
    """Grade a run's stored artifacts again, in a new run with no agent.

    The original run must have succeeded. Regrading is rejected if an instruction, the agent or a workload has
    changed, or if a grader needs a path that was not stored.
    """
    from aos_operator.cli.progress import upload_bar

    with handle_errors():
        with upload_bar() as on_upload:
            client = sdk.Client(namespace, context)
            started = client.regrade(earlier, file=file, suite=suite, name=name, on_upload=on_upload)
        _follow_and_exit(started, timeout, output, pushed_suite=bool(suite))


def _follow_and_exit(
    started: "sdk.Run", timeout: float | None, output: Output, *, pushed_suite: bool = False
) -> None:
    from aos_operator.cli.progress import follow_new_run, show_results

    if pushed_suite:
        print_progress(f"Pushed suite {started.suite_digest}.")
    raise typer.Exit(show_results(started, follow_new_run(started, timeout), output))
