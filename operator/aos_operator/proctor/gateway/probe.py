"""The proctor's own question to the endpoint: one tiny turn that no agent had a hand in."""

import asyncio
import time
from http import HTTPStatus
from typing import NamedTuple

import aiohttp
import msgspec

from aos_operator.outbound.provider_errors import Fault, classify, error_in_response, mentions_credit
from aos_operator.proctor.errors import InterruptedTrialError
from aos_operator.proctor.gateway.upstream import CONNECTION_ERRORS, Upstream
from aos_operator.protocol.messages import ModelSettings
from aos_operator.stream.terms import Cause

ANSWER_LIMIT = 30.0
_PATIENCE_AT_START = 10.0
# The least time between probes, so that an agent's failures cannot make the proctor flood the endpoint.
_FRESH_SECONDS = 2.0

_HEADERS = {
    "Content-Type": "application/json",
    "anthropic-version": "2023-06-01",
    "User-Agent": "aos-operator",
}


class Trouble(NamedTuple):
    message: str
    cause: Cause  # MODEL_ERROR if the endpoint is there but busy, OUT_OF_CREDIT or MODEL_REFUSED
    may_pass: bool
    timed_out: bool = False


class Probe:
    def __init__(self, settings: ModelSettings, upstream: Upstream) -> None:
        self._settings = settings
        self._upstream = upstream
        self._asking = asyncio.Lock()
        self._latest: tuple[float, Trouble | None] | None = None

    async def require_answer(self) -> None:
        """So that a wrong URL, key or name shows before any agent can take the blame."""
        began = time.monotonic()
        while trouble := await self.trouble():
            if not trouble.may_pass or time.monotonic() - began > _PATIENCE_AT_START:
                raise InterruptedTrialError(trouble.cause, trouble.message)
            await asyncio.sleep(_FRESH_SECONDS)
        self._latest = None

    async def trouble(self, *, reuse_failure: bool = True) -> Trouble | None:
        """The endpoint's state now. A recent failure is reused, but a success from before the call is not."""
        called = time.monotonic()
        async with self._asking:
            if self._latest is not None:
                answered, found = self._latest
                wait = answered + _FRESH_SECONDS - time.monotonic()
                if answered >= called or (found and reuse_failure and wait > 0):
                    return found
                await asyncio.sleep(wait)
            found = await self._ask()
            self._latest = time.monotonic(), found
            return found

    async def _ask(self) -> Trouble | None:
        """An endpoint need serve only one of the routes. If none works, the first's answer is reported."""
        try:
            async with asyncio.timeout(ANSWER_LIMIT):
                troubles = []
                for route in self._settings.probe_routes:
                    if (trouble := await self._ask_route(route)) is None:
                        return None
                    troubles.append(trouble)
                return next((it for it in troubles if it.cause is Cause.OUT_OF_CREDIT), troubles[0])
        except CONNECTION_ERRORS as error:
            is_slow = isinstance(error, TimeoutError) and not isinstance(error, aiohttp.ClientError)
            cause = Cause.MODEL_ERROR if is_slow else Cause.MODEL_REFUSED
            return Trouble(self._upstream.describe_failure(error), cause, may_pass=True, timed_out=is_slow)

    async def _ask_route(self, route: str) -> Trouble | None:
        async with self._upstream.send("POST", route, "", _HEADERS, self._question(route)) as response:
            body, status = await self._upstream.read_whole(response), response.status
        if (error := error_in_response(status, response.content_type, body)) is None:
            return None
        message, fault = f"{self._settings.url}/{route} answered {error.describe()}", classify(error)
        # No agent wrote this request, so the words of the error can be trusted.
        if fault is Fault.OUT_OF_CREDIT or (fault is Fault.UNCLEAR and mentions_credit(error)):
            return Trouble(message, Cause.OUT_OF_CREDIT, may_pass=False)
        is_busy = fault is Fault.ENDPOINT or (error.status or 0) >= HTTPStatus.INTERNAL_SERVER_ERROR
        return Trouble(message, Cause.MODEL_ERROR if is_busy else Cause.MODEL_REFUSED, may_pass=is_busy)

    def _question(self, route: str) -> bytes:
        question = [{"role": "user", "content": "Say OK."}]
        fields: dict[str, dict[str, object]] = {
            "messages": {"messages": question, "max_tokens": 16},
            "chat/completions": {"messages": question, "max_completion_tokens": 16},
            "responses": {"input": "Say OK.", "max_output_tokens": 16},
        }
        return msgspec.json.encode({"model": self._settings.name, **fields[route]})
