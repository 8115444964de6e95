"""Reads a trial's trajectories from its stored requests and responses."""

from collections import defaultdict
from collections.abc import Sequence

from aos_operator.store.archive import RunArchive
from aos_operator.store.exchange_reader import ExchangeReader
from aos_operator.stream.events import Turn
from aos_operator.stream.record import TrialRecord
from aos_operator.trajectory.atif import Origin, Trajectory


def new_trajectory(record: TrialRecord) -> Trajectory:
    header = record.header
    return Trajectory(Origin(header.agent, record.agent_version, header.model, record.clock_origin))


def read_trajectories(
    archive: RunArchive, record: TrialRecord, turns: Sequence[Turn]
) -> dict[str, Trajectory]:
    """Return a trial's trajectories by task. The key is "" for an agent that managed the stream."""
    trajectories: defaultdict[str, Trajectory] = defaultdict(lambda: new_trajectory(record))
    for turn, exchange in ExchangeReader(archive, record.header).read(turns):
        trajectories[turn.task].add(turn, exchange)
    return dict(trajectories)
