"""Reads a trial's trajectories from its stored requests and responses."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from aos_operator.report.export.files import write
from aos_operator.store.archive import RunArchive
from aos_operator.store.exchange_reader import ExchangeReader
from aos_operator.stream.events import Turn
from aos_operator.stream.record import TrialRecord
from aos_operator.trajectory.atif import KeepImage, Origin, Trajectory
from aos_operator.trajectory.messages import ImageFile


def new_trajectory(record: TrialRecord, keep_image: KeepImage | None = None) -> Trajectory:
    header = record.header
    return Trajectory(
        Origin(header.agent, record.agent_version, header.model, record.clock_origin), keep_image
    )


def read_trajectories(
    archive: RunArchive, record: TrialRecord, turns: Sequence[Turn], folders: Mapping[str, Path]
) -> dict[str, Trajectory]:
    """Return a trial's trajectories by task. The key is "" for an agent that managed the stream.

    Only the tasks in `folders` are read, and each one's images are written under its folder.
    """
    turns = [it for it in turns if it.task in folders]
    trajectories = {
        task: new_trajectory(record, partial(_write_image, folders[task]))
        for task in {it.task for it in turns}
    }
    for turn, exchange in ExchangeReader(archive, record.header).read(turns):
        trajectories[turn.task].add(turn, exchange)
    return trajectories


def _write_image(folder: Path, image: ImageFile) -> str:
    write(folder / (path := f"images/{image.name}"), image.content)
    return path
