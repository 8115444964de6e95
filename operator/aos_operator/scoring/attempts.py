"""Score and Pass Rate under each rule over attempts, as Agents' Last Exam asks for them."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from msgspec import Struct

from aos_operator.scoring.pairs import Pair, credit, points, rounded
from aos_operator.scoring.summary import TaskResult
from aos_operator.stream.terms import Outcome

Side = Callable[[Pair], TaskResult | None]


class Rate(Struct, frozen=True, rename="camel"):
    score: float
    pass_rate: float
    of: int  # the denominator: pairs for a mean, and tasks of a workload for the other rules


class Rates(Struct, frozen=True, rename="camel"):
    mean: Rate | None
    first: Rate | None
    best: Rate | None
    all: Rate | None  # the worst attempt, so its pass rate is that all attempts pass
    without_grader_errors: Rate | None
    reported_and_passed: Rate | None  # AOS-Bench's strict rate: no credit unless reported as completed


def rates(pairs: Sequence[Pair], side: Side, attempts: int) -> Rates:
    """Best and all take only tasks with every attempt scored, since fewer tries would flatter one of them."""

    def rate(
        chosen: Sequence[Pair], value: Callable[[Pair], float] = lambda it: credit(side(it))
    ) -> Rate | None:
        if not chosen:
            return None
        score, passing = points(chosen, value), points(chosen, lambda it: value(it) == 1)
        return Rate(rounded(score), rounded(passing), len(chosen))

    def if_reported(pair: Pair) -> float:
        result = side(pair)
        return credit(result) if result and result.reported is Outcome.COMPLETED else 0.0

    by_task: defaultdict[tuple[str, str], list[Pair]] = defaultdict(list)
    for pair in pairs:
        by_task[pair.workload, pair.task].append(pair)
    whole = [
        sorted(it, key=lambda pair: credit(side(pair))) for it in by_task.values() if len(it) == attempts
    ]
    return Rates(
        mean=rate(pairs),
        first=rate([pair for pair in pairs if pair.attempt == 1]),
        best=rate([it[-1] for it in whole]),
        all=rate([it[0] for it in whole]),
        without_grader_errors=rate([it for it in pairs if not any(one.grader_error for one in it.sides)]),
        reported_and_passed=rate(pairs, if_reported),
    )
