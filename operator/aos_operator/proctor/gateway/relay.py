"""Passes one request to the endpoint and its answer back: byte for byte, each piece as it comes."""

from collections.abc import Callable
from http import HTTPStatus

from aiohttp import web
from msgspec.structs import replace

from aos_operator.link.messages import ModelSettings
from aos_operator.proctor.gateway.ledger import Caller, Ledger
from aos_operator.proctor.gateway.meter import Meter
from aos_operator.proctor.gateway.upstream import CONNECTION_ERRORS, Upstream
from aos_operator.store.exchanges import Exchange
from aos_operator.timing import Clock


def refusal(status: int, message: str) -> web.Response:
    """In a shape that both OpenAI's and Anthropic's clients show."""
    error = {"type": "gateway_error", "message": f"aos-operator's gateway: {message}"}
    return web.json_response({"type": "error", "error": error}, status=status)


class _AgentLeftError(Exception):
    pass


class Relay:
    def __init__(self, settings: ModelSettings, upstream: Upstream, ledger: Ledger, clock: Clock) -> None:
        self._settings = settings
        self._upstream = upstream
        self._ledger = ledger
        self._clock = clock
        self.unrecorded = 0  # turns that were sent and are not yet in the ledger

    async def unmetered(self, request: web.BaseRequest, route: str, body: bytes) -> web.StreamResponse:
        return await self._pass(request, route, body, None, lambda: None)

    async def turn(
        self, request: web.BaseRequest, route: str, body: bytes, caller: Caller, arrived: float
    ) -> web.StreamResponse:
        sent = self._clock.now()
        meter, recorded = Meter(route, sent), False
        idle = (
            None if caller.in_flight or caller.idle_since is None else max(0.0, arrived - caller.idle_since)
        )
        caller.in_flight += 1
        self.unrecorded += 1

        def record() -> None:
            nonlocal recorded
            if recorded:
                return
            recorded = True
            caller.in_flight -= 1
            self.unrecorded -= 1
            caller.idle_since = now = self._clock.now()
            turn = meter.turn(now, self._settings.prices)
            turn = replace(
                turn,
                task=caller.task,
                queued=round(sent - arrived, 3),
                tool_time=None if idle is None else round(idle, 4),
                request_bytes=len(body),
            )
            self._ledger.record(turn, Exchange(body, bytes(meter.body)) if meter.has_whole_body else None)

        try:
            return await self._pass(request, route, body, meter, record)
        finally:
            record()

    async def _pass(
        self,
        request: web.BaseRequest,
        route: str,
        body: bytes,
        meter: Meter | None,
        on_complete: Callable[[], None],
    ) -> web.StreamResponse:
        reply = None
        try:
            query = request.rel_url.raw_query_string
            async with self._upstream.send(request.method, route, query, request.headers, body) as answer:
                headers = self._upstream.headers_for_agent(answer)
                if meter:
                    meter.begin(answer.status, answer.content_type)
                if answer.status >= HTTPStatus.MULTIPLE_CHOICES:
                    content = await self._upstream.read_refusal(answer)
                    if meter:
                        meter.feed(content, self._clock.now())
                    headers.popall("Content-Length", None)
                    return web.Response(status=answer.status, headers=headers, body=content)

                reply = web.StreamResponse(status=answer.status, headers=headers)
                await _to_agent(request, reply)
                async for piece in answer.content.iter_any():
                    now, chunk = self._clock.now(), self._upstream.redact_bytes(piece)
                    await _to_agent(request, reply, chunk)
                    if meter:
                        meter.feed(chunk, now)
                        # The agent may ask again before the endpoint has closed this stream.
                        if meter.is_complete:
                            on_complete()
                if meter:
                    meter.end_of_body()
        except _AgentLeftError:
            pass
        except CONNECTION_ERRORS as error:
            why = self._upstream.describe_failure(error)
            if meter:
                meter.connection_failed(why)
            if reply is None:
                return refusal(HTTPStatus.BAD_GATEWAY, why)
            # A broken answer must reach the agent as a broken one, not as a short one.
            if request.transport:
                request.transport.abort()
        assert reply is not None
        return reply


async def _to_agent(request: web.BaseRequest, reply: web.StreamResponse, chunk: bytes = b"") -> None:
    """A failure on this side is not the endpoint's."""
    try:
        await (reply.write(chunk) if reply.prepared else reply.prepare(request))
    except CONNECTION_ERRORS as error:
        raise _AgentLeftError from error
