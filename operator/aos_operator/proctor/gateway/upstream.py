"""The gateway's HTTP client for the run's model endpoint. It is the only code that holds the API key."""

import asyncio
import math
import os
import socket
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from types import SimpleNamespace
from urllib.parse import quote

import aiohttp
from aiohttp.abc import ResolveResult
from multidict import CIMultiDict
from yarl import URL

from aos_operator.outbound import relay
from aos_operator.outbound.dns import DnsOutageError, looking_up
from aos_operator.outbound.route import route_to, socket_options
from aos_operator.proctor.buffers import Spool
from aos_operator.proctor.errors import InterruptedTrialError
from aos_operator.proctor.gateway.routes import upstream_path, upstream_query
from aos_operator.protocol.messages import ModelSettings
from aos_operator.scripted.script import TASK_HEADER
from aos_operator.stream.terms import Cause

CONNECT_TIMEOUT_SECONDS = 10.0
# A reasoning model can send nothing for minutes before it answers.
READ_TIMEOUT_SECONDS = 15 * 60.0
# The relay's Service may pick a replica whose node has died, so a connection to it is soon tried afresh.
_RELAY_CONNECT_SECONDS, _RELAY_RETRY_SECONDS = 1.5, 0.1
# A connection that breaks sooner than this after its reuse had been closed before the request reached it.
_STALE_CONNECTION_SECONDS = 1.0
_MAX_BUFFERED_BYTES = 2**20
_MIN_SECRET_LENGTH = 12

CONNECTION_ERRORS = (aiohttp.ClientError, OSError, TimeoutError)

_HOP_BY_HOP = {
    "connection",
    "keep-alive",
    "proxy-authorization",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
}
# The agent must not choose which account pays.
_ACCOUNT_HEADERS = {
    "authorization",
    "x-api-key",
    "api-key",
    "cookie",
    "openai-organization",
    "openai-project",
    "x-goog-api-key",
    "x-goog-user-project",
    "x-goog-quota-user",
}
# With these, Google would drop the usage from a response, or take a request for another.
_REWRITING_HEADERS = {"x-goog-fieldmask", "x-http-method-override"}
_NOT_FORWARDED = _HOP_BY_HOP | _ACCOUNT_HEADERS | _REWRITING_HEADERS | {"host", "content-length", "expect"}


class KeyMasker:
    """Replaces the API key with asterisks in a response that arrives in chunks."""

    def __init__(self, key: bytes) -> None:
        """An empty key masks nothing."""
        self._key = key
        self._pending = b""

    def feed(self, chunk: bytes, *, is_last: bool) -> bytes:
        """Return the bytes that are safe to forward.

        A tail that could be the start of the key is held back.
        """
        if not self._key:
            return chunk
        # The mask has the key's length, so that Content-Length stays right.
        content = (self._pending + chunk).replace(self._key, b"*" * len(self._key))
        cut = len(content) if is_last else self._start_of_partial_key(content)
        self._pending = content[cut:]
        return content[:cut]

    def _start_of_partial_key(self, content: bytes) -> int:
        start = max(0, len(content) - len(self._key) + 1)
        while (start := content.find(self._key[:1], start)) >= 0:
            if self._key.startswith(content[start:]):
                return start
            start += 1
        return len(content)


def _new_socket(address: aiohttp.AddrInfoType) -> socket.socket:
    sock = socket.socket(*address[:3])
    for option in socket_options():
        sock.setsockopt(*option)
    return sock


class _Resolver(aiohttp.ThreadedResolver):
    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        async with looking_up(host):
            return await super().resolve(host, port, family)


def _relay_error(status: int, reason: str) -> OSError:
    return (DnsOutageError if status == relay.DNS_OUTAGE_STATUS else OSError)(reason)


async def _note_reuse(_session: object, context: SimpleNamespace, _parameters: object) -> None:
    context.trace_request_ctx["reused_at"] = time.monotonic()


def _tracing() -> aiohttp.TraceConfig:
    tracing = aiohttp.TraceConfig()
    tracing.on_connection_reuseconn.append(_note_reuse)
    return tracing


async def _chunks_of(body: Spool) -> AsyncIterator[bytes]:
    for chunk in body.chunks():
        yield chunk


