"""Reads Kubernetes objects by their API path."""

import time
from contextlib import suppress
from http import HTTPStatus
from urllib.parse import parse_qsl

from aos_operator.client.api_server import ApiServer, Object
from aos_operator.client.errors import NotFoundError, UnreachableError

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
