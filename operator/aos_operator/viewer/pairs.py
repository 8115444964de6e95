"""Lists the pairs that lost most in a stream, and those that differ most between two runs."""

from collections import Counter
from collections.abc import Callable

from aos_operator.api.names import address_of
from aos_operator.report.comparison import matched_groups
from aos_operator.report.document import shown_credit
from aos_operator.report.loading import LoadedRun
from aos_operator.report.tables import DELTA_PART_LABELS
from aos_operator.scoring.losses import loss_causes
from aos_operator.scoring.pairs import Pair, credit_change
from aos_operator.stream.design import Design
from aos_operator.stream.record import TrialRecord
from aos_operator.stream.text import one_line
from aos_operator.viewer.documents import PairRow, Side

MAX_PAIRS = 1000
MAX_MESSAGE_CHARS = 200
ALONE = "alone"


def largest_losses(run: LoadedRun) -> tuple[list[PairRow], int]:
    """Also returns how many pairs lost anything."""
    lost = [
        (pair, group.policy, cause)
        for group in run.groups
        if group.has_isolated and group.has_stream
        for pair, cause in zip(group.scored, loss_causes(group), strict=True)
        if credit_change(pair) < 0
    ]
    often, seen, side = Counter(pair.task for pair, *_ in lost), Counter[str](), _side_finder(run)

    def rank(pair: Pair) -> tuple[float, int, int, str]:
        """Among equal losses, each task appears once before any does twice."""
        seen[pair.task] += 1
        return credit_change(pair), seen[pair.task], -often[pair.task], pair.task

    lost.sort(key=lambda it: rank(it[0]))
    rows = [
        _row(pair, policy, side(pair, ""), side(pair, policy), DELTA_PART_LABELS[cause])
        for pair, policy, cause in lost[:MAX_PAIRS]
    ]
    return rows, len(lost)


def largest_differences(a: LoadedRun, b: LoadedRun) -> tuple[list[PairRow], int]:
    """Also returns how many pairs the runs have. Those in which B is worse precede those that it wins."""
    in_a, in_b, rows = _side_finder(a), _side_finder(b), []
    for setting, first, second in matched_groups(a, b):
        keys = {pair.key for pair in second.scored}
        # A repeated conversation has no isolated trial of its own.
        for pair in (
            it for it in first.scored if it.key in keys and (first.policy or it.task == it.task_alone)
        ):
            before, after = in_a(pair, first.policy), in_b(pair, second.policy)
            rows.append(_row(pair, setting if first.policy else ALONE, before, after, ""))

    def change(row: PairRow) -> float:
        return (row.after.credit or 0) - (row.before.credit or 0)

    return sorted(rows, key=lambda it: (-abs(change(it)), change(it), it.task))[:MAX_PAIRS], len(rows)


def side_of(design: Design, record: TrialRecord, task_id: str) -> Side:
    task = record.tasks[task_id]
    message = one_line(task.message, MAX_MESSAGE_CHARS)
    return Side(
        address_of(record.header.trial), task.outcome or task.phase, shown_credit(design, task), message
    )


def _row(pair: Pair, setting: str, before: Side, after: Side, cause: str) -> PairRow:
    return PairRow(
        pair.task, address_of(pair.task), pair.workload, setting, pair.attempt, before, after, cause
    )


def _side_finder(run: LoadedRun) -> Callable[[Pair, str], Side]:
    """Return a function that finds a pair's result under a policy, or alone if that is empty."""
    records: dict[tuple[str, str, int], TrialRecord] = {}
    for record in (trial.record for trial in run.trials):
        header = record.header
        for subject in [header.workload] if header.policy else record.tasks:
            records[header.policy.name if header.policy else "", subject, header.attempt] = record

    def find(pair: Pair, policy: str) -> Side:
        return side_of(
            run.design, records[policy, pair.workload if policy else pair.task, pair.attempt], pair.task
        )

    return find
