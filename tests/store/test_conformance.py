"""What every store must do."""

import asyncio
import http.client
import random

import pytest

from aos_operator.client.store import StoreClient
from aos_operator.controller.store_api import serving
from aos_operator.store import layout, pruning
from aos_operator.store.errors import StoreError
from aos_operator.store.runs import RUN_FORMAT, StoredRun, load_latest_try, save_run
from aos_operator.store.s3.bucket import PART_BYTES
from aos_operator.stream import journal
from aos_operator.stream.design import Design
from aos_operator.suites.folder import read_folder
from tests.store.places import in_loop, joined, stream
from tests.task_folders import harbor_task
from tests.unit.journals import opened, released

KEYS = layout.RunKeys("team", "run", "uid")
JOURNAL = KEYS.journal("trial", 0)
LARGE = random.Random(0).randbytes(2 * PART_BYTES + 7)


@in_loop
async def test_a_key_that_is_not_there(store):
    await store.put("a/other", b"1")
    for key in ("a/none", "a/journal.jsonl"):
        assert (await store.get(key), await store.has(key), await store.sizes([key])) == (None, False, [None])
        assert (await store.list(key), await store.children(key)) == ([], [])
        with pytest.raises(StoreError):
            await joined(store.chunks(key))
        with pytest.raises(StoreError):
            await store.copy(key, "a/copy")
        await store.delete(key)
    assert await store.list("a") == [("a/other", 1)]


