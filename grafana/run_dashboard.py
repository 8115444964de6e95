"""The dashboard of one run: its progress, its machine, its scores and its model."""

from functools import partial

from grafana_foundation_sdk.models.dashboard import Dashboard, VariableHide

from grafana.frame import any_of, frame, link, one_of
from grafana.palette import BLUE, GREEN, GREY, ORANGE, POLICIES, PURPLE, STATES, VERMILION
from grafana.panels import Line, Panel, bars, figure, graph, mark, settings
from grafana.promql import latest, name_blank, or_zero, quantile, total

RUN = 'namespace="$namespace", run="$run"'
CHOSEN = f'{RUN}, policy=~"$policy"'
INFO = f"aos_run_info{{{RUN}}}"
COST = total(f"aos_model_cost_usd_total{{{RUN}}}")
BUDGET = f"max(aos_run_budget_usd{{{RUN}}})"

_by_policy = partial(graph, colours=POLICIES)


def build() -> Dashboard:
    return frame(
        "run",
        "One BenchmarkRun: where its tasks wait, what they score and what they cost.",
        since="3h",
        variables=[
            one_of("namespace", "aos_run_info"),
            one_of("run", 'aos_run_info{namespace="$namespace"}'),
            any_of("policy", f"aos_task_wait_seconds_count{{{RUN}}}"),
            # This variable only feeds the link to the campaign dashboard.
            one_of("campaign", INFO).hide(VariableHide.HIDE_VARIABLE),
        ],
        links=[link("campaign", "namespace", "campaign"), link("operator")],
        rows={"Progress": _progress(), "Machine": _machine(), "Results": _results(), "Model": _model()},
    )


def _per_trial(metric: str) -> str:
    return _isolated_named(f"max by (policy, trial) ({metric}{{{CHOSEN}}})")


def _isolated_named(query: str) -> str:
    return name_blank(query, "policy", "isolated")


def _percentiles(buckets: str) -> list[Line]:
    return [
        Line(_isolated_named(quantile(0.5, buckets, "policy")), "{{policy}} median"),
        Line(_isolated_named(quantile(0.95, buckets, "policy")), "{{policy}} p95", dashed=True),
    ]


def _progress() -> list[Panel]:
    finished = total(f'aos_run_tasks{{{RUN}, state="finished"}}')
    retries = f"aos_trial_retries_total{{{CHOSEN}}}"
    return [
        figure(
            "Phase",
            "The run's status.phase.",
            "none",
            f"({latest(f'max by (phase) (aos_run_phase{{{RUN}}})')}) == 1",
            text="{{phase}}",
        ),
        figure(
            "Agent",
            "The agent under test, and its model if it has one.",
            "none",
            latest(f"max by (agent, model) ({INFO})"),
            text="{{agent}} {{model}}",
            width=8,
        ),
        figure(
            "Tasks finished",
            "Of all the tasks of all the run's trials.",
            "percentunit",
            latest(f"{finished} / {total(f'aos_run_tasks{{{RUN}}}')}"),
        ),
        figure(
            "Trials lost",
            "Trials that ran out of retries. They are excluded from the scores.",
            "none",
            latest(total(f'aos_run_trials{{{RUN}, state="lost"}}')),
        ),
        figure(
            "Budget spent",
            "The run's cost over spec.budget.usd. At 100% the run is suspended.",
            "percentunit",
            latest(f"{COST} / {BUDGET}"),
        ).no_value("No budget"),
        graph(
            "Trials",
            "The run's trials by state, whatever their policy.",
            "none",
            Line(total(f"aos_run_trials{{{RUN}}}", "state"), "{{state}}"),
            colours=STATES,
        ).decimals(0),
        graph(
            "Time since progress",
            "Since any trial last journalled anything. A slow grader or image pull can be silent for many "
            "minutes; `aosctl explain RUN` says what holds a run up.",
            "s",
            Line(f"time() - max(aos_run_last_progress_timestamp_seconds{{{RUN}}})", "silence"),
        ),
        graph(
            "Retries",
            "Tries so far that were invalid and were run again, by reason.",
            "none",
            Line(
                name_blank(or_zero(total(retries, "reason"), INFO), "reason", "none"), "{{reason}}", VERMILION
            ),
        ).decimals(0),
    ]


