"""Defines the status of a BenchmarkRun, and the parts of it that a BenchmarkTrial's status shares.

The status holds only totals and short lists. It does not grow with the number of tasks.
"""

from enum import StrEnum
from typing import Annotated, Literal

from pydantic import Field

from aos_operator.api.model import Model
from aos_operator.api.run import MachineSpec
from aos_operator.stream.proof import Finding, PreflightRecord
from aos_operator.stream.spend import Spend

COMPLETE = "Complete"
FAILED = "Failed"
WAITING = "Waiting"
PODS_ACCEPTED = "PodsAccepted"
NETWORK_ENFORCED = "NetworkEnforced"
# The reason of the Complete condition when faults excluded some tasks from the scores.
MEASURED_IN_PART = "MeasuredInPart"
MAX_LISTED_FINDINGS = 20

Timestamp = Annotated[str, Field(json_schema_extra={"format": "date-time"})]


class Condition(Model):
    """One aspect of the resource's state, in the standard Kubernetes form."""

    type: str
    """The aspect that is described: Complete, Failed or Waiting. A run also has PodsAccepted and
    NetworkEnforced."""
    status: Literal["True", "False", "Unknown"]
    """Whether the condition is true."""
    reason: str
    """The reason for the status, as one CamelCase word for programs to read."""
    message: str = ""
    """The reason for the status, as a message for people to read."""
    observed_generation: int
    """The generation of the spec that this condition describes."""
    last_transition_time: Timestamp
    """When the condition's status last changed."""


Conditions = Annotated[
    list[Condition],
    Field(json_schema_extra={"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"]}),
]


class Phase(StrEnum):
    PENDING = "Pending"
    RUNNING = "Running"
    SUSPENDED = "Suspended"
    SUCCEEDED = "Succeeded"
    FAILED = "Failed"
    CANCELLED = "Cancelled"

    @property
    def is_final(self) -> bool:
        return self in (Phase.SUCCEEDED, Phase.FAILED, Phase.CANCELLED)


class Intervals(Model):
    """The 95% confidence intervals, each given as its lower and upper bound. An interval is absent if its
    figure did not vary."""

    basis: str | None = None
    """The unit that was resampled: workloads, streams or tasks, or profiles in a simulation."""
    isolated_score: list[float] | None = None
    """The interval of `isolatedScore`."""
    stream_score: list[float] | None = None
    """The interval of `streamScore`."""
    delta: list[float] | None = None
    """The interval of `delta`."""
    note: str | None = None
    """Why there are no intervals, if there are none."""


class DeltaParts(Model):
    """The delta, broken down by cause. Losses are negative, and the parts add up to `delta`."""

    never_started: float
    """The points lost on tasks that the agent never started."""
    cut_off: float
    """The points lost on tasks that a time limit stopped."""
    start_up: float = 0.0
    """The points lost on tasks that would have had as much time as they took alone, if start-up had not
    used time on the stream's clock."""
    budget: float = 0.0
    """The points lost on tasks that a budget stopped or prevented from starting."""
    out_of_memory: float
    """The points lost on tasks that ended as OutOfMemory."""
    finished_worse: float
    """The points lost on all other tasks."""
    finished_better: float
    """The points gained on tasks that scored higher in the stream than alone."""


