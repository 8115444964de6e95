"""Checks the model endpoint's health with a tiny request of the proctor's own.

No agent has any influence on that request, so its result tells an endpoint's fault from an agent's.
"""

import asyncio
import time
from http import HTTPStatus
from typing import NamedTuple

import aiohttp
import msgspec

from aos_operator.outbound.dns import DnsOutageError
from aos_operator.outbound.provider_errors import Fault, classify, error_in_response, mentions_credit
from aos_operator.proctor.errors import InterruptedTrialError
from aos_operator.proctor.gateway.routes import upstream_path
from aos_operator.proctor.gateway.upstream import CONNECTION_ERRORS, Upstream
from aos_operator.protocol.messages import ModelSettings
from aos_operator.stream.terms import Cause

RESPONSE_TIMEOUT_SECONDS = 30.0
_STARTUP_RETRY_SECONDS = 10.0
# The minimum time between probes, so that an agent's errors cannot make the proctor flood the endpoint.
_MIN_INTERVAL_SECONDS = 2.0

_HEADERS = {
    "Content-Type": "application/json",
    "anthropic-version": "2023-06-01",
    "User-Agent": "aos-operator",
}


class ProbeFailure(NamedTuple):
    message: str
    cause: Cause  # MODEL_ERROR if the endpoint is up but busy, and MODEL_REFUSED if no other fits
    is_transient: bool
    timed_out: bool = False


class Probe:
    def __init__(self, settings: ModelSettings, upstream: Upstream) -> None:
        self._settings = settings
        self._upstream = upstream
        self._lock = asyncio.Lock()
        self._latest: tuple[float, ProbeFailure | None] | None = None

    async def require_healthy(self) -> None:
        """Raise InterruptedTrialError unless the endpoint works. Transient failures are retried briefly.

        This exposes a wrong URL, key or model name before an agent can be blamed for it.
        """
        started = time.monotonic()
        while failure := await self.check():
            if not failure.is_transient or time.monotonic() - started > _STARTUP_RETRY_SECONDS:
                raise InterruptedTrialError(failure.cause, failure.message)
            await asyncio.sleep(_MIN_INTERVAL_SECONDS)
        self._latest = None

    async def check(self, *, reuse_failure: bool = True) -> ProbeFailure | None:
        """Return None if the endpoint is healthy.

        A recent failure may be reused. A success is reused only if it arrived during this call.
        """
        called = time.monotonic()
        async with self._lock:
            if self._latest is not None:
                finished, failure = self._latest
                wait = finished + _MIN_INTERVAL_SECONDS - time.monotonic()
                if finished >= called or (failure and reuse_failure and wait > 0):
                    return failure
                await asyncio.sleep(wait)
            failure = await self._probe()
            self._latest = time.monotonic(), failure
            return failure

    async def _probe(self) -> ProbeFailure | None:
        """Succeed if any route works.

        Otherwise report a lack of credit, or else the first route's failure.
        """
        try:
            async with asyncio.timeout(RESPONSE_TIMEOUT_SECONDS):
                failures = []
                for route in self._settings.probe_routes:
                    if (failure := await self._probe_route(route)) is None:
                        return None
                    failures.append(failure)
                return next((it for it in failures if it.cause is Cause.OUT_OF_CREDIT), failures[0])
        except DnsOutageError as error:
            return ProbeFailure(str(error), Cause.DNS_UNAVAILABLE, is_transient=True)
        except CONNECTION_ERRORS as error:
            is_slow = isinstance(error, TimeoutError) and not isinstance(error, aiohttp.ClientError)
            cause = Cause.MODEL_ERROR if is_slow else Cause.MODEL_REFUSED
            return ProbeFailure(
                self._upstream.describe_failure(error), cause, is_transient=True, timed_out=is_slow
            )

    async def _probe_route(self, route: str) -> ProbeFailure | None:
        async with self._upstream.send("POST", route, "", _HEADERS, self._request_body(route)) as response:
            body, status = await self._upstream.read_body(response), response.status
        if (error := error_in_response(status, response.content_type, body)) is None:
            return None
        url = f"{self._settings.url}/{upstream_path(self._settings, route)}"
        message, fault = f"{url} answered {error.describe()}", classify(error)
        # No agent wrote this request, so the error's text can be trusted.
        if fault is Fault.OUT_OF_CREDIT or (fault is Fault.UNCLEAR and mentions_credit(error)):
            return ProbeFailure(message, Cause.OUT_OF_CREDIT, is_transient=False)
        is_busy = fault is Fault.ENDPOINT or (error.status or 0) >= HTTPStatus.INTERNAL_SERVER_ERROR
        return ProbeFailure(
            message, Cause.MODEL_ERROR if is_busy else Cause.MODEL_REFUSED, is_transient=is_busy
        )

    def _request_body(self, route: str) -> bytes:
        if route == "generateContent":
            contents = [{"role": "user", "parts": [{"text": "Say OK."}]}]
            return msgspec.json.encode({"contents": contents, "generationConfig": {"maxOutputTokens": 16}})
        messages = [{"role": "user", "content": "Say OK."}]
        fields: dict[str, dict[str, object]] = {
            "messages": {"messages": messages, "max_tokens": 16},
            "chat/completions": {"messages": messages, "max_completion_tokens": 16},
            "responses": {"input": "Say OK.", "max_output_tokens": 16},
        }
        return msgspec.json.encode({"model": self._settings.name, **fields[route]})


async def require_key_is_demanded(settings: ModelSettings) -> None:
    """Raise InterruptedTrialError if the endpoint answers a request that has no key, as an agent's would."""
    upstream = Upstream(settings, "")
    try:
        failure = await Probe(settings, upstream).check()
    finally:
        await upstream.close()
    if failure is None:
        message = (
            f"{settings.url} answers without a key, so an agent could use it past the gateway;"
            " remove its keySecretRef, which closes it to agents, or make the server demand the key"
        )
        raise InterruptedTrialError(Cause.MODEL_REFUSED, message)
