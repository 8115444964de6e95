"""Plain objects in a bucket: every request to S3, with its limits."""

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
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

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

# For one call. It hides most of S3's latency, and is far below the rate at which S3 throttles.
REQUESTS_AT_ONCE = 16

T = TypeVar("T")
R = TypeVar("R")


async def for_each(items: Sequence[T], work: Callable[[T], Awaitable[R]]) -> list[R]:
    return await map_concurrently(items, work, REQUESTS_AT_ONCE)


async def hand_over(
    chunks: AsyncIterable[bytes], upload: Callable[[AsyncIterator[bytes]], Coroutine[Any, Any, None]]
) -> None:
    """Reads `chunks` in this task, one ahead of `upload`, which runs in another.

    obstore aborts an upload whose source raises, but not one that is cancelled. So whatever ends this task
    reaches the upload as an error of its source, and reaches the caller unchanged.
    """
    queue: asyncio.Queue[bytes | StoreError | None] = asyncio.Queue()
    room = asyncio.Semaphore(1)

    async def handed() -> AsyncIterator[bytes]:
        while (item := await queue.get()) is not None:
            if isinstance(item, StoreError):
                raise item
            room.release()
            yield item

    def on_end(task: asyncio.Task[None]) -> None:
        room.release()
        if not task.cancelled():
            task.exception()  # so that asyncio does not log a failure that was asked for

    uploading = asyncio.create_task(upload(handed()))
    uploading.add_done_callback(on_end)
    try:
        async for chunk in chunks:
            await room.acquire()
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
    from obstore import GetOptions, PutMode
    from obstore.store import RetryConfig, S3Config

# How long a request may take to be sent and answered, and how long an answer's body may then pause.
SILENCE = timedelta(seconds=15)
# No retry begins after 10 s, so a request has failed within 25 s.
RETRIES: "RetryConfig" = {
    "max_retries": 5,
    "retry_timeout": timedelta(seconds=10),
    "backoff": {"init_backoff": timedelta(seconds=0.2), "max_backoff": timedelta(seconds=2), "base": 2},
}
# A read that takes longer goes on in a new request.
_LONGEST_REQUEST = timedelta(hours=1)
# The least that S3 allows. With its 10,000 parts, an object may have 48 GiB.
PART = 5 * 2**20
_PARTS_AT_ONCE = 2
# A stream longer than this waits its turn, since each holds up to four parts in memory.
_SHORT_STREAM = 256 * 1024
_LONG_STREAMS_AT_ONCE = 8
_CHUNK = 256 * 1024
PAGE = 1000  # the most keys in one page of a listing, or in one deletion
_NAME = re.compile(r"[\w.-]+", re.ASCII)
_ENDPOINT = re.compile(r"https?://([\w.-]+|\[[0-9a-fA-F:]+\])(:(?P<port>\d{1,5}))?(/[\w./-]*)?", re.ASCII)


_NO_CONDITIONAL_WRITES = (
    "the S3 server does not support conditional writes (If-Match and If-None-Match), which keep journals"
    " intact; upgrade it, point store.s3.endpoint in the chart at another server, or store on a volume"
)


