"""The proctor's own question to the endpoint: one tiny turn that no agent had a hand in."""

import asyncio
import time
from http import HTTPStatus
from typing import NamedTuple

import aiohttp
import msgspec

from aos_operator.link.messages import ModelSettings
from aos_operator.proctor.errors import InterruptedTrialError
from aos_operator.proctor.gateway.meter import describe_refusal
from aos_operator.proctor.gateway.upstream import CONNECTION_ERRORS, Upstream
from aos_operator.stream.terms import Cause

ANSWER_LIMIT = 30.0
_PATIENCE_AT_START = 10.0
# An answer is reused for this long, so that an agent's failures cannot make the proctor flood the endpoint.
_FRESH_SECONDS = 2.0

_HEADERS = {
    "Content-Type": "application/json",
    "anthropic-version": "2023-06-01",
    "User-Agent": "aos-operator",
}


class Trouble(NamedTuple):
    message: str
    cause: Cause  # MODEL_ERROR if the endpoint is there but busy
    may_pass: bool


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

    async def trouble(self) -> Trouble | None:
        async with self._asking:
            if self._latest is None or time.monotonic() - self._latest[0] >= _FRESH_SECONDS:
                found = await self._ask()
                self._latest = time.monotonic(), found
            return self._latest[1]

    async def _ask(self) -> Trouble | None:
        """An endpoint need serve only one of the routes. If none works, the first's answer is reported."""
        try:
            async with asyncio.timeout(ANSWER_LIMIT):
                troubles = []
                for route in self._settings.probe_routes:
                    if (trouble := await self._ask_route(route)) is None:
                        return None
                    troubles.append(trouble)
                return troubles[0]
        except CONNECTION_ERRORS as error:
            is_slow = isinstance(error, TimeoutError) and not isinstance(error, aiohttp.ClientError)
            cause = Cause.MODEL_ERROR if is_slow else Cause.MODEL_REFUSED
            return Trouble(self._upstream.describe_failure(error), cause, may_pass=True)

    async def _ask_route(self, route: str) -> Trouble | None:
        async with self._upstream.send("POST", route, "", _HEADERS, self._question(route)) as response:
            body, status = await self._upstream.read_whole(response), response.status
        # A web page with status 200 is a wrong URL too.
        if status == HTTPStatus.OK and response.content_type != "text/html":
            return None
        is_busy = status == HTTPStatus.TOO_MANY_REQUESTS or status >= HTTPStatus.INTERNAL_SERVER_ERROR
        message = f"{self._settings.url}/{route} answered {describe_refusal(status, body)}"
        return Trouble(message, Cause.MODEL_ERROR if is_busy else Cause.MODEL_REFUSED, may_pass=is_busy)

    def _question(self, route: str) -> bytes:
        question = [{"role": "user", "content": "Say OK."}]
        fields: dict[str, dict[str, object]] = {
            "messages": {"messages": question, "max_tokens": 16},
            "chat/completions": {"messages": question, "max_completion_tokens": 16},
            "responses": {"input": "Say OK.", "max_output_tokens": 16},
        }
        return msgspec.json.encode({"model": self._settings.name, **fields[route]})