@pytest.mark.parametrize("size", [0, 1, 300_000, PART_BYTES, PART_BYTES + 1, len(LARGE)])
@in_loop
async def test_what_is_written_is_read(store, size):
    content = LARGE[:size]
    await store.put("a/put", b"older")
    await store.put("a/put", content, private=True)
    await store.put_stream(
        "a/streamed", stream(b"", *(content[i : i + 99_999] for i in range(0, size, 99_999)))
    )
    await store.put_stream("a/in one", stream(content))
    await store.copy("a/put", "a/copied")
    keys = ["a/copied", "a/in one", "a/put", "a/streamed"]
    assert await store.list("a") == [(key, size) for key in keys]
    assert await store.sizes(keys) == [size] * 4
    for key in keys:
        assert (await store.has(key), await store.get(key) == content) == (True, True)
    for offset in (0, size // 2, size, size + 1):
        assert await joined(store.chunks("a/put", offset)) == content[offset:]


@pytest.mark.parametrize("size", [0, 10, PART_BYTES - 1, len(LARGE)])
@in_loop
async def test_a_stream_that_raises_stores_nothing_and_its_error_is_kept(store, size):
    await store.put("a/old", b"old")
    for key in ("a/old", "a/new"):
        with pytest.raises(ValueError, match="the source's own"):
            await store.put_stream(key, stream(LARGE[:size], ValueError("the source's own")))
    assert (await store.list("a"), await store.get("a/old")) == ([("a/old", 3)], b"old")


@in_loop
async def test_a_prefix_is_a_whole_key_or_a_folder(store):
    await store.put_all({"a/b/c.log": b"1", "a/b/d/e": b"22", "a/bc": b"333", "a/b-c": b"", "a/é %#?": b""})
    await store.discard_unfinished("a")
    assert await store.list("a/b") == await store.list("a/b/") == [("a/b/c.log", 1), ("a/b/d/e", 2)]
    assert await store.list("a", ".log") == [("a/b/c.log", 1)]
    assert (await store.list("a/bc"), await store.list("a/bc", ".log")) == ([("a/bc", 3)], [])
    assert await store.children("a") == ["b", "b-c", "bc", "é %#?"]
    assert await store.sizes(["a/b", "a/bc", "a/bc"]) == [None, 3, 3]
    await store.delete("a/b")
    await store.delete("a/b-c")
    assert await store.list("a") == [("a/bc", 3), ("a/é %#?", 0)]


@in_loop
async def test_more_keys_than_a_page_of_a_listing(store):
    contents = {f"a/{number:04}": b"x" * (number % 3) for number in range(1100)}
    for start in range(0, 1100, 220):  # the volume opens all of a batch's files at once
        await store.put_all(dict(list(contents.items())[start : start + 220]))
    assert await store.list("a") == [(key, len(it)) for key, it in contents.items()]
    assert len(await store.children("a")) == 1100
    for keys in ([*contents, "a/none"], ["a/none", *list(contents)[::70]]):
        assert await store.sizes(keys) == [len(contents[key]) if key in contents else None for key in keys]
    await store.delete("a")
    assert await store.list("a") == []


@pytest.mark.usefixtures("small_pieces")
@in_loop
async def test_a_growing_journal_is_a_key_like_any_other(store, open_store):
    content, folder = LARGE[:500], KEYS.try_folder("trial", 0)
    for start in range(0, 500, 25):
        await store.write_at(JOURNAL, start, content[start : start + 25])
    other = open_store()
    assert await other.list(folder) == await other.list(JOURNAL) == [(JOURNAL, 500)]
    assert (await other.list(folder, ".jsonl"), await other.list(folder, ".head")) == ([(JOURNAL, 500)], [])
    assert await other.children(folder) == ["journal.jsonl"]
    for offset in (0, 1, 199, 200, 201, 499, 500, 501):
        assert await joined(other.chunks(JOURNAL, offset)) == content[offset:]
    await other.copy(JOURNAL, "copy/journal.jsonl")
    assert await other.get("copy/journal.jsonl") == content
    await other.put(JOURNAL, b"replaced")
    assert await store.get(JOURNAL) == b"replaced"


@pytest.mark.usefixtures("small_pieces")
@pytest.mark.parametrize("last", [False, True])
@pytest.mark.parametrize("offset", [0, 1, 200, 250, 450, 460, 470])
@in_loop
async def test_a_write_replaces_all_that_follows_its_offset(store, offset, last):
    await store.write_at(JOURNAL, 0, LARGE[:450])
    await store.write_at(JOURNAL, 450, LARGE[450:470])
    await store.write_at(JOURNAL, offset, b"other", last=last)
    assert await store.get(JOURNAL) == LARGE[:offset] + b"other"


@pytest.mark.parametrize("content", [b"", b"abc", LARGE], ids=["empty", "short", "large"])
@in_loop
async def test_a_journal_can_be_finished_with_nothing_and_again(store, open_store, content):
    await store.write_at(JOURNAL, 0, content)
    for writer in (store, store, open_store()):
        await writer.write_at(JOURNAL, len(content), b"", last=True)
        assert await store.get(JOURNAL) == content


@pytest.mark.parametrize("last", [False, True])
@in_loop
async def test_a_write_cannot_leave_a_gap(store, last):
    await store.write_at(JOURNAL, 0, b"abc")
    with pytest.raises(StoreError, match="has 3 bytes where 4 were written"):
        await store.write_at(JOURNAL, 4, b"e", last=last)
    assert await store.get(JOURNAL) == b"abc"
    await store.delete(KEYS.trials)
    with pytest.raises(StoreError):
        await store.write_at(JOURNAL, 3, b"d", last=last)
    assert await store.list(KEYS.folder) == []


@in_loop
async def test_a_journal_torn_by_a_crash_is_continued_from_its_last_whole_line(store):
    key = KEYS.journal("trial", 1)
    await store.put(JOURNAL, b"an earlier try\n")
    await store.put(key, journal.encode([opened()]) + b'{"event":"Sampled","at":' + b"1" * 500)

    events, size = await load_latest_try(store, KEYS, "trial")
    assert events == [opened()]
    for _ in range(2):  # as after a write whose answer was lost
        await store.write_at(key, size, journal.encode(released("a")))
    assert await store.get(key) == journal.encode([opened(), *released("a")])


@in_loop
async def test_a_suite_is_pushed_and_pruned_once_its_run_has_gone(store, tmp_path):
    suite, contents = read_folder(
        harbor_task(tmp_path / "t", files={"tests/large": LARGE, "tests/empty": ""})
    )
    async with serving(store, port=0) as port:
        client = StoreClient(lambda: http.client.HTTPConnection("127.0.0.1", port, timeout=60))
        digest = await asyncio.to_thread(client.push, suite, contents, lambda *_: None)
        for file in suite.files():
            stored = await asyncio.to_thread(b"".join, client.read(layout.blob(file.digest)))
            with contents.open(file.digest) as content:
                assert stored == content.read()
        client.close()
    resource = {"metadata": {"creationTimestamp": "2027-01-01T00:00:00Z"}}
    await save_run(store, KEYS, StoredRun(RUN_FORMAT, "0", digest, resource, Design()))
    await store.write_at(JOURNAL, 0, LARGE[:50_000])
    assert [it.keys for it in await pruning.stored_runs(store)] == [KEYS]
    assert await pruning.unused_suite_keys(store, []) == []

    await pruning.remove_run(store, KEYS)
    for key, _ in await pruning.unused_suite_keys(store, []):
        await store.delete(key)
    assert (await pruning.stored_runs(store), await store.list("v1")) == ([], [])
