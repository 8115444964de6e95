"""A thin client for one S3 bucket. Every request to S3 is made here, with its timeouts and limits."""

import asyncio
import os
import re
import secrets
from collections.abc import (
    AsyncGenerator,
    AsyncIterable,
    AsyncIterator,
    Awaitable,
    Callable,
    Coroutine,
    Sequence,
)
from contextlib import AbstractContextManager, aclosing, suppress
from datetime import timedelta
from typing import TYPE_CHECKING, Any, TypeVar

import obstore.store
from obstore.exceptions import BaseError

from aos_operator.store.errors import StoreError
from aos_operator.store.s3.errors import (
    ChangedError,
    MissingError,
    PastEndError,
    UnsupportedError,
    translated,
)
from aos_operator.timing import map_concurrently

# Concurrent requests per call. This hides most of S3's latency, and is far below its throttling rate.
REQUESTS_AT_ONCE = 16

T = TypeVar("T")
R = TypeVar("R")


async def for_each(items: Sequence[T], work: Callable[[T], Awaitable[R]]) -> list[R]:
    return await map_concurrently(items, work, REQUESTS_AT_ONCE)


async def _stream_to_upload(
    chunks: AsyncIterable[bytes], upload: Callable[[AsyncIterator[bytes]], Coroutine[Any, Any, None]]
) -> None:
    """Feeds `chunks` to `upload`, which runs in another task, reading one chunk ahead.

    obstore aborts a multipart upload whose source raises, but not one that is cancelled. So whatever ends
    this task reaches the upload as an error of its source, and reaches the caller unchanged.
    """
    queue: asyncio.Queue[bytes | StoreError | None] = asyncio.Queue()
    slot = asyncio.Semaphore(1)

    async def queued_chunks() -> AsyncIterator[bytes]:
        while (item := await queue.get()) is not None:
            if isinstance(item, StoreError):
                raise item
            slot.release()
            yield item

    def on_end(task: asyncio.Task[None]) -> None:
        slot.release()
        if not task.cancelled():
            task.exception()  # retrieved, so that asyncio does not log a deliberate abort

    uploading = asyncio.create_task(upload(queued_chunks()))
    uploading.add_done_callback(on_end)
    try:
        async for chunk in chunks:
            await slot.acquire()
            if uploading.done():
                break
            queue.put_nowait(chunk)
    except BaseException:
        queue.put_nowait(StoreError("the upload was given up"))
        await asyncio.wait([uploading])
        raise
    queue.put_nowait(None)
    await asyncio.shield(uploading)


if TYPE_CHECKING:
    from obstore import GetOptions
    from obstore.store import RetryConfig, S3Config

# How long a request may take to be sent and answered, and how long an answer's body may then pause.
READ_TIMEOUT = timedelta(seconds=15)
# No retry begins after 10 s, so a request has failed within 25 s.
RETRIES: "RetryConfig" = {
    "max_retries": 5,
    "retry_timeout": timedelta(seconds=10),
    "backoff": {"init_backoff": timedelta(seconds=0.2), "max_backoff": timedelta(seconds=2), "base": 2},
}
# A read that takes longer than this continues in a new request.
_MAX_REQUEST_TIME = timedelta(hours=1)
# The smallest part that S3 allows. With its limit of 10,000 parts, an object can have 48 GiB.
PART_BYTES = 5 * 2**20
_PARTS_AT_ONCE = 2
# Only a few streams longer than this upload at once, since each holds up to four parts in memory.
_SHORT_STREAM_BYTES = 256 * 1024
_LONG_STREAMS_AT_ONCE = 8
_CHUNK_BYTES = 256 * 1024
MAX_KEYS_PER_PAGE = 1000  # the most keys in one page of a listing, or in one deletion
_NAME = re.compile(r"[\w.-]+", re.ASCII)
_ENDPOINT = re.compile(r"https?://([\w.-]+|\[[0-9a-fA-F:]+\])(:(?P<port>\d{1,5}))?(/[\w./-]*)?", re.ASCII)


_NO_CONDITIONAL_WRITES = (
    "the S3 server does not support conditional writes (If-None-Match), which keep journals"
    " intact; upgrade it, point store.s3.endpoint in the chart at another server, or store on a volume"
)


