import os
import uuid

import pytest

from aos_operator.store.s3 import bucket, journal_writer
from aos_operator.store.volume import VolumeStore
from tests import seaweed
from tests.store.places import Place


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    with seaweed.on_loopback(tmp_path_factory.mktemp("seaweed")) as started:
        yield started


@pytest.fixture
def s3(server, monkeypatch):
    """The keys are always set, since obstore would otherwise ask the cloud's metadata address for some."""
    for name in list(os.environ):
        if name.startswith("AWS_") or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", server["access_key"])
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", server["secret_key"])
    return Place(server["endpoint"], server["bucket"], f"tests/{uuid.uuid4().hex}")


@pytest.fixture(params=["volume", "s3"])
def open_store(request, tmp_path):
    """Each call gives a new object on the same keys, as a new process would have."""
    if request.param == "s3":
        return request.getfixturevalue("s3").open
    (tmp_path / "store").mkdir()
    return lambda: VolumeStore(tmp_path / "store")


@pytest.fixture
def store(open_store):
    return open_store()


@pytest.fixture
def small_pieces(monkeypatch):
    """So that a few hundred bytes reach every stage of a journal."""
    monkeypatch.setattr(journal_writer, "MERGED_BYTES", (200, 40))
    monkeypatch.setattr(journal_writer, "MAX_REQUEST_BYTES", 250)


@pytest.fixture
def no_retries(monkeypatch):
    monkeypatch.setitem(bucket.RETRIES, "max_retries", 0)
