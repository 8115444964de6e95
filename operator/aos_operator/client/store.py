"""A client for the operator's store API, which it reaches through a port-forward."""

import http.client
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from http import HTTPStatus
from typing import Any
from urllib.parse import urlencode

import msgspec

from aos_operator.client.cluster import Cluster
from aos_operator.client.operator_pod import find_operator
from aos_operator.client.port_forward import ForwardedConnection
from aos_operator.client.retry import Retrier
from aos_operator.kube.errors import ClusterError, NotFoundError, RejectedError, UnreachableError
from aos_operator.protocol.messages import Peek, Peeked
from aos_operator.store.images import MAX_IMAGES_PER_REQUEST, ImageRecord, KnownImages, Source
from aos_operator.store.layout import RunKeys
from aos_operator.store.pruning import RunEntry
from aos_operator.store.transfer import (
    API_PORT,
    BLOB_HEADER,
    CHUNK_BYTES,
    MAX_KEYS_PER_REQUEST,
    SIZE_PREFIX,
    TransferError,
    batches_of,
    distinct_files,
    frame_blobs,
)
from aos_operator.stream.text import one_line
from aos_operator.suites.suite import Suite, SuiteContents
from aos_operator.suites.task import File

MAX_PUSH_TRIES = 4
# The store reports a failure only when a request ends, so small requests limit the wasted upload.
_REQUEST_BYTES = 64 * 2**20

UploadProgress = Callable[[int, int], None]  # called with the bytes sent and the total bytes


