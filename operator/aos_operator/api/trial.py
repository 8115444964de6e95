"""BenchmarkTrial: the operator's own record of one trial. Users read it and never write it."""

from pydantic import StrictBool

from aos_operator.api.model import Model
from aos_operator.api.names import Name, TaskId
from aos_operator.api.status import Conditions, ModelUse, Phase, Timestamp
from aos_operator.api.units import Offset
from aos_operator.stream.terms import Enforcement, Grade, Outcome, Setting, TaskPhase


class ArrivalSpec(Model):
    """Which task arrives, and when. It cannot be changed."""

    run: Name
    """The BenchmarkRun, in the same namespace. It need not exist yet."""
    task: TaskId
    """The task's id. A task arrives at most once in a stream."""
    after: Offset = "0s"
    """When it is released, from the start of the trial's clock. A late arrival is released at once."""
    last: StrictBool = False
    """With process External, the stream ends when this arrival and all before it have ended."""


class ArrivalStatus(Model):
    """What became of the task. Times are seconds on the trial's clock."""

    phase: TaskPhase = TaskPhase.PENDING
    """Pending until it is released, Queued until the agent starts, Grading once the agent has ended."""
    outcome: Outcome | None = None
    """How the agent's work on it ended."""
    grade: Grade | None = None
    """Whether its grader ran and gave a reward."""
    reward: float | None = None
    """From 0 to 1. Absent after a GraderError, a ModelError, an InfrastructureError or a cancellation."""
    passed: bool | None = None
    """Whether the reward is 1."""
    message: str | None = None
    """Why it waits, or why it scored so."""
    released_seconds: float | None = None
    """When it joined the queue."""
    admitted_seconds: float | None = None
    """When the policy gave it a slot. From here to startedSeconds is start-up."""
    started_seconds: float | None = None
    """When the agent began."""
    finished_seconds: float | None = None
    """When the agent ended or was stopped. Grading comes after. Absent if it never began."""


class TrialSpec(Model):
    """Which of its run's trials this is."""

    run: Name
    """The BenchmarkRun."""
    setting: Setting
    """One task alone, or one workload under one policy."""
    attempt: int
    """Counted from 1."""
    workload: Name | None = None
    """The stream's workload."""
    policy: Name | None = None
    """The stream's policy."""
    task: TaskId | None = None
    """The isolated task."""


class TaskTotals(Model):
    """The trial's tasks by phase."""

    total: int = 0
    """All that are known so far."""
    queued: int = 0
    """Released and not started."""
    running: int = 0
    """Started and not ended."""
    finished: int = 0
    """With a result."""


class TrialStatus(Model):
    """The state of the trial's present try."""

    phase: Phase = Phase.PENDING
    """Pending until the clock starts. Failed means that infrastructure spoiled every try."""
    message: str | None = None
    """What the trial waits for, or how it ended."""
    conditions: Conditions = []
    """Complete, Failed and Waiting."""
    retry: int = 0
    """How many tries came before this one."""
    clock_origin: Timestamp | None = None
    """When the trial's clock read 0."""
    node: str | None = None
    """The node of its first sandbox. Absent if the trial was taken from an earlier run."""
    network_policy: Enforcement | None = None
    """Whether all of its pods so far were held to their NetworkPolicy."""
    agent_version: str | None = None
    """The version that the agent's program reported."""
    model: ModelUse | None = None
    tasks: TaskTotals = TaskTotals()
    entries_shown: int = 0
    """How many entries of the journal its TaskArrivals show. A restarted operator goes on from there."""
    score: float | None = None
    """The mean reward in points, once the trial has succeeded. Unlike in the run's results, every task
    counts, and one with no reward counts as 0."""
