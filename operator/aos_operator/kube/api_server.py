"""Requests to the API server, as plain JSON. The library's typed calls take a second to import."""

import json
import time
from collections.abc import Mapping
from contextlib import suppress
from http import HTTPStatus
from typing import Any
from urllib.parse import parse_qsl, urlencode

import urllib3
from kubernetes.client import Configuration
from kubernetes.client.rest import RESTClientObject

from aos_operator.kube.errors import (
    ClientError,
    ForbiddenError,
    NotFoundError,
    RefusedError,
    UnreachableError,
)
from aos_operator.stream.text import one_line

CONNECT_LIMIT = 10
ANSWER_LIMIT = 60
_LONGEST_MESSAGE = 2000
_APPLY_PATCH = "application/apply-patch+yaml"
_MERGE_PATCH = "application/merge-patch+json"

Object = dict[str, Any]


class ApiServer:
    def __init__(self, configuration: Configuration, answer_limit: float = ANSWER_LIMIT) -> None:
        self._limits = urllib3.Timeout(connect=min(CONNECT_LIMIT, answer_limit), read=answer_limit)
        self.configuration = configuration
        self.url: str = configuration.host.rstrip("/")
        self._pool = RESTClientObject(configuration).pool_manager

    def credentials(self) -> dict[str, str]:
        """Ask for each request: a token that has expired is renewed here."""
        token = self.configuration.get_api_key_with_prefix("BearerToken", alias="authorization")
        return {"Authorization": token} if token else {}

    def call(self, method: str, path: str, body: Object | None = None, **query: str) -> Object:
        """A PATCH is a server-side apply."""
        return self._parse(self.send(method, path, body, query))

    def merge_patch(self, path: str, body: Object, **query: str) -> Object:
        """Change only the fields in `body`, and return the object. A value of None removes a field.

        Unlike a server-side apply, a JSON merge patch never creates the object.
        """
        return self._parse(self.send("PATCH", path, body, query, _MERGE_PATCH))

    def _parse(self, answer: bytes) -> Object:
        try:
            return dict(json.loads(answer))
        except (ValueError, TypeError) as error:
            raise ClientError(
                f"{self.url} does not answer as Kubernetes does; check the kubeconfig"
            ) from error

    def send(
        self,
        method: str,
        path: str,
        body: Object | None,
        query: Mapping[str, str],
        patch_type: str = _APPLY_PATCH,
    ) -> bytes:
        status, answer = self.exchange(method, path, body, query, patch_type)
        if status >= HTTPStatus.MULTIPLE_CHOICES:
            raise failure(status, answer)
        return answer

    def exchange(
        self,
        method: str,
        path: str,
        body: Object | None,
        query: Mapping[str, str],
        patch_type: str = _APPLY_PATCH,
    ) -> tuple[int, bytes]:
        kind = patch_type if method == "PATCH" else "application/json"
        try:
            response = self._pool.request(
                method,
                f"{self.url}{path}?{urlencode(query)}",
                body=None if body is None else json.dumps(body, ensure_ascii=False).encode(errors="replace"),
                headers={"Accept": "application/json", "Content-Type": kind, **self.credentials()},
                timeout=self._limits,
                retries=False,
            )
        except urllib3.exceptions.HTTPError as error:
            cause = error.__cause__ or error
            raise UnreachableError(
                one_line(f"the cluster at {self.url} cannot be reached ({cause}); is it up?")
            ) from error
        return response.status, response.data


def failure(status: int, body: bytes) -> ClientError:
    try:
        said = str(json.loads(body)["message"])
    except (ValueError, KeyError, TypeError):
        said = body.decode(errors="replace") or f"status {status}"
    said = one_line(said, _LONGEST_MESSAGE)
    if status == HTTPStatus.UNAUTHORIZED:
        return ForbiddenError("the cluster does not accept your credentials; log in to it again")
    if status == HTTPStatus.FORBIDDEN:
        return ForbiddenError(f"{said}; ask the cluster's administrator")
    if status == HTTPStatus.NOT_FOUND:
        return NotFoundError(said)
    if status == HTTPStatus.TOO_MANY_REQUESTS or status >= HTTPStatus.INTERNAL_SERVER_ERROR:
        return UnreachableError(f"the cluster failed: {said}")
    return RefusedError(said)


_RETRY_SECONDS = 2


class ApiReader:
    def __init__(self, api: ApiServer, retries: int = 0) -> None:
        self.api = api
        self._retries = retries

    def get(self, path: str) -> Object:
        """Empty when it is missing. The path may have a query."""
        for _ in range(self._retries):
            with suppress(UnreachableError):
                return self._get(path)
            time.sleep(_RETRY_SECONDS)
        return self._get(path)

    def items(self, path: str) -> list[Object]:
        return list(self.get(path).get("items") or [])

    def refusal(self, path: str) -> str:
        with suppress(UnreachableError):
            status, answer = self.api.exchange("GET", path, None, {})
            if status == HTTPStatus.SERVICE_UNAVAILABLE:
                return answer.decode(errors="replace")
        return ""

    def _get(self, path: str) -> Object:
        path, _, query = path.partition("?")
        try:
            return self.api.call("GET", path, None, **dict(parse_qsl(query)))
        except NotFoundError:
            return {}
