"""Runs a replay's trial: each conversation that the policy admits is sent turn by turn, and then graded."""

import asyncio
import gc
import os
from collections import defaultdict
from contextlib import AsyncExitStack
from pathlib import Path

import msgspec

from aos_operator.proctor.errors import InterruptedTrialError
from aos_operator.proctor.gateway.budget import BudgetExhaustedError, BudgetGate, Exhaustion, Scope
from aos_operator.proctor.gateway.ledger import Caller, Ledger
from aos_operator.proctor.gateway.scripted import scripted_endpoint
from aos_operator.proctor.gateway.upstream import Upstream
from aos_operator.proctor.link.assignment import Assignment
from aos_operator.proctor.link.journal import PodJournal
from aos_operator.proctor.replay.client import Client
from aos_operator.proctor.replay.own_usage import OwnUsage
from aos_operator.proctor.run.live_queue import LiveQueue
from aos_operator.protocol.messages import KEY_VARIABLE, Begin, Offer
from aos_operator.scripted.model import ScriptedModel
from aos_operator.scripted.recorded import recorded_reply
from aos_operator.stream.events import (
    ClockStarted,
    Ended,
    Graded,
    Interrupted,
    PodFinished,
    Prepared,
    Started,
    Turn,
)
from aos_operator.stream.terms import Cause, CloseReason, Grade, Outcome
from aos_operator.suites.mlperf import accuracy
from aos_operator.suites.mlperf.conversation import Conversation, RecordedTurn
from aos_operator.suites.mlperf.requests import request_bodies, system_prompt
from aos_operator.timing import Clock, Signal, first_of, unwrap_group

# A server that has this share of a trial's very first prompt in its cache has been sent it before.
_WARM_SHARE = 0.9


async def run_replay(blobs: Path, journal: PodJournal, assignment: Assignment) -> None:
    """Run the pod's assignment, and journal how it ended."""
    begin, clock = await assignment.wait_for_begin()
    assert isinstance(begin, Begin)
    try:
        await _ReplayStream(blobs, journal, assignment, begin, clock).run()
    except Exception as error:
        if not isinstance(interruption := unwrap_group(error), InterruptedTrialError):
            raise
        journal.add(Interrupted(at=clock.now(), cause=interruption.cause, message=str(interruption)))
    else:
        journal.add(PodFinished(at=clock.now()))


