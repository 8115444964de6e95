"""The three resources: their names, models and kubectl columns."""

from dataclasses import dataclass
from typing import NamedTuple

from aos_operator.api.arrival import ArrivalSpec, ArrivalStatus
from aos_operator.api.model import Model
from aos_operator.api.run import MUTABLE_FIELDS, RunSpec
from aos_operator.api.run_status import RunStatus
from aos_operator.api.trial import TrialSpec, TrialStatus


class Column(NamedTuple):
    name: str
    path: str
    type: str = "string"
    wide: bool = False


@dataclass(frozen=True)
class Resource:
    kind: str
    short_name: str
    description: str
    spec: type[Model]
    status: type[Model]
    columns: tuple[Column, ...]
    mutable_fields: tuple[str, ...] = ()

    @property
    def plural(self) -> str:
        return f"{self.kind.lower()}s"


_PHASE = Column("Phase", ".status.phase")
_AGE = Column("Age", ".metadata.creationTimestamp", "date")
_MESSAGE = Column("Message", ".status.message", wide=True)

RUN = Resource(
    kind="BenchmarkRun",
    short_name="brun",
    description="Measures one agent on a suite of tasks, each task alone and as streams on a shared machine.",
    spec=RunSpec,
    status=RunStatus,
    mutable_fields=MUTABLE_FIELDS,
    columns=(
        _PHASE,
        Column("Trials", ".status.columns.trials"),
        Column("Policy", ".status.columns.policy"),
        Column("Isolated", ".status.columns.isolated"),
        Column("Stream", ".status.columns.stream"),
        Column("Delta", ".status.columns.delta"),
        _AGE,
        Column("Agent", ".spec.agent.kind", wide=True),
        Column("Cost", ".status.model.costUsd", "number", wide=True),
        Column("Sharing", ".status.machine.sharing", wide=True),
        _MESSAGE,
    ),
)

TRIAL = Resource(
    kind="BenchmarkTrial",
    short_name="btrial",
    description="One attempt at one workload under one policy, or at one task alone. The operator writes it.",
    spec=TrialSpec,
    status=TrialStatus,
    columns=(
        Column("Setting", ".spec.setting"),
        Column("Policy", ".spec.policy"),
        _PHASE,
        Column("Queued", ".status.tasks.queued", "integer"),
        Column("Running", ".status.tasks.running", "integer"),
        Column("Score", ".status.score", "number"),
        _AGE,
        Column("Retry", ".status.retry", "integer", wide=True),
        Column("Node", ".status.node", wide=True),
        _MESSAGE,
    ),
)

ARRIVAL = Resource(
    kind="TaskArrival",
    short_name="arrival",
    description="One task in one trial. The operator creates these, unless the arrivals are External.",
    spec=ArrivalSpec,
    status=ArrivalStatus,
    columns=(
        Column("Task", ".spec.task"),
        Column("Policy", r".metadata.labels.aos-operator\.dev/policy"),
        _PHASE,
        Column("Outcome", ".status.outcome"),
        Column("Reward", ".status.reward", "number"),
        _AGE,
        Column("Released", ".status.releasedSeconds", "number", wide=True),
        Column("Started", ".status.startedSeconds", "number", wide=True),
        Column("Finished", ".status.finishedSeconds", "number", wide=True),
        _MESSAGE,
    ),
)

RESOURCES = (RUN, TRIAL, ARRIVAL)