class Fetched(NamedTuple):
    content: bytes
    etag: str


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
                    "read_timeout": SILENCE,
                    "timeout": _LONGEST_REQUEST,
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

    async def get(self, key: str) -> Fetched | None:
        with suppress(MissingError), self._about(key):
            answer = await self._client.get_async(key)
            etag = answer.meta["e_tag"] or ""
            return Fetched(bytes(await answer.bytes_async()), etag)
        return None

    async def size(self, key: str) -> int | None:
        """Asks for one byte, because the answer to a HEAD cannot tell a missing key from a missing bucket."""
        try:
            with self._about(key):
                answer = await self._client.get_async(key, options={"range": (0, 1)})
                size = answer.meta["size"]
                await answer.bytes_async()  # or the connection could not be used again
                return size
        except MissingError:
            return None
        except PastEndError:
            return 0

    async def chunks(self, key: str, offset: int) -> AsyncGenerator[bytes, None]:
        """A server may hang up on a slow reader, so a request that brought anything is followed up."""
        options: GetOptions = {}
        while True:
            if start := offset:
                options["range"] = {"offset": offset}
            try:
                with self._about(key):
                    answer = await self._client.get_async(key, options=options)
                    if etag := answer.meta["e_tag"]:
                        options["if_match"] = etag
                    async for chunk in answer.stream(_CHUNK):
                        offset += len(chunk)
                        yield bytes(chunk)
                return
            except PastEndError:
                return
            except StoreError:
                if offset == start:
                    raise

    async def put(self, key: str, content: bytes) -> None:
        with self._about(key):
            await self._client.put_async(key, content, chunk_size=PART, max_concurrency=_PARTS_AT_ONCE)

    async def swap(self, key: str, content: bytes, etag: str | None) -> str:
        """Replaces the object with that ETag, or none, and gives the new ETag. Else raises ChangedError."""
        mode: PutMode = "create" if etag is None else {"e_tag": etag}
        try:
            with self._about(key):
                done = await self._client.put_async(key, content, mode=mode, use_multipart=False)
        except MissingError:
            raise ChangedError(f"{key} was deleted while in use") from None
        except UnsupportedError:
            raise UnsupportedError(_NO_CONDITIONAL_WRITES) from None
        return done["e_tag"] or ""

    async def check_conditional_writes(self) -> None:
        """Raises UnsupportedError if the server rejects a write's condition, or ignores it."""
        key = f".write-check-{secrets.token_hex(8)}"
        await self.swap(key, b"first", None)
        try:
            with suppress(ChangedError):
                await self.swap(key, b"second", None)
                raise UnsupportedError(_NO_CONDITIONAL_WRITES)
        finally:
            await self.delete([key])

    async def put_stream(self, key: str, chunks: AsyncIterable[bytes]) -> None:
        rest, start = aiter(chunks), bytearray()
        if await _fill(start, rest, _SHORT_STREAM):
            return await self.put(key, bytes(start))
        async with self._long_streams:
            if await _fill(start, rest, PART):
                return await self.put(key, bytes(start))
            async with aclosing(_joined(start, rest)) as whole:
                return await hand_over(whole, lambda handed: self._put_in_parts(key, handed))

    async def _put_in_parts(self, key: str, chunks: AsyncIterator[bytes]) -> None:
        with self._about(key):
            await self._client.put_async(key, chunks, chunk_size=PART, max_concurrency=_PARTS_AT_ONCE)

    async def delete(self, keys: Sequence[str]) -> None:
        for start in range(0, len(keys), PAGE):
            with self._about(keys[start]):
                await self._client.delete_async(keys[start : start + PAGE])

    async def under(self, folder: str) -> AsyncIterator[tuple[str, int]]:
        """Keys at any depth, with their sizes."""
        with self._about(folder):
            async for page in self._client.list(folder, chunk_size=PAGE):
                for it in page:
                    yield it["path"], it["size"]

    async def directly_under(self, folder: str) -> list[str]:
        """Keys and folders."""
        with self._about(folder):
            found = await self._client.list_with_delimiter_async(folder)
        return [*found["common_prefixes"], *(it["path"] for it in found["objects"])]

    def _about(self, key: str) -> AbstractContextManager[None]:
        return translated(self._name, key)


def _check_settings(name: str, endpoint: str, region: str) -> None:
    """obstore takes these as they come, and fails only at the first request."""
    if not _NAME.fullmatch(name):
        raise StoreError("store.s3.bucket in the chart must be a bucket's name alone")
    if region and not _NAME.fullmatch(region):
        raise StoreError("store.s3.region in the chart must be a region's name, such as eu-west-1")
    if endpoint and not ((match := _ENDPOINT.fullmatch(endpoint)) and int(match["port"] or 0) < 2**16):
        raise StoreError("store.s3.endpoint in the chart must be http(s)://HOST or http(s)://HOST:PORT")
    for variable in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"):
        if not os.environ.get(variable, "").isprintable():
            raise StoreError(f"{variable} has a line break or the like; correct store.s3.credentialsSecret")


async def _fill(buffer: bytearray, chunks: AsyncIterator[bytes], most: int) -> bool:
    """Whether the chunks ended with no more than `most` bytes in the buffer."""
    while len(buffer) <= most:
        if (chunk := await anext(chunks, None)) is None:
            return True
        buffer += chunk
    return False


async def _joined(start: bytearray, rest: AsyncIterator[bytes]) -> AsyncGenerator[bytes, None]:
    while start:
        yield bytes(start[:PART])
        del start[:PART]
    async for chunk in rest:
        yield chunk
