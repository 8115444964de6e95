"""The store's API. It listens on the pod's loopback, so the only way in is a port-forward, which RBAC guards.

POST /v1/missing           a suite's document; gives the digests of the blobs to send
POST /v1/blobs?count=N     blobs, as in store/transfer.py
POST /v1/suites            the document again; gives the suite's digest
GET  /v1/keys?prefix=P     gives [key, size] pairs; with &ending=E, only keys that end so
GET  /v1/content?key=K&offset=N
POST /v1/contents          a list of keys; gives each one's size and content
"""

import asyncio
import re
from collections.abc import AsyncIterator, Iterable
from contextlib import aclosing, asynccontextmanager, suppress
from http import HTTPStatus
from typing import Annotated, NamedTuple

import msgspec
import structlog
from aiohttp import web
from aiohttp.typedefs import Handler

from aos_operator.controller.kube.cache import Cache
from aos_operator.controller.kube.objects import Key, uid_of
from aos_operator.protocol import messages as m
from aos_operator.protocol.credentials import PodCredentials
from aos_operator.protocol.messages import LINK_ERRORS, MAX_LINE_BYTES, Peek, frame, receive
from aos_operator.store import layout, pruning, uploads
from aos_operator.store.errors import StoreError, StoreFullError
from aos_operator.store.interface import Store
from aos_operator.store.layout import RunKeys
from aos_operator.store.transfer import API_PORT, MAX_KEYS_PER_REQUEST, SIZE_PREFIX, TransferError

READABLE = (layout.RUNS, layout.SUITES, layout.BLOBS)
# No step begins with a dot, which rules out `..` and files that are half written.
_READABLE_KEY = re.compile(f"({'|'.join(READABLE)})(/[^./\0][^/\0]*)*/?")
_UPLOADS_AT_ONCE = 2
_KEYS = msgspec.json.Decoder(Annotated[list[str], msgspec.Meta(max_length=MAX_KEYS_PER_REQUEST)])

log = structlog.get_logger(__name__)


class _Routes:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._uploading = asyncio.Semaphore(_UPLOADS_AT_ONCE)

    async def missing(self, request: web.Request) -> web.Response:
        async with self._uploading:
            document = await uploads.read_document(request.content, request.content_length or 0)
            return as_json(await uploads.blobs_to_send(self._store, document))

    async def blobs(self, request: web.Request) -> web.Response:
        count = number_in(request, "count")
        async with self._uploading:
            await uploads.receive_blobs(self._store, request.content, count)
        if await request.content.read(1):
            raise TransferError(f"more than {count} blobs were sent")
        return as_json(count)

    async def suites(self, request: web.Request) -> web.Response:
        async with self._uploading:
            document = await uploads.read_document(request.content, request.content_length or 0)
            digest = await uploads.commit_suite(self._store, document)
        log.info("suite pushed", digest=digest)
        return as_json(digest)

    async def keys(self, request: web.Request) -> web.Response:
        return as_json(
            await self._store.list(_readable(request.query.get("prefix")), request.query.get("ending", ""))
        )

    async def content(self, request: web.Request) -> web.StreamResponse:
        key, offset = _readable(request.query.get("key")), number_in(request, "offset")
        if await self._store.sizes([key]) == [None]:
            return as_json({"error": f"{key} is not in the store"}, HTTPStatus.NOT_FOUND)
        response = web.StreamResponse()
        await response.prepare(request)
        await self._send(response, key, offset)
        return response

    async def contents(self, request: web.Request) -> web.StreamResponse:
        """A file may grow meanwhile, so each is sent as far as it reached when this began."""
        try:
            keys = list(map(_readable, _KEYS.decode(await request.read())))
        except msgspec.DecodeError as error:
            raise TransferError(f"the body must be a list of at most {MAX_KEYS_PER_REQUEST} keys") from error
        sizes, response = await self._store.sizes(keys), web.StreamResponse()
        await response.prepare(request)
        for key, size in zip(keys, sizes, strict=True):
            await response.write(SIZE_PREFIX.pack(-1 if size is None else size))
            if size and await self._send(response, key, most=size) != size:
                raise RuntimeError(f"{key} shrank while it was being read")
        return response

    async def _send(self, response: web.StreamResponse, key: str, offset: int = 0, most: int = 2**63) -> int:
        sent = 0
        try:
            async with aclosing(self._store.chunks(key, offset)) as chunks:
                async for chunk in chunks:
                    await response.write(chunk[: most - sent])
                    if (sent := min(sent + len(chunk), most)) == most:
                        break
        except StoreError as error:
            # Too late for a status. The reader sees that the answer has no end.
            raise RuntimeError(f"{key} could not be read") from error
        return sent


