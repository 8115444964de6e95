"""Enforces the concurrency limit and the budgets on an agent's model requests.

The operator divides budget.usd and budget.campaignUsd among the pods in slices, and sends more as they spend.
"""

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

# How long a pod that has spent its slice waits for the operator to send the next.
MAX_SLICE_WAIT_SECONDS = 10.0
# A wait this long shows that the operator is away.
STALL_SECONDS = 2.0


class Scope(StrEnum):
    """Which budget is used up. The values are the names of fields in spec.budget."""

    TASK = "perTask"
    TRIAL = "perTrial"
    RUN = "usd"


class Exhaustion(NamedTuple):
    scope: Scope
    task: str  # the task whose request was rejected; empty for an agent that manages the stream
    message: str
    is_stall: bool = False  # the agent was stopped, or gave up, while it waited for a slice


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
        """Wait for a free request slot and hold it. Raises BudgetExhaustedError if a budget is used up.

        The caller must increment `caller.in_flight` before its next `await`. Otherwise another request could
        pass the turn limit in between.
        """
        task, assignment = caller.task, self._assignment
        async with self._queues[task]:
            while (limit := assignment.allowance.of(task).requests) and self._slots_used[task] >= limit:
                await assignment.changed.wait()
            await self._wait_for_slice(task)
            if exhaustion := self._find_exhaustion(caller):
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

    async def _wait_for_slice(self, task: str) -> None:
        started = time.monotonic()
        deadline = started + MAX_SLICE_WAIT_SECONDS
        while self._is_slice_spent() and not self._assignment.allowance.is_run_used_up:
            if (seconds_left := deadline - time.monotonic()) <= 0:
                return
            try:
                await self._assignment.changed.wait(seconds_left)
            except asyncio.CancelledError:
                # The agent's time may have run out in this wait, which must not be its 0.
                if time.monotonic() - started >= STALL_SECONDS:
                    self._on_exhausted(self._out_of_slices(task)._replace(is_stall=True))
                raise

    def _out_of_slices(self, task: str) -> Exhaustion:
        message = f"the pod spent its share of {self._assignment.allowance.run_field} with the operator away"
        return Exhaustion(Scope.RUN, task, message)

    def _is_slice_spent(self) -> bool:
        return remaining(self._assignment.allowance.run, self._ledger.spent).used_up is not None

    def _find_exhaustion(self, caller: Caller) -> Exhaustion | None:
        """Return the budget that is used up, if any.

        Turns in flight count as spent, so that parallel requests cannot exceed a limit on turns.
        """
        allowance, ledger, task = self._assignment.allowance, self._ledger, caller.task
        in_flight = sum(it.in_flight for it in self._callers.values())
        shares = ledger.tasks_in_turn
        own = allowance.solver.limits.times(shares) if shares else allowance.of(task).limits
        for scope, limits, spent in (
            (
                Scope.TASK,
                own,
                ledger.spent_by_task[task] + Spend(turns=caller.in_flight),
            ),
            (Scope.TRIAL, allowance.trial, ledger.spent + Spend(turns=in_flight)),
        ):
            if limit := remaining(limits, spent).used_up:
                return Exhaustion(scope, task, f"budget.{scope}.{limit} was used up")
        if allowance.is_run_used_up:
            return Exhaustion(Scope.RUN, task, f"{allowance.run_field} is spent")
        if self._is_slice_spent():
            return self._out_of_slices(task)
        return None
