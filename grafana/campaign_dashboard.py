"""The dashboard that compares the runs which share a campaign label."""

from grafana_foundation_sdk.builders.table import Panel as Table
from grafana_foundation_sdk.models.dashboard import Dashboard

from grafana.frame import address, any_of, frame, link, one_of
from grafana.palette import STATES
from grafana.panels import Column, Line, Panel, bars, figure, graph, listing, settings
from grafana.promql import latest, total

CAMPAIGN = 'namespace="$namespace", campaign="$campaign"'
INFO = f'aos_run_info{{{CAMPAIGN}, run=~"$run"}}'


def _in_campaign(metric: str, *matchers: str) -> str:
    """Limits a metric to the campaign's runs, by a join with aos_run_info, which alone has that label."""
    selector = ", ".join(['namespace="$namespace"', *matchers])
    return f"{metric}{{{selector}}} and on (namespace, run) {INFO}"


# Each of these queries has one series per run.
TASKS = total(_in_campaign("aos_run_tasks"), "run")
FINISHED = total(_in_campaign("aos_run_tasks", 'state="finished"'), "run")
LOST = total(_in_campaign("aos_run_trials", 'state="lost"'), "run")
COST = total(_in_campaign("aos_model_cost_usd_total"), "run")
BUDGET = total(_in_campaign("aos_run_budget_usd"), "run")


def _score(setting: str) -> str:
    series = _in_campaign("aos_score_points", f'setting="{setting}"', 'policy=~"$policy"')
    return f"max by (run, tier, policy) ({series})"


def _over_runs(query_by_run: str) -> str:
    """Sums each run's latest value, so that deleting a run does not take it out of the total."""
    return f"sum({latest(query_by_run)})"


def _linked(panel: Table) -> Table:
    url = address("run", "namespace") + "&var-run=${__value.raw}&${__url_time_range}"
    return panel.override_by_name("Run", settings({"links": [{"title": "Open this run", "url": url}]}))


def build() -> Dashboard:
    return frame(
        "campaign",
        "The runs that share the label aos-operator.dev/campaign.",
        since="24h",
        variables=[
            one_of("namespace", 'aos_run_info{campaign!=""}'),
            one_of("campaign", 'aos_run_info{namespace="$namespace"}'),
            any_of("run", f"aos_run_info{{{CAMPAIGN}}}"),
            any_of("policy", 'aos_task_wait_seconds_count{namespace="$namespace", run=~"$run"}'),
        ],
        links=[link("run", "namespace"), link("operator")],
        rows={"Progress": _progress(), "Scores": _scores(), "Cost": _costs()},
    )


def _progress() -> list[Panel]:
    phases = f"max by (run, phase) ({_in_campaign('aos_run_phase')})"
    return [
        figure(
            "Runs",
            "The chosen runs that existed within the time range.",
            "none",
            f"count({latest(f'max by (run) ({INFO})')})",
            width=6,
        ),
        figure(
            "Tasks finished",
            "Of all the tasks of those runs.",
            "percentunit",
            f"{_over_runs(FINISHED)} / {_over_runs(TASKS)}",
            width=6,
        ),
        figure(
            "Trials lost",
            "Trials that ran out of retries. They are excluded from the scores.",
            "none",
            _over_runs(LOST),
            width=6,
        ),
        figure(
            "Total cost", "What those runs have been charged.", "currencyUSD", _over_runs(COST), width=6
        ).no_value("No model use"),
        _linked(
            listing(
                "Each run",
                "A deleted run shows its last values for as long as the time range reaches them.",
                ["run", "agent", "model", "phase"],
                Column(latest(f"max by (run, agent, model) ({INFO})")),
                Column(f"({latest(phases)}) == 1"),
                Column(latest(f"{FINISHED} / {TASKS}"), "Tasks finished", "percentunit"),
                Column(latest(LOST), "Trials lost"),
                Column(latest(COST), "Cost", "currencyUSD", 2),
                Column(latest(BUDGET), "Budget", "currencyUSD", 2),
            )
        ),
        bars(
            "Tasks finished by run",
            "The share of each run's tasks that have a result.",
            "percentunit",
            Line(f"{FINISHED} / {TASKS}", "{{run}}"),
            width=12,
        ).max(1),
        graph(
            "Trials",
            "The trials of the chosen runs, by state.",
            "none",
            Line(total(_in_campaign("aos_run_trials"), "state"), "{{state}}"),
            colours=STATES,
            width=12,
        ).decimals(0),
    ]


def _scores() -> list[Panel]:
    return [
        _linked(
            listing(
                "Scores by run and policy",
                "Points out of 100. Delta is the stream's score less the isolated one. They move until a run "
                "ends; `aosctl report` gives the intervals.",
                ["run", "tier", "policy"],
                Column(latest(_score("isolated")), "Isolated", decimals=1),
                Column(latest(_score("stream")), "Stream", decimals=1),
                Column(latest(f"{_score('stream')} - {_score('isolated')}"), "Delta", decimals=1),
            )
        )
    ]


def _costs() -> list[Panel]:
    return [
        bars(
            "Cost by run",
            "What each run has been charged so far.",
            "currencyUSD",
            Line(COST, "{{run}}"),
            width=12,
        ).no_value("No model use"),
        bars(
            "Budget spent",
            "Each run's cost over its spec.budget.usd. At 100% it is suspended.",
            "percentunit",
            Line(f"{COST} / {BUDGET}", "{{run}}"),
            width=12,
        )
        .max(1)
        .no_value("No budget"),
    ]