class Upstream:
    def __init__(
        self,
        settings: ModelSettings,
        key: str,
        socket_path: str = "",
        read_timeout: float | None = READ_TIMEOUT_SECONDS,
    ) -> None:
        """With `socket_path`, every request goes to that Unix socket."""
        self._settings = settings
        # A Secret made from a file usually ends in a newline, and may start with a BOM.
        self._key = key.removeprefix("\ufeff").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise InterruptedTrialError(
                Cause.MODEL_REFUSED, "the key in model.keySecretRef must be one line of ASCII"
            )
        # The mask has the key's length, so that Content-Length stays right. A short key, such as EMPTY, is no
        # secret, and masking it would garble the model's output.
        self._mask = "*" * len(self._key) if len(self._key) >= _MIN_SECRET_LENGTH else ""
        self._route = route_to(settings.url, {} if socket_path else os.environ)
        self._session = aiohttp.ClientSession(
            connector=aiohttp.UnixConnector(socket_path, limit=0)
            if socket_path
            else aiohttp.TCPConnector(
                limit=0,
                ssl=self._route.tls or True,
                socket_factory=_new_socket,
                resolver=_Resolver(),
                force_close=self._route.is_relayed,
            ),
            timeout=aiohttp.ClientTimeout(
                connect=CONNECT_TIMEOUT_SECONDS,
                sock_connect=_RELAY_CONNECT_SECONDS if self._route.is_relayed else None,
                sock_read=read_timeout,
            ),
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
            trace_configs=[_tracing()],
            skip_auto_headers=("User-Agent", "Content-Type"),
        )

    async def close(self) -> None:
        await self._session.close()

    @asynccontextmanager
    async def send(
        self,
        method: str,
        route: str,
        query: str,
        headers: Mapping[str, str],
        body: bytes | Spool,
        task: str | None = None,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """Raises one of CONNECTION_ERRORS if the endpoint does not answer."""
        forwarded = CIMultiDict(
            (name, value) for name, value in headers.items() if name.lower() not in _NOT_FORWARDED
        )
        # The response must be uncompressed to be measured.
        forwarded["Accept-Encoding"] = "identity"
        if self._settings.script and task is not None:
            forwarded[TASK_HEADER] = quote(task)
        if self._key:
            bearer = self._settings.key_header == "Authorization"
            forwarded[self._settings.key_header] = f"Bearer {self._key}" if bearer else self._key
        path, query = upstream_path(self._settings, route), upstream_query(self._settings, query)
        url = URL(f"{URL(f'{self._settings.url}/{path}')}{'?' if query else ''}{query}", encoded=True)
        if body:
            forwarded["Content-Length"] = str(len(body))
        # aiohttp sends a proxy's headers only with CONNECT.
        if self._route.is_relayed and url.scheme == "http":
            forwarded.update(self._route.proxy_headers)
        async with await self._request(method, url, forwarded, body) as response:
            if self._route.is_relayed and (reason := response.reason or "").startswith(relay.ERROR_PREFIX):
                raise _relay_error(response.status, reason)
            yield response

    async def _request(
        self, method: str, url: URL, headers: Mapping[str, str], body: bytes | Spool
    ) -> aiohttp.ClientResponse:
        deadline = time.monotonic() + CONNECT_TIMEOUT_SECONDS
        while True:
            connection = {"reused_at": -math.inf}
            try:
                return await self._session.request(
                    method,
                    url,
                    headers=headers,
                    data=(body if isinstance(body, bytes) else _chunks_of(body)) if body else None,
                    # A redirect would take the key to another host.
                    allow_redirects=False,
                    proxy=self._route.proxy,
                    proxy_headers=self._route.proxy_headers,
                    trace_request_ctx=connection,
                )
            except aiohttp.ClientConnectorDNSError as error:
                raise error.os_error from None
            except aiohttp.ClientHttpProxyError as error:
                if not self._route.is_relayed:
                    raise
                raise _relay_error(error.status, error.message) from None
            except (aiohttp.ClientProxyConnectionError, aiohttp.ConnectionTimeoutError) as error:
                if not self._route.is_relayed:
                    raise
                if time.monotonic() > deadline:
                    message = "the relay cannot be reached; see that the chart's canary pods run"
                    raise OSError(message) from error
            except aiohttp.ClientConnectionError:
                # A server may close a kept connection unannounced, as llama.cpp does after every stream.
                now = time.monotonic()
                if now - connection["reused_at"] > _STALE_CONNECTION_SECONDS or now > deadline:
                    raise
                continue
            await asyncio.sleep(_RELAY_RETRY_SECONDS)

    def headers_for_agent(self, response: aiohttp.ClientResponse) -> CIMultiDict[str]:
        headers = response.headers.items()
        return CIMultiDict(
            (name, self.redact(value)) for name, value in headers if name.lower() not in _HOP_BY_HOP
        )

    def redact(self, text: str) -> str:
        return text.replace(self._key, self._mask) if self._mask else text

    def stream_masker(self) -> KeyMasker:
        """Return a masker for one response. An endpoint that rejects a key often quotes it."""
        return KeyMasker(self._key.encode() if self._mask else b"")

    def describe_failure(self, error: BaseException) -> str:
        return self.redact(f"no answer from {self._settings.url}: {str(error) or type(error).__name__}")

    async def read_body(self, response: aiohttp.ClientResponse) -> bytes:
        """Read a short response, such as an error, up to a size limit and with the key masked."""
        body = b""
        while len(body) < _MAX_BUFFERED_BYTES and (chunk := await response.content.readany()):
            body += chunk
        return self.stream_masker().feed(body, is_last=response.content.at_eof())
