"""Each failure of S3 is one line that names the value to correct."""

import asyncio
import socket
import ssl
import traceback
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from obstore.exceptions import GenericError

from aos_operator.store.errors import StoreError, StoreFullError
from aos_operator.store.s3 import bucket as s3_bucket
from aos_operator.store.s3.errors import explain
from tests.store.places import error_response, in_loop, joined, stream

JOURNAL = "a/journal.jsonl"
CALLS = [
    lambda store: store.get("a/b"),
    lambda store: store.get(JOURNAL),
    lambda store: joined(store.chunks("a/b", 1)),
    lambda store: store.has("a/b"),
    lambda store: store.has(JOURNAL),
    lambda store: store.sizes(["a/b"]),
    lambda store: store.sizes([f"a/{number}" for number in range(50)]),
    lambda store: store.list("a"),
    lambda store: store.children("a"),
    lambda store: store.put("a/b", b""),
    lambda store: store.put_all({"a/b": b"", "a/c": b""}),
    lambda store: store.put_stream("a/b", stream(b"", bytes(s3_bucket.PART_BYTES), b"x")),
    lambda store: store.write_at(JOURNAL, 0, b"x"),
    lambda store: store.write_at(JOURNAL, 1, b"x", last=True),
    lambda store: store.copy("a/b", "a/c"),
    lambda store: store.delete("a"),
]

pytestmark = pytest.mark.usefixtures("no_retries")


async def every_call_fails(store, words, kind=StoreError, secret="no secret"):
    for call in CALLS:
        with pytest.raises(kind, match=words) as caught:
            await call(store)
        assert "\n" not in str(caught.value)
        assert secret not in "".join(traceback.format_exception(caught.value))


@in_loop
async def test_a_missing_bucket_is_never_a_missing_key(s3):
    store = s3._replace(bucket="missing").open()
    await every_call_fails(store, r"store\.s3\.bucket")
    with pytest.raises(StoreError, match="bucket missing does not exist"):
        await store.has("a/b")


@pytest.mark.parametrize("variable", ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"])
@in_loop
async def test_rejected_credentials(s3, monkeypatch, variable):
    monkeypatch.setenv(variable, wrong := "z" * 20)
    await every_call_fails(s3.open(), r"refused the credentials.*store\.s3\.credentialsSecret", secret=wrong)


@in_loop
async def test_an_endpoint_that_is_down(s3):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        store = s3._replace(endpoint=f"http://127.0.0.1:{unheard.getsockname()[1]}").open()
        await every_call_fails(store, r"cannot be reached.*store\.s3\.endpoint")


@in_loop
async def test_an_endpoint_that_hangs(s3, monkeypatch):
    monkeypatch.setattr(s3_bucket, "READ_TIMEOUT", timedelta(seconds=0.05))
    async with s3.tapped() as tap:
        tap.meddle = lambda *_: asyncio.Event().wait()
        await every_call_fails(tap.open(), r"in time.*store\.s3\.endpoint")


@pytest.mark.parametrize(
    ("status", "code", "kind", "words"),
    [
        (507, "XMinioStorageFull", StoreFullError, "is full"),
        (400, "XMinioAdminBucketQuotaExceeded", StoreFullError, "is full"),
        (403, "QuotaExceeded", StoreFullError, "is full"),
        (400, "ExpiredToken", StoreError, r"store\.s3\.credentialsSecret"),
        (400, "AuthorizationHeaderMalformed", StoreError, r"store\.s3\.region"),
        (301, "PermanentRedirect", StoreError, r"store\.s3\.region"),
        (404, "", StoreError, r"answered 404 .*store\.s3\.endpoint"),
        (503, "SlowDown", StoreError, "answered 503 SlowDown"),
    ],
)
@in_loop
async def test_an_answer_is_explained_and_not_quoted(s3, status, code, kind, words):
    secret = "t" * 20

    async def meddle(*_):
        return error_response(status, code, secret)

    async with s3.tapped() as tap:
        tap.meddle = meddle
        await every_call_fails(tap.open(), words, kind, secret)


def test_a_failure_to_get_credentials_is_not_blamed_on_the_endpoint():
    error = GenericError("Generic S3 error: Error performing PUT http://127.0.0.1/latest/api/token in 1s")
    assert "store.s3.credentialsSecret" in str(explain(error, "bucket", "key"))


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("endpoint", "127.0.0.1:1"),
        ("endpoint", "http://user:password@127.0.0.1:1"),
        ("endpoint", "http://127.0.0.1:99999"),
        ("bucket", "s3://bucket"),
        ("bucket", ""),
        ("prefix", "a/../b"),
    ],
)
def test_a_setting_that_cannot_work_is_rejected_at_once(s3, field, value):
    with pytest.raises(StoreError, match=rf"store\.s3\.{field}") as caught:
        s3._replace(**{field: value}).open()
    assert "password" not in str(caught.value)


def test_a_key_with_a_line_break_is_rejected_at_once(s3, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "key\n")
    with pytest.raises(StoreError, match=r"line break.*store\.s3\.credentialsSecret"):
        s3.open()


@in_loop
async def test_the_given_endpoint_counts_for_more_than_a_variable(s3, monkeypatch):
    async with s3.tapped() as tap:
        for variable in ("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"):
            monkeypatch.setenv(variable, s3.endpoint)
        assert (await tap.open().get("a/b"), tap.take_methods()) == (None, ["GET"])


@in_loop
async def test_only_a_journal_can_grow(s3):
    with pytest.raises(ValueError, match="is not a journal"):
        await s3.open().write_at("a/b", 0, b"x")


@in_loop
async def test_a_private_ca_is_trusted_once_it_is_named(s3, tmp_path, monkeypatch):
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=private")
    now, day, pem = datetime.now(UTC), timedelta(days=1), serialization.Encoding.PEM
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), critical=False)
        .sign(key, hashes.SHA256())
    )
    (tmp_path / "ca").write_bytes(certificate.public_bytes(pem))
    (tmp_path / "key").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "ca", tmp_path / "key")
    async with s3.tapped(tls) as tap:
        with pytest.raises(StoreError, match=r"not trusted.*SSL_CERT_FILE"):
            await tap.open().put("a/b", b"x")
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca"))
        await tap.open().put("a/b", b"x")
    assert s3.objects() == ["a/b"]
