"""The gateway's HTTP server. It validates each request before forwarding it.

Each agent process gets a URL with a token of its own, which identifies it and expires when it ends.
"""

import secrets
import socket
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import asynccontextmanager, closing, contextmanager
from http import HTTPStatus

import msgspec
from aiohttp import web

from aos_operator.outbound.inline_images import Body, text_of, text_size
from aos_operator.proctor.buffers import Spool
from aos_operator.proctor.gateway import gemini_requests, limits
from aos_operator.proctor.gateway.budget import BudgetExhaustedError, BudgetGate, Exhaustion
from aos_operator.proctor.gateway.connections import Connection, Connections
from aos_operator.proctor.gateway.ledger import Caller, Ledger
from aos_operator.proctor.gateway.limits import Capacity
from aos_operator.proctor.gateway.probe import Probe
from aos_operator.proctor.gateway.provider_tools import rejection_reason
from aos_operator.proctor.gateway.relay import Relay, error_response
from aos_operator.proctor.gateway.response_parsers import PARSERS
from aos_operator.proctor.gateway.routes import GEMINI, UnknownRouteError, base_path, find_route, is_run_model
from aos_operator.proctor.gateway.upstream import Upstream
from aos_operator.proctor.link.assignment import Assignment
from aos_operator.protocol.messages import ModelSettings
from aos_operator.protocol.pod_layout import http_url
from aos_operator.timing import Clock


class _AnyObject(msgspec.Struct):
    pass


class _RequestFields(msgspec.Struct):
    model: str
    models: list[str] | None = None  # a router's fallbacks
    background: bool | None = None


class _RejectedError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Gateway:
    def __init__(
        self,
        listener: socket.socket,
        settings: ModelSettings,
        upstream: Upstream,
        probe: Probe,
        ledger: Ledger,
        assignment: Assignment,
        clock: Clock,
        on_budget_exhausted: Callable[[Exhaustion], None],
    ) -> None:
        self._settings = settings
        self._ledger = ledger
        self._clock = clock
        self._budget = BudgetGate(assignment, ledger, on_budget_exhausted)
        self._relay = Relay(settings, upstream, probe, ledger, clock)
        self._callers: dict[str, Caller] = {}
        self._body_bytes = Capacity(limits.MAX_POD_BODY_BYTES)
        self._listener = listener

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[None]:
        """Serve until the block ends. Then revoke every token, and journal the turns that were cut short."""
        connections = Connections(self._handle, self._callers.get, self._ledger, self._clock)
        try:
            async with connections.serving(self._listener):
                try:
                    yield
                finally:
                    self._callers.clear()
        finally:
            await self._relay.wait_until_recorded()

    @contextmanager
    def access(self, task: str) -> Iterator[dict[str, str]]:
        """Give one agent process access until the block ends. Yields the environment variables for it."""
        token = secrets.token_hex(12)
        self._callers[token] = Caller(task)
        url = f"{http_url(*self._listener.getsockname()[:2])}/{token}"
        try:
            yield {
                "AOS_MODEL_URL": url + base_path(self._settings),
                "AOS_MODEL_NAME": self._settings.name,
                "AOS_MODEL_API": self._settings.api,
                "AOS_MODEL_KEY": "added-by-the-gateway",
            }
        finally:
            self._callers.pop(token, None)

    async def _handle(self, request: web.BaseRequest, connection: Connection) -> web.StreamResponse:
        try:
            if connection.rejection:
                raise _RejectedError(*connection.rejection)
            caller, route = self._route(request)
            async with self._read_body(request, connection, caller) as body:
                if request.method != "POST":
                    # A server that ignores the body of a GET could read it as another request.
                    return await self._relay.forward_unmetered(request, route, Spool())
                self._check_request(body.view())
                if route not in PARSERS:
                    return await self._relay.forward_unmetered(request, route, body)
                arrived = self._clock.now() - connection.waited
                async with self._budget.slot(caller):
                    connection.waited = 0.0  # The turn records this wait.
                    return await self._relay.forward_turn(request, route, body, caller, arrived)
        except _RejectedError as error:
            return self._reject(connection, error.status, str(error))
        except BudgetExhaustedError as error:
            return self._reject(connection, HTTPStatus.PAYMENT_REQUIRED, str(error))

    def _reject(self, connection: Connection, status: int, message: str) -> web.Response:
        if connection.caller:
            self._ledger.record_rejection(connection.caller, self._clock.now(), status, message)
        return error_response(status, message)

    def _route(self, request: web.BaseRequest) -> tuple[Caller, str]:
        token, _, path = request.path.lstrip("/").partition("/")
        if token not in self._callers:
            raise _RejectedError(
                HTTPStatus.FORBIDDEN, "use AOS_MODEL_URL as the base URL; it ends with its agent"
            )
        try:
            route, model = find_route(self._settings, request.method, path)
        except UnknownRouteError as error:
            raise _RejectedError(HTTPStatus.NOT_FOUND, str(error)) from error
        self._check_models([model] if model else [])
        return self._callers[token], route

    @asynccontextmanager
    async def _read_body(
        self, request: web.BaseRequest, connection: Connection, caller: Caller
    ) -> AsyncIterator[Spool]:
        """Reserve capacity for the whole body before reading it, or half-read requests could deadlock."""
        max_bytes = limits.MAX_REQUEST_BYTES
        too_large = _RejectedError(413, f"a request may be at most {max_bytes // 2**20} MiB")
        reserved = (request.content_length or max_bytes) if request.body_exists else 0
        if reserved > max_bytes:
            raise too_large
        async with connection.reserve(reserved, caller.load.body_bytes, self._body_bytes) as shrink_to:
            with closing(Spool()) as body:
                async for chunk in request.content.iter_any():
                    if len(body) + len(chunk) > max_bytes:
                        raise too_large
                    body.write_at(len(body), chunk)
                shrink_to(len(body))
                yield body

    def _check_request(self, whole: Body) -> None:
        if len(whole) > limits.MAX_TEXT_BYTES and text_size(whole) > limits.MAX_TEXT_BYTES:
            raise _RejectedError(
                413, f"a request may hold at most {limits.MAX_TEXT_BYTES // 2**20} MiB besides its images"
            )
        body = text_of(whole).content
        if body.count(b",") > limits.MAX_COMMAS:
            raise _RejectedError(
                HTTPStatus.BAD_REQUEST, f"a request may hold at most {limits.MAX_COMMAS:,} commas"
            )
        try:
            self._check_models(self._named_models(body))
            reason = rejection_reason(body, self._settings)
        except gemini_requests.AmbiguousRequestError as error:
            reason = str(error)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            reason = "the body must be uncompressed JSON" + " with a model" * (self._settings.api != GEMINI)
        if reason:
            raise _RejectedError(HTTPStatus.BAD_REQUEST, reason)

    def _named_models(self, body: bytes) -> Iterable[str]:
        if self._settings.api == GEMINI:
            msgspec.json.decode(body, type=_AnyObject)
            return gemini_requests.named_models(body)
        fields = msgspec.json.decode(body, type=_RequestFields)
        if fields.background:
            raise _RejectedError(
                HTTPStatus.BAD_REQUEST, "a response made in the background cannot be measured"
            )
        return [fields.model, *(fields.models or ())]

    def _check_models(self, names: Iterable[str]) -> None:
        if not all(is_run_model(self._settings, it) for it in names):
            raise _RejectedError(
                HTTPStatus.BAD_REQUEST, f"this run measures the model {self._settings.name} alone"
            )