class StoreClient:
    """Connects on first use, and again on the first use after `close`."""

    def __init__(self, connect: Callable[[], http.client.HTTPConnection]) -> None:
        self._connect = connect
        self._connection: http.client.HTTPConnection | None = None

    @classmethod
    def for_cluster(cls, cluster: Cluster) -> "StoreClient":
        return cls(lambda: ForwardedConnection(cluster.api, find_operator(cluster), API_PORT))

    def push(self, suite: Suite, contents: SuiteContents, progress: UploadProgress | None = None) -> str:
        """Upload the files that the store lacks, and return the suite's digest. A retry resumes."""
        retrier = Retrier(MAX_PUSH_TRIES)
        while True:
            try:
                return self._push(suite, contents, progress)
            except UnreachableError as error:
                retrier.wait_or_raise(error)

    def read(self, key: str, offset: int = 0) -> Iterator[bytes]:
        """Yield an object's bytes from `offset` to its current end. Raises NotFoundError."""
        with self._request("GET", f"/v1/content?{urlencode({'key': key, 'offset': offset})}") as response:
            while chunk := response.read(CHUNK_BYTES):
                yield chunk

    def read_all(self, keys: Sequence[str], *, as_outlines: bool = False) -> Iterator[Iterator[bytes]]:
        """Yield an iterator of chunks for each key. Exhaust each before the next. A missing key is empty."""
        path = f"/v1/contents?outline={int(as_outlines)}"
        for first in range(0, len(keys), MAX_KEYS_PER_REQUEST):
            body = json.dumps(batch := keys[first : first + MAX_KEYS_PER_REQUEST]).encode()
            with self._request("POST", path, [body], len(body)) as response:
                for _ in batch:
                    (size,) = SIZE_PREFIX.unpack(b"".join(_chunks(response, SIZE_PREFIX.size)))
                    yield _chunks(response, size)
                response.read()

    def known_images(self, names: Sequence[str]) -> KnownImages:
        """Return the records that the store has of these qualified names."""
        records: dict[str, ImageRecord] = {}
        for first in range(0, len(names) or 1, MAX_IMAGES_PER_REQUEST):
            body = msgspec.json.encode(names[first : first + MAX_IMAGES_PER_REQUEST])
            known = msgspec.convert(self._post("/v1/known-images", [body], len(body)), KnownImages)
            records |= known.records
        return KnownImages(known.architecture, records)

    def save_images(self, records: Iterable[ImageRecord], known: KnownImages) -> None:
        """Store the records that differ from the known ones, or that a registry has just confirmed."""
        changed = [it for it in records if it != known.records.get(it.name) or it.source is Source.REGISTRY]
        for first in range(0, len(changed), MAX_IMAGES_PER_REQUEST):
            body = msgspec.json.encode(changed[first : first + MAX_IMAGES_PER_REQUEST])
            self._post("/v1/images", [body], len(body))

    def runs(self, namespace: str) -> Sequence[RunEntry]:
        return msgspec.convert(self._call("GET", "runs", namespace=namespace), list[RunEntry])

    def remove_run(self, keys: RunKeys) -> None:
        self._call("DELETE", "runs", **keys._asdict())

    def remove_unused_suites(self, *, dry_run: bool) -> int:
        """Return the size in bytes of the suites that were removed, or would be."""
        return int(self._call("DELETE", "suites", dryRun=int(dry_run)))

    def remove_proofs(self, namespace: str, *, dry_run: bool) -> int:
        """Return the size in bytes of the proofs that were removed, or would be."""
        return int(self._call("DELETE", "proofs", namespace=namespace, dryRun=int(dry_run)))

    def peek(self, namespace: str, pod: str, request: Peek) -> Peeked:
        body = msgspec.json.encode(request)
        answer = self._post(f"/v1/live?{urlencode({'namespace': namespace, 'pod': pod})}", [body], len(body))
        return msgspec.convert(answer, Peeked)

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    def _push(self, suite: Suite, contents: SuiteContents, progress: UploadProgress | None) -> str:
        document, files = msgspec.json.encode(suite), distinct_files(suite)
        missing = [files[digest] for digest in self._post("/v1/missing", [document], len(document))]
        sent, total = 0, _framed_size(missing)

        def pieces(batch: list[File]) -> Iterator[bytes]:
            nonlocal sent
            try:
                for piece in frame_blobs(batch, contents):
                    yield piece
                    sent += len(piece)
                    if progress:
                        progress(sent, total)
            except (TransferError, OSError) as error:
                raise RejectedError(one_line(f"the suite cannot be read: {error}")) from error

        for batch in batches_of(missing, lambda it: it.size, _REQUEST_BYTES):
            self._post(f"/v1/blobs?count={len(batch)}", pieces(batch), _framed_size(batch))
        return str(self._post("/v1/suites", [document], len(document)))

    def _call(self, method: str, route: str, **query: object) -> Any:
        with self._request(method, f"/v1/{route}?{urlencode(query)}") as response:
            return json.load(response)

    def _post(self, path: str, body: Iterable[bytes], size: int) -> Any:
        with self._request("POST", path, body, size) as response:
            return json.load(response)

    @contextmanager
    def _request(
        self, method: str, path: str, body: Iterable[bytes] = (), size: int = 0
    ) -> Iterator[http.client.HTTPResponse]:
        # Take the idle connection, so that a request made while this response is being read opens another.
        connection, self._connection = self._connection, None
        try:
            connection = connection or self._connect()
            connection.request(method, path, body, {"Content-Length": str(size)})
            response = connection.getresponse()
            if response.status != HTTPStatus.OK:
                raise _error_from(response)
            yield response
            connection, self._connection = self._connection, connection
        except (OSError, http.client.HTTPException) as error:
            raise UnreachableError(one_line(f"the operator's store cannot be reached: {error}")) from error
        finally:
            if connection:
                connection.close()

    def list(self, prefix: str, ending: str = "") -> list[tuple[str, int]]:
        """Return the sorted keys under `prefix` that end with `ending`, each with its size."""
        return [(key, size) for key, size in self._call("GET", "keys", prefix=prefix, ending=ending)]


def open_store(cluster: Cluster) -> closing[StoreClient]:
    return closing(StoreClient.for_cluster(cluster))


def _chunks(response: http.client.HTTPResponse, size: int) -> Iterator[bytes]:
    for start in range(0, size, CHUNK_BYTES):
        wanted = min(CHUNK_BYTES, size - start)
        try:
            if len(chunk := response.read(wanted)) < wanted:
                raise http.client.IncompleteRead(chunk)
        except (OSError, http.client.HTTPException) as error:
            raise UnreachableError("the connection to the operator's store dropped; try again") from error
        yield chunk


def _framed_size(files: list[File]) -> int:
    return sum(BLOB_HEADER.size + file.size for file in files)


def _error_from(response: http.client.HTTPResponse) -> ClusterError:
    try:
        message = one_line(json.load(response)["error"])
    except (ValueError, KeyError):
        return ClusterError(f"the store answered {response.status}; use aosctl of the operator's version")
    kinds = {HTTPStatus.NOT_FOUND.value: NotFoundError, HTTPStatus.BAD_REQUEST.value: RejectedError}
    return kinds.get(response.status, ClusterError)(message)
