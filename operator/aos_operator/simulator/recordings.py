"""Builds task profiles from the isolated trials of a real run."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from statistics import median

from aos_operator.simulator.profile import DEFAULT_POD_START_SECONDS, Phase, Profile, Profiles
from aos_operator.stream.design import RECORDED
from aos_operator.stream.events import Event, Prepared, Sampled
from aos_operator.stream.record import TrialRecord
from aos_operator.stream.terms import Grade, Outcome, Setting, Sharing
from aos_operator.stream.usage import cores_between

# Samples that differ by less than these shares of the machine are merged into one phase.
_CPU_TOLERANCE, _MEMORY_TOLERANCE = 0.1, 0.005


def recorded_profiles(name: str, journals: Iterable[Sequence[Event]], *, includes_pauses: bool) -> Profiles:
    """Builds profiles from the journals of the run `name`. Its Quota streams give the pod start-up time."""
    found: defaultdict[str, dict[int, Profile]] = defaultdict(dict)
    starts: list[float] = []
    for events in journals:
        record = TrialRecord.of([it for it in events if type(it) is not Sampled])
        if record.header.setting is Setting.ISOLATED and (profile := _profile_from_journal(events, record)):
            found[next(iter(record.tasks))][record.header.attempt] = profile
        elif record.header.machine.sharing is Sharing.QUOTA:
            starts += [it.start_up for it in events if isinstance(it, Prepared) and it.start_up is not None]
    by_task = {
        task: [by_attempt[attempt] for attempt in sorted(by_attempt)] for task, by_attempt in found.items()
    }
    pod_start = median(starts) if starts else DEFAULT_POD_START_SECONDS
    return Profiles(f"{RECORDED} {name}", by_task, includes_pauses, pod_start)


def in_equal_numbers(profiles: Profiles, tasks: Sequence[str]) -> Profiles:
    """Keeps as many recordings of each task as the task with fewest has, and notes that number.

    All tasks then repeat together, so the intervals can tell which simulated attempts are copies.
    """
    count = min(len(profiles.for_task(task)) for task in tasks)
    by_task = {task: profiles.for_task(task)[:count] for task in tasks}
    return replace(profiles, by_task=by_task, recorded_attempts=count)


def _profile_from_journal(events: Sequence[Event], record: TrialRecord) -> Profile | None:
    (task,) = record.tasks.values()
    if len(samples := _working_samples(events, record)) < 2 or task.started is None or task.ended is None:
        return None
    size, graded = record.header.machine.size, task.graded
    steps = _phases_between_samples(samples, task.started, task.ended)
    return Profile(
        phases=list(
            _merge_similar(steps, _CPU_TOLERANCE * size.cores, _MEMORY_TOLERANCE * size.memory_bytes)
        ),
        reward=0.0 if task.grade is Grade.GRADER_ERROR else task.reward or 0.0,
        outcome=task.outcome or Outcome.COMPLETED,
        set_up_seconds=task.started - (task.admitted or 0.0),
        grading_seconds=max(0.0, graded.at - task.ended) if graded else 0.0,
    )


def _working_samples(events: Sequence[Event], record: TrialRecord) -> list[Sampled]:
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


def _phases_between_samples(samples: Sequence[Sampled], started: float, ended: float) -> Iterator[Phase]:
    """Yields a phase for each gap between samples, clipped to the time for which the task ran."""
    for earlier, later in pairwise(samples):
        length = min(later.at, ended) - max(earlier.at, started)
        if length > 0:
            # A sample taken after the task's end misses its memory, so use the previous one if larger.
            held = max(earlier.memory_bytes, later.memory_bytes) if later.at >= ended else later.memory_bytes
            yield Phase(length, cores_between(earlier, later), max(0, held - samples[0].memory_bytes))


def _merge_similar(steps: Iterable[Phase], cores_tolerance: float, bytes_tolerance: float) -> Iterator[Phase]:
    """Merges neighbouring phases of similar usage, preserving their total length and CPU time.

    A phase in which memory rose is never merged, so that the rise keeps its slope.
    """
    current: Phase | None = None
    initial_bytes, is_flat = 0, False
    for step in steps:
        is_still_flat = is_flat and abs(step.memory_bytes - initial_bytes) <= bytes_tolerance
        if current and is_still_flat and abs(step.cores - current.cores) <= cores_tolerance:
            length = current.seconds + step.seconds
            cores = (current.cores * current.seconds + step.cores * step.seconds) / length
            current = Phase(length, cores, max(current.memory_bytes, step.memory_bytes))
            continue
        if current:
            yield current
        is_flat = step.memory_bytes - (current.memory_bytes if current else 0) <= bytes_tolerance
        current, initial_bytes = step, step.memory_bytes
    if current:
        yield current
