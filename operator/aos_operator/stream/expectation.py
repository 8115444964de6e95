"""Derives a task's expected CPU and memory from its isolated trial, for policies with `useIsolated`.

A policy learns what the task used, and never how it scored.
"""

from collections.abc import Sequence

from aos_operator.stream.events import Event, Sampled
from aos_operator.stream.record import TrialRecord
from aos_operator.stream.terms import Size
from aos_operator.stream.usage import cores_between


def working_samples(events: Sequence[Event], record: TrialRecord) -> list[Sampled]:
    """Returns an isolated trial's samples, from just before its task started to just after it ended.

    The list is empty if the task did not run, has no reward, or was not measured.
    """
    (task,) = record.tasks.values()
    if task.started is None or task.ended is None or task.reward is None or not record.is_measured:
        return []
    samples = [it for it in events if type(it) is Sampled]
    first = max((index for index, it in enumerate(samples) if it.at <= task.started), default=0)
    last = next((index for index, it in enumerate(samples) if it.at >= task.ended), len(samples))
    return samples[first : last + 1]


def expected_usage(events: Sequence[Event], record: TrialRecord) -> Size | None:
    """Returns the task's mean CPU and its peak memory growth, or None if there are too few samples."""
    samples = working_samples(events, record)
    if len(samples) < 2 or samples[-1].at <= samples[0].at:
        return None
    cores = cores_between(samples[0], samples[-1])
    return Size(round(1000 * cores), max(0, max(it.memory_bytes for it in samples) - samples[0].memory_bytes))
