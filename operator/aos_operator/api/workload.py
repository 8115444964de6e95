"""Defines `spec.workloads` of a BenchmarkRun: which tasks arrive, and when."""

from enum import StrEnum
from typing import Annotated

from pydantic import Field

from aos_operator.api.model import Model, Rule
from aos_operator.api.names import Name, TaskId
from aos_operator.api.units import Duration, ListItemOffset, Offset

MAX_WORKLOAD_TASKS = 5000


class ArrivalProcess(StrEnum):
    NORMAL = "Normal"
    POISSON = "Poisson"
    BURST = "Burst"
    SCHEDULE = "Schedule"
    EXTERNAL = "External"


class ScheduledTask(Model):
    """A task and its release time."""

    task: TaskId
    """The id of the task."""
    after: ListItemOffset
    """When the task is released, measured from the start of the trial's clock."""


class Arrivals(Model):
    """When the tasks are released. Random times depend only on the seed, the workload's name and the
    attempt, so every policy gets the same times."""

    process: ArrivalProcess = ArrivalProcess.NORMAL
    """How the release times are chosen. `Normal` and `Poisson` release the first task at once, and the others
    in order after random gaps. `Burst` releases all tasks at once. `Schedule` takes the times from
    `schedule`. With `External`, you create the TaskArrivals yourself. That allows one workload, policy and
    attempt, and the isolated trials follow the stream, for the tasks that arrived."""
    mean: Offset | None = None
    """The mean gap between releases, for `Normal` and `Poisson`. The default is 60s."""
    stddev: Offset | None = None
    """The standard deviation of the gap, for `Normal`. A negative gap counts as 0. The default is half the
    mean."""
    schedule: Annotated[list[ScheduledTask], Field(min_length=1, max_length=MAX_WORKLOAD_TASKS)] | None = None
    """The tasks and their release times, for `Schedule`."""

    rules = (
        Rule(
            "mean applies only to process Normal or Poisson",
            "!has(self.mean) || self.process in ['Normal', 'Poisson']",
            lambda it: it.mean is None or it.process in (ArrivalProcess.NORMAL, ArrivalProcess.POISSON),
        ),
        Rule(
            "stddev applies only to process Normal",
            "!has(self.stddev) || self.process == 'Normal'",
            lambda it: it.stddev is None or it.process is ArrivalProcess.NORMAL,
        ),
        Rule(
            "schedule is required with process Schedule, and allowed with no other process",
            "has(self.schedule) == (self.process == 'Schedule')",
            lambda it: (it.schedule is not None) == (it.process is ArrivalProcess.SCHEDULE),
        ),
    )


class Workload(Model):
    """A set of tasks, the time at which each is released, and a time limit."""

    name: Name
    """The workload's name, which must be unique within the run."""
    tier: Name | None = None
    """The tier under which the workload's results are grouped. The default is the workload's name."""
    tasks: Annotated[list[TaskId], Field(min_length=1, max_length=MAX_WORKLOAD_TASKS)] | None = None
    """The ids of the tasks in order of release, each listed at most once. The default is the tasks in
    `arrivals.schedule`, or else every selected task."""
    arrivals: Arrivals = Arrivals()
    time_limit: Duration | None = None
    """The time on the trial's clock at which every process is stopped and the work so far is graded. It
    must be later than the last release. The default is 150m, or the last release time plus the longest
    time that a task may take alone, if that is more. In a replay it is 72h."""
