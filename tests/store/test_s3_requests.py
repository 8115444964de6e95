"""What the store asks of S3, and how much of it."""

import asyncio
import random

import pytest
from aiohttp import web

from aos_operator.store import layout
from aos_operator.store.errors import StoreError
from aos_operator.store.s3.bucket import PART_BYTES
from tests.store.places import error_response, in_loop, joined, stream

KEY = "a/journal.jsonl"


def aborts(tap):
    return sum(it.method == "DELETE" and "uploadId" in it.query for it in tap.seen)


@in_loop
async def test_a_plain_key_costs_one_request(s3):
    async with s3.tapped() as tap:
        store = tap.open()
        await store.put_stream("a/b", stream(b"x" * (PART_BYTES - 1), b"y"))
        assert tap.take_methods() == ["PUT"]
        for key in ("a/b", "a/none"):
            for read in (store.get(key), store.has(key), store.sizes([key])):
                await read
                assert tap.take_methods() == ["GET"]


@in_loop
async def test_the_sizes_of_many_blobs_come_from_listings(s3):
    keys = [layout.blob(f"{number % 4:02}{number}") for number in range(20_000)]
    await s3.open().put_all(dict.fromkeys(keys[:10], b"abc"))
    async with s3.tapped() as tap:
        assert await tap.open().sizes(keys) == [3] * 10 + [None] * 19_990
        assert len(tap.seen) == 4


@in_loop
async def test_neither_a_write_nor_a_read_costs_more_as_writes_add_up(s3):
    line, writes, size = b"x" * 4000, 300, 20 * 2**20
    async with s3.tapped() as tap:
        store = tap.open()
        await store.write_at(KEY, 0, bytes(size))
        tap.seen.clear()
        for number in range(writes):
            await store.write_at(KEY, size + number * len(line), line)
        assert sum(it.size for it in tap.seen) < 3.2 * writes * len(line)
        methods = tap.take_methods()
        assert (methods.count("PUT"), len(methods) < 2.1 * writes) == (writes, True)
        assert await store.get(KEY) == bytes(size) + line * writes
        assert len(tap.seen) < 30


@pytest.mark.usefixtures("no_retries", "small_pieces")
@in_loop
async def test_no_key_is_written_twice_since_r2_allows_one_write_a_second(s3):
    written = set()

    async def meddle(request, forward):
        if request.method == "PUT":
            if request.path in written:
                return error_response(429, "TooManyRequests")
            written.add(request.path)
        return await forward()

    async with s3.tapped() as tap:
        tap.meddle, store = meddle, tap.open()
        for number in range(30):
            await store.write_at(KEY, number * 10, b"0123456789", last=number == 29)
    assert (await s3.open().get(KEY), s3.objects()) == (b"0123456789" * 30, [KEY])


@in_loop
async def test_a_server_that_rejects_conditional_writes_is_rejected_and_gets_no_journal(s3):
    async def meddle(request, forward):
        is_conditional = "If-Match" in request.headers or "If-None-Match" in request.headers
        return error_response(501, "NotImplemented") if is_conditional else await forward()

    async with s3.tapped() as tap:
        tap.meddle, store = meddle, tap.open()
        for call in (store.check_compatibility(), store.write_at(KEY, 0, b"a")):
            with pytest.raises(StoreError, match="does not support conditional writes"):
                await call
    assert s3.objects() == []


@in_loop
async def test_a_server_that_ignores_conditions_is_rejected_and_the_check_leaves_nothing_behind(s3):
    async def accept_every_put(request, forward):
        return web.Response(headers={"ETag": '"1"'}) if request.method == "PUT" else await forward()

    async with s3.tapped() as tap:
        await tap.open().check_compatibility()
        tap.meddle = accept_every_put
        with pytest.raises(StoreError, match="does not support conditional writes"):
            await tap.open().check_compatibility()
    assert s3.objects() == []


@in_loop
async def test_a_write_whose_answer_is_lost_once_still_succeeds(s3):
    async def meddle(request, forward):
        tap.stop_meddling()
        await forward()
        return error_response(503, "SlowDown")

    async with s3.tapped() as tap:
        store = tap.open()
        await store.write_at(KEY, 0, b"a")
        tap.meddle = meddle
        await store.write_at(KEY, 1, b"b")
        assert await store.get(KEY) == b"ab"


@in_loop
async def test_an_upload_is_aborted_when_its_source_fails(s3):
    async with s3.tapped() as tap:
        with pytest.raises(KeyError):
            await tap.open().put_stream("a/b", stream(bytes(PART_BYTES), bytes(PART_BYTES), KeyError()))
        assert (aborts(tap), s3.objects()) == (1, [])


@in_loop
async def test_an_upload_is_aborted_when_it_is_cancelled(s3):
    async def cancelling():
        yield bytes(2 * PART_BYTES)
        asyncio.current_task().cancel()
        await asyncio.Event().wait()

    async with s3.tapped() as tap:
        with pytest.raises(asyncio.CancelledError):
            await asyncio.create_task(tap.open().put_stream("a/b", cancelling()))
        assert (aborts(tap), s3.objects()) == (1, [])


@pytest.mark.parametrize("refused", ["1", "7", None], ids=["first part", "last part", "completion"])
@in_loop
async def test_an_upload_is_aborted_when_the_server_rejects_it(s3, refused):
    async def meddle(request, forward):
        is_upload = request.method != "DELETE" and "uploadId" in request.query
        if is_upload and request.query.get("partNumber") == refused:
            return error_response(400, "Injected")
        return await forward()

    async with s3.tapped() as tap:
        tap.meddle = meddle
        with pytest.raises(StoreError, match="400 Injected"):
            await tap.open().put_stream("a/b", stream(*[bytes(PART_BYTES)] * 6, b"end"))
        assert (aborts(tap), s3.objects()) == (1, [])


@in_loop
async def test_a_stream_is_read_no_faster_than_it_is_stored(s3):
    read, stored, leads = 0, 0, []

    async def source():
        nonlocal read
        for _ in range(50):
            read += 2**20
            leads.append(read - stored)
            yield bytes(2**20)

    async def meddle(request, forward):
        nonlocal stored
        answer = await forward()
        stored += request.content_length or 0
        return answer

    async with s3.tapped() as tap:
        tap.meddle = meddle
        await tap.open().put_stream("a/b", source())
    assert max(leads) <= 4 * PART_BYTES


@pytest.mark.usefixtures("no_retries")
@pytest.mark.parametrize("is_replaced", [False, True])
@in_loop
async def test_a_read_that_is_cut_off_goes_on_with_the_same_object(s3, is_replaced):
    content = random.Random(0).randbytes(3 * 2**20)
    await s3.open().put("a/b", content)

    async def meddle(request, forward):
        tap.stop_meddling()
        whole = await forward()
        if is_replaced:
            await s3.open().put("a/b", content[::-1])
        half = web.StreamResponse(headers=whole.headers)
        await half.prepare(request)
        await half.write(whole.body[: 2**20])
        request.transport.close()
        return half

    async with s3.tapped() as tap:
        tap.meddle = meddle
        if is_replaced:
            with pytest.raises(StoreError, match="changed while in use"):
                await joined(tap.open().chunks("a/b"))
        else:
            assert await joined(tap.open().chunks("a/b")) == content
        assert tap.take_methods() == ["GET", "GET"]
