"""Forwards one request to the model endpoint, streams the response back unchanged, and records the turn."""

import asyncio
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, suppress
from http import HTTPStatus

import aiohttp
from aiohttp import web
from msgspec.structs import replace

from aos_operator.outbound.inline_images import text_of
from aos_operator.proctor.buffers import Spool
from aos_operator.proctor.gateway.conversation import conversation_of
from aos_operator.proctor.gateway.ledger import Caller, Ledger
from aos_operator.proctor.gateway.meter import Meter
from aos_operator.proctor.gateway.probe import Probe, ProbeFailure
from aos_operator.proctor.gateway.provider_tools import count_automatic_calls
from aos_operator.proctor.gateway.upstream import CONNECTION_ERRORS, Upstream
from aos_operator.protocol.messages import ModelSettings
from aos_operator.stream.terms import MANAGER
from aos_operator.timing import Clock

# After this long without a chunk, a probe checks whether the model is thinking or the endpoint has hung.
PROBE_AFTER_SILENCE_SECONDS = 30.0
# Limits on reading the rest of a stream after its first error.
MAX_DRAIN_SECONDS = 2.0
_MAX_DRAIN_BYTES = 2**20


def error_response(status: int, message: str) -> web.Response:
    """Build an error in a format that every API's official client displays."""
    error = {"type": "gateway_error", "message": f"aos-operator's gateway: {message}"}
    return web.json_response({"type": "error", "error": error}, status=status)


