"""The HTTP API through which `aosctl` reaches the store.

It listens on the pod's loopback, so the only way in is a port-forward, which RBAC guards.

POST   /v1/missing                        takes a suite's document; returns the digests of the blobs to send
POST   /v1/blobs?count=N                  takes blobs, framed as in store/transfer.py
POST   /v1/suites                         takes the document again; returns the suite's digest
DELETE /v1/suites?dryRun=0|1              deletes the suites that no run uses; returns the bytes freed
DELETE /v1/proofs?namespace=N&dryRun=0|1  deletes the namespace's proofs; returns the bytes freed
POST   /v1/known-images                   takes images' names; returns KnownImages (store/images.py)
POST   /v1/images                         takes images' records, and replaces those of the same names
GET    /v1/keys?prefix=P&ending=E         returns [key, size] pairs; `ending` is optional
GET    /v1/content?key=K&offset=N         returns one file
POST   /v1/contents                       takes a list of keys; returns each one's size and content
GET    /v1/runs?namespace=N               returns the stored runs, oldest first
DELETE /v1/runs?namespace=N&name=R&uid=U  deletes a stored run that is no longer on the cluster
POST   /v1/live?namespace=N&pod=P         takes a Peek (protocol/messages.py); returns a Peeked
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

from aos_operator.controller.image_routes import ImageRoutes
from aos_operator.controller.kube.cache import Cache
from aos_operator.controller.kube.objects import Key, uid_of
from aos_operator.protocol import messages as m
from aos_operator.protocol.credentials import PodCredentials
from aos_operator.protocol.messages import LINK_ERRORS, MAX_LINE_BYTES, Peek, frame, receive
from aos_operator.store import layout, pruning, uploads
from aos_operator.store.errors import StoreError, StoreFullError
from aos_operator.store.interface import Store
from aos_operator.store.layout import RunKeys
from aos_operator.store.proofs import prune_proofs
from aos_operator.store.transfer import API_PORT, MAX_KEYS_PER_REQUEST, SIZE_PREFIX, TransferError
from aos_operator.stream import journal

_READABLE_FOLDERS = (layout.RUNS, layout.SUITES, layout.BLOBS, layout.CAMPAIGNS)
# No path segment may start with a dot, which rules out `..` and partial files.
_READABLE_KEY = re.compile(f"({'|'.join(_READABLE_FOLDERS)})(/[^./\0][^/\0]*)*/?")
_UPLOADS_AT_ONCE = 2
_KEYS = msgspec.json.Decoder(Annotated[list[str], msgspec.Meta(max_length=MAX_KEYS_PER_REQUEST)])

log = structlog.get_logger(__name__)


class _SuiteAndFileRoutes:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._uploading = asyncio.Semaphore(_UPLOADS_AT_ONCE)

    async def missing(self, request: web.Request) -> web.Response:
        async with self._uploading:
            document = await uploads.read_document(request.content, request.content_length or 0)
            return _json_response(await uploads.blobs_to_send(self._store, document))

    async def blobs(self, request: web.Request) -> web.Response:
        count = _int_parameter(request, "count")
        async with self._uploading:
            await uploads.receive_blobs(self._store, request.content, count)
        if await request.content.read(1):
            raise TransferError(f"more than {count} blobs were sent")
        return _json_response(count)

    async def suites(self, request: web.Request) -> web.Response:
        async with self._uploading:
            document = await uploads.read_document(request.content, request.content_length or 0)
            digest = await uploads.commit_suite(self._store, document)
        log.info("suite pushed", digest=digest)
        return _json_response(digest)

    async def keys(self, request: web.Request) -> web.Response:
        return _json_response(
            await self._store.list(
                _validate_key(request.query.get("prefix")), request.query.get("ending", "")
            )
        )

    async def content(self, request: web.Request) -> web.StreamResponse:
        key, offset = _validate_key(request.query.get("key")), _int_parameter(request, "offset")
        if await self._store.sizes([key]) == [None]:
            return _json_response({"error": f"{key} is not in the store"}, HTTPStatus.NOT_FOUND)
        response = web.StreamResponse()
        await response.prepare(request)
        await self._send(response, key, offset)
        return response

    async def contents(self, request: web.Request) -> web.StreamResponse:
        """Sends several files, each after its size.

        A growing file is cut at the size that it had at the start. With `outline=1`, the files are journals,
        and only their outlines are sent.
        """
        try:
            keys = list(map(_validate_key, _KEYS.decode(await request.read())))
        except msgspec.DecodeError as error:
            raise TransferError(f"the body must be a list of at most {MAX_KEYS_PER_REQUEST} keys") from error
        sizes, response = await self._store.sizes(keys), web.StreamResponse()
        await response.prepare(request)
        for key, size in zip(keys, sizes, strict=True):
            if size and request.query.get("outline") == "1":
                outline = b"".join([it async for it in self._outline(key)])
                await response.write(SIZE_PREFIX.pack(len(outline)) + outline)
                continue
            await response.write(SIZE_PREFIX.pack(-1 if size is None else size))
            if size and await self._send(response, key, max_bytes=size) != size:
                raise RuntimeError(f"{key} shrank while it was being read")
        return response

    async def _outline(self, key: str) -> AsyncIterator[bytes]:
        """Works a chunk at a time, so that a long journal neither fills the memory nor blocks the loop."""
        rest = b""
        try:
            async for chunk in self._store.chunks(key):
                lines = journal.complete_lines(rest := rest + chunk)
                rest = rest[len(lines) :]
                yield journal.outline(lines)
        except StoreError as error:
            raise RuntimeError(f"{key} could not be read") from error

    async def _send(
        self, response: web.StreamResponse, key: str, offset: int = 0, max_bytes: int = 2**63
    ) -> int:
        sent = 0
        try:
            async with aclosing(self._store.chunks(key, offset)) as chunks:
                async for chunk in chunks:
                    await response.write(chunk[: max_bytes - sent])
                    if (sent := min(sent + len(chunk), max_bytes)) == max_bytes:
                        break
        except StoreError as error:
            # The status is already sent, so drop the connection: the client sees a truncated response.
            raise RuntimeError(f"{key} could not be read") from error
        return sent


@asynccontextmanager
async def serving(
    store: Store, extra_routes: Iterable[web.RouteDef] = (), port: int = API_PORT
) -> AsyncIterator[int]:
    routes, app = _SuiteAndFileRoutes(store), web.Application(middlewares=[_errors_as_json])
    app.add_routes(
        [
            web.post("/v1/missing", routes.missing),
            web.post("/v1/blobs", routes.blobs),
            web.post("/v1/suites", routes.suites),
            web.get("/v1/keys", routes.keys),
            web.get("/v1/content", routes.content),
            web.post("/v1/contents", routes.contents),
            *ImageRoutes(store).routes(),
            *extra_routes,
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
    # Drain the upload first, since a client that is cut off in mid-send never reads the error.
    with suppress(TimeoutError, ConnectionError):
        while await asyncio.wait_for(request.content.readany(), uploads.IDLE_TIMEOUT_SECONDS):
            pass
    return _json_response({"error": message}, status)


def _validate_key(key: str | None) -> str:
    if key is None or not _READABLE_KEY.fullmatch(key):
        raise TransferError(f"a key must be under {', '.join(_READABLE_FOLDERS)}")
    return key


def _int_parameter(request: web.Request, name: str) -> int:
    text = request.query.get(name, "0")
    if not re.fullmatch("[0-9]{1,13}", text):
        raise TransferError(f"{name} must be a whole number")
    return int(text)


def _json_response(value: object, status: HTTPStatus = HTTPStatus.OK) -> web.Response:
    return web.Response(body=msgspec.json.encode(value), status=status, content_type="application/json")


_PEEK_TIMEOUT_SECONDS = 10.0
_decoder = msgspec.json.Decoder(m.Peeked)


class LiveOutput(NamedTuple):
    """Reads the output of commands that are still running from a pod's proctor, for `aosctl logs`."""

    pods: Cache
    link_secret: bytes

    async def peek(self, pod: Key, peek_request: m.Peek) -> m.Peeked:
        """Returns an empty result if the pod is gone or does not answer."""
        empty = m.Peeked()
        if not (address := (self.pods.get(pod) or {}).get("status", {}).get("podIP")):
            return empty
        tls = PodCredentials(self.link_secret, *pod).operator_context()
        try:
            async with asyncio.timeout(_PEEK_TIMEOUT_SECONDS):
                reader, writer = await asyncio.open_connection(address, m.PORT, ssl=tls, limit=MAX_LINE_BYTES)
                try:
                    writer.write(frame(peek_request))
                    return await receive(reader, _decoder)
                finally:
                    writer.transport.abort()
        except LINK_ERRORS:
            return empty


