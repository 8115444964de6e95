"""Holds a request back until its agent has a free slot, and refuses it once a budget is used up."""

import asyncio
import time
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from enum import StrEnum
from typing import NamedTuple

from aos_operator.proctor.gateway.ledger import Caller, Ledger
from aos_operator.proctor.link.assignment import Assignment
from aos_operator.stream.spend import Spend, remaining

# How long a pod that has spent its slice of budget.usd waits for the operator to send the next.
MAX_SLICE_WAIT_SECONDS = 10.0


class Scope(StrEnum):
    """The values are fields of spec.budget."""

    TASK = "perTask"
    TRIAL = "perTrial"
    RUN = "usd"


class Exhaustion(NamedTuple):
    scope: Scope
    task: str  # whose request was refused; empty for an agent that manages the stream
    message: str


class BudgetExhaustedError(Exception):
    pass


class BudgetGate:
    def __init__(
        self, assignment: Assignment, ledger: Ledger, on_exhausted: Callable[[Exhaustion], None]
    ) -> None:
        self._assignment = assignment
        self._ledger = ledger
        self._on_exhausted = on_exhausted
        self._callers: dict[str, Caller] = {}  # by task, those that hold a slot
        self._slots_used: Counter[str] = Counter()
        self._queues: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)  # first come, first served

    @asynccontextmanager
    async def slot(self, caller: Caller) -> AsyncIterator[None]:
        """Send the request with no `await` before it is counted in `caller.in_flight`."""
        task, assignment = caller.task, self._assignment
        async with self._queues[task]:
            while (limit := assignment.allowance.requests) and self._slots_used[task] >= limit:
                await assignment.changed.wait()
            await self._await_slice()
            if exhaustion := self._exhaustion(caller):
                self._on_exhausted(exhaustion)
                raise BudgetExhaustedError(exhaustion.message)
            self._slots_used[task] += 1
            self._callers[task] = caller
        try:
            yield
        finally:
            self._slots_used[task] -= 1
            if not self._slots_used[task]:
                del self._callers[task]
            if self._queues[task].locked():
                assignment.changed.notify()

    async def _await_slice(self) -> None:
        deadline = time.monotonic() + MAX_SLICE_WAIT_SECONDS
        while self._is_slice_spent() and not self._assignment.allowance.is_run_used_up:
            if (left := deadline - time.monotonic()) <= 0:
                return
            await self._assignment.changed.wait(left)

    def _is_slice_spent(self) -> bool:
        return remaining(self._assignment.allowance.run, self._ledger.spent).used_up is not None

    def _exhaustion(self, caller: Caller) -> Exhaustion | None:
        """Turns in flight count as spent, so that parallel requests cannot pass a limit on turns."""
        allowance, ledger, task = self._assignment.allowance, self._ledger, caller.task
        in_flight = sum(it.in_flight for it in self._callers.values())
        for scope, limits, spent in (
            (Scope.TASK, allowance.task, ledger.spent_by_task[task] + Spend(turns=caller.in_flight)),
            (Scope.TRIAL, allowance.trial, ledger.spent + Spend(turns=in_flight)),
        ):
            if limit := remaining(limits, spent).used_up:
                return Exhaustion(scope, task, f"budget.{scope}.{limit} was used up")
        if allowance.is_run_used_up:
            return Exhaustion(Scope.RUN, task, "the run's budget.usd is spent")
        if self._is_slice_spent():
            return Exhaustion(Scope.RUN, task, "the pod spent its share of budget.usd with the operator away")
        return None