class Result(Model):
    """The results of one tier under one policy. Scores and rates are in points from 0 to 100. They are
    averaged within each workload, and then across workloads with equal weight. A figure that was not
    measured is absent. In a replay, the scores are MLPerf's accuracy check, in which a conversation weighs as
    much as its scored turns, and there are no pass rates or figures of the machine."""

    tier: str
    """The tier of the workloads in this row."""
    policy: str | None = None
    """The name of the policy. It is absent if the run has only isolated trials."""
    isolated_score: float | None = None
    """The mean reward of the tasks when each runs alone."""
    stream_score: float | None = None
    """The mean reward of the same tasks in the stream."""
    delta: float | None = None
    """The stream score minus the isolated score."""
    delta_parts: DeltaParts | None = None
    intervals: Intervals | None = None
    throughput: float | None = None
    """The reward per second in the stream, divided by the reward per second of the same tasks run alone,
    one after another."""
    isolated_pass_rate: float | None = None
    """The percentage of tasks that earned the full reward alone."""
    stream_pass_rate: float | None = None
    """The percentage of tasks that earned the full reward in the stream."""
    never_started_percent: float | None = None
    """The percentage of the stream's tasks that the agent never started."""
    cpu_while_waiting_percent: float | None = None
    """The median CPU use, as a percentage of the machine's cores, over the seconds in which a task was
    waiting."""
    idle_core_seconds: float | None = None
    """The core-seconds that went unused while tasks were waiting, averaged over the streams."""
    start_up_seconds: float | None = None
    """The time from each task's admission until its agent started, summed over a stream's tasks and
    averaged over the streams."""
    scored: int = 0
    """The number of pairs that count towards the scores. A pair is one task and attempt, with its isolated
    result and its stream result."""
    left_out: int = 0
    """The number of pairs that were excluded from both scores because the infrastructure failed, either
    alone or in the stream."""
    excluded: int = 0
    """The number of pairs that `scoring.exclude` excluded from both scores."""
    grader_errors: int = 0
    """The number of grades that count as 0 because the grader gave no reward and was not shown to be
    broken."""
    unconfirmed_grades: int | None = None
    """The number of rewards that were given in the agent's own sandbox, where it could have swayed the
    grader, because the task cannot be graded in a pristine container or `grading.pristine` is `Never`."""
    rejected_grades: int | None = None
    """The number of tasks whose grader gave more in the agent's own sandbox than in a pristine container,
    and whose lower grade counts."""
    prompt_digest: str | None = None
    """The digest of the prompt that the agent got under this policy, not including the tasks'
    instructions."""
    tools: list[str] | None = None
    """The extra tools that the managing agent had, if the policy gave it any."""


class Caveat(StrEnum):
    CLIENT_SATURATED = "ClientSaturated"
    FAILED_TURNS = "FailedTurns"
    NO_TOKEN_COUNTS = "NoTokenCounts"
    SHORT_WINDOW = "ShortWindow"


class Percentiles(Model):
    """Percentiles in seconds. As in MLPerf, each is the lower neighbour and is not interpolated."""

    p50: float
    """The median."""
    p90: float
    """The 90th percentile."""
    p99: float
    """The 99th percentile."""


class LoadPoint(Model):
    """How a model server did in a replay at one concurrency, over all attempts. The figures follow MLPerf's
    definitions and are not an MLPerf result. They cover the turns that were sent before a slot first found no
    conversation left, with the server's own token counts. A figure that is not known is absent."""

    tier: str | None = None
    """The tier of the workloads. It is absent for the isolated trials, which are the unloaded baseline."""
    policy: str | None = None
    """The name of the policy. It is absent for the isolated trials."""
    concurrency: int
    """The number of conversations that were active at once, including those in a tool's delay."""
    caveats: list[Caveat] = []
    """Why the point may mislead. `ClientSaturated`: the client was at least 90% busy, so the figures are the
    client's and not the server's. `FailedTurns`: some turns failed or were never sent. `NoTokenCounts`: the
    server did not count every turn's tokens. `ShortWindow`: the window holds under half of the turns that
    were sent, so raise `agent.replay.conversations`."""
    system_tps: float | None = None
    """MLPerf's `system_tps`: the output tokens divided by `windowSeconds`. It is absent if any measured turn
    has no token counts."""
    e2e_avg_interactivity: float | None = Field(default=None, alias="e2eAvgInteractivity")
    """MLPerf's `e2e_avg_interactivity`: the output tokens divided by the sum of their turns' latencies."""
    tps_per_user: float | None = None
    """MLPerf's `tps_per_user`: 1 divided by the 90th percentile of the time per output token."""
    time_to_first_token: Percentiles | None = None
    """The seconds from sending a request until its first text, reasoning or tool call."""
    time_per_output_token: Percentiles | None = None
    """The seconds for each output token after the first."""
    latency: Percentiles | None = None
    """The seconds from sending a request until the end of its answer."""
    cache_reuse_percent: float | None = None
    """The cached tokens as a percentage of the input tokens, in the turns that have a count of them."""
    client_busy_percent: float | None = None
    """The percentage of `windowSeconds` in which the client's one thread ran, or was behind for
    want of a core."""
    window_seconds: float
    """The time from the first conversation's start to the end of the last turn that the window holds, summed
    over the trials."""
    input_tokens: int | None = None
    """The input tokens of the measured turns, including cached tokens."""
    output_tokens: int | None = None
    """The output tokens of the measured turns."""
    turns_measured: int
    """The number of turns that were sent in the window and answered."""
    turns_sent: int
    """The number of turns that were sent, in the window or after it."""
    turns_failed: int
    """The number of those that failed or were cut short."""
    turns_unsent: int
    """The number of turns that were never sent, because their conversation had failed or met a limit."""
    turns_without_usage: int = 0
    """The number of measured turns that have no token counts."""
    turns_without_cache_count: int = 0
    """The number of measured turns that have no count of cached tokens."""


