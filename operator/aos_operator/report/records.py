"""Runs as flat rows with fixed columns, which the CSV output and the pandas DataFrames share."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from types import NoneType, UnionType
from typing import Any, Literal, NamedTuple, get_args, get_origin, get_type_hints

import numpy as np
from msgspec import Struct
from pydantic import BaseModel

from aos_operator.api.scripted import is_scripted, model_label
from aos_operator.api.status import LoadPoint, Result
from aos_operator.report.document import (
    TagResult,
    TaskRow,
    run_results,
    subset_results,
    tag_results,
    task_rows,
)
from aos_operator.report.formats import to_csv
from aos_operator.report.loading import LoadedRun, replay_journals, reread_journals
from aos_operator.scoring.replay import Replay
from aos_operator.scoring.waiting import running_levels, waiting_levels
from aos_operator.scoring.window import measured_window
from aos_operator.store.archive import RunArchive
from aos_operator.stream.policies import PolicyKind
from aos_operator.stream.record import TrialRecord
from aos_operator.stream.terms import Setting

RowKind = Literal["results", "tags", "tasks", "turns", "samples", "sweep"]


class Column(NamedTuple):
    path: tuple[str, ...]  # field names, from the row down to the value
    type: type

    @property
    def name(self) -> str:
        """The name in a DataFrame, such as delta_parts_never_started."""
        return "_".join(self.path)

    @property
    def csv_name(self) -> str:
        """The name in a CSV file, such as deltaParts.neverStarted."""
        return re.sub("_(.)", lambda it: it[1].upper(), ".".join(self.path))

    def value_in(self, row: Any) -> Any:
        for field in self.path:
            if row is None:
                return None
            row = row[_INTERVAL_ENDS.index(field)] if isinstance(row, list) else getattr(row, field)
        if row is None or self.type is not str:
            return row
        return " ".join(row) if isinstance(row, list) else str(row)


class RunLabels(Struct, frozen=True):
    """The columns that every row has, so that rows of several runs can be told apart."""

    run: str
    agent: str
    model: str | None
    complete: bool  # whether the run is a complete measurement
    simulated: bool
    scripted: bool  # whether the model is


class Capacity(Struct, frozen=True):
    """What a sweep usually varies."""

    slots: int | None  # None unless the policy is Sequential or Fixed
    machine_cores: float | None
    machine_memory_bytes: int | None


class TrialRow(Struct, frozen=True):
    trial: str
    setting: Setting
    tier: str
    workload: str
    policy: str
    attempt: int
    reused: bool  # copied from an earlier run, which paid for it


class TurnRow(TrialRow, frozen=True):
    """One request to the model."""

    task: str  # empty for an agent that manages the stream
    turn: int  # counted from 1 within the task
    sent_seconds: float
    latency_seconds: float
    queued_seconds: float
    tool_seconds: float | None
    time_to_first_token_seconds: float | None
    time_per_output_token_seconds: float | None
    input_tokens: int | None
    cached_tokens: int | None
    output_tokens: int | None
    cost_usd: float | None
    answered: bool
    status: int | None
    error: str
    in_window: bool | None  # whether a replay's figures count it; None in any other run


class SampleRow(TrialRow, frozen=True):
    """One second of a trial's machine. CPU and memory are None if the node could not measure them."""

    second: int
    cpu_cores: float | None
    cpu_percent: float | None
    memory_bytes: int | None
    running: int  # tasks, at the middle of the second
    waiting: int


_INTERVAL_ENDS = ("low", "high")
# A row is the concatenation of one object of each of its types. RunLabels comes last in all of them.
_ROW_TYPES: dict[RowKind, tuple[type, ...]] = {
    "results": (Result, Capacity),
    "tags": (TagResult, Capacity),
    "tasks": (TaskRow,),
    "turns": (TurnRow,),
    "samples": (SampleRow,),
    "sweep": (LoadPoint,),
}


def row_columns(kind: RowKind) -> list[Column]:
    return [column for row_type in (*_ROW_TYPES[kind], RunLabels) for column in columns_of(row_type)]


def run_rows(kind: RowKind, run: LoadedRun, archive: RunArchive, name: str) -> Iterator[list[Any]]:
    """Yield one run's rows, in the order of `row_columns`. `name` goes into the `run` column."""
    spec = run.stored.resource["spec"]
    labels = RunLabels(
        run=name,
        agent=spec["agent"]["kind"],
        model=model_label(spec) or None,
        complete=not run.incomplete_reason,
        simulated=bool(run.design.simulated),
        scripted=is_scripted(spec),
    )
    columns = [columns_of(row_type) for row_type in (*_ROW_TYPES[kind], RunLabels)]
    for parts in _row_parts(kind, run, archive):
        yield [
            column.value_in(part)
            for part, part_columns in zip((*parts, labels), columns, strict=True)
            for column in part_columns
        ]


