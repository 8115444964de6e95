"""The store's client against its API, on loopback."""

import asyncio
import http.client

import msgspec
import pytest
from msgspec.structs import replace

from aos_operator.client.store import StoreClient
from aos_operator.controller.store_api import serving
from aos_operator.kube.errors import ClusterError, NotFoundError, RejectedError
from aos_operator.store import layout, uploads
from aos_operator.store.transfer import CHUNK_BYTES, TransferError
from aos_operator.store.uploads import validate_document
from aos_operator.store.volume import VolumeStore
from aos_operator.suites.folder import read_folder
from aos_operator.suites.suite import compute_suite_digest
from tests.task_folders import harbor_task, write

LARGE = bytes(range(256)) * (CHUNK_BYTES // 100)


@pytest.fixture
def folder(tmp_path):
    return harbor_task(tmp_path / "t", files={"tests/large": LARGE, "tests/empty": ""})


@pytest.fixture
def with_client(tmp_path):
    async def serve(use):
        async with serving(VolumeStore(tmp_path / "store"), port=0) as port:
            client = StoreClient(lambda: http.client.HTTPConnection("127.0.0.1", port, timeout=60))
            try:
                return await asyncio.to_thread(use, client)
            finally:
                client.close()

    (tmp_path / "store").mkdir()
    return lambda use: asyncio.run(serve(use))


def pushed(client, folder):
    sent = [0]
    return client.push(*read_folder(folder), lambda count, _: sent.append(count)), sent[-1]


def test_only_what_the_store_lacks_is_sent_and_all_can_be_read_back(with_client, folder):
    suite, contents = read_folder(folder)
    digest, sent = with_client(lambda client: pushed(client, folder))
    assert (digest, sent > len(LARGE)) == (compute_suite_digest(suite), True)
    for file in suite.files():
        stored = with_client(lambda client, file=file: b"".join(client.read(layout.blob(file.digest))))
        with contents.open(file.digest) as content:
            assert stored == content.read()
    (folder / "tests/new").write_text("new")
    other, sent = with_client(lambda client: pushed(client, folder))
    assert (other != digest, 0 < sent < 100) == (True, True)


@pytest.mark.parametrize("content", [LARGE[::-1], b"shorter"], ids=["other bytes", "shorter"])
def test_a_file_that_changes_on_the_way_stores_no_suite(with_client, folder, content):
    read = read_folder(folder)
    (folder / "tests/large").write_bytes(content)
    with pytest.raises(RejectedError, match="change"):
        with_client(lambda client: client.push(*read))
    assert with_client(lambda client: client.list("v1/suites")) == []


def test_a_suite_that_does_not_fit_is_rejected_before_it_is_sent(with_client, folder, monkeypatch):
    monkeypatch.setattr(uploads, "RESERVED_BYTES", 2**60)
    with pytest.raises(ClusterError, match=r"has space for 0\.0 MiB"):
        with_client(lambda client: pushed(client, folder))
    assert with_client(lambda client: client.list("v1/blobs")) == []


def test_only_keys_of_the_store_can_be_read(with_client):
    with pytest.raises(RejectedError):
        with_client(lambda client: list(client.read("v1/runs/../../../t/task.toml")))
    with pytest.raises(NotFoundError):
        with_client(lambda client: list(client.read("v1/runs/none")))


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        (b'"path":"large"', b'"path":"../large"', "without '..'"),
        (b'"path":"large"', b'"path":"/large"', "without '..'"),
        (b'"digest":"', b'"digest":"../', "no SHA-256"),
        (b'"format":1', b'"format":2', "has format 2"),
        (b'"id":"t"', b'"id":"t","newer":1', "unknown field 'newer'"),
    ],
)
def test_a_document_from_outside_is_checked(folder, old, new, words):
    suite, _ = read_folder(folder)
    with pytest.raises(TransferError, match=words):
        validate_document(msgspec.json.encode(suite).replace(old, new))
    with pytest.raises(TransferError, match="same id"):
        validate_document(msgspec.json.encode(replace(suite, tasks=suite.tasks * 2)))


def test_a_key_can_be_read_while_several_others_are(with_client, folder):
    def nested(client):
        keys = [layout.suite(pushed(client, folder)[0]), "v1/runs/none"]
        return [(b"".join(client.read(keys[0])), b"".join(it)) for it in client.read_all(keys)]

    (document, first), (_, second) = with_client(nested)
    assert (first, second) == (document, b"")


def test_outlines_are_of_whole_lines_wherever_the_chunks_end(with_client, tmp_path):
    kept = b'{"event":"Ended","message":"%s"}\n' % (b"x" * (CHUNK_BYTES + 7))
    sample = b'{"event":"Sampled","at":1}\n'
    journals = {
        "long": (sample * (CHUNK_BYTES // 20) + kept) * 2 + b'{"event":"Clo',
        "samples": sample,
        "empty": b"",
        "short": kept,
    }
    keys = [f"{layout.RUNS}/team/run/uid/{it}/journal.jsonl" for it in ("missing", *journals)]
    write(tmp_path / "store", dict(zip(keys[1:], journals.values(), strict=True)))
    outlines = with_client(lambda client: list(map(b"".join, client.read_all(keys, as_outlines=True))))
    assert outlines == [b"", kept * 2, b"", b"", kept]