class _AgentDisconnectedError(Exception):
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
        self._successful_turns = 0

    async def wait_until_recorded(self) -> None:
        while self._unrecorded:
            self._recorded.clear()
            await self._recorded.wait()

    async def forward_unmetered(
        self, request: web.BaseRequest, route: str, body: Spool
    ) -> web.StreamResponse:
        """Forward a request that is not a turn, such as a token count."""
        try:
            async with self._send(request, route, body) as response:
                return self._buffered_reply(response, await self._upstream.read_body(response))
        except CONNECTION_ERRORS as error:
            return error_response(HTTPStatus.BAD_GATEWAY, self._upstream.describe_failure(error))

    async def forward_turn(
        self, request: web.BaseRequest, route: str, body: Spool, caller: Caller, arrived: float
    ) -> web.StreamResponse:
        """Forward a request and record it as a turn, however it ends. `arrived` is before any queueing."""
        sent = self._clock.now()
        meter = _meter_for(route, sent, body)
        tool_time = caller.start_turn(arrived)
        self._unrecorded.add(meter)

        def record(ended: float | None = None) -> None:
            if meter not in self._unrecorded:
                return
            self._unrecorded.remove(meter)
            self._recorded.set()
            turn = caller.end_turn(
                meter.turn(ended or self._clock.now(), self._settings.prices), arrived, tool_time
            )
            self._successful_turns += not turn.error
            if caller.task == MANAGER:
                turn = replace(turn, **conversation_of(text_of(body.view()).content)._asdict())
            self._ledger.record(turn, (body.view(), bytes(meter.body)) if meter.has_whole_body else None)

        watchdog = asyncio.create_task(self._watch_for_hang(meter))
        try:
            async with self._send(request, route, body, caller.task) as response:
                meter.begin(response.status, response.content_type)
                if response.status >= HTTPStatus.MULTIPLE_CHOICES:
                    return await self._forward_error(response, meter)
                return await self._forward_stream(request, response, meter, record)
        except CONNECTION_ERRORS as error:
            meter.connection_failed(message := self._upstream.describe_failure(error))
            return error_response(HTTPStatus.BAD_GATEWAY, message)
        finally:
            watchdog.cancel()
            ended = self._clock.now()
            try:
                await self._confirm_hang(meter)
            finally:
                record(ended)

    def _send(
        self, request: web.BaseRequest, route: str, body: Spool, task: str | None = None
    ) -> AbstractAsyncContextManager[aiohttp.ClientResponse]:
        return self._upstream.send(
            request.method, route, request.rel_url.raw_query_string, request.headers, body, task
        )

    def _buffered_reply(self, response: aiohttp.ClientResponse, content: bytes) -> web.Response:
        headers = self._upstream.headers_for_agent(response)
        headers.popall("Content-Length", None)
        return web.Response(status=response.status, headers=headers, body=content)

    async def _forward_error(self, response: aiohttp.ClientResponse, meter: Meter) -> web.Response:
        content = await self._upstream.read_body(response)
        meter.feed(content, self._clock.now())
        meter.end_of_body()
        await self._probe_if_unclear(meter)
        return self._buffered_reply(response, content)

    async def _probe_if_unclear(self, meter: Meter) -> None:
        """Probe the endpoint if the error could be either side's fault.

        This must finish before the agent sees the error, because the agent may then exit at once.
        """
        if meter.needs_probe:
            meter.probe_failure = await self._probe.check()

    async def _forward_stream(
        self,
        request: web.BaseRequest,
        response: aiohttp.ClientResponse,
        meter: Meter,
        record: Callable[[], None],
    ) -> web.StreamResponse:
        reply = web.StreamResponse(status=response.status, headers=self._upstream.headers_for_agent(response))
        masker, is_at_end = self._upstream.stream_masker(), False

        async def read() -> bytes:
            nonlocal is_at_end
            piece = await response.content.readany()
            is_at_end = response.content.at_eof()
            chunk = masker.feed(piece, is_last=is_at_end)
            meter.feed(chunk, self._clock.now())
            if is_at_end:
                meter.end_of_body()
            return chunk

        try:
            await _send_to_agent(request, reply)
            while not is_at_end:
                chunk = await read()
                if meter.has_error and meter in self._unrecorded:
                    # Read ahead: the reason can follow the first error event, at which the agent may
                    # disconnect.
                    with suppress(*CONNECTION_ERRORS):
                        async with asyncio.timeout(MAX_DRAIN_SECONDS):
                            while not is_at_end and len(chunk) < _MAX_DRAIN_BYTES:
                                chunk += await read()
                    await self._probe_if_unclear(meter)
                # Record now, because the agent may send its next request before the endpoint closes this
                # stream.
                if meter.is_complete or meter.has_error:
                    record()
                await _send_to_agent(request, reply, chunk)
        except _AgentDisconnectedError:
            pass
        except CONNECTION_ERRORS as error:
            meter.connection_failed(self._upstream.describe_failure(error))
            # Abort, so that the agent does not take a broken response for a short one.
            if request.transport:
                request.transport.abort()
        return reply

    async def _watch_for_hang(self, meter: Meter) -> None:
        while True:
            last_chunk_at = meter.last_chunk_at
            await asyncio.sleep(PROBE_AFTER_SILENCE_SECONDS)
            if meter.last_chunk_at == last_chunk_at:
                failure = await self._probe_for_hang()
                if meter.last_chunk_at == last_chunk_at:
                    meter.probe_failure = failure

    async def _confirm_hang(self, meter: Meter) -> None:
        """Probe again after the agent gave up. On a server with one slot, its request blocked the first
        probe.
        """
        if meter.was_abandoned and meter.probe_failure and meter.probe_failure.timed_out:
            meter.probe_failure = await self._probe_for_hang()

    async def _probe_for_hang(self) -> ProbeFailure | None:
        """Ignore a probe's timeout if other turns succeeded meanwhile: the endpoint is busy, not hung."""
        successes_before = self._successful_turns
        failure = await self._probe.check(reuse_failure=False)
        return (
            None if failure and failure.timed_out and self._successful_turns > successes_before else failure
        )


def _meter_for(route: str, sent: float, body: Spool) -> Meter:
    text = text_of(body.view())
    return Meter(route, sent, len(body), count_automatic_calls(text.content), tokens_in=text.estimated_tokens)


async def _send_to_agent(request: web.BaseRequest, reply: web.StreamResponse, chunk: bytes = b"") -> None:
    """Raise a separate error for the agent's connection, so that the endpoint is not blamed."""
    try:
        await (reply.write(chunk) if reply.prepared else reply.prepare(request))
    except CONNECTION_ERRORS as error:
        raise _AgentDisconnectedError from error
