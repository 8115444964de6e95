"""Reads a trial's trajectories from its stored requests and responses."""

from collections import defaultdict
from collections.abc import Sequence

from aos_operator.store.archive import RunArchive
from aos_operator.store.errors import ArchiveError
from aos_operator.store.exchanges import UNPACK_ERRORS, unpack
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
    header, by_pod = record.header, defaultdict(list)
    for turn in turns:
        by_pod[turn.pod].append(turn)
    trajectories: defaultdict[str, Trajectory] = defaultdict(lambda: new_trajectory(record))
    for pod, own in by_pod.items():
        keys = {
            it.number: archive.keys.turn(header.trial, header.retry, pod, it.number) for it in own if it.size
        }
        contents = list(map(b"".join, archive.read_all(list(keys.values()))))
        bodies = dict(zip(keys, contents, strict=True))
        if absent := [keys[number] for number, content in bodies.items() if not content]:
            raise archive.missing_error(absent[0])
        exchanges = unpack(bodies)
        for turn in sorted(own, key=lambda it: it.number):
            try:
                exchange = next(exchanges)[1] if turn.number in bodies else None
            except UNPACK_ERRORS as error:
                name = archive.display_name(keys[turn.number])
                raise ArchiveError(f"{name} cannot be unpacked ({error}); fetch the run again") from error
            trajectories[turn.task].add(turn, exchange)
    return dict(trajectories)
