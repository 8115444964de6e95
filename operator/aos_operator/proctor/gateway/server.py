"""The gateway's door, on the pod's loopback. Each agent process has its own URL while it runs."""

import secrets
import socket
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, closing, contextmanager
from http import HTTPStatus

import msgspec
from aiohttp import web

from aos_operator.proctor.buffers import Spool
from aos_operator.proctor.gateway import limits
from aos_operator.proctor.gateway.budget import BudgetExhaustedError, BudgetGate, Exhaustion
from aos_operator.proctor.gateway.connections import Connection, Connections
from aos_operator.proctor.gateway.dialects import READERS
from aos_operator.proctor.gateway.ledger import Caller, Ledger
from aos_operator.proctor.gateway.limits import Capacity
from aos_operator.proctor.gateway.probe import Probe
from aos_operator.proctor.gateway.provider_tools import refusal_reason
from aos_operator.proctor.gateway.relay import Relay, refusal
from aos_operator.proctor.gateway.upstream import Upstream
from aos_operator.proctor.link.assignment import Assignment
from aos_operator.protocol.messages import ModelSettings
from aos_operator.timing import Clock

# The key could do more at the endpoint, such as reading files or starting jobs. Nothing else is passed on.
_UNMETERED = {("POST", "messages/count_tokens"), ("POST", "responses/input_tokens"), ("GET", "models")}


class _Asked(msgspec.Struct):
    model: str
    models: list[str] | None = None  # a router's fallbacks
    background: bool | None = None


class _RefusedError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Gateway:
    def __init__(
        self,
        settings: ModelSettings,
        upstream: Upstream,
        probe: Probe,
        ledger: Ledger,
        assignment: Assignment,
        clock: Clock,
        on_budget_used: Callable[[Exhaustion], None],
    ) -> None:
        self._settings = settings
        self._ledger = ledger
        self._clock = clock
        self._budget = BudgetGate(assignment, ledger, on_budget_used)
        self._relay = Relay(settings, upstream, probe, ledger, clock)
        self._callers: dict[str, Caller] = {}
        self._body_bytes = Capacity(limits.MAX_POD_BODY_BYTES)
        self._listener = socket.create_server(("127.0.0.1", 0))

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[None]:
        """When it ends, so does all access to the model, and every turn that was cut short is journalled."""
        connections = Connections(self._handle, self._callers.get, self._ledger, self._clock)
        try:
            async with connections.serving(self._listener):
                try:
                    yield
                finally:
                    self._callers.clear()
        finally:
            await self._relay.until_all_recorded()

    @contextmanager
    def access(self, task: str) -> Iterator[dict[str, str]]:
        """The variables through which one agent process reaches the model."""
        token = secrets.token_hex(12)
        self._callers[token] = Caller(task)
        url = f"http://127.0.0.1:{self._listener.getsockname()[1]}/{token}"
        try:
            yield {
                "AOS_MODEL_URL": url if self._settings.api == "Anthropic" else f"{url}/v1",
                "AOS_MODEL_NAME": self._settings.name,
                "AOS_MODEL_API": self._settings.api,
                "AOS_MODEL_KEY": "added-by-the-gateway",
            }
        finally:
            self._callers.pop(token, None)

    async def _handle(self, request: web.BaseRequest, connection: Connection) -> web.StreamResponse:
        try:
            if connection.refusal:
                raise _RefusedError(*connection.refusal)
            caller, route = self._route(request)
            async with self._body_of(request, connection, caller) as body:
                if request.method == "POST":
                    self._check_request(bytes(body))
                if route not in READERS:
                    return await self._relay.unmetered(request, route, body)
                arrived = self._clock.now() - connection.waited
                async with self._budget.slot(caller):
                    connection.waited = 0.0  # The turn records it.
                    return await self._relay.turn(request, route, body, caller, arrived)
        except _RefusedError as error:
            return self._refuse(connection, error.status, str(error))
        except BudgetExhaustedError as error:
            return self._refuse(connection, HTTPStatus.PAYMENT_REQUIRED, str(error))

    def _refuse(self, connection: Connection, status: int, message: str) -> web.Response:
        if connection.caller:
            self._ledger.record_refusal(connection.caller, self._clock.now(), status, message)
        return refusal(status, message)

    def _route(self, request: web.BaseRequest) -> tuple[Caller, str]:
        token, _, route = request.path.lstrip("/").partition("/")
        route = route.removeprefix("v1/")
        if token not in self._callers:
            raise _RefusedError(
                HTTPStatus.FORBIDDEN, "use AOS_MODEL_URL as the base URL; it ends with its agent"
            )
        if (request.method, route) not in _UNMETERED and not (request.method == "POST" and route in READERS):
            raise _RefusedError(HTTPStatus.NOT_FOUND, f"only POST to {', '.join(READERS)} is passed on")
        return self._callers[token], route

    @asynccontextmanager
    async def _body_of(
        self, request: web.BaseRequest, connection: Connection, caller: Caller
    ) -> AsyncIterator[Spool]:
        """Room is reserved before reading, or requests that are half read could wait for each other."""
        most = limits.MAX_REQUEST_BYTES
        too_large = _RefusedError(413, f"a request may be at most {most // 2**20} MiB")
        reserved = (request.content_length or most) if request.body_exists else 0
        if reserved > most:
            raise too_large
        async with connection.holding(reserved, caller.load.body_bytes, self._body_bytes) as keep_only:
            with closing(Spool()) as body:
                async for chunk in request.content.iter_any():
                    if len(body) + len(chunk) > most:
                        raise too_large
                    body.write_at(len(body), chunk)
                keep_only(len(body))
                yield body

    def _check_request(self, body: bytes) -> None:
        try:
            asked = msgspec.json.decode(body, type=_Asked)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise _RefusedError(
                HTTPStatus.BAD_REQUEST, "the body must be uncompressed JSON with a model"
            ) from error
        if asked.background:
            raise _RefusedError(
                HTTPStatus.BAD_REQUEST, "a response made in the background cannot be measured"
            )
        if {asked.model, *(asked.models or ())} != {self._settings.name}:
            raise _RefusedError(
                HTTPStatus.BAD_REQUEST, f"this run measures the model {self._settings.name} alone"
            )
        if reason := refusal_reason(body, self._settings):
            raise _RefusedError(HTTPStatus.BAD_REQUEST, reason)