@asynccontextmanager
async def serving(
    store: Store, more: Iterable[web.RouteDef] = (), port: int = API_PORT
) -> AsyncIterator[int]:
    routes, app = _Routes(store), web.Application(middlewares=[_errors_as_json])
    app.add_routes(
        [
            web.post("/v1/missing", routes.missing),
            web.post("/v1/blobs", routes.blobs),
            web.post("/v1/suites", routes.suites),
            web.get("/v1/keys", routes.keys),
            web.get("/v1/content", routes.content),
            web.post("/v1/contents", routes.contents),
            *more,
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
        while await asyncio.wait_for(request.content.readany(), uploads.IDLE_TIMEOUT_SECONDS):
            pass
    return as_json({"error": message}, status)


def _readable(key: str | None) -> str:
    if key is None or not _READABLE_KEY.fullmatch(key):
        raise TransferError(f"a key must be under {', '.join(READABLE)}")
    return key


def number_in(request: web.Request, name: str) -> int:
    text = request.query.get(name, "0")
    if not re.fullmatch("[0-9]{1,13}", text):
        raise TransferError(f"{name} must be a whole number")
    return int(text)


def as_json(value: object, status: HTTPStatus = HTTPStatus.OK) -> web.Response:
    return web.Response(body=msgspec.json.encode(value), status=status, content_type="application/json")


_ANSWER_LIMIT = 10.0
_decoder = msgspec.json.Decoder(m.Peeked)


class LiveOutput(NamedTuple):
    pods: Cache
    link_secret: bytes

    async def peek(self, pod: Key, question: m.Peek) -> m.Peeked:
        """Nothing, if the pod is not there to answer."""
        nothing = m.Peeked()
        if not (address := (self.pods.get(pod) or {}).get("status", {}).get("podIP")):
            return nothing
        tls = PodCredentials(self.link_secret, *pod).operator_context()
        try:
            async with asyncio.timeout(_ANSWER_LIMIT):
                reader, writer = await asyncio.open_connection(address, m.PORT, ssl=tls, limit=MAX_LINE_BYTES)
                try:
                    writer.write(frame(question))
                    return await receive(reader, _decoder)
                finally:
                    writer.transport.abort()
        except LINK_ERRORS:
            return nothing


_OBJECT_NAME = re.compile("[a-z0-9][-a-z0-9.]{0,252}")


class ResultRoutes(NamedTuple):
    store: Store
    runs: Cache
    live: LiveOutput
    ready: asyncio.Event  # until then the cache does not show which runs exist

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/v1/runs", self._list),
            web.delete("/v1/runs", self._remove_run),
            web.delete("/v1/suites", self._remove_unused_suites),
            web.post("/v1/live", self._peek),
        ]

    async def _list(self, request: web.Request) -> web.Response:
        return as_json(await pruning.stored_runs(self.store, _name(request, "namespace")))

    async def _remove_run(self, request: web.Request) -> web.Response:
        keys = RunKeys(*(_name(request, it) for it in RunKeys._fields))
        await self.ready.wait()
        if (run := self.runs.get(Key(keys.namespace, keys.name))) and uid_of(run) == keys.uid:
            raise TransferError(f"run {keys.name} is on the cluster; delete it with kubectl first")
        if pruning.is_used_by(keys, self.runs.all()):
            raise TransferError(f"run {keys.name} is being used by another; wait until that has ended")
        await pruning.remove_run(self.store, keys)
        return as_json(None)

    async def _remove_unused_suites(self, request: web.Request) -> web.Response:
        await self.ready.wait()
        named = {digest for run in self.runs.all() if (digest := run["spec"]["suite"].get("digest"))}
        dry_run = bool(number_in(request, "dryRun"))
        return as_json(await pruning.prune_suites(self.store, named, dry_run=dry_run))

    async def _peek(self, request: web.Request) -> web.Response:
        pod = Key(_name(request, "namespace"), _name(request, "pod"))
        try:
            question = msgspec.json.decode(await request.read(), type=Peek)
        except msgspec.DecodeError as error:
            raise TransferError(f"the body is not a Peek: {error}") from error
        return as_json(await self.live.peek(pod, question))


def _name(request: web.Request, field: str) -> str:
    if not _OBJECT_NAME.fullmatch(name := request.query.get(field, "")):
        raise TransferError(f"{field} must be lower-case letters, digits, '-' or '.'")
    return name