def objects_to_csv(row_type: type, rows: Iterable[object]) -> str:
    columns = columns_of(row_type)
    return to_csv([it.csv_name for it in columns], ([it.value_in(row) for it in columns] for row in rows))


def columns_of(row_type: type, path: tuple[str, ...] = ()) -> list[Column]:
    """Derive columns from a class's fields. A nested object or an interval becomes several columns."""
    fields: dict[str, Any]
    if issubclass(row_type, BaseModel):
        fields = {name: field.annotation for name, field in row_type.model_fields.items()}
    else:
        fields = get_type_hints(row_type)
    columns = []
    for name, annotation in fields.items():
        options = get_args(annotation) if isinstance(annotation, UnionType) else [annotation]
        (field_type,) = (option for option in options if option is not NoneType)
        if field_type == list[float]:
            columns += [Column((*path, name, end), float) for end in _INTERVAL_ENDS]
        elif field_type in (bool, int, float):
            columns.append(Column((*path, name), field_type))
        elif get_origin(field_type) is list or issubclass(field_type, str):
            columns.append(Column((*path, name), str))
        else:
            columns += columns_of(field_type, (*path, name))
    return columns


def _row_parts(kind: RowKind, run: LoadedRun, archive: RunArchive) -> Iterable[Sequence[object]]:
    match kind:
        case "results":
            return [(row, _capacity(run, row.policy)) for row in run_results(run)]
        case "tags":
            return [
                (row, _capacity(run, row.result.policy)) for row in (*subset_results(run), *tag_results(run))
            ]
        case "tasks":
            return ((row,) for row in task_rows(run))
        case "sweep":
            return [(point,) for point in run.sweep]
    # A LoadedRun holds no turns or samples, which can run to millions, so these are read again.
    make_rows = _turn_rows if kind == "turns" else _sample_rows
    replays = (replay for _, replay in replay_journals(reread_journals(run, archive)))
    return ((row,) for replay in replays for row in make_rows(replay))


def _capacity(run: LoadedRun, policy: str | None) -> Capacity:
    slots = {it.name: 1 if it.kind is PolicyKind.SEQUENTIAL else it.slots for it in run.design.policies}
    size = run.design.machine.size if run.design.machine else None
    return Capacity(
        slots.get(policy or ""), size.cores if size else None, size.memory_bytes if size else None
    )


def _trial_fields(record: TrialRecord) -> tuple[str, Setting, str, str, str, int, bool]:
    header = record.header
    policy = header.policy.name if header.policy else ""
    return (
        header.trial,
        header.setting,
        header.tier,
        header.workload,
        policy,
        header.attempt,
        bool(header.reused),
    )


def _turn_rows(replay: Replay) -> Iterator[TrialRow]:
    trial, counts = _trial_fields(replay.record), dict[str, int]()
    window = measured_window(replay.record) if replay.record.is_replay else None
    for turn in sorted(replay.turns, key=lambda it: it.sent):
        counts[turn.task] = counts.get(turn.task, 0) + 1
        yield TurnRow(
            *trial,
            task=turn.task,
            turn=counts[turn.task],
            sent_seconds=turn.sent,
            latency_seconds=turn.latency,
            queued_seconds=turn.queued,
            tool_seconds=turn.tool_time,
            time_to_first_token_seconds=turn.time_to_first_token,
            time_per_output_token_seconds=turn.time_per_output_token,
            input_tokens=turn.input_tokens,
            cached_tokens=turn.cached_tokens,
            output_tokens=turn.output_tokens,
            cost_usd=turn.usd,
            answered=turn.is_answered,
            status=turn.status,
            error=turn.error,
            in_window=window.holds(turn) if window else None,
        )


def _sample_rows(replay: Replay) -> Iterator[TrialRow]:
    record = replay.record
    trial, seconds = _trial_fields(record), math.floor(record.working_seconds)
    running, waiting = (
        _level_by_second(levels(record), seconds) for levels in (running_levels, waiting_levels)
    )
    for second in range(seconds):
        cores, is_measured = record.usage.cpu_by_second[second], record.is_measured
        yield SampleRow(
            *trial,
            second=second,
            cpu_cores=round(cores, 4) if is_measured else None,
            cpu_percent=round(100 * cores / record.header.machine.size.cores, 1) if is_measured else None,
            memory_bytes=int(replay.memory_by_second[second]) if is_measured else None,
            running=running[second],
            waiting=waiting[second],
        )


def _level_by_second(changes: Sequence[tuple[float, int]], seconds: int) -> list[int]:
    """Sample a step function, given as (time, new level), at the middle of each second."""
    levels = [0, *(level for _, level in changes)]
    indexes = np.searchsorted([time for time, _ in changes], np.arange(seconds) + 0.5, side="right")
    return [levels[index] for index in indexes]
