"""Lists and watches objects with the standard library, since the enforcer is a fork of the node's PID 1."""

import http.client
import json
import ssl
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, TypeVar

from aos_operator.embedded.addresses import Endpoints
from aos_operator.embedded.enforcer.objects import Object

T = TypeVar("T")

_RESPONSE_TIMEOUT_SECONDS = 30
# The server ends a watch after this long, so a longer silence means that the connection is lost.
_WATCH_SECONDS = 600


class Api:
    def __init__(self, endpoints: Endpoints, authority: Path, identity: Path) -> None:
        self._endpoints = endpoints
        self._tls = ssl.create_default_context(cafile=authority)
        self._tls.load_cert_chain(identity)
        self._connection = self._connect(_RESPONSE_TIMEOUT_SECONDS)

    def call(self, path: str, body: Object | None = None) -> Any:
        """GET `path`, or POST `body` to it. Only one thread may use this."""
        try:
            return json.load(_request(self._connection, path, body))
        except (ConnectionError, ssl.SSLError):
            # The server closes a connection that has been idle.
            self._connection.close()
            return json.load(_request(self._connection, path, body))

    def follow(self, path: str, read: Callable[[Object], T]) -> Iterator[dict[str, T]]:
        """Yield what `read` makes of every object, by UID, now and whenever that changes."""
        while True:
            with closing(self._connect(_WATCH_SECONDS + _RESPONSE_TIMEOUT_SECONDS)) as connection:
                listed = json.load(_request(connection, path))
                known = {it["metadata"]["uid"]: read(it) for it in listed["items"]}
                yield dict(known)
                version = listed["metadata"]["resourceVersion"]
                watch = f"{path}?watch=1&resourceVersion={version}&timeoutSeconds={_WATCH_SECONDS}"
                for event in map(json.loads, _request(connection, watch)):
                    if event["type"] == "ERROR":
                        break
                    uid = event["object"]["metadata"]["uid"]
                    if event["type"] == "DELETED":
                        known.pop(uid, None)
                    elif known.get(uid) == (value := read(event["object"])):
                        continue
                    else:
                        known[uid] = value
                    yield dict(known)

    def _connect(self, timeout: float) -> http.client.HTTPSConnection:
        address, port = self._endpoints.address, self._endpoints.api_port
        return http.client.HTTPSConnection(address, port, timeout=timeout, context=self._tls)


def _request(
    connection: http.client.HTTPSConnection, path: str, body: Object | None = None
) -> http.client.HTTPResponse:
    if body is None:
        connection.request("GET", path)
    else:
        connection.request("POST", path, json.dumps(body), {"Content-Type": "application/json"})
    response = connection.getresponse()
    if response.status >= http.HTTPStatus.MULTIPLE_CHOICES:
        raise http.client.HTTPException(f"{path}: {response.status} {response.read()[:500]!r}")
    return response
