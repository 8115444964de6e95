"""The one endpoint that the gateway may call, and the only code that holds its key."""

import os
import socket
from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager

import aiohttp
from multidict import CIMultiDict
from yarl import URL

from aos_operator.outbound.route import route_to, socket_options
from aos_operator.proctor.buffers import Spool
from aos_operator.proctor.errors import InterruptedTrialError
from aos_operator.protocol.messages import ModelSettings
from aos_operator.stream.terms import Cause


class KeyMasker:
    def __init__(self, key: bytes) -> None:
        """An empty key masks nothing."""
        self._key = key
        self._held = b""

    def feed(self, chunk: bytes, *, is_last: bool) -> bytes:
        """Returns what is safe to pass on. Only a tail that could be the start of the key is held back."""
        if not self._key:
            return chunk
        # The mask has the key's length, so that Content-Length stays right.
        content = (self._held + chunk).replace(self._key, b"*" * len(self._key))
        cut = len(content) if is_last else self._start_of_partial_key(content)
        self._held = content[cut:]
        return content[:cut]

    def _start_of_partial_key(self, content: bytes) -> int:
        start = max(0, len(content) - len(self._key) + 1)
        while (start := content.find(self._key[:1], start)) >= 0:
            if self._key.startswith(content[start:]):
                return start
            start += 1
        return len(content)


CONNECT_LIMIT = 10.0
# A reasoning model can be silent for minutes before it answers.
SILENCE_LIMIT = 15 * 60.0
_LONGEST_WHOLE = 2**20
_SHORTEST_SECRET = 12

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
# Whose account pays is not the agent's to say.
_ACCOUNT = {"authorization", "x-api-key", "api-key", "cookie", "openai-organization", "openai-project"}
_NOT_FORWARDED = _HOP_BY_HOP | _ACCOUNT | {"host", "content-length", "expect"}


def _new_socket(address: aiohttp.AddrInfoType) -> socket.socket:
    made = socket.socket(*address[:3])
    for option in socket_options():
        made.setsockopt(*option)
    return made


async def _chunks_of(body: Spool) -> AsyncIterator[bytes]:
    for chunk in body.chunks():
        yield chunk


class Upstream:
    def __init__(self, settings: ModelSettings, key: str) -> None:
        self._settings = settings
        # A Secret made from a file usually ends in a newline, and may start with a BOM.
        self._key = key.removeprefix("\ufeff").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise InterruptedTrialError(
                Cause.MODEL_REFUSED, "the key in model.keySecretRef must be one line of ASCII"
            )
        # Of the same length, so that Content-Length holds. A short key, such as EMPTY, is no secret, and
        # masking it would garble the model's words.
        self._mask = "*" * len(self._key) if len(self._key) >= _SHORTEST_SECRET else ""
        self._route = route_to(settings.url, os.environ)
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=self._route.tls or True, socket_factory=_new_socket),
            timeout=aiohttp.ClientTimeout(connect=CONNECT_LIMIT, sock_read=SILENCE_LIMIT),
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
            skip_auto_headers=("User-Agent", "Content-Type"),
        )

    async def close(self) -> None:
        await self._session.close()

    def send(
        self, method: str, route: str, query: str, headers: Mapping[str, str], body: bytes | Spool
    ) -> AbstractAsyncContextManager[aiohttp.ClientResponse]:
        sent = CIMultiDict(
            (name, value) for name, value in headers.items() if name.lower() not in _NOT_FORWARDED
        )
        # The answer has to be readable to be measured.
        sent["Accept-Encoding"] = "identity"
        if self._key:
            bearer = self._settings.key_header == "Authorization"
            sent[self._settings.key_header] = f"Bearer {self._key}" if bearer else self._key
        url = URL(f"{URL(f'{self._settings.url}/{route}')}{'?' if query else ''}{query}", encoded=True)
        if body:
            sent["Content-Length"] = str(len(body))
        return self._session.request(
            method,
            url,
            headers=sent,
            data=(body if isinstance(body, bytes) else _chunks_of(body)) if body else None,
            # A redirect would take the key to another host.
            allow_redirects=False,
            proxy=self._route.proxy,
            proxy_headers=self._route.proxy_headers,
        )

    def headers_for_agent(self, response: aiohttp.ClientResponse) -> CIMultiDict[str]:
        headers = response.headers.items()
        return CIMultiDict(
            (name, self.redact(value)) for name, value in headers if name.lower() not in _HOP_BY_HOP
        )

    def redact(self, text: str) -> str:
        return text.replace(self._key, self._mask) if self._mask else text

    def stream_masker(self) -> KeyMasker:
        """An endpoint that refuses a key often quotes it."""
        return KeyMasker(self._key.encode() if self._mask else b"")

    def describe_failure(self, error: BaseException) -> str:
        return self.redact(f"no answer from {self._settings.url}: {str(error) or type(error).__name__}")

    async def read_whole(self, response: aiohttp.ClientResponse) -> bytes:
        """For what is not a model's answer, and so is short."""
        body = b""
        while len(body) < _LONGEST_WHOLE and (chunk := await response.content.readany()):
            body += chunk
        return self.stream_masker().feed(body, is_last=response.content.at_eof())
