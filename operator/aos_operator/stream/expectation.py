"""What a policy may be told of a task from its isolated trial: what it used, and never how it scored."""

from collections.abc import Sequence

from aos_operator.stream.events import Event, Sampled
from aos_operator.stream.record import TrialRecord
from aos_operator.stream.terms import Size
from aos_operator.stream.usage import cores_between


def working_samples(events: Sequence[Event], record: TrialRecord) -> list[Sampled]:
    """From the last before the one task began to the first after it ended. Empty if it was not measured."""
    (task,) = record.tasks.values()
    if task.started is None or task.ended is None or task.reward is None or not record.is_measured:
        return []
    samples = [it for it in events if type(it) is Sampled]
    first = max((place for place, it in enumerate(samples) if it.at <= task.started), default=0)
    last = next((place for place, it in enumerate(samples) if it.at >= task.ended), len(samples))
    return samples[first : last + 1]


def expected_usage(events: Sequence[Event], record: TrialRecord) -> Size | None:
    samples = working_samples(events, record)
    if len(samples) < 2 or samples[-1].at <= samples[0].at:
        return None
    cores = cores_between(samples[0], samples[-1])
    return Size(round(1000 * cores), max(0, max(it.memory_bytes for it in samples) - samples[0].memory_bytes))
