"""Passes one request to the endpoint and its answer back: byte for byte, each piece as it comes."""

import asyncio
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, suppress
from http import HTTPStatus

import aiohttp
from aiohttp import web
from msgspec.structs import replace

from aos_operator.proctor.buffers import Spool
from aos_operator.proctor.gateway.ledger import Caller, Ledger
from aos_operator.proctor.gateway.meter import Meter
from aos_operator.proctor.gateway.probe import Probe, Trouble
from aos_operator.proctor.gateway.provider_tools import count_automatic_calls
from aos_operator.proctor.gateway.upstream import CONNECTION_ERRORS, Upstream
from aos_operator.protocol.messages import ModelSettings
from aos_operator.store.exchanges import Exchange
from aos_operator.timing import Clock

# After this much silence the proctor finds out whether the model is thinking or the endpoint has hung.
SUSPICIOUS_SILENCE = 30.0
# Limits on reading the rest of a stream after its first error.
MAX_DRAIN_SECONDS = 2.0
_MAX_DRAIN_BYTES = 2**20


def refusal(status: int, message: str) -> web.Response:
    """In a shape that both OpenAI's and Anthropic's clients show."""
    error = {"type": "gateway_error", "message": f"aos-operator's gateway: {message}"}
    return web.json_response({"type": "error", "error": error}, status=status)


class _AgentLeftError(Exception):
    pass


