"""Defines the two resources that make up a run: BenchmarkTrial and, for each of its tasks, TaskArrival.

Users only read them, except that they create the TaskArrivals of a workload with External arrivals.
"""

from pydantic import StrictBool

from aos_operator.api.model import Model
from aos_operator.api.names import Name, TaskId
from aos_operator.api.status import Conditions, ModelUse, Phase, Timestamp
from aos_operator.api.units import Offset
from aos_operator.stream.terms import Enforcement, Grade, Outcome, Setting, TaskPhase


class ArrivalSpec(Model):
    """Which task arrives, and when. These fields cannot be changed."""

    run: Name
    """The name of the BenchmarkRun, in the same namespace. The run does not have to exist yet."""
    task: TaskId
    """The id of the task. A task can arrive only once in a stream."""
    after: Offset = "0s"
    """When the task is released, measured from the start of the trial's clock. If that time has passed,
    the task is released at once."""
    last: StrictBool = False
    """If true, an External stream ends once this task and all earlier ones have ended."""


class ArrivalStatus(Model):
    """What happened to the task. Times are in seconds on the trial's clock."""

    phase: TaskPhase = TaskPhase.PENDING
    """The state of the task. It is `Pending` until it is released, `Queued` until the agent starts, and
    `Grading` after the agent has ended."""
    outcome: Outcome | None = None
    """How the agent's work on the task ended."""
    grade: Grade | None = None
    """Whether the task's grader ran and gave a reward."""
    reward: float | None = None
    """The task's reward, from 0 to 1. It is absent after a GraderError, a ModelError, an
    InfrastructureError or a cancellation, and for a recorded conversation that has no turn to score."""
    passed: bool | None = None
    """Whether the reward is 1. It is absent in a replay."""
    message: str | None = None
    """Why the task is waiting, or why it got its reward."""
    released_seconds: float | None = None
    """When the task joined the queue."""
    admitted_seconds: float | None = None
    """When the policy admitted the task. The time from then until `startedSeconds` is start-up."""
    started_seconds: float | None = None
    """When the agent started."""
    finished_seconds: float | None = None
    """When the agent ended or was stopped, which is before grading. It is absent if the agent never
    started."""


class TrialSpec(Model):
    """Identifies the trial within its run."""

    run: Name
    """The name of the BenchmarkRun."""
    setting: Setting
    """Whether the trial runs one task alone, or one workload as a stream under one policy."""
    attempt: int
    """The number of the attempt, counted from 1."""
    workload: Name | None = None
    """The name of the workload, for a stream."""
    policy: Name | None = None
    """The name of the policy, for a stream."""
    task: TaskId | None = None
    """The id of the task, for an isolated trial."""


class TaskTotals(Model):
    """The number of the trial's tasks in each phase."""

    total: int = 0
    """The number of tasks that are known so far."""
    queued: int = 0
    """The number of tasks that have been released and have not started."""
    running: int = 0
    """The number of tasks that have started and have not ended."""
    finished: int = 0
    """The number of tasks that have a result."""


class TrialStatus(Model):
    """The state of the trial's current try."""

    phase: Phase = Phase.PENDING
    """The state of the trial. It is `Pending` until the trial's clock starts. `Failed` means that an
    infrastructure fault made every try invalid."""
    message: str | None = None
    """What the trial is waiting for, or how it ended."""
    conditions: Conditions = []
    """The trial's conditions, which are Complete, Failed and Waiting."""
    retry: int = 0
    """How many tries came before the current one."""
    clock_origin: Timestamp | None = None
    """The time at which the trial's clock started."""
    node: str | None = None
    """The node of the trial's first sandbox. It is absent if the trial was reused from an earlier run."""
    network_policy: Enforcement | None = None
    """Whether the NetworkPolicy was enforced on all of the trial's pods so far."""
    agent_version: str | None = None
    """The version that the agent's program reported."""
    model: ModelUse | None = None
    tasks: TaskTotals = TaskTotals()
    entries_shown: int = 0
    """How many of the journal's entries the trial's TaskArrivals reflect. After a restart, the operator
    continues from there."""
    score: float | None = None
    """The mean reward in points from 0 to 100, once the trial has succeeded. Unlike in the run's results,
    every task counts, and a task without a reward counts as 0. In a replay it is the mean over turns."""
