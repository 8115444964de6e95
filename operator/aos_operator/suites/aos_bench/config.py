"""The keys of stream.toml. The tables that it shares with task.toml mean the same."""

from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from aos_operator.api.units import LONGEST_HOURS
from aos_operator.api.workload import MAX_WORKLOAD_TASKS
from aos_operator.suites.harbor.config import AgentTable, EnvironmentTable, SolutionTable, VerifierTable
from aos_operator.suites.tables import NUMERIC, Table, matching

STREAM_FILE = "stream.toml"

_FolderName = Annotated[
    str, matching(r"(?!\.\.?$)[^/$\x00-\x1f\x7f]{1,200}", "must be the name of a folder in tasks/, with no $")
]


class ArrivalTable(Table):
    task_id: _FolderName
    arrive_wall_time: Annotated[float, Field(ge=0, le=LONGEST_HOURS * 3600), NUMERIC]
    deadline_sec: Any = None


class SessionTable(Table):
    max_steps: Any = None
    max_wall_sec: Annotated[float, Field(gt=0), NUMERIC] | None = None
    serial: bool = False


class StreamFile(Table):
    version: Any = None
    schema_version: Any = None
    metadata: dict[str, Any] = Field(default_factory=dict)
    environment: EnvironmentTable = EnvironmentTable()
    session: SessionTable = SessionTable()
    agent: AgentTable = AgentTable()
    verifier: VerifierTable = VerifierTable()
    solution: SolutionTable = SolutionTable()
    arrivals: list[ArrivalTable] = Field(min_length=1, max_length=MAX_WORKLOAD_TASKS)
    serial: bool = False

    @model_validator(mode="after")
    def _each_task_arrives_once(self) -> Self:
        seen = set()
        for index, arrival in enumerate(self.arrivals):
            if arrival.task_id in seen:
                raise ValueError(
                    f"arrivals[{index}].task_id repeats {arrival.task_id!r}; copy its folder under another id"
                )
            seen.add(arrival.task_id)
        return self
