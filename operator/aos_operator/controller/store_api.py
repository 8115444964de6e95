"""The store's API. It listens on the pod's loopback, so the only way in is a port-forward, which RBAC guards.

POST /v1/missing           a suite's document; gives the digests of the blobs to send
POST /v1/blobs?count=N     blobs, as in store/transfer.py
POST /v1/suites            the document again; gives the suite's digest
GET  /v1/keys?prefix=P     gives [key, size] pairs
GET  /v1/content?key=K&offset=N
"""

import asyncio
import re
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager, suppress
from http import HTTPStatus

import msgspec
import structlog
from aiohttp import web
from aiohttp.typedefs import Handler

from aos_operator.store import uploads
from aos_operator.store.transfer import API_PORT, TransferError
from aos_operator.store.volume import StoreError, StoreFullError, VolumeStore

READABLE = ("v1/runs", "v1/suites", "v1/blobs")
# No step begins with a dot, which rules out `..` and files that are half written.
_READABLE_KEY = re.compile(f"({'|'.join(READABLE)})(/[^./\0][^/\0]*)*/?")
_UPLOADS_AT_ONCE = 2

log = structlog.get_logger(__name__)


class _Routes:
    def __init__(self, store: VolumeStore) -> None:
        self._store = store
        self._uploading = asyncio.Semaphore(_UPLOADS_AT_ONCE)

    async def missing(self, request: web.Request) -> web.Response:
        async with self._uploading:
            document = await uploads.read_document(request.content, request.content_length or 0)
            return _json(await uploads.blobs_to_send(self._store, document))

    async def blobs(self, request: web.Request) -> web.Response:
        count = _number(request, "count")
        async with self._uploading:
            await uploads.receive_blobs(self._store, request.content, count)
        if await request.content.read(1):
            raise TransferError(f"more than {count} blobs were sent")
        return _json(count)

    async def suites(self, request: web.Request) -> web.Response:
        async with self._uploading:
            document = await uploads.read_document(request.content, request.content_length or 0)
            digest = await uploads.accept(self._store, document)
        log.info("suite pushed", digest=digest)
        return _json(digest)

    async def keys(self, request: web.Request) -> web.Response:
        return _json(await self._store.list(_readable(request, "prefix")))

    async def content(self, request: web.Request) -> web.StreamResponse:
        key, offset = _readable(request, "key"), _number(request, "offset")
        if await self._store.sizes([key]) == [None]:
            return _json({"error": f"{key} is not in the store"}, HTTPStatus.NOT_FOUND)
        response = web.StreamResponse()
        await response.prepare(request)
        try:
            async with aclosing(self._store.chunks(key, offset)) as chunks:
                async for chunk in chunks:
                    await response.write(chunk)
        except StoreError as error:
            # Too late for a status. The reader sees that the answer has no end.
            raise RuntimeError(f"{key} could not be read") from error
        return response


@asynccontextmanager
async def serving(store: VolumeStore, port: int = API_PORT) -> AsyncIterator[int]:
    routes, app = _Routes(store), web.Application(middlewares=[_errors_as_json])
    app.add_routes(
        [
            web.post("/v1/missing", routes.missing),
            web.post("/v1/blobs", routes.blobs),
            web.post("/v1/suites", routes.suites),
            web.get("/v1/keys", routes.keys),
            web.get("/v1/content", routes.content),
        ]
    )
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1, auto_decompress=False)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", port).start()
        yield runner.addresses[0][1]
    finally:
        await runner.cleanup()


@web.middleware
async def _errors_as_json(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except (TransferError, ConnectionError) as error:
        status, message = HTTPStatus.BAD_REQUEST, str(error)
    except StoreFullError as error:
        status, message = HTTPStatus.INSUFFICIENT_STORAGE, str(error)
    except StoreError as error:
        status, message = HTTPStatus.INTERNAL_SERVER_ERROR, str(error)
    # A sender that is cut off never reads the reason.
    with suppress(TimeoutError, ConnectionError):
        while await asyncio.wait_for(request.content.readany(), uploads.IDLE_LIMIT):
            pass
    return _json({"error": message}, status)


def _readable(request: web.Request, name: str) -> str:
    key = request.query.get(name, "")
    if not _READABLE_KEY.fullmatch(key):
        raise TransferError(f"{name} must be under {', '.join(READABLE)}")
    return key


def _number(request: web.Request, name: str) -> int:
    text = request.query.get(name, "0")
    if not re.fullmatch("[0-9]{1,13}", text):
        raise TransferError(f"{name} must be a whole number")
    return int(text)


def _json(value: object, status: HTTPStatus = HTTPStatus.OK) -> web.Response:
    return web.Response(body=msgspec.json.encode(value), status=status, content_type="application/json")
