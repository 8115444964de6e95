"""Journals for tests, written by hand."""

from aos_operator.stream import events as e
from aos_operator.stream.policies import PolicyKind, PolicySettings
from aos_operator.stream.record import TrialRecord
from aos_operator.stream.terms import Machine, MemoryOverrun, Setting, Sharing, Size


def opened(sharing=Sharing.CONTAINER, cores=2, time_limit=100.0):
    return e.Opened(
        at=0,
        format=1,
        run="run",
        trial="trial",
        setting=Setting.STREAM,
        attempt=1,
        retry=0,
        agent="reference",
        suite_digest="sha256:0",
        machine=Machine(Size(1000 * cores, 2**30), sharing, MemoryOverrun.KILL),
        time_limit=time_limit,
        workload="w",
        tier="w",
        policy=PolicySettings("sequential", PolicyKind.SEQUENTIAL),
    )


def record_of(*events, **header):
    return TrialRecord.of([opened(**header), *events])


def released(task, at=0):
    return [e.Scheduled(at=0, task=task, due=at), e.Released(at=at, task=task)]


def started(task, at=0):
    return [e.Admitted(at=at, task=task), e.Started(at=at, task=task)]