_OBJECT_NAME = re.compile("[a-z0-9][-a-z0-9.]{0,252}")


class ResultRoutes(NamedTuple):
    store: Store
    runs: Cache
    live: LiveOutput
    ready: asyncio.Event  # set once the cache shows which runs exist

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/v1/runs", self._list),
            web.delete("/v1/runs", self._remove_run),
            web.delete("/v1/suites", self._remove_unused_suites),
            web.delete("/v1/proofs", self._remove_proofs),
            web.post("/v1/live", self._peek),
        ]

    async def _list(self, request: web.Request) -> web.Response:
        return _json_response(await pruning.stored_runs(self.store, _name_parameter(request, "namespace")))

    async def _remove_run(self, request: web.Request) -> web.Response:
        keys = RunKeys(*(_name_parameter(request, it) for it in RunKeys._fields))
        await self.ready.wait()
        if (run := self.runs.get(Key(keys.namespace, keys.name))) and uid_of(run) == keys.uid:
            raise TransferError(f"run {keys.name} is on the cluster; delete it with kubectl first")
        if pruning.is_used_by(keys, self.runs.all()):
            raise TransferError(f"run {keys.name} is being used by another; wait until that has ended")
        await pruning.remove_run(self.store, keys)
        return _json_response(None)

    async def _remove_unused_suites(self, request: web.Request) -> web.Response:
        await self.ready.wait()
        in_use = {digest for run in self.runs.all() if (digest := run["spec"]["suite"].get("digest"))}
        dry_run = bool(_int_parameter(request, "dryRun"))
        return _json_response(await pruning.prune_suites(self.store, in_use, dry_run=dry_run))

    async def _remove_proofs(self, request: web.Request) -> web.Response:
        namespace, dry_run = _name_parameter(request, "namespace"), bool(_int_parameter(request, "dryRun"))
        return _json_response(await prune_proofs(self.store, namespace, dry_run=dry_run))

    async def _peek(self, request: web.Request) -> web.Response:
        pod = Key(_name_parameter(request, "namespace"), _name_parameter(request, "pod"))
        try:
            peek_request = msgspec.json.decode(await request.read(), type=Peek)
        except msgspec.DecodeError as error:
            raise TransferError(f"the body is not a Peek: {error}") from error
        return _json_response(await self.live.peek(pod, peek_request))


def _name_parameter(request: web.Request, field: str) -> str:
    if not _OBJECT_NAME.fullmatch(name := request.query.get(field, "")):
        raise TransferError(f"{field} must be lower-case letters, digits, '-' or '.'")
    return name
