"""Seeded histories of a journal: writes, repeats, crashes and failures, with a reader alongside."""

import asyncio
import random

import pytest

from aos_operator.store.errors import StoreError
from tests.store.places import error_response, in_loop, joined

FOLDER = "runs/trial"
KEY = f"{FOLDER}/journal.jsonl"
_MAX_WRITES = 2000

pytestmark = pytest.mark.usefixtures("small_pieces", "no_retries")


class History:
    def __init__(self, seed, reader):
        self.chance, self.reader = random.Random(seed), reader
        self.content = self.chance.randbytes(1500)
        self.acknowledged = 0
        self.is_over = False

    async def write(self, open_writer):
        """As the operator does: a failed write is sent again with what has come since."""
        chance, writer, offset, end = self.chance, open_writer(), 0, 0
        for _ in range(_MAX_WRITES):
            end = min(
                end + chance.choice([0, 1, 10, 25, 39, 40, 60, chance.randrange(450)]), len(self.content)
            )
            is_last = end == len(self.content)
            try:
                for _ in range(chance.choice([1, 1, 1, 2])):
                    await writer.write_at(KEY, offset, self.content[offset:end], last=is_last)
                    self.acknowledged = end
                offset = end
                if is_last:
                    return
            except StoreError as error:
                if "Injected" not in str(error):
                    raise
            if chance.random() < 0.2:
                writer, offset = open_writer(), len(await self.reader.get(KEY) or b"")
                assert offset >= self.acknowledged
                end = max(end, offset)
        raise AssertionError("the journal was never finished")

    async def check(self):
        least, store = self.acknowledged, self.reader
        for offset, read in (
            (0, store.get(KEY)),
            (least // 2, least and joined(store.chunks(KEY, least // 2))),
        ):
            found = (await read if read else None) or b""
            assert found == self.content[offset : offset + len(found)]
            assert offset + len(found) >= least
        if least:
            [size], [(key, listed)] = await store.sizes([KEY]), await store.list(FOLDER)
            assert (key, size >= least, listed >= least) == (KEY, True, True)
            assert (await store.has(KEY), await store.children(FOLDER)) == (True, ["journal.jsonl"])

    async def play(self, open_writer):
        async def read():
            while not self.is_over:
                await self.check()

        async with asyncio.TaskGroup() as group:
            group.create_task(read())
            await self.write(open_writer)
            self.is_over = True
        assert await self.reader.get(KEY) == self.content


@pytest.mark.parametrize("seed", range(8))
@in_loop
async def test_a_reader_always_sees_all_that_was_acknowledged(open_store, seed):
    await History(seed, open_store()).play(open_store)


@pytest.mark.parametrize(
    "seed", [*range(4), *(pytest.param(it, marks=pytest.mark.slow) for it in range(4, 16))]
)
@in_loop
async def test_any_request_may_fail_before_or_after_it_takes_effect(s3, seed):
    history, faults, wrong = History(seed, s3.open()), random.Random(-seed), []

    async def meddle(request, forward):
        # Reads of pieces are spared most often, or a write that needs ten would hardly ever end.
        fate = faults.random() * (5 if request.method == "GET" else 1)
        answer = None if fate < 0.1 else await forward()
        if request.method != "GET":
            try:
                await history.check()
            except Exception as error:
                wrong.append(error)
        return error_response(500, "Injected") if fate < 0.2 else answer

    async with s3.tapped() as tap:
        tap.meddle = meddle
        await history.play(tap.open)
    assert (wrong, s3.objects()) == ([], [KEY])


@pytest.mark.parametrize("last", [False, True], ids=["merged", "finished"])
@pytest.mark.parametrize("before", [1, 2, 3, 4, 5])
@pytest.mark.parametrize("way", ["get", "sizes", "list"])
@in_loop
async def test_a_reader_is_overtaken_between_any_two_of_its_requests(s3, way, before, last):
    writer, content = s3.open(), random.Random(0).randbytes(400)
    for start in range(0, 150, 50):
        await writer.write_at(KEY, start, content[start : start + 50])
    overtaking, count = None, 0

    async def meddle(request, forward):
        nonlocal overtaking, count
        if (count := count + 1) == before:
            overtaking = asyncio.ensure_future(writer.write_at(KEY, 150, content[150:], last=last))
        if overtaking:
            await overtaking
        return await forward()

    async with s3.tapped() as tap:
        tap.meddle = meddle
        found = await getattr(tap.open(), way)({"get": KEY, "sizes": [KEY], "list": FOLDER}[way])
    answers = ({"get": content[:it], "sizes": [it], "list": [(KEY, it)]}[way] for it in (150, 400))
    assert found in answers


@pytest.mark.parametrize("last", [False, True])
@pytest.mark.parametrize("held", [0, 1])
@in_loop
async def test_a_request_that_arrives_late_undoes_nothing(s3, held, last):
    late = []

    async def hold(request, forward):
        if request.method != "PUT":
            return await forward()
        late.append(forward)
        return error_response(500, "Injected")

    async with s3.tapped() as tap:
        store = tap.open()
        if held:
            await store.write_at(KEY, 0, b"a")
        tap.meddle = hold
        with pytest.raises(StoreError):
            await store.write_at(KEY, held, b"ab"[held:])
        tap.stop_meddling()
        await store.write_at(KEY, held, b"abc"[held:], last=last)
        await late[0]()
    assert (await s3.open().get(KEY), await s3.open().list(FOLDER)) == (b"abc", [(KEY, 3)])


@in_loop
async def test_a_writer_goes_on_after_another_has(s3):
    first, second = s3.open(), s3.open()
    await first.write_at(KEY, 0, b"a")
    await second.write_at(KEY, 1, b"b")
    await first.write_at(KEY, 2, b"c")
    await second.write_at(KEY, 2, b"cd")
    assert await first.get(KEY) == b"abcd"


@pytest.mark.parametrize("last", [False, True])
@in_loop
async def test_a_writer_that_was_overtaken_overwrites_nothing_however_often_it_tries(s3, last):
    first, second = s3.open(), s3.open()
    await first.write_at(KEY, 0, b"a")
    await second.write_at(KEY, 1, b"bc")
    for content in (b"b", b"x", b"xyz"):
        with pytest.raises(StoreError, match="changed while in use"):
            await first.write_at(KEY, 1, content, last=last)
    assert await s3.open().get(KEY) == b"abc"


@in_loop
async def test_a_reader_is_not_misled_by_pieces_that_are_half_deleted(s3):
    writer = s3.open()
    for offset in range(3):
        await writer.write_at(KEY, offset, b"a")

    async def meddle(request, forward):
        if "list-type" in request.query:
            s3.raw().delete(s3.objects()[-1])
            s3.raw().put(KEY, b"aaab")
        return await forward()

    async with s3.tapped() as tap:
        tap.meddle = meddle
        assert await tap.open().get(KEY) == b"aaab"


@pytest.mark.parametrize(
    "objects",
    [
        {
            ".journal.jsonl.head": b'{"format":1,"pieces":[["0123456789012345",4]]}\nc\n',
            ".journal.jsonl.pieces/0123456789012345": b"a\nb\n",
        },
        {"journal.jsonl": b"a\nb\nc\n"},
    ],
    ids=["as 0.1.0 stored it", "copied from a volume"],
)
@in_loop
async def test_an_unfinished_journal_in_another_layout_is_read_and_continued(s3, objects):
    for name, content in objects.items():
        s3.raw().put(f"{FOLDER}/{name}", content)
    store = s3.open()
    assert (await store.get(KEY), await store.list(FOLDER)) == (b"a\nb\nc\n", [(KEY, 6)])
    await store.write_at(KEY, 6, b"d\n")
    assert await s3.open().get(KEY) == b"a\nb\nc\nd\n"
    await store.write_at(KEY, 8, b"e\n", last=True)
    assert (await store.get(KEY), s3.objects()) == (b"a\nb\nc\nd\ne\n", [KEY])


@pytest.mark.parametrize("prefix", [KEY, FOLDER, "runs"])
@in_loop
async def test_a_journal_is_deleted_with_its_helpers(s3, prefix):
    await s3.open().write_at(KEY, 0, bytes(500))
    assert len(s3.objects()) == 2
    await s3.open().delete(prefix)
    assert s3.objects() == []


@in_loop
async def test_damage_is_reported_and_never_read_as_a_shorter_journal(s3):
    store = s3.open()
    await store.write_at(KEY, 0, bytes(200))
    await store.write_at(KEY, 200, b"more")
    piece, latest = s3.objects()
    s3.raw().delete(piece)
    with pytest.raises(StoreError, match="has lost its piece"):
        await store.get(KEY)
    s3.raw().put(latest, b'{"format":2}\n')
    with pytest.raises(StoreError, match="format 2"):
        await store.get(KEY)
