"""What is damaged in the store fails as a StoreError, which is what a run's status can show."""

import asyncio

import pytest

from aos_operator.errors import AosError
from aos_operator.store import layout
from aos_operator.store.errors import ArchiveError, StoreError
from aos_operator.store.runs import load_latest_try, load_run, load_totals
from aos_operator.store.suites import load_suite
from aos_operator.store.transfer import TransferError
from aos_operator.store.volume import VolumeStore

KEYS = layout.RunKeys("team", "run", "uid")


@pytest.mark.parametrize("content", [b"damaged\n", b'{"format": 99}\n'])
@pytest.mark.parametrize(
    ("key", "load", "arguments", "named"),
    [
        (KEYS.run, load_run, [KEYS], "a stored run"),
        (KEYS.totals, load_totals, [KEYS], "totals.json"),
        (layout.suite("digest"), load_suite, ["digest"], "suite digest"),
        (KEYS.journal("trial", 0), load_latest_try, [KEYS, "trial"], "trial/0/journal.jsonl"),
    ],
)
def test_the_error_names_what_cannot_be_read(tmp_path, content, key, load, arguments, named):
    store = VolumeStore(tmp_path)
    asyncio.run(store.put(key, content))
    with pytest.raises(StoreError, match=f"{named} cannot be read"):
        asyncio.run(load(store, *arguments))


@pytest.mark.parametrize("error", [ArchiveError, StoreError, TransferError])
def test_a_user_of_the_python_api_can_catch_it_as_an_aos_error(error):
    assert issubclass(error, AosError)