def _machine() -> list[Panel]:
    queue_against_cores = graph(
        "Queue depth against core utilisation",
        "For each running trial, CPU use over the machine's cores (left) and tasks released but not started "
        "(right). The line is at 30%: the AOS-Bench paper found median CPU use below it while tasks waited.",
        "percentunit",
        Line(_per_trial("aos_core_utilisation_ratio"), "{{trial}} cores"),
        Line(_per_trial("aos_queue_depth"), "{{trial}} queue", ORANGE),
        width=24,
    ).axis_soft_max(1)
    queue_axis = {
        "unit": "none",
        "decimals": 0,
        "custom.axisPlacement": "right",
        "custom.axisLabel": "tasks waiting",
        "custom.lineInterpolation": "stepAfter",
        "custom.fillOpacity": 15,
        "custom.thresholdsStyle": {"mode": "off"},
    }
    return [
        mark(queue_against_cores, 0.3).override_by_query("B", settings(queue_axis)),
        _by_policy(
            "Running tasks",
            "Tasks started and not ended, for each running trial.",
            "none",
            Line(_per_trial("aos_tasks_running"), "{{policy}}: {{trial}}"),
        ).decimals(0),
        mark(
            _by_policy(
                "Memory",
                "Anonymous and shared memory over the machine's, for each running trial. Above the line a "
                "trial is forfeited or its processes are killed.",
                "percentunit",
                Line(_per_trial("aos_memory_utilisation_ratio"), "{{policy}}: {{trial}}"),
            ).axis_soft_max(1.1),
            1,
        ),
        _by_policy(
            "Idle core time",
            "Cores left idle while tasks waited, times how long, over the run so far.",
            "s",
            Line(_isolated_named(total(f"aos_idle_core_seconds_total{{{CHOSEN}}}", "policy")), "{{policy}}"),
        ),
    ]


def _results() -> list[Panel]:
    return [
        bars(
            "Isolated against stream score",
            "Points out of 100, a pair for each tier and policy. The gap is what the stream lost.",
            "none",
            Line(
                f"max by (tier, policy, setting) (aos_score_points{{{CHOSEN}}})",
                "{{tier}} {{policy}}: {{setting}}",
                ORANGE,
            ),
            colours={".*: isolated": BLUE},
        )
        .max(100)
        .decimals(1)
        .no_value("No score yet"),
        bars(
            "Outcomes",
            "How tasks ended. A task that is Completed may still have failed its grader.",
            "none",
            Line(total(f"aos_tasks_finished_total{{{CHOSEN}}}", "outcome"), "{{outcome}}", ORANGE),
            colours={"Completed": BLUE},
        ).decimals(0),
        _by_policy(
            "Task waits",
            "From a task's release to its start, over the run so far. Estimated from a histogram's buckets.",
            "s",
            *_percentiles(f"aos_task_wait_seconds_bucket{{{CHOSEN}}}"),
        ),
    ]


def _model() -> list[Panel]:
    panels = [
        _by_policy(
            "Turn latency",
            "From a request to the end of its answer, for the turns that ended at about that time.",
            "s",
            *_percentiles(f"rate(aos_turn_latency_seconds_bucket{{{CHOSEN}}}[$__rate_interval])"),
        ),
        _by_policy(
            "Time to first token",
            "From a request to the first token of its answer, over the run so far. Streamed turns only.",
            "s",
            *_percentiles(f"aos_turn_time_to_first_token_seconds_bucket{{{CHOSEN}}}"),
        ),
        _by_policy(
            "Time per output token",
            "The pace of an answer once it has begun, over the run so far. Streamed turns only.",
            "s",
            *_percentiles(f"aos_turn_time_per_output_token_seconds_bucket{{{CHOSEN}}}"),
        ),
        graph(
            "Tokens",
            "Over the run so far. Input leaves out cached tokens.",
            "short",
            Line(total(f"aos_model_tokens_total{{{CHOSEN}}}", "type"), "{{type}}"),
            colours={"input": BLUE, "cached": GREEN, "output": ORANGE},
            width=6,
        ),
        graph(
            "Requests and throttling",
            "Model requests so far, by result. Throttling costs the agent time and can invalidate a try.",
            "short",
            Line(total(f"aos_model_requests_total{{{CHOSEN}}}", "result"), "{{result}}"),
            colours={"answered": BLUE, "throttled": ORANGE, "failed": PURPLE, "refused": GREY},
            width=6,
        ),
        _by_policy(
            "Time queued for the model",
            "How long requests have waited behind model.maxConcurrentRequests, added up over the run so far.",
            "s",
            Line(
                _isolated_named(total(f"aos_model_queued_seconds_total{{{CHOSEN}}}", "policy")), "{{policy}}"
            ),
            width=6,
        ),
        graph(
            "Cost against budget",
            "What the whole run has been charged, whatever the policy, and spec.budget.usd if it is set.",
            "currencyUSD",
            Line(COST, "cost"),
            Line(BUDGET, "budget", VERMILION, dashed=True),
            width=6,
        ),
    ]
    return [panel.no_value("No model use") for panel in panels]