class Bucket:
    def __init__(self, name: str, prefix: str, endpoint: str, region: str) -> None:
        config: S3Config = {}
        _check_settings(name, endpoint, region)
        if endpoint:
            # Under both names, or a variable in the environment would take its place.
            config["endpoint"] = config["aws_endpoint_url_s3"] = endpoint.rstrip("/")
            config["virtual_hosted_style_request"] = False
        if region:
            config["region"] = region
        try:
            self._client = obstore.store.S3Store(
                name,
                prefix=prefix.strip("/") or None,
                config=config,
                client_options={
                    "allow_http": endpoint.startswith("http://"),
                    "read_timeout": READ_TIMEOUT,
                    "timeout": _MAX_REQUEST_TIME,
                },
                retry_config=RETRIES,
            )
        except (BaseError, ValueError):
            raise StoreError(
                "S3 cannot be set up; check store.s3.prefix in the chart, and that store.s3.credentialsSecret"
                " has both AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
            ) from None
        self._name = name
        self._long_streams = asyncio.Semaphore(_LONG_STREAMS_AT_ONCE)

    async def get(self, key: str) -> bytes | None:
        with suppress(MissingError), self._translating_errors(key):
            response = await self._client.get_async(key)
            return bytes(await response.bytes_async())
        return None

    async def size(self, key: str) -> int | None:
        """Returns an object's size, or None if it is missing.

        It GETs one byte, because the response to a HEAD cannot tell a missing key from a missing bucket.
        """
        try:
            with self._translating_errors(key):
                response = await self._client.get_async(key, options={"range": (0, 1)})
                size = response.meta["size"]
                await response.bytes_async()  # so that the connection can be reused
                return size
        except MissingError:
            return None
        except PastEndError:
            return 0

    async def chunks(self, key: str, offset: int) -> AsyncGenerator[bytes, None]:
        """Reads an object from `offset`.

        A server may drop a slow reader, so a read that made progress resumes.
        """
        options: GetOptions = {}
        while True:
            if start := offset:
                options["range"] = {"offset": offset}
            try:
                with self._translating_errors(key):
                    response = await self._client.get_async(key, options=options)
                    if etag := response.meta["e_tag"]:
                        options["if_match"] = etag
                    async for chunk in response.stream(_CHUNK_BYTES):
                        offset += len(chunk)
                        yield bytes(chunk)
                return
            except PastEndError:
                return
            except StoreError:
                if offset == start:
                    raise

    async def put(self, key: str, content: bytes) -> None:
        with self._translating_errors(key):
            await self._client.put_async(key, content, chunk_size=PART_BYTES, max_concurrency=_PARTS_AT_ONCE)

    async def create(self, key: str, content: bytes) -> None:
        """Writes the object only if it does not exist, and otherwise raises ChangedError."""
        try:
            with self._translating_errors(key):
                await self._client.put_async(key, content, mode="create", use_multipart=False)
        except UnsupportedError:
            raise UnsupportedError(_NO_CONDITIONAL_WRITES) from None

    async def check_conditional_writes(self) -> None:
        """Raises UnsupportedError if the server rejects a write's condition, or ignores it."""
        key = f".write-check-{secrets.token_hex(8)}"
        await self.create(key, b"first")
        try:
            with suppress(ChangedError):
                await self.create(key, b"second")
                raise UnsupportedError(_NO_CONDITIONAL_WRITES)
        finally:
            await self.delete([key])

    async def put_stream(self, key: str, chunks: AsyncIterable[bytes]) -> None:
        rest, start = aiter(chunks), bytearray()
        if await _fill(start, rest, _SHORT_STREAM_BYTES):
            return await self.put(key, bytes(start))
        async with self._long_streams:
            if await _fill(start, rest, PART_BYTES):
                return await self.put(key, bytes(start))
            async with aclosing(_drain_then_continue(start, rest)) as whole:
                return await _stream_to_upload(
                    whole, lambda queued_chunks: self._put_in_parts(key, queued_chunks)
                )

    async def _put_in_parts(self, key: str, chunks: AsyncIterator[bytes]) -> None:
        with self._translating_errors(key):
            await self._client.put_async(key, chunks, chunk_size=PART_BYTES, max_concurrency=_PARTS_AT_ONCE)

    async def delete(self, keys: Sequence[str]) -> None:
        for start in range(0, len(keys), MAX_KEYS_PER_PAGE):
            with self._translating_errors(keys[start]):
                await self._client.delete_async(keys[start : start + MAX_KEYS_PER_PAGE])

    async def list_recursive(self, folder: str) -> AsyncIterator[tuple[str, int]]:
        """Yields the keys at any depth under a folder, with their sizes."""
        with self._translating_errors(folder):
            async for page in self._client.list(folder, chunk_size=MAX_KEYS_PER_PAGE):
                for it in page:
                    yield it["path"], it["size"]

    async def list_children(self, folder: str) -> list[str]:
        """Returns the keys and folders one level under a folder."""
        with self._translating_errors(folder):
            found = await self._client.list_with_delimiter_async(folder)
        return [*found["common_prefixes"], *(it["path"] for it in found["objects"])]

    def _translating_errors(self, key: str) -> AbstractContextManager[None]:
        return translated(self._name, key)


def _check_settings(name: str, endpoint: str, region: str) -> None:
    """Validates the chart's settings, which obstore would accept and fail on at the first request."""
    if not _NAME.fullmatch(name):
        raise StoreError("store.s3.bucket in the chart must be a bucket's name alone")
    if region and not _NAME.fullmatch(region):
        raise StoreError("store.s3.region in the chart must be a region's name, such as eu-west-1")
    if endpoint and not ((match := _ENDPOINT.fullmatch(endpoint)) and int(match["port"] or 0) < 2**16):
        raise StoreError("store.s3.endpoint in the chart must be http(s)://HOST or http(s)://HOST:PORT")
    for variable in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"):
        if not os.environ.get(variable, "").isprintable():
            raise StoreError(f"{variable} has a line break or the like; correct store.s3.credentialsSecret")


async def _fill(buffer: bytearray, chunks: AsyncIterator[bytes], max_bytes: int) -> bool:
    """Reads chunks into `buffer` until it exceeds `max_bytes`. Returns whether the chunks ended first."""
    while len(buffer) <= max_bytes:
        if (chunk := await anext(chunks, None)) is None:
            return True
        buffer += chunk
    return False


async def _drain_then_continue(start: bytearray, rest: AsyncIterator[bytes]) -> AsyncGenerator[bytes, None]:
    while start:
        yield bytes(start[:PART_BYTES])
        del start[:PART_BYTES]
    async for chunk in rest:
        yield chunk
