"""Sends a replay's requests, and measures and journals each as the gateway does an agent's.

It makes no probe and no second try, since either would add to the load that is being measured.
"""

import asyncio
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from aos_operator.proctor.gateway.budget import BudgetGate
from aos_operator.proctor.gateway.ledger import Caller, Ledger
from aos_operator.proctor.gateway.meter import Meter, ReplayMeter
from aos_operator.proctor.gateway.upstream import CONNECTION_ERRORS, Upstream
from aos_operator.protocol.messages import TokenPrices
from aos_operator.store.exchanges import Exchange
from aos_operator.stream.events import Turn
from aos_operator.suites.mlperf.accuracy import Answer, Call
from aos_operator.suites.mlperf.requests import SESSION_HEADER
from aos_operator.timing import Clock
from aos_operator.trajectory.messages import Reply, add_chat_event

_ROUTE = "chat/completions"
_HEADERS = {"Content-Type": "application/json", "User-Agent": "aos-operator"}
# A connection can be used again only after its response's last bytes, which follow the answer's at once.
_MAX_CLOSING_SECONDS = 0.1


class Result(NamedTuple):
    turn: Turn
    answer: Answer
    timed_out: bool


class Client:
    def __init__(
        self,
        upstream: Upstream,
        ledger: Ledger,
        budget: BudgetGate,
        clock: Clock,
        prices: TokenPrices | None,
        timeout: float,
    ) -> None:
        self._upstream = upstream
        self._ledger = ledger
        self._budget = budget
        self._clock = clock
        self._prices = prices
        self._timeout = timeout

    async def ask(self, caller: Caller, body: bytes) -> Result:
        """Raises BudgetExhaustedError. A turn that is cancelled is journalled too."""
        arrived, reply, timed_out = self._clock.now(), Reply(), False
        async with self._budget.slot(caller):
            meter = ReplayMeter(_ROUTE, self._clock.now(), len(body), on_event=partial(add_chat_event, reply))
            tool_time = caller.start_turn(arrived)
            try:
                async with asyncio.timeout(self._timeout):
                    await self._send(caller.task, body, meter)
            except TimeoutError:
                if timed_out := not meter.is_complete:
                    meter.connection_failed(f"no whole answer within the turnTimeout of {self._timeout:g}s")
            finally:
                ended = meter.last_chunk_at if meter.is_complete else self._clock.now()
                turn = caller.end_turn(meter.turn(ended, self._prices), arrived, tool_time)
                self._ledger.record(turn, Exchange(body, bytes(meter.body)) if meter.has_whole_body else None)
        calls = tuple(Call(it.name, it.arguments) for it in reply.calls.values())
        return Result(turn, Answer(reply.text, reply.reasoning, calls), timed_out)

    async def _send(self, task: str, body: bytes, meter: Meter) -> None:
        headers, masker = _HEADERS | {SESSION_HEADER: task}, self._upstream.stream_masker()
        try:
            async with self._upstream.send("POST", _ROUTE, "", headers, body, task) as response:
                meter.begin(response.status, response.content_type)
                content, is_at_end = response.content, False
                while not (is_at_end or meter.is_complete):
                    piece, is_at_end = await content.readany(), content.at_eof()
                    meter.feed(masker.feed(piece, is_last=is_at_end), self._clock.now())
                if is_at_end:
                    meter.end_of_body()
                    return
                with suppress(*CONNECTION_ERRORS):
                    async with asyncio.timeout(_MAX_CLOSING_SECONDS):
                        await content.wait_eof()
        except CONNECTION_ERRORS as error:
            meter.connection_failed(self._upstream.describe_failure(error))
