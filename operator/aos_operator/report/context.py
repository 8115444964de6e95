"""Reports how the context grew in streams that were delivered as messages, by a task's place in them."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from statistics import fmean

from msgspec import Struct

from aos_operator.report.formats import Table, format_number, make_table
from aos_operator.report.loading import LoadedRun
from aos_operator.scoring.context import COMPACTED_SHARE, TaskContext

# With more tasks in a stream than this, a row of the table has several neighbours.
MAX_ROWS_PER_SETTING = 12


class StreamContext(Struct, frozen=True):
    trial: str
    tier: str
    policy: str
    attempt: int
    tasks: Sequence[TaskContext]


def stream_contexts(run: LoadedRun) -> Iterator[StreamContext]:
    """Yield the streams that are scored."""
    for trial in run.trials:
        header = trial.record.header
        if header.policy and trial.context.tasks and trial.summary and trial.summary.has_scored_task:
            yield StreamContext(
                header.trial, header.tier, header.policy.name, header.attempt, trial.context.tasks
            )


def context_table(streams: Sequence[StreamContext]) -> Table:
    by_setting: defaultdict[tuple[str, str], list[TaskContext]] = defaultdict(list)
    for stream in streams:
        by_setting[stream.tier, stream.policy] += stream.tasks
    rows = ((*setting, *row) for setting, tasks in by_setting.items() for row in _rows(tasks))
    notes = [
        "Each row has the means from a task's delivery until the next, and the sums of steered tasks and"
        " compactions. The context is the main conversation's input in tokens, and a compaction is a fall of"
        f" {1 - COMPACTED_SHARE:.0%} or more in it."
    ]
    if restarts := sum(it.tasks[-1].session - 1 for it in streams):
        notes.append(f"{restarts:,} time(s) the agent exited or ignored a cancel, and began a new session.")
    headings = "Tier|Policy|Nth task|Tasks|Steered|Wait, s|Turns|First context|Last context|Compactions"
    return make_table("Context across tasks", headings, rows, labels=3, notes=notes)


def _rows(tasks: Sequence[TaskContext]) -> Iterator[Iterable[str]]:
    most = max(it.position for it in tasks)
    width = math.ceil(most / MAX_ROWS_PER_SETTING)
    for first in range(1, most + 1, width):
        last = min(first + width - 1, most)
        own = [it for it in tasks if first <= it.position <= last]
        yield (
            f"{first} to {last}" if last > first else str(first),
            f"{len(own):,}",
            f"{sum(it.steered for it in own):,}",
            _mean((it.wait_seconds for it in own), ",.1f"),
            _mean((it.turns for it in own), ",.1f"),
            _mean((it.first_tokens for it in own), ",.0f"),
            _mean((it.last_tokens for it in own), ",.0f"),
            f"{sum(it.compactions for it in own):,}",
        )


def _mean(values: Iterable[float | None], form: str) -> str:
    known = [it for it in values if it is not None]
    return format_number(fmean(known) if known else None, form)
