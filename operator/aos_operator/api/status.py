"""BenchmarkRun's status. It holds totals, never a list that grows with the tasks."""

from enum import StrEnum
from typing import Annotated, Literal

from pydantic import Field

from aos_operator.api.model import Model
from aos_operator.api.run import MachineSpec
from aos_operator.stream.spend import Spend

COMPLETE = "Complete"
FAILED = "Failed"
WAITING = "Waiting"
PODS_ACCEPTED = "PodsAccepted"
NETWORK_ENFORCED = "NetworkEnforced"
# The reason of Complete when some tasks are left out.
MEASURED_IN_PART = "MeasuredInPart"

Timestamp = Annotated[str, Field(json_schema_extra={"format": "date-time"})]


class Condition(Model):
    """One aspect of the resource's state."""

    type: str
    """Complete, Failed or Waiting, and on a run also PodsAccepted or NetworkEnforced."""
    status: Literal["True", "False", "Unknown"]
    """Whether it holds."""
    reason: str
    """Why, in one word for programs."""
    message: str = ""
    """Why, for people."""
    observed_generation: int
    """The generation of the spec that this describes."""
    last_transition_time: Timestamp
    """When status last changed."""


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
    """95% intervals, each as its low and its high end. One is absent if its figure did not vary."""

    basis: str | None = None
    """What was resampled: workloads, streams or tasks."""
    isolated_score: list[float] | None = None
    """Of isolatedScore."""
    stream_score: list[float] | None = None
    """Of streamScore."""
    delta: list[float] | None = None
    """Of delta."""
    note: str | None = None
    """Why there are none."""


class DeltaParts(Model):
    """Where the points went. Losses are negative, and the parts add up to delta."""

    never_started: float
    """Lost on tasks on which the agent never began."""
    cut_off: float
    """Lost on tasks that a time limit stopped."""
    start_up: float = 0.0
    """Lost on tasks that would have had the time they took alone, but for start-up on the stream's clock."""
    budget: float = 0.0
    """Lost on tasks that a budget stopped or kept from starting."""
    out_of_memory: float
    """Lost on tasks that ended as OutOfMemory."""
    finished_worse: float
    """Lost on all other tasks."""
    finished_better: float
    """Gained on tasks that scored more in the stream."""


class Result(Model):
    """One tier under one policy. Scores and rates are in points from 0 to 100, averaged within each
    workload and then equally across workloads. A figure that was not measured is absent."""

    tier: str
    """The tier of the workloads in this row."""
    policy: str | None = None
    """The policy's name. Absent if the run is isolated only."""
    isolated_score: float | None = None
    """The mean reward of the same tasks, each run alone."""
    stream_score: float | None = None
    """The mean reward in the stream."""
    delta: float | None = None
    """streamScore minus isolatedScore."""
    delta_parts: DeltaParts | None = None
    intervals: Intervals | None = None
    throughput: float | None = None
    """Reward per second in the stream, over that of the same tasks run alone one after another."""
    isolated_pass_rate: float | None = None
    """The share of tasks with full reward, alone."""
    stream_pass_rate: float | None = None
    """The share of tasks with full reward, in the stream."""
    never_started_percent: float | None = None
    """The share of the stream's tasks on which the agent never began."""
    cpu_while_waiting_percent: float | None = None
    """Median CPU use over the machine's cores, in the seconds in which a task was waiting."""
    idle_core_seconds: float | None = None
    """Cores left idle while tasks waited, in the mean stream."""
    start_up_seconds: float | None = None
    """From admission until the agent began, added up over the tasks of the mean stream."""
    scored: int = 0
    """The denominator: tasks times attempts that count."""
    left_out: int = 0
    """Tasks times attempts left out of both settings, because infrastructure failed in either."""
    excluded: int = 0
    """Tasks times attempts left out of both settings by scoring.exclude."""
    grader_errors: int = 0
    """Grades that count as 0 because the grader gave no reward, and was not shown to be broken."""
    prompt_digest: str | None = None
    """The digest of what the agent was told under this policy, besides its tasks."""
    tools: list[str] | None = None
    """The dispatcher's extra tools, if the policy had any."""


class ModelUse(Model):
    """What went through the gateway, in void tries too. A sum that nothing went into is absent."""

    turns: int
    """Requests that the model answered."""
    turns_without_usage: int
    """Those for which the endpoint gave no token counts. The sums leave them out."""
    input_tokens: int | None = None
    """Cached ones included."""
    cached_tokens: int | None = None
    """Input that was read from the cache."""
    output_tokens: int | None = None
    """Reasoning included."""
    provider_tool_calls: int | None = None
    """Calls of tools that the provider runs, such as web search."""
    cost_usd: float | None = None
    """By model.prices, and the judge's by its own."""
    estimated_usd: float | None = None
    """What budgets were charged besides, for usage that was missing and was guessed from sizes."""
    queued_seconds: float | None = None
    """The time that requests waited behind model.maxConcurrentRequests and the gateway's limits, added up."""
    lost_seconds: float
    """Time lost to 429s and outages, in each trial's latest try."""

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
    """How far the run has come."""

    trials: int
    """Trials in the run. With External arrivals it grows once the stream has ended."""
    trials_running: int
    """Trials that have started and not finished, less those whose pods were started ahead of their turn."""
    trials_finished: int
    """Trials that have finished, the lost ones included."""
    trials_lost: int
    """Trials that gave no result, because infrastructure failed on every try."""
    trials_cancelled: int = 0
    """Trials that were running when the run was cancelled. They count as finished."""
    tasks: int
    """Task arrivals over all trials."""
    tasks_finished: int
    """Those that have their result."""


class Columns(Model):
    """The first rows of results as text, for kubectl get. Programs should read results."""

    trials: str
    """Finished and all trials."""
    policy: str
    """The rows shown, as policy or tier/policy."""
    isolated: str
    """Their isolated scores."""
    stream: str
    """Their stream scores."""
    delta: str
    """Their deltas."""


class RunStatus(Model):
    """Progress and results, written by the operator."""

    phase: Phase = Phase.PENDING
    """Succeeded means that the measurement is complete, whatever the agent scored. Suspended means that
    spec.suspend is set, budget.usd is spent, or the budget was changed to one that is refused."""
    message: str | None = None
    """What the run waits for, or how it ended."""
    conditions: Conditions = []
    """Complete and Failed, as on a Job; a cancelled run is Failed. Waiting, while anything holds the run
    or one of its trials up. PodsAccepted, from a dry run of each shape of pod. NetworkEnforced, from what
    each pod could reach."""
    observed_generation: int | None = None
    """The generation of the spec that this status describes."""
    start_time: Timestamp | None = None
    """When the operator took the run up."""
    completion_time: Timestamp | None = None
    """When it ended."""
    suite_digest: str | None = None
    """The digest of the suite's content."""
    suite_commit: str | None = None
    """The commit that suite.git stood at when the run began."""
    machine: MachineSpec | None = None
    """The machine, with its defaults resolved but for image. A task may ask for more than the default
    storage."""
    agent_version: str | None = None
    """The version that the agent's program reported."""
    model: ModelUse | None = None
    progress: Progress | None = None
    results: list[Result] = []
    """A row per tier and policy. They cover only the trials that have finished, and have no intervals
    until all have, so a cancelled run has none."""
    columns: Columns | None = None