class Relay:
    def __init__(
        self, settings: ModelSettings, upstream: Upstream, probe: Probe, ledger: Ledger, clock: Clock
    ) -> None:
        self._settings = settings
        self._upstream = upstream
        self._probe = probe
        self._ledger = ledger
        self._clock = clock
        self._unrecorded: set[Meter] = set()
        self._recorded = asyncio.Event()
        self._answers = 0  # turns that ended without an error

    async def until_all_recorded(self) -> None:
        while self._unrecorded:
            self._recorded.clear()
            await self._recorded.wait()

    async def unmetered(self, request: web.BaseRequest, route: str, body: Spool) -> web.StreamResponse:
        try:
            async with self._send(request, route, body) as answer:
                return self._whole(answer, await self._upstream.read_whole(answer))
        except CONNECTION_ERRORS as error:
            return refusal(HTTPStatus.BAD_GATEWAY, self._upstream.describe_failure(error))

    async def turn(
        self, request: web.BaseRequest, route: str, body: Spool, caller: Caller, arrived: float
    ) -> web.StreamResponse:
        sent = self._clock.now()
        meter = Meter(route, sent, len(body), count_automatic_calls(bytes(body)))
        idle = (
            None if caller.in_flight or caller.idle_since is None else max(0.0, arrived - caller.idle_since)
        )
        caller.in_flight += 1
        self._unrecorded.add(meter)

        def record(ended: float | None = None) -> None:
            if meter not in self._unrecorded:
                return
            self._unrecorded.remove(meter)
            self._recorded.set()
            turn = meter.turn(ended or self._clock.now(), self._settings.prices)
            self._answers += not turn.error
            caller.in_flight -= 1
            # The pause after a failure is back-off, not tool time.
            caller.idle_since = None if turn.error else turn.at
            tool_time = None if idle is None else round(idle, 4)
            turn = replace(turn, task=caller.task, queued=round(sent - arrived, 3), tool_time=tool_time)
            self._ledger.record(
                turn, Exchange(bytes(body), bytes(meter.body)) if meter.has_whole_body else None
            )

        watchdog = asyncio.create_task(self._watch_for_a_hang(meter))
        try:
            async with self._send(request, route, body) as answer:
                meter.begin(answer.status, answer.content_type)
                if answer.status >= HTTPStatus.MULTIPLE_CHOICES:
                    return await self._pass_refusal(answer, meter)
                return await self._pass_answer(request, answer, meter, record)
        except CONNECTION_ERRORS as error:
            meter.connection_failed(why := self._upstream.describe_failure(error))
            return refusal(HTTPStatus.BAD_GATEWAY, why)
        finally:
            watchdog.cancel()
            ended = self._clock.now()
            try:
                await self._confirm_hang(meter)
            finally:
                record(ended)

    def _send(
        self, request: web.BaseRequest, route: str, body: Spool
    ) -> AbstractAsyncContextManager[aiohttp.ClientResponse]:
        return self._upstream.send(
            request.method, route, request.rel_url.raw_query_string, request.headers, body
        )

    def _whole(self, answer: aiohttp.ClientResponse, content: bytes) -> web.Response:
        headers = self._upstream.headers_for_agent(answer)
        headers.popall("Content-Length", None)
        return web.Response(status=answer.status, headers=headers, body=content)

    async def _pass_refusal(self, answer: aiohttp.ClientResponse, meter: Meter) -> web.Response:
        content = await self._upstream.read_whole(answer)
        meter.feed(content, self._clock.now())
        meter.end_of_body()
        await self._settle_fault(meter)
        return self._whole(answer, content)

    async def _settle_fault(self, meter: Meter) -> None:
        """Call this before the agent sees the error, since the agent may then give up at once."""
        if meter.needs_probe:
            meter.probe_trouble = await self._probe.trouble()

    async def _pass_answer(
        self,
        request: web.BaseRequest,
        answer: aiohttp.ClientResponse,
        meter: Meter,
        record: Callable[[], None],
    ) -> web.StreamResponse:
        reply = web.StreamResponse(status=answer.status, headers=self._upstream.headers_for_agent(answer))
        masker, is_at_end = self._upstream.stream_masker(), False

        async def read() -> bytes:
            nonlocal is_at_end
            piece = await answer.content.readany()
            is_at_end = answer.content.at_eof()
            chunk = masker.feed(piece, is_last=is_at_end)
            meter.feed(chunk, self._clock.now())
            if is_at_end:
                meter.end_of_body()
            return chunk

        try:
            await _to_agent(request, reply)
            while not is_at_end:
                chunk = await read()
                if meter.has_error and meter in self._unrecorded:
                    # The reason can follow the first error, and the agent may hang up on seeing that one.
                    with suppress(*CONNECTION_ERRORS):
                        async with asyncio.timeout(MAX_DRAIN_SECONDS):
                            while not is_at_end and len(chunk) < _MAX_DRAIN_BYTES:
                                chunk += await read()
                    await self._settle_fault(meter)
                # The agent may ask again before the endpoint has closed this stream.
                if meter.is_complete or meter.has_error:
                    record()
                await _to_agent(request, reply, chunk)
        except _AgentLeftError:
            pass
        except CONNECTION_ERRORS as error:
            meter.connection_failed(self._upstream.describe_failure(error))
            # A broken answer must reach the agent as a broken one, not as a short one.
            if request.transport:
                request.transport.abort()
        return reply

    async def _watch_for_a_hang(self, meter: Meter) -> None:
        while True:
            heard = meter.last_heard
            await asyncio.sleep(SUSPICIOUS_SILENCE)
            if meter.last_heard == heard:
                trouble = await self._probe_for_a_hang()
                if meter.last_heard == heard:
                    meter.probe_trouble = trouble

    async def _confirm_hang(self, meter: Meter) -> None:
        """A server with one slot keeps a probe waiting behind the agent's request, which is now closed."""
        if meter.was_abandoned and meter.probe_trouble and meter.probe_trouble.timed_out:
            meter.probe_trouble = await self._probe_for_a_hang()

    async def _probe_for_a_hang(self) -> Trouble | None:
        """An endpoint that answers other turns while the probe waits is busy, and has not hung."""
        answers = self._answers
        trouble = await self._probe.trouble(reuse_failure=False)
        return None if trouble and trouble.timed_out and self._answers > answers else trouble


async def _to_agent(request: web.BaseRequest, reply: web.StreamResponse, chunk: bytes = b"") -> None:
    """A failure on this side is not the endpoint's."""
    try:
        await (reply.write(chunk) if reply.prepared else reply.prepare(request))
    except CONNECTION_ERRORS as error:
        raise _AgentLeftError from error
