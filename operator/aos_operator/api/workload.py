"""spec.workloads: which tasks arrive, and when."""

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
    """One release."""

    task: TaskId
    """The task's id."""
    after: ListItemOffset
    """When it is released, from the start of the trial's clock."""


class Arrivals(Model):
    """When the tasks are released. Drawn times depend on the seed, the workload's name and the attempt,
    so every policy gets the same ones."""

    process: ArrivalProcess = ArrivalProcess.NORMAL
    """Normal and Poisson release the first task at once and the rest in order, after drawn gaps. Burst
    releases all at once. Schedule takes the times from schedule. With External you create the
    TaskArrivals."""
    mean: Offset | None = None
    """The mean gap, for Normal and Poisson. Default: 60s."""
    stddev: Offset | None = None
    """The gap's standard deviation, for Normal. Gaps are floored at 0. Default: half the mean."""
    schedule: Annotated[list[ScheduledTask], Field(min_length=1, max_length=MAX_WORKLOAD_TASKS)] | None = None
    """The tasks and their times, for Schedule."""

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
    """Tasks, the time at which each is released, and a time limit."""

    name: Name
    """Unique in the run."""
    tier: Name | None = None
    """Results are grouped by tier. Default: the workload's name."""
    tasks: Annotated[list[TaskId], Field(min_length=1, max_length=MAX_WORKLOAD_TASKS)] | None = None
    """Task ids in order of release, each at most once. Default: those of the schedule, else all."""
    arrivals: Arrivals = Arrivals()
    time_limit: Duration | None = None
    """At this time on the trial's clock every process is stopped, and what was done is graded. It must
    be later than the last release. Default: 150m, or the last release plus the longest that a task may
    take alone if that is more."""
