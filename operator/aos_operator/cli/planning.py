"""The commands that check a run before it starts: validate and plan."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from aos_operator import sdk
from aos_operator.cli.options import (
    ContextOption,
    NamespaceOption,
    Output,
    OutputOption,
    ParamsOption,
    PolicyFilesOption,
    SuiteOption,
    parse_params,
)
from aos_operator.cli.output import (
    Exit,
    fail,
    handle_errors,
    print_json,
    print_progress,
    print_tables,
    print_warning,
)

if TYPE_CHECKING:
    from aos_operator.report.formats import Table


def validate(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="YAML or JSON.")],
    suite: SuiteOption = None,
    policy: PolicyFilesOption = None,
    param: ParamsOption = None,
) -> None:
    """Check runs and arrivals with no cluster. Exits 1 if any would be rejected."""
    from aos_operator.sdk.validation import check_together

    with handle_errors():
        folder = sdk.read_suite(suite) if suite else None
    exit_code, valid = Exit.OK, []
    for file in files:
        try:
            validation = sdk.validate(file, folder, policy=policy, params=parse_params(param))
        except sdk.InvalidInputError as error:
            print_progress("\n".join(error.lines))
            exit_code = Exit.FAILED
            continue
        for warning in validation.warnings:
            print_progress(f"{file}: warning: {warning}")
        typer.echo(f"{file}: valid. {'; '.join(validation.summaries)}")
        valid.append(validation)
    for warning in check_together(valid):
        print_warning(warning)
    raise typer.Exit(exit_code)


def plan(
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE...", help="BenchmarkRuns, such as a campaign's.")
    ],
    suite: SuiteOption = None,
    policy: PolicyFilesOption = None,
    param: ParamsOption = None,
    pilot: Annotated[
        list[str] | None,
        typer.Option(
            metavar="RUN", help="A smaller run of FILE, by name or folder. Give two to compare them."
        ),
    ] = None,
    detect: Annotated[
        float | None,
        typer.Option(metavar="POINTS", help="The delta, or the difference, to detect: 0.1 to 100."),
    ] = None,
    output: OutputOption = Output.TEXT,
    namespace: NamespaceOption = None,
    context: ContextOption = None,
) -> None:
    """List a run's trials, and the most time, core-hours and money that it can take.

    With --pilot and --detect, it says instead how many attempts, or else workloads, give each tier and
    policy an 80% chance of a 95% interval that excludes 0, and what they would cost. Two pilots give the
    same for the differences that `compare` shows.

    A pilot needs three attempts, two of two workloads, or one of three, and results that vary. One pilot
    must have FILE's agent, model, machine and budget.perTask, and some of its workloads unchanged. A
    simulation cannot be a pilot.

    It needs a cluster only for a pilot that is not fetched, or a suite that spec.suite.digest names. Exits 2
    if a file is invalid, or if the pilots give no answer.
    """
    from aos_operator.report.formats import to_builtins
    from aos_operator.sdk.planning import plan_all

    if pilot or detect is not None:
        if len(files) > 1:
            fail(Exit.INVALID, "--pilot: give one FILE. With two pilots, it stands for both runs")
        with handle_errors():
            client = sdk.Client(namespace, context)
            study = sdk.plan(
                files[0],
                suite,
                pilot=pilot or [],
                detect=detect,
                policy=policy,
                params=parse_params(param),
                client=client,
            )
        _print_study(study, output)
        return
    with handle_errors():
        folder, client = sdk.read_suite(suite) if suite else None, sdk.Client(namespace, context)
        params = parse_params(param)
        plans = [
            it for file in files for it in plan_all(file, folder, policy=policy, params=params, client=client)
        ]
    if output is Output.JSON:
        print_json({"runs": [{"name": name} | to_builtins(bounds) for name, bounds in plans]})
        return
    for name, bounds in plans:
        print_tables([], [_trials_table(name, bounds)])
        typer.echo()
    if len(plans) > 1:
        typer.echo(_grand_total(plans))


def _print_study(study: "sdk.Study", output: Output) -> None:
    from aos_operator.report.study.tables import study_lines, study_tables

    if output is Output.JSON:
        print_json(study)
    else:
        print_tables(study_lines(study), study_tables(study))


def _grand_total(plans: list[tuple[str, "sdk.Bounds"]]) -> str:
    from aos_operator.sdk.planning import most_usd_together

    trials, hours = sum(len(it.trials) for _, it in plans), sum(it.most_core_hours for _, it in plans)
    usd = most_usd_together(it for _, it in plans)
    capped = {it.campaign for _, it in plans if it.campaign_usd is not None}
    unbounded = [name for name, it in plans if it.most_usd is None and it.campaign not in capped]
    cost = (
        f"No bound on cost is known for {', '.join(unbounded)}"
        if usd is None
        else f"Cost: at most {usd:,.2f} USD"
    )
    return f"All {len(plans)} runs: {trials:,} trials, and at most {hours:,.2f} core-hours of work. {cost}."


def _trials_table(name: str, bounds: "sdk.Bounds") -> "Table":
    """One row for each group of trials that have the same workload, policy and size."""
    from aos_operator.report.formats import make_table

    groups = defaultdict(list)
    for trial in bounds.trials:
        groups[trial.workload or "each task", trial.policy or "isolated", trial.cores].append(trial)
    rows = (
        (
            workload,
            policy,
            len(trials),
            it.tasks,
            it.tasks_at_once,
            f"{cores:g}",
            _format_duration(it.time_limit_seconds),
        )
        for (workload, policy, cores), trials in sorted(
            groups.items(), key=lambda it: (not it[1][0].task, it[0])
        )
        for it in trials[:1]
    )
    title = f"Run {name}: {len(bounds.trials):,} trial(s), {bounds.trials_at_once} at once"
    headings = "Workload|Setting|Trials|Tasks in each|Most tasks at once|Cores|Time limit"
    return make_table(title, headings, rows, notes=_totals(bounds))


def _totals(bounds: "sdk.Bounds") -> Iterator[str]:
    yield ""
    work = f"{_format_duration(bounds.most_seconds)} and {bounds.most_core_hours:,.2f} core-hours"
    yield f"At most {work} of the agent's work."
    if (with_grading := bounds.most_seconds_with_grading) > bounds.most_seconds:
        yield (
            f"If every grader ran to its timeout too: {_format_duration(with_grading)} and"
            f" {bounds.most_core_hours_with_grading:,.2f} core-hours."
        )
    if bounds.most_usd is None or bounds.scripted:
        yield f"Cost: {bounds.cost_bound}."
    else:
        yield f"Cost: at most {bounds.most_usd:,.2f} USD by {bounds.cost_bound} and the turns in flight."
    yield "Set-up, waiting for nodes and retries come on top."
    if bounds.preflight_tasks:
        yield f"So does a preflight of {bounds.preflight_tasks:,} task(s), unless the store has their proofs."


def _format_duration(seconds: float) -> str:
    hours, minutes, rest = int(seconds // 3600), int(seconds % 3600 // 60), round(seconds % 60, 3)
    return "".join(
        f"{amount:g}{unit}" for amount, unit in ((hours, "h"), (minutes, "m"), (rest, "s")) if amount
    )
