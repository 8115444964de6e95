"""Pruning beside a push, a git fetch or a run that opens. Pushes and fetches take the same steps."""

import asyncio
import io
from types import SimpleNamespace

import msgspec
import pytest

from aos_operator.api.problems import InvalidInputError
from aos_operator.controller.run.preparation import load_pushed_suite
from aos_operator.store import layout, uploads
from aos_operator.store.pruning import prune_suites
from aos_operator.store.suite_guard import CLAIM_SECONDS, SuiteGuard
from aos_operator.store.suites import save_suite
from aos_operator.store.transfer import BLOB_HEADER
from aos_operator.store.uploads import validate_document
from aos_operator.suites.folder import read_folder
from tests.store.places import in_loop
from tests.task_folders import harbor_task


@pytest.fixture
def clock(store):
    clock = SimpleNamespace(now=0.0)
    store.suite_guard = SuiteGuard(lambda: clock.now)
    return clock


@pytest.fixture
def folder(tmp_path):
    return read_folder(harbor_task(tmp_path / "task"))


async def push(store, suite, contents, meanwhile=lambda: asyncio.sleep(0)):
    """Prunes between the steps, and calls `meanwhile` before each read of the upload."""
    document = validate_document(msgspec.json.encode(suite))
    missing, body = await uploads.blobs_to_send(store, document), io.BytesIO()
    for digest in missing:
        with contents.open(digest) as file:
            body.write(BLOB_HEADER.pack(bytes.fromhex(digest), document.sizes[digest]) + file.read())
    body.seek(0)

    async def readexactly(count):
        await meanwhile()
        return body.read(count)

    await prune_suites(store, [])
    await uploads.receive_blobs(store, SimpleNamespace(readexactly=readexactly), len(missing))
    await prune_suites(store, [])
    return await uploads.commit_suite(store, document)


@in_loop
async def test_a_slow_push_survives_prunes_and_its_suite_is_spared_for_a_while(store, clock, folder):
    async def prune_much_later():
        clock.now += 2 * CLAIM_SECONDS
        await prune_suites(store, [])

    # An old blob, which the push counts on and does not send.
    first = next(iter(folder[0].files()))
    with folder[1].open(first.digest) as file:
        await store.put(layout.blob(first.digest), file.read())
    digest = await push(store, *folder, prune_much_later)
    clock.now += CLAIM_SECONDS - 1
    assert await prune_suites(store, []) == 0
    assert await load_pushed_suite(store, digest) == folder[0]
    clock.now += CLAIM_SECONDS - 1
    assert await prune_suites(store, []) == 0  # opening it renewed the claim
    clock.now += 2
    assert await prune_suites(store, [], dry_run=True) == await prune_suites(store, []) > 0
    assert await store.list("v1") == []


@pytest.mark.parametrize("storing", [push, save_suite])
@in_loop
async def test_a_suite_that_arrives_after_a_prune_has_listed_its_files_is_whole(
    store, clock, folder, storing
):
    await save_suite(store, *folder)
    clock.now += 2 * CLAIM_SECONDS
    delete, arrivals = store.delete, []

    async def delete_late(key):
        if not arrivals:
            arrivals.append(asyncio.create_task(storing(store, *folder)))
            await asyncio.wait(arrivals, timeout=0.3)  # time to finish, if nothing makes it wait
        await delete(key)

    store.delete = delete_late
    await prune_suites(store, [])
    assert await load_pushed_suite(store, await arrivals[0]) == folder[0]


@pytest.mark.parametrize("content", [None, b"x"], ids=["lost", "cut short"])
@in_loop
async def test_a_run_rejects_a_damaged_suite_until_it_is_pushed_again(store, folder, content):
    digest = await push(store, *folder)
    key = layout.blob(next(iter(folder[0].files())).digest)
    await (store.put(key, content) if content else store.delete(key))
    with pytest.raises(InvalidInputError, match=r"1 file.*push the suite again"):
        await load_pushed_suite(store, digest)
    await store.put(layout.suite(digest), b"damaged")
    assert await load_pushed_suite(store, await push(store, *folder)) == folder[0]