class ModelUse(Model):
    """The use of the model through the gateway, including in invalid tries. A total is absent if nothing
    was counted towards it."""

    turns: int
    """The number of requests that the model answered."""
    turns_without_usage: int
    """The number of turns for which the endpoint reported no token counts. The totals do not include them."""
    input_tokens: int | None = None
    """The number of input tokens, including cached tokens."""
    cached_tokens: int | None = None
    """The number of input tokens that were read from the cache."""
    output_tokens: int | None = None
    """The number of output tokens, including reasoning tokens."""
    provider_tool_calls: int | None = None
    """The number of calls to tools that the provider runs, such as web search."""
    cost_usd: float | None = None
    """The cost in US dollars, calculated from `model.prices` and, for the judge, from the judge's own
    prices."""
    estimated_usd: float | None = None
    """An additional amount that was charged to budgets for usage that the endpoint did not report. It is
    estimated from the sizes of requests and responses."""
    queued_seconds: float | None = None
    """The total time that requests waited because of `model.maxConcurrentRequests` and the gateway's own
    limits."""
    lost_seconds: float
    """The time lost to rate limits (HTTP 429) and outages, counting only each trial's latest try."""

    @classmethod
    def from_spend(cls, spend: Spend, lost_seconds: float) -> "ModelUse":
        return cls(
            turns=spend.turns,
            turns_without_usage=spend.turns_without_usage,
            input_tokens=spend.input_tokens or None,
            cached_tokens=spend.cached_tokens or None,
            output_tokens=spend.output_tokens or None,
            provider_tool_calls=spend.provider_tool_calls or None,
            cost_usd=round(spend.usd, 9) or None,
            estimated_usd=round(spend.estimated_usd, 9) or None,
            queued_seconds=round(spend.queued_seconds, 1) or None,
            lost_seconds=round(lost_seconds, 1),
        )

    @property
    def spend(self) -> Spend:
        figures = self.model_dump(by_alias=False, exclude_none=True, exclude={"cost_usd", "lost_seconds"})
        return Spend(**figures, usd=self.cost_usd or 0.0)


class Progress(Model):
    """How much of the run is done."""

    trials: int
    """The number of trials in the run. With External arrivals, it grows after the stream has ended."""
    trials_running: int
    """The number of trials that have started and not finished. Trials that only have pre-warmed pods are
    not counted."""
    trials_finished: int
    """The number of trials that have finished, including lost trials."""
    trials_lost: int
    """The number of trials that gave no result because the infrastructure failed on every try."""
    trials_cancelled: int = 0
    """The number of trials that were running when the run was cancelled. They count as finished."""
    tasks: int
    """The number of task arrivals in all trials."""
    tasks_finished: int
    """The number of task arrivals that have a result."""