class _ReplayStream:
    def __init__(
        self, blobs: Path, journal: PodJournal, assignment: Assignment, begin: Begin, clock: Clock
    ) -> None:
        assert begin.replay is not None
        assert begin.model is not None
        self._blobs = blobs
        self._journal = journal
        self._assignment = assignment
        self._clock = clock
        self._settings, self._model = begin.replay, begin.model
        self._queue = LiveQueue(journal, assignment, begin, clock)
        self._usage = OwnUsage(journal, clock, begin.size)
        self._out_of_money = Signal()
        self._in_flight: dict[str, RecordedTurn] = {}  # by task
        self._earned: defaultdict[str, float] = defaultdict(float)  # by task: the sum of its turns' scores

    async def run(self) -> None:
        async with AsyncExitStack() as stack:
            client = await self._open_client(stack)
            gc.freeze()
            self._journal.add(Prepared(at=0))
            self._clock.restart()
            self._journal.add(ClockStarted(at=0, unix_time=self._clock.unix_origin))
            self._usage.sample()
            await first_of(self._out_of_money.wait(), self._replay_all(client), self._usage.run())
            self._usage.sample()
        if self._out_of_money.message:
            raise InterruptedTrialError(Cause.BUDGET_SPENT, self._out_of_money.message)
        for offer in self._queue.end_unfinished_tasks():
            self._journal.add(self._grade(offer))

    async def _open_client(self, stack: AsyncExitStack) -> Client:
        model, socket_path = self._model, ""
        if model.script:
            scripted = ScriptedModel(
                model.name, model.script, solution=lambda task: recorded_reply(self._in_flight[task])
            )
            socket_path = await stack.enter_async_context(scripted_endpoint(scripted))
        # The turnTimeout alone limits a wait, however long it is.
        upstream = Upstream(model, os.environ.get(KEY_VARIABLE, ""), socket_path, read_timeout=None)
        stack.push_async_callback(upstream.close)
        ledger = Ledger(self._journal)
        budget = BudgetGate(self._assignment, ledger, self._on_budget_exhausted)
        return Client(upstream, ledger, budget, self._clock, model.prices, self._settings.turn_timeout)

    async def _replay_all(self, client: Client) -> None:
        workers: list[asyncio.Task[None]] = []
        async with asyncio.TaskGroup() as group:
            self._queue.on_admitted = lambda it: workers.append(group.create_task(self._replay(client, it)))
            await self._queue.run_until_closed()
            for worker in workers:
                worker.cancel()

    async def _replay(self, client: Client, offer: Offer) -> None:
        queue, task = self._queue, offer.task
        if not queue.report(Started(at=self._clock.now(), task=task)):
            return
        try:
            outcome, message = await self._converse(client, offer)
        except BudgetExhaustedError as error:
            outcome, message = Outcome.BUDGET_EXHAUSTED, str(error)
        if queue.report(Ended(at=self._clock.now(), task=task, outcome=outcome, message=message)):
            queue.report(self._grade(offer))

    async def _converse(self, client: Client, offer: Offer) -> tuple[Outcome, str]:
        settings, recording, caller = self._settings, offer.definition.recording, Caller(offer.task)
        assert recording is not None
        conversation = msgspec.json.decode(
            (self._blobs / recording.file.digest).read_bytes(), type=Conversation
        )
        system = system_prompt(
            conversation, recording.pass_number, salted=settings.is_salted, trial_salt=settings.trial_salt
        )
        bodies = request_bodies(conversation, system, self._model.name, settings.request_fields)
        for number, (recorded, body) in enumerate(zip(conversation.turns, bodies, strict=True), start=1):
            if settings.has_tool_delays and recorded.delay:
                await asyncio.sleep(recorded.delay)
            self._in_flight[offer.task] = recorded
            turn, answer, timed_out = await client.ask(caller, body)
            del self._in_flight[offer.task]
            if turn.error:
                message = (
                    f"request {number} of {recording.requests} failed, so no more were sent: {turn.error}"
                )
                return Outcome.TIMED_OUT if timed_out else Outcome.GAVE_UP, message
            if number == 1:
                self._require_cold_cache(turn)
            self._earned[offer.task] += accuracy.score(conversation.id, recorded, answer) or 0.0
        return Outcome.COMPLETED, ""

    def _require_cold_cache(self, first_turn: Turn) -> None:
        """A run's first trial has MLPerf's salts alone, and so the prompts of any earlier run's first."""
        is_exposed = not self._settings.trial_salt and first_turn.task == next(iter(self._queue.offers))
        cached, total = first_turn.cached_tokens, first_turn.input_tokens
        if is_exposed and cached and total and cached >= _WARM_SHARE * total:
            message = f"the server already had {cached} of the first prompt's {total} tokens in its cache"
            raise InterruptedTrialError(Cause.CACHE_WARM, f"{message}, so the next try adds a salt")

    def _grade(self, offer: Offer) -> Graded:
        recording, now = offer.definition.recording, self._clock.now()
        assert recording is not None
        if not recording.scored_turns:
            message = "its recording has nothing for the accuracy check to compare"
            return Graded(at=now, task=offer.task, grade=Grade.NOT_GRADED, reward=0.0, message=message)
        reward = self._earned[offer.task] / recording.scored_turns
        return Graded(at=now, task=offer.task, grade=Grade.GRADED, reward=reward)

    def _on_budget_exhausted(self, exhaustion: Exhaustion) -> None:
        if exhaustion.scope is Scope.RUN:
            self._out_of_money.set(exhaustion.message)
        elif exhaustion.scope is Scope.TRIAL:
            self._queue.close(CloseReason.BUDGET_EXHAUSTED, exhaustion.message)
