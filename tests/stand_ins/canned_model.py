"""A stand-in endpoint that sends prepared bytes, in formats that the scripted model does not write."""

import asyncio
import json
from contextlib import asynccontextmanager, suppress
from typing import NamedTuple

from aiohttp import web
from aiohttp.test_utils import RawTestServer

from aos_operator.scripted.apis.common import server_sent_event

HANG = object()


class Reply(NamedTuple):
    status: int
    content_type: str
    chunks: list  # bytes, or HANG to keep the connection open


def whole(body, status=200):
    return Reply(status, "application/json", [json.dumps(body).encode()])


def streamed(*events):
    return Reply(200, "text/event-stream", [it if it is HANG else server_sent_event(it) for it in events])


OK = whole(
    {"choices": [{"message": {"content": "OK"}}], "usage": {"prompt_tokens": 3, "completion_tokens": 1}}
)


class CannedModel:
    """Answers the gateway's probes with `probe_reply`, and every other request with `reply`.

    A reply can be a function of the request's body.
    """

    def __init__(self):
        self.reply = self.probe_reply = OK
        self.requests, self.probes = [], 0

    async def _handle(self, request):
        body = await request.read()
        is_probe = request.headers.get("User-Agent") == "aos-operator"
        self.probes += is_probe
        self.requests += [] if is_probe else [body]
        reply = self.probe_reply if is_probe else self.reply
        reply = reply(body) if callable(reply) else reply
        response = web.StreamResponse(status=reply.status, headers={"Content-Type": reply.content_type})
        with suppress(ConnectionError):
            await response.prepare(request)
            for chunk in reply.chunks:
                await (asyncio.Event().wait() if chunk is HANG else response.write(chunk))
                await asyncio.sleep(0.01)  # so that each chunk arrives by itself
        return response

    @asynccontextmanager
    async def serving(self):
        async with RawTestServer(self._handle) as server:
            self.url = f"http://127.0.0.1:{server.port}/v1"
            yield self