class TaskFinding(Model):
    """A task that the preflight did not prove."""

    task: str
    """The id of the task."""
    reason: str
    """What the preflight found."""
    fix: str | None = None
    """What to change so that the task can be passed."""

    @classmethod
    def list_of(cls, findings: tuple[Finding, ...]) -> list["TaskFinding"]:
        return [
            cls(task=it.task, reason=it.reason, fix=it.fix or None) for it in findings[:MAX_LISTED_FINDINGS]
        ]


class PreflightStatus(Model):
    """What the preflight has found so far. It is absent if the run has no preflight."""

    tasks: int
    """The number of tasks to prove, which are those that count towards the scores."""
    proven: int
    """The number of tasks whose reference solution earns the full reward here."""
    unproven: int
    """The number of tasks that run without a proof, for example because they have no solution."""
    left_out: int
    """The number of tasks that cannot be passed here. They are not run, and count in neither score."""
    unproven_tasks: list[TaskFinding] = []
    """The first 20 unproven tasks. The report lists all of them."""
    left_out_tasks: list[TaskFinding] = []
    """The first 20 tasks that are left out. The report lists all of them."""
    trials_run: int
    """The number of trials that the preflight ran. It is 0 if the store already had every proof."""
    cost_usd: float | None = None
    """What the judge cost in those trials. It is charged to `budget.usd`, and is not in `model.costUsd`."""

    @classmethod
    def from_record(cls, record: PreflightRecord) -> "PreflightStatus":
        return cls(
            tasks=record.tasks,
            proven=record.proven,
            unproven=len(record.unproven),
            left_out=len(record.left_out),
            unproven_tasks=TaskFinding.list_of(record.unproven),
            left_out_tasks=TaskFinding.list_of(record.left_out),
            trials_run=record.trials_run,
            cost_usd=record.judge_usd or None,
        )


class Columns(Model):
    """The first rows of `results`, formatted as text for `kubectl get`. Programs should read `results`
    instead."""

    trials: str
    """The number of finished trials and the total number of trials."""
    policy: str
    """The names of the rows that are shown, each written as policy or tier/policy."""
    isolated: str
    """The isolated scores of those rows."""
    stream: str
    """The stream scores of those rows."""
    delta: str
    """The deltas of those rows."""


class RunStatus(Model):
    """The run's progress and results, which the operator writes."""

    phase: Phase = Phase.PENDING
    """The state of the run. `Succeeded` means that the measurement is complete, whatever the agent scored.
    `Suspended` means that `spec.suspend` is set, `budget.usd` or the campaign's `budget.campaignUsd` is
    spent, or the budget is invalid."""
    message: str | None = None
    """What the run is waiting for, or how it ended."""
    conditions: Conditions = []
    """The run's conditions. Complete and Failed mean what they do on a Job, and a cancelled run is Failed.
    Waiting is true while something blocks the run or one of its trials. PodsAccepted reports a dry run of
    each distinct kind of pod. NetworkEnforced reports whether each pod was restricted by its
    NetworkPolicy."""
    observed_generation: int | None = None
    """The generation of the spec that this status describes."""
    start_time: Timestamp | None = None
    """When the operator started to process the run."""
    completion_time: Timestamp | None = None
    """When the run ended."""
    suite_digest: str | None = None
    """The digest of the suite's content."""
    suite_commit: str | None = None
    """The commit that `suite.git` resolved to when the run started."""
    machine: MachineSpec | None = None
    """The machine, with the defaults filled in for its size, storage, sharing and memory overrun. A task
    may ask for more than the default storage."""
    agent_version: str | None = None
    """The version that the agent's program reported."""
    model_name: str | None = None
    """The model's name. That of the scripted model always says `scripted`."""
    scripted: bool | None = None
    """True if the model is scripted, so that the results say nothing about any model."""
    model: ModelUse | None = None
    preflight: PreflightStatus | None = None
    progress: Progress | None = None
    results: list[Result] = []
    """The results, with one row per tier and policy. They cover only the trials that have finished.
    Intervals are added once every trial has finished, so a cancelled run has none."""
    sweep: list[LoadPoint] | None = None
    """A replay's throughput and latency, with one point for the isolated trials and one per tier and policy.
    They cover only the trials that have finished."""
    columns: Columns | None = None
